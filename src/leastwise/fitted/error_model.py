"""The error model's own parameters."""

from leastwise.fitted.members import Members


class ErrorParameters(Members):
    """The error model's own parameters."""
