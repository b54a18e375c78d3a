"""The effects of absorbed factors."""

from leastwise.fitted.members import Members


class Absorbed(Members):
    """The effects of absorbed factors."""
