"""The covariance of a regression of the median, valid when the errors' spread differs between rows.

It is the sandwich H⁻¹ XᵀX H⁻¹ / 4, where H = Σ fᵢ xᵢ xᵢᵀ and fᵢ is row i's error density at 0 (Powell, 1991).
One kernel bandwidth for all rows would overstate the standard errors by a third or more at a hundred rows, so fᵢ is
built in three steps. A pilot fit gives each row's rough spread. A normal kernel on the residuals over that spread
corrects the pilot, whatever its shape. A narrow span of quantiles then sets the level.
"""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from leastwise.core.arrays import Floats, Ints


class MedianCovariance(NamedTuple):
    inner: Floats
    """In orthonormal coordinates, and the square of the residuals' unit."""
    reach: float
    """1 / (2 · density at 0) for a typical row."""
    is_tied: bool
    """Whether ties among the residuals blur that density."""


def median_covariance(design: Floats, residuals: Floats, counts: Floats, basis: Ints) -> MedianCovariance:
    """The design (p × rows) has a mean cross-product of the identity, when each row is taken `counts` times."""
    p, n = len(design), float(counts.sum())
    # The fit itself made the residuals of its basis 0, so they say nothing of the errors.
    free = counts.copy()
    free[basis] -= 1
    spreads = _pilot_spreads(design, np.abs(residuals), counts, free)
    ordered = _Ordered.of(relative := residuals / spreads, free)
    reach, is_tied = _median_spread(ordered)
    if not reach > 0:
        return MedianCovariance(np.full((p, p), math.nan), math.nan, is_tied)
    kernel = np.exp(-0.5 * np.square(relative / (reach * n ** (-1 / 5))))
    # Basis rows get the mean weight, which also keeps H regular.
    shares = free * kernel / (free @ kernel / free.sum() or 1.0) + (counts - free)
    bread = np.linalg.inv((design * (shares / spreads)) @ design.T / n)
    return MedianCovariance(bread @ bread.T * reach**2, reach, is_tied)


def _pilot_spreads(design: Floats, sizes: Floats, counts: Floats, free: Floats) -> Floats:
    """From a regression of log |residual|, shrunk by as much as chance alone would explain."""
    n, m = counts.sum(), free.sum()
    ordered = _Ordered.of(sizes, free)
    floor = ordered.at(m / 10)[0]
    if not floor > 1e-9 * ordered.at(0.9 * m)[0]:
        return np.ones(len(sizes))
    design = _with_distance(design, counts)
    logs, p = np.log(sizes + floor), len(design)
    logs -= free @ logs / m
    effects = design @ (free * logs) / n
    explained = n * float(effects @ effects)
    chance = max(p - 1, 1) * (free @ np.square(logs) - explained) / max(m - p, 1)
    if explained <= chance:
        return np.ones(len(sizes))
    spreads: Floats = np.exp(np.clip((1 - chance / explained) * effects @ design, logs.min(), logs.max()))
    return spreads


def _with_distance(design: Floats, counts: Floats) -> Floats:
    """With one more orthonormal column for the distance from the centre, since spread may grow toward both ends."""
    n = counts.sum()
    distance = np.log1p(np.einsum("ij,ij->j", design, design))
    distance -= counts @ distance / n
    distance -= design @ (counts * distance) / n @ design
    size = math.sqrt(counts @ np.square(distance) / n)
    return np.vstack([design, distance / size]) if size > 1e-6 else design


class _Ordered(NamedTuple):
    values: Floats
    ranks: Floats
    """Of the last copy of each."""

    @classmethod
    def of(cls, values: Floats, counts: Floats) -> _Ordered:
        values, counts = values[counts > 0], counts[counts > 0]
        if counts.max() == 1:
            return cls(np.sort(values), np.arange(1.0, len(values) + 1))
        order = np.argsort(values)
        return cls(values[order], np.cumsum(counts[order]))

    def at(self, *ranks: float) -> list[float]:
        return self.values[np.searchsorted(self.ranks, ranks)].tolist()  # type: ignore[no-any-return]


def _median_spread(ordered: _Ordered) -> tuple[float, bool]:
    """1 / (2 · density at the median), and whether ties blur it.

    The density is a difference of quantiles. They lie √n ranks from the median, which is as far as the estimate
    strays (McKean and Schrader): a wider span would round off the Laplace density's cusp.
    """
    n = float(ordered.ranks[-1])
    if n < 2:
        return math.nan, False
    lowest = max(1, round((n + 1) / 2 - math.sqrt(n)))
    lowest = max(lowest, math.ceil(n / 4)) if n > 3 else 1
    is_tied = False
    while True:
        low, high = ordered.at(lowest, n + 1 - lowest)
        if high - low > 1e-12 * (ordered.values[-1] - ordered.values[0]) or lowest == 1:
            return (high - low) * (n + 1) / (2 * (n + 1 - 2 * lowest)) or math.nan, is_tied
        lowest, is_tied = max(1, round(2 * lowest - (n + 1) / 2) - 1), True
