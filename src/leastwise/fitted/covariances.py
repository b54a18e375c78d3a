"""Other covariances, and bootstraps."""

from leastwise.fitted.members import Members


class Covariances(Members):
    """Other covariances, and bootstraps."""
