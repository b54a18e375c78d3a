"""Influence and checks of the assumptions."""

from leastwise.fitted.members import Members


class Diagnostics(Members):
    """Influence and checks of the assumptions."""
