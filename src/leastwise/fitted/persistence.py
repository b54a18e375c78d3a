"""Saving, pickling and adding rows."""

from leastwise.fitted.members import Members


class Persistence(Members):
    """Saving, pickling and adding rows."""
