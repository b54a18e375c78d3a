"""Prediction and inverse prediction."""

from leastwise.fitted.members import Members


class Prediction(Members):
    """Prediction and inverse prediction."""
