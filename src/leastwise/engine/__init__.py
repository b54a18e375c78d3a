"""The one pass over blocks, and the fits built on it."""
