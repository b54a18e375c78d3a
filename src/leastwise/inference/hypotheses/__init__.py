"""Hypotheses about the coefficients: reading them from text, testing them and imposing them."""
