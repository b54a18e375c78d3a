"""B-splines and natural cubic splines, with the columns of R's ``bs`` and ``ns``."""

from __future__ import annotations

from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from leastwise.core.arrays import Floats
from leastwise.core.extended import Reals
from leastwise.formula.expressions import Basis, Expression, Scope, numbered
from leastwise.formula.learners import Learner, Lesson, State, quantiles
from leastwise.notes import LeastwiseError


@dataclass(frozen=True)
class SplineShape:
    natural: bool
    degree: int
    intercept: bool
    inner_knots: int

    @property
    def width(self) -> int:
        return self.inner_knots + (1 if self.natural else self.degree) + self.intercept


class Spline(Learner, Basis):
    """Knots that are not given are quantiles of the fitted rows, and the boundary is their range."""

    def __init__(
        self, key: str, variable: Expression, shape: SplineShape, knots: tuple[float, ...] | None,
        boundary: tuple[float, ...] | None,
    ) -> None:  # fmt: skip
        super().__init__(key, variable)
        self.shape, self.knots, self.boundary = shape, knots, boundary
        self.suffixes = numbered(shape.width)

    def learn(self) -> Lesson[State]:
        knots, boundary = self.knots, self.boundary
        if knots is None or boundary is None:
            count = self.shape.inner_knots if knots is None else 0
            found, low, high = yield from quantiles([(i + 1) / (count + 1) for i in range(count)], boundary)
            knots, boundary = tuple(found) if knots is None else knots, boundary or (low, high)
        if boundary[0] >= boundary[1]:
            raise LeastwiseError(f"{self.key} needs a variable that takes more than one value. Remove the term.")
        if knots and not boundary[0] <= min(knots) <= max(knots) <= boundary[1]:
            raise LeastwiseError(
                f"{self.key} has a knot outside the range {boundary[0]:g} to {boundary[1]:g}. "
                "Move the knot, or give boundary_knots."
            )
        return tuple(sorted(knots)), boundary

    def outputs(self, scope: Scope) -> list[Reals]:
        edges, starts, unit, pieces = _pieces(self.shape, *scope.learned[self.key])
        x = self.inputs[0].numbers(scope.at(False))
        piece = np.searchsorted(edges, x, side="right") if len(edges) > 16 else _count_below(edges, x)
        step = (x - starts.take(piece)) / unit
        columns = []
        for powers in pieces:
            column = powers[-1].take(piece)
            for coefficients in powers[-2::-1]:
                column *= step
                column += coefficients.take(piece)
            columns.append(column)
        return columns


def _count_below(edges: Floats, x: Floats) -> np.ndarray[tuple[int, ...], np.dtype[np.intp]]:
    """As ``searchsorted``, which a few edges make slower than comparing with each."""
    count = np.zeros(len(x), dtype=np.int8)
    for edge in edges:
        count += x >= edge
    return count.astype(np.intp)


@lru_cache(maxsize=64)
def _pieces(
    shape: SplineShape, knots: tuple[float, ...], boundary: tuple[float, ...]
) -> tuple[Floats, Floats, float, Floats]:
    """Each column as polynomials in ``(x - start) / unit``.

    Returns the edges between pieces, their starts, the unit, and coefficients (column × power × piece).
    """
    low, high = boundary
    unit, order = high - low, shape.degree + 1
    sequence = np.array([low] * order + list(knots) + [high] * order)
    spans = np.flatnonzero(np.diff(sequence) > 0)
    # The last piece is the one before it written about the upper boundary, so values there are exact.
    starts = np.append(sequence[spans], high)
    basis = np.zeros((len(sequence) - 1, order, len(starts)))
    basis[np.append(spans, spans[-1]), 0, np.arange(len(starts))] = 1.0
    for degree in range(1, order):  # Cox and de Boor's recursion, on coefficients.
        widths = (sequence[degree:] - sequence[:-degree])[:, None, None] / unit
        shrunk = np.divide(basis, widths, out=np.zeros_like(basis), where=widths > 0)
        from_left = (starts - sequence[: len(basis) - 1, None, None]) / unit
        to_right = (sequence[degree + 1 :, None, None] - starts) / unit
        basis = from_left * shrunk[:-1] + to_right * shrunk[1:]
        basis[:, 1:] += shrunk[:-1, :-1] - shrunk[1:, :-1]
    basis = basis[0 if shape.intercept else 1 :]
    if not shape.natural:
        return starts[1:], starts, unit, basis
    curvature = basis[:, 2, [0, -1]] + 0.0
    basis = np.tensordot(np.linalg.qr(curvature, mode="complete")[0][:, 2:].T, basis, axes=1)
    basis = np.concatenate([basis[:, :, :1], basis], axis=2)
    basis[:, 2:, [0, -1]] = 0.0
    return starts, np.append(low, starts), unit, basis
