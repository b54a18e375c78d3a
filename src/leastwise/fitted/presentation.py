"""Plots, the report and tables for papers."""

from leastwise.fitted.members import Members


class Presentation(Members):
    """Plots, the report and tables for papers."""
