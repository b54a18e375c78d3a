"""The one mergeable statistic: the cross-products of the basis about an origin."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from leastwise.core.arrays import ROUNDING, Floats, Ints
from leastwise.core.block import Layout, Origin
from leastwise.core.extended import Extended, add, matmul, multiply, scaled, subtract, widened, zeros
from leastwise.core.lazy import cached_property

EXTENDED_ROUNDING = 4 * ROUNDING**2


@dataclass(frozen=True)
class CrossProducts:
    """``sums[i, j]`` is the weighted sum over rows of basis column i times basis column j.

    The value carries its own error bounds, so that `digits` stays honest through merges and saved files.
    """

    layout: Layout
    origin: Origin
    sums: Extended
    slack: Floats
    """``sums[i, j]`` is off by at most about ``sqrt(slack[i] * slack[j])``."""
    noise: Floats
    """The squared norm of the rounding that each column suffered before it was summed."""

    def __add__(self, other: CrossProducts) -> CrossProducts:
        """The statistic of both sets of rows, about this one's origin. The layouts must be equal."""
        if other.origin is not self.origin:
            other = other.about(self.origin)
        return CrossProducts(
            self.layout,
            self.origin,
            self.sums + other.sums,
            self.slack + other.slack,
            self.noise + other.noise,
        )

    @property
    def is_plain(self) -> bool:
        return bool(self.slack[0] > ROUNDING * self.sums.hi[0, 0])

    @property
    def is_extended(self) -> bool:
        """Whether another pass could not make the sums more exact."""
        return bool(self.slack[0] < 2.0**-80 * self.sums.hi[0, 0])

    @cached_property
    def offsets(self) -> Floats:
        """The shift of each basis column, in the units of the sums."""
        return (self.origin.shift * self.origin.scale)[self.layout.value_of_column]

    def uncentred_squares(self) -> Floats:
        """The squared norm that each column has before it is shifted or tilted."""
        sums, offsets = self.sums.hi, self.offsets
        squares, totals = sums.diagonal(), sums[0]
        if (tilt := self.origin.tilt) is not None:
            responses, squares, totals = self.layout.response_columns, squares.copy(), totals.copy()
            squares[responses] += ((sums @ tilt + 2 * sums[:, responses]) * tilt).sum(axis=0)
            totals[responses] += sums[0] @ tilt
        return np.abs(squares + offsets * (2 * totals + offsets * sums[0, 0]))  # type: ignore[no-any-return]

    def rearranged(self, layout: Layout, old: Ints, new: Ints) -> CrossProducts:
        """Move the basis columns `old` to the places `new` in a layout with other cells. The rest are zero."""
        sums = zeros((layout.size, layout.size), self.sums)
        sums[np.ix_(new, new)] = self.sums[np.ix_(old, old)]

        def moved(vector: Floats) -> Floats:
            result = np.zeros((layout.size, *vector.shape[1:]))
            result[new] = vector[old]
            return result

        origin = self.origin if self.origin.tilt is None else self.origin.tilted(moved(self.origin.tilt))
        return CrossProducts(layout, origin, sums, moved(self.slack), moved(self.noise))

    def about(self, origin: Origin) -> CrossProducts:
        """The same rows measured from another origin."""
        layout, was = self.layout, self.origin
        if _same(was, origin):
            return CrossProducts(layout, origin, self.sums, self.slack, self.noise)
        responses = layout.response_columns
        stretch = (origin.scale / was.scale)[layout.value_of_column]
        units = stretch * (origin.root_weight_scale / was.root_weight_scale)
        sums = scaled(scaled(self.sums, units), units[:, None])
        slack, noise = self.slack * units**2, self.noise * units**2

        # Each column gains a multiple of the constant, and each response a combination of the columns.
        move = scaled(subtract(was.shift, origin.shift), origin.scale)[layout.value_of_column]
        none = np.zeros((layout.size, layout.responses))
        old_tilt = none if was.tilt is None else was.tilt * stretch[responses] / stretch[:, None]
        new_tilt = none if origin.tilt is None else origin.tilt
        mix = subtract(old_tilt, new_tilt)
        move[responses] -= matmul(move, new_tilt)

        def combine(rows: Extended) -> Extended:
            result = add(rows, multiply(move[:, None], rows[:1]))
            result[responses] += matmul(mix.T, rows)
            return result

        def grown(squares: Floats) -> Floats:
            result: Floats = squares + squares[0] * move.hi**2
            result[responses] += squares @ mix.hi**2
            return result

        slack = slack + EXTENDED_ROUNDING * sums.hi.diagonal()
        return CrossProducts(layout, origin, combine(combine(widened(sums)).T), grown(slack), grown(noise))


def _same(a: Origin, b: Origin) -> bool:
    return (
        a.root_weight_scale == b.root_weight_scale
        and np.array_equal(a.shift, b.shift)
        and np.array_equal(a.scale, b.scale)
        and (a.tilt is b.tilt or (a.tilt is not None and b.tilt is not None and np.array_equal(a.tilt, b.tilt)))
    )
