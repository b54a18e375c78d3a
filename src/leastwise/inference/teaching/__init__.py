"""The theory made visible: simulations from a known model, and a fit worked by hand."""
