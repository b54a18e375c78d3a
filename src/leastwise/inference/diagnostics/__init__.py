"""Whether the model suits its rows: checks, influence, and what the plots show."""
