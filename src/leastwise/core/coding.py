"""The design's columns as combinations of basis columns."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from leastwise.core.arrays import Floats, Ints
from leastwise.core.extended import Reals, zeros
from leastwise.core.lazy import cached_property


class Contrast(NamedTuple):
    """Design `columns` that mix the basis columns at `positions`, by a positions × columns matrix."""

    columns: Ints
    positions: Ints
    matrix: Floats


@dataclass(frozen=True)
class Coding:
    """A sparse basis × design matrix T. Most design columns are just one basis column."""

    size: int
    positions: Ints
    """The basis column of each design column. For a contrast, any of those it mixes."""
    contrasts: tuple[Contrast, ...] = ()

    @cached_property
    def has_intercept(self) -> bool:
        return len(self.positions) > 0 and int(self.positions[0]) == 0

    def select(self, columns: Ints) -> Coding:
        """Some of the design's columns, in the order given. An intercept must stay first."""
        contrasts = []
        for contrast in self.contrasts:
            new, old = np.nonzero(columns[:, None] == contrast.columns)
            if len(new):
                contrasts.append(Contrast(new, contrast.positions, contrast.matrix[:, old]))
        return replace(self, positions=self.positions[columns], contrasts=tuple(contrasts))

    def gather(self, by_basis: Reals) -> Reals:
        """``T.T @ by_basis``."""
        by_design = by_basis[self.positions]
        for columns, positions, matrix in self.contrasts:
            by_design[columns] = matrix.T @ by_basis[positions]
        return by_design

    def scatter(self, by_design: Reals) -> Reals:
        """``T @ by_design``."""
        by_basis = zeros((self.size, *by_design.shape[1:]), by_design)
        by_basis[self.positions] = by_design
        for columns, positions, matrix in self.contrasts:
            by_basis[positions] = matrix @ by_design[columns]
        return by_basis
