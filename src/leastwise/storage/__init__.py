"""Saved models: plain values with no rows and no code, and the file that holds them."""
