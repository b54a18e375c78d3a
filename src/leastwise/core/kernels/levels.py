"""Compiled sums by level. `codes` (factors × rows) are positions in one list of all the factors' levels."""

import numpy as np

from leastwise.core.arrays import Floats, Ints
from leastwise.core.kernels.compiled import bare_kernel, kernel


@bare_kernel
def subtract_effects(basis: Floats, codes: Ints, effects: Floats) -> None:
    """Take each row's effects (levels × basis) off the basis (basis × rows), but not off its constant."""
    for factor in range(len(codes)):
        for i in range(basis.shape[1]):
            level = np.uint64(codes[factor, i])
            for j in range(1, len(basis)):
                basis[np.uint64(j), i] -= effects[level, np.uint64(j)]


@bare_kernel
def add_by_level(sums: Floats, codes: Ints, terms: Floats) -> None:
    """Add each row of `terms` (columns × rows) to the sums (levels × columns) of its levels."""
    for factor in range(len(codes)):
        for i in range(terms.shape[1]):
            level = np.uint64(codes[factor, i])
            for j in range(len(terms)):
                sums[level, j] += terms[j, i]


@kernel
def order_by_level(codes: Ints, levels: int) -> Ints:
    """A stable argsort of one factor's codes, by counting."""
    places, order = np.zeros(levels + 1, dtype=np.int64), np.empty(len(codes), dtype=np.int64)
    for code in codes:
        places[code + 1] += 1
    places = np.cumsum(places)
    for row, code in enumerate(codes):
        order[places[code]] = row
        places[code] += 1
    return order
