"""From text to terms to a frozen design."""
