"""Leastwise and its peers side by side. Run `python -m benchmarks --help` from the root of the repository."""
