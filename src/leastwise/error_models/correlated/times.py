"""The times of a series, and the unit in which the gaps between them are counted."""

from __future__ import annotations

import datetime as dt
import math
import re
from typing import Literal, NamedTuple, TypeAlias

import numpy as np

from leastwise.core.arrays import Floats, Ints
from leastwise.data.factor import Factor
from leastwise.engine.rows import Rows
from leastwise.notes import LeastwiseError

Clock: TypeAlias = Literal["month", "day", "second", "number"]

_HOUR, _DAY = 3600, 86400
_LONGER: dict[Clock, tuple[tuple[int, str], ...]] = {
    "month": ((12, "year"),),
    "second": ((_DAY, "day"), (_HOUR, "hour"), (60, "minute")),
}
_PERIOD = re.compile(r"([0-9]{4})(?:-([0-9]{2})|-?Q([1-4]))?")
_MOST_TICKS = 100
"""Date-times whose usual gap is more of their common unit than this are irregular moments, rounded by the clock."""


def times_of(name: str, rows: Rows) -> Floats:
    """Numbers as they are, and anything else in seconds since 1970."""
    values = rows.column(name)
    if isinstance(values, Factor):
        used, firsts, places = np.unique(values.codes, return_index=True, return_inverse=True)
        times = np.array([_seconds(str(values.levels.values[code])) for code in used.tolist()])
        if np.isnan(times).any():
            row = int(firsts[np.isnan(times)].min())
            raise LeastwiseError(
                f"The time {name!r} holds text that is no date: {values.levels.values[values.codes[row]]!r} in "
                f"{rows.complete.where(row)}. Use numbers, dates, or text such as 2024-03-31, 2024-03 or 2024Q1."
            )
        return times[places]
    times = np.asarray(values, dtype=float)
    if (infinite := np.isinf(times)).any():
        raise LeastwiseError(
            f"The time {name!r} is infinite in {rows.complete.where(int(infinite.argmax()))}. "
            "Correct the value, or make it missing so that the row is left out."
        )
    return times * _DAY if rows.model.plan.kinds[name] == "date" else times


def _seconds(text: str) -> float:
    """The start of an ISO date, or of a period as pandas spells it. NaN for other text."""
    try:
        if period := _PERIOD.fullmatch(text):
            year, month, quarter = period.groups()
            moment = dt.datetime(int(year), int(month or 3 * int(quarter or 1) - 2), 1)
        else:
            moment = dt.datetime.fromisoformat(text.partition("/")[0])
    except ValueError:
        return math.nan
    return (moment if moment.tzinfo else moment.replace(tzinfo=dt.UTC)).timestamp()


def coarsest_clock(kind: str) -> Clock:
    return "number" if kind in ("number", "boolean") else "month"


def shown(time: float, clock: Clock) -> str:
    if clock == "number":
        return f"{time:.15g}"
    return str(np.datetime_as_string(np.datetime64(round(time * 1e6), "us"), unit="auto"))


def on_clock(clock: Clock, times: Floats, gaps: Floats, series: Ints) -> tuple[Clock, Floats]:
    """The coarsest clock, from this one down, that counts every gap as a whole number, and the gaps on it.

    Months and days vary in length, so evenly spaced dates would look uneven in seconds.
    """
    if clock in ("number", "second"):
        return clock, gaps
    follows = gaps < math.inf
    days = (gaps[follows] / _DAY).round()
    if not days.all() or not _are_clock_changes(gaps[follows] - days * _DAY, series[follows]):
        return "second", gaps
    months = _months(times[follows] // _DAY, days) if clock == "month" else None
    counted = gaps.copy()
    counted[follows] = days if months is None else months
    return "day" if months is None else "month", counted


def _are_clock_changes(excess: Floats, series: Ints) -> bool:
    """Whether gaps differ from whole days only as summer time makes them: by an hour, forward and back in turn."""
    changes = np.flatnonzero(np.abs(excess) > 1e-5)
    steps, is_same_series = excess[changes].round(4), np.diff(series[changes]) == 0
    return bool(np.isin(np.abs(steps), (_HOUR, _HOUR / 2)).all() and not (steps[1:] + steps[:-1])[is_same_series].any())


def _months(ends: Floats, days: Floats) -> Ints | None:
    """The months in spans of `days`, if each joins one day of the month, or one turn of the month, to another."""
    if (days < 24).any():
        return None
    # Four days on, the last and first working days of any month all lie in the first eight of the next.
    dates = np.array([ends - days, ends]).astype(np.int64).astype("datetime64[D]")
    months, later_months = dates.astype("datetime64[M]"), (dates + 4).astype("datetime64[M]")
    day, later_day = (dates - months).astype(int), (dates + 4 - later_months).astype(int)
    is_at_turn = (later_day < 8).all(axis=0) & (np.abs(later_day[1] - later_day[0]) <= 4)
    if not (is_at_turn | (day[0] == day[1])).all():
        return None
    spans: Ints = np.where(is_at_turn, later_months[1] - later_months[0], months[1] - months[0]).astype(np.intp)
    return spans


class Lags(NamedTuple):
    """Gaps in the unit of time to which ρ refers."""

    unit: float
    clock: Clock
    lags: Floats
    """0 for the first row of a series."""
    are_whole: bool
    """Without which a negative ρ has no meaning."""
    has_neighbours: bool
    """Whether they are whole and some are 1. Only then has the likelihood a slope at ρ = 0."""

    def shrinkage(self, x: float, alternates: bool) -> tuple[Floats, Floats]:
        """1 − φ and 1 − φ², where φ is each row's correlation with the one before.

        With neighbours x is a logit of ρ. Otherwise it is the log of the decay time, and `alternates` gives the sign.
        """
        with np.errstate(all="ignore"):
            rate = -np.log1p(-2 / (1 + np.exp(abs(x)))) if self.has_neighbours else np.exp(-x)
            decay = np.where(self.lags > 0, rate * self.lags, math.inf)
        less = -np.expm1(-decay)
        if x < 0 if self.has_neighbours else alternates:
            less = np.where(self.lags % 2 == 1, 2 - less, less)
        return less, -np.expm1(-2 * decay)

    @property
    def unit_name(self) -> str:
        if self.clock == "number":
            return f"{self.unit:.7g}"
        longer = (
            (self.unit / size, name)
            for size, name in _LONGER.get(self.clock, ())
            if self.unit % size == 0 or (not self.are_whole and self.unit > size)
        )
        count, name = next(longer, (self.unit, self.clock))
        return f"{count:g} {name}{'' if count == 1 else 's'}"


def lags_of(gaps: Floats, counts: Floats, clock: Clock) -> Lags:
    """In units of the gaps' greatest common divisor, or if they have none, of the median gap."""
    follows = gaps < math.inf
    if not follows.any():
        raise LeastwiseError("No series has two rows, so there is no correlation to estimate. Check by=.")
    order = np.argsort(gaps)[: np.count_nonzero(follows)]
    ranks = np.cumsum(counts[order])
    median = float(gaps[order[np.searchsorted(ranks, round(ranks[-1]) // 2 + 0.01)]])
    unit, spans = _common_divisor(gaps[order]), np.where(follows, gaps, 0.0)
    if unit is None or (clock == "second" and median > _MOST_TICKS * unit):
        return Lags(median, clock, spans / median, False, False)
    lags = (spans / unit).round()
    return Lags(unit, clock, lags, True, bool((lags == 1).any()))


def _common_divisor(ascending: Floats) -> float | None:
    if ascending[-1] < 2**53 and (ascending == ascending.round()).all():
        return float(np.gcd.reduce(ascending.astype(np.int64)))
    # Times such as 2001 + 1/12 are rounded, so their gaps are multiples only nearly.
    for parts in range(1, 13):
        lags = ascending / (unit := float(ascending[0]) / parts)
        if lags[-1] < 1e5 and (np.abs(lags - lags.round()) <= 1e-7 * lags).all():
            return unit
    return None
