"""The likelihood, hypothesis tests and restrictions."""

from leastwise.fitted.members import Members


class Likelihood(Members):
    """The likelihood, hypothesis tests and restrictions."""
