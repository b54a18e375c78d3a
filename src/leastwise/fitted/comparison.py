"""Analysis of variance, model search and marginal means."""

from leastwise.fitted.members import Members


class Comparison(Members):
    """Analysis of variance, model search and marginal means."""
