"""AR(1) errors. Each row is whitened against the one before it, so pairs of rows with one gap share their sums."""

from __future__ import annotations

import math
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from leastwise.core.arrays import Floats, Ints
from leastwise.engine.model import Model
from leastwise.error_models.correlated.grouped import Chunk, chunks, grown
from leastwise.error_models.correlated.whitened import Structure, compressed
from leastwise.error_models.model import Sampler
from leastwise.error_models.parameters import Parameter
from leastwise.notes import LeastwiseError

_UNITS = {"date": " days", "datetime": " seconds"}


class Pairs(NamedTuple):
    """Real or made-up rows, each with the row before it. The first of a series has an infinite gap."""

    rows: Floats
    """The change from the row before, on top of that row: near ρ = 1 the change must keep its own digits."""
    gaps: Floats
    counts: Floats
    """How many real rows each stands for in the log-determinant."""


class _OutOfOrder(Exception):
    """A series went back in time between chunks."""


def _in_time_order(chunk: Chunk, time: str, by: str | None) -> tuple[Ints | slice, Floats]:
    """The order by group and time, and in that order each row's time since the one before."""
    groups, times = chunk.groups, chunk.extra
    assert times is not None
    order: Ints | slice = slice(None)
    moves, gaps = np.diff(groups, prepend=-1), np.diff(times, prepend=0.0)
    if (moves < 0).any() or ((moves == 0) & (gaps < 0)).any():
        order = np.argsort(times, kind="stable" if by else None)
        if by is not None:
            narrow = groups.astype(np.min_scalar_type(len(chunk.names)))  # Small integers sort by radix.
            order = order[np.argsort(narrow[order], kind="stable")]
        moves, gaps = np.diff(groups[order], prepend=-1), np.diff(times[order], prepend=0.0)
    gaps[moves != 0] = math.inf
    if not gaps.all():
        row = int(np.argmin(gaps != 0))
        where, remedy = "", "If the data holds several series, name their column with by=."
        if by is not None:
            where, remedy = f" for {by} = {chunk.names[groups[order][row]]!r}", "Remove or average the repeats."
        raise LeastwiseError(
            f"{time} = {times[order][row]:.15g} occurs twice{where}, and AR1 allows one row at a time. {remedy}"
        )
    return order, gaps


def _merged(pairs: Pairs) -> Pairs:
    """Replace the many rows that share a gap by a few with the same cross-products."""
    rows, gaps, counts = pairs
    width, order = len(rows), np.argsort(gaps, kind="stable")
    ordered = gaps[order]
    bounds = np.concatenate([[0], np.flatnonzero(ordered[1:] != ordered[:-1]) + 1, [len(gaps)]])
    is_common, parts = np.diff(bounds) > 2 * width, []
    for i in np.flatnonzero(is_common).tolist():
        chosen = order[bounds[i] : bounds[i + 1]]
        alike, share = rows.take(chosen, axis=1), counts[chosen].sum() / width
        parts.append(Pairs(compressed(alike @ alike.T), np.full(width, gaps[chosen[0]]), np.full(width, share)))
    left = order[np.repeat(~is_common, np.diff(bounds))]
    return _joined([*parts, Pairs(rows.take(left, axis=1), gaps[left], counts[left])])


def _joined(parts: list[Pairs]) -> Pairs:
    return Pairs(*(np.concatenate(each, axis=-1) for each in zip(*parts, strict=True)))


def _pairs(all_chunks: Iterable[Chunk], width: int, time: str, by: str | None) -> Pairs:
    last_rows, last_times, parts = np.zeros((width, 0)), np.zeros(0), []
    for chunk in all_chunks:
        order, gaps = _in_time_order(chunk, time, by)
        assert chunk.extra is not None
        rows = chunk.rows if isinstance(order, slice) else chunk.rows.take(order, axis=1)
        times, firsts = chunk.extra[order], np.flatnonzero(gaps == math.inf)
        groups, lasts = chunk.groups[order][firsts], np.append(firsts[1:], len(gaps)) - 1
        last_rows, last_times = grown(last_rows, len(chunk.names)), grown(last_times, len(chunk.names), -math.inf)
        gaps[firsts] = times[firsts] - last_times[groups]
        if (gaps[firsts] <= 0).any():
            raise _OutOfOrder
        both = np.empty((2 * width, len(gaps)))
        both[width:, 1:], both[width:, firsts] = rows[:, :-1], last_rows[:, groups]
        np.subtract(rows, both[width:], out=both[:width])
        last_rows[:, groups], last_times[groups] = rows[:, lasts], times[lasts]
        parts.append(_merged(Pairs(both, gaps, np.ones(len(gaps)))))
    return parts[0] if len(parts) == 1 else _merged(_joined(parts))


class Lags(NamedTuple):
    """Gaps in the unit of time to which ρ refers."""

    unit: float
    lags: Floats
    """0 for the first row of a series."""
    is_even: bool
    """Whether all are whole numbers, without which a negative ρ has no meaning."""

    def shrinkage(self, x: float) -> tuple[Floats, Floats]:
        """1 − φ and 1 − φ², where φ is each row's correlation with the one before."""
        with np.errstate(all="ignore"):
            rate = -np.log1p(-2 / (1 + np.exp(abs(x)))) if self.is_even else np.exp(-x)
            decay = np.where(self.lags > 0, rate * self.lags, math.inf)
        less = -np.expm1(-decay)
        if self.is_even and x < 0:
            less = np.where(self.lags % 2 == 1, 2 - less, less)
        return less, -np.expm1(-2 * decay)


def _lags(gaps: Floats, counts: Floats) -> Lags:
    """In units of the smallest gap if the others are its multiples, and otherwise of the median gap."""
    follows = gaps < math.inf
    if not follows.any():
        raise LeastwiseError("No series has two rows, so there is no correlation to estimate. Check by=.")
    unit = float(gaps.min())
    lags = np.where(follows, gaps, 0.0) / unit
    # Times such as 2001 + 1/12 are rounded, so their gaps are multiples only nearly.
    if lags.max() < 1e5 and (np.abs(lags - lags.round()) <= 1e-7 * lags).all():
        return Lags(unit, lags.round(), True)
    order = np.argsort(gaps)[: np.count_nonzero(follows)]
    ranks = np.cumsum(counts[order])
    unit = float(gaps[order[np.searchsorted(ranks, round(ranks[-1]) // 2 + 0.01)]])
    return Lags(unit, np.where(follows, gaps, 0.0) / unit, False)


class Autoregression(Structure):
    def __init__(self, model: Model, unit: float, time: str, by: str | None) -> None:
        self.time, self.by, self.width, self.kind = time, by, model.rank + 1, model.plan.kinds[time]
        try:
            self.pairs = _pairs(chunks(model, unit, by, time), self.width, time, by)
        except _OutOfOrder:
            self.pairs = _pairs(chunks(model, unit, by, time, whole=True), self.width, time, by)
        self.lags = _lags(self.pairs.gaps, self.pairs.counts)
        self.starts_at_zero = not self.lags.is_even
        lags = self.lags.lags[self.lags.lags > 0]
        half = np.array([0.3, 0.9, 1.5, 2.2, 3, 4, 5, 6.5, 8, 10, 13, 16, 20, 25, 30])
        self.grid = (
            np.concatenate([-half[::-1], half])
            if self.lags.is_even
            else np.arange(math.log(lags.min()) - 4, math.log(lags.max()) + 25, 1.0)
        )

    def whitened(self, x: float) -> tuple[Floats, float]:
        (less, variance), rows = self.lags.shrinkage(x), self.pairs.rows
        white = (rows[: self.width] + less * rows[self.width :]) / np.sqrt(variance)
        return white, float(self.pairs.counts @ np.log(variance))

    def describe(self) -> str:
        within = f" within {self.by}" if self.by else ""
        units = _UNITS.get(self.kind, "").removesuffix("s" if self.lags.unit == 1 else "")
        return f"AR(1) in {self.time}{within}; rho is at a gap of {self.lags.unit:g}{units}"

    def parameter(self, x: float, spread: float) -> Parameter:
        return Parameter("rho", "correlation" if self.lags.is_even else "decay", x, spread)

    def no_maximum(self, at_top: bool) -> LeastwiseError:
        return LeastwiseError(
            f"The likelihood has no maximum: it rises as the correlation runs to {'1' if at_top else '-1'}. "
            "The series are too short for this formula, or have no noise. Use fewer terms, or fit the differences."
        )


def _ordered(model: Model, time: str, by: str | None, x: float) -> tuple[Floats, Ints | slice, Floats, Floats]:
    (chunk,) = chunks(model, model.sigma, by, time, whole=True)
    order, gaps = _in_time_order(chunk, time, by)
    less, variance = _lags(gaps, np.ones(len(gaps))).shrinkage(x)
    return chunk.rows[-1][order], order, 1 - less, np.sqrt(variance)


def innovations(model: Model, time: str, by: str | None, x: float) -> Floats:
    residuals, order, carried, spread = _ordered(model, time, by, x)
    white = np.empty(len(residuals))
    white[order] = (residuals - carried * np.roll(residuals, 1)) / spread
    return white


def series_sampler(model: Model, time: str, by: str | None, x: float) -> Sampler:
    _, order, carried, spread = _ordered(model, time, by, x)

    def draw(generator: np.random.Generator) -> Floats:
        # The recursion by doubling: after each round, every row holds the sum of twice as many shocks.
        series, reach, lag = spread * generator.standard_normal(len(spread)), carried.copy(), 1
        while lag < len(series) and np.abs(reach).max() > 1e-17:
            series[lag:] += reach[lag:] * series[:-lag]
            reach[lag:] *= reach[:-lag].copy()
            lag *= 2
        errors = np.empty(len(series))
        errors[order] = series
        return errors

    return draw
