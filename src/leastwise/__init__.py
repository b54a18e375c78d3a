"""The linear model by least squares and maximum likelihood."""

__version__ = "0.1.0"
