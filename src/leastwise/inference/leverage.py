"""The diagonal of the hat matrix."""

import numpy as np

from leastwise.core.arrays import Floats
from leastwise.engine.rows import Rows

NEARLY_ONE = 1 - 1e-10
"""A leverage above this is 1: the fit passes through the row, whatever its response."""


def leverage(rows: Rows) -> Floats:
    """Each row's leverage, absorbed factors included. With counts, that of one of the row's copies."""
    own: Floats = np.einsum("ij,ij->j", rows.q, rows.q)
    if rows.weights is not None:
        own *= rows.weights
    return np.minimum(own + rows.absorbed_leverage, 1.0)
