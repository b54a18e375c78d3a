"""What deleting each row would do to the fit, with no refit. With counts, one of a row's copies is deleted."""

from __future__ import annotations

import math
from collections.abc import Iterator
from functools import partial
from typing import NamedTuple

import numpy as np

from leastwise.core.arrays import Floats, row_norms
from leastwise.core.distributions import t_p_value, t_quantile
from leastwise.core.lazy import cached_property
from leastwise.engine.model import Model
from leastwise.engine.rows import Rows, by_span, sum_rows
from leastwise.inference.leverage import NEARLY_ONE, leverage
from leastwise.notes import LeastwiseError, Note, counted

_PURPOSE = "influence()"
# Where deleting a row leaves less than this share of the RSS, subtraction has lost too many digits.
_DOMINANT = 1e-4
# Below this share, what is left is rounding: of a subtraction, and of a fresh sum over the other rows.
_NOISE, _NOISE_OF_SUM = 1e-13, 1e-28


def is_absorbed(model: Model) -> bool:
    """Whether the mean has parameters beyond the listed columns."""
    return model.rank > model.solution.rank


def require_projection(model: Model, purpose: str) -> None:
    """Refuse unless the fitted values are the projection that `leverage` describes."""
    (model.require_least_squares if is_absorbed(model) else model.require_plain)(purpose)


def is_projection(model: Model) -> bool:
    """Not so for restricted fits and other likelihoods."""
    try:
        require_projection(model, "This")
    except LeastwiseError:
        return False
    return True


def has_leverage(model: Model) -> bool:
    """A projection has, unless it absorbs several factors with very many levels."""
    if not is_absorbed(model):
        return is_projection(model)
    from leastwise.engine.absorb.model import AbsorbedModel

    assert isinstance(model, AbsorbedModel)
    system = model.absorption.system
    return len(model.absorbed) == 1 or (system is not None and system.has_leverage)


def pearson(rows: Rows) -> Floats:
    """The residuals in units of their own error's standard deviation. NaN for a perfect fit."""
    sigma = rows.model.sigma
    scaled = rows.residuals / (sigma if sigma > 0 else math.nan)
    return scaled if rows.weights is None else scaled * np.sqrt(rows.weights)


def bonferroni(studentized: Floats, model: Model) -> Floats:
    """The p-value of each studentized residual, times the number of rows that could have been the largest."""
    df = model.df_resid - 1
    p_values = np.where(np.isnan(studentized), np.nan, 1.0)
    large = np.flatnonzero(np.abs(studentized) > t_quantile(1 - 0.5 / model.n, df))
    p_values[large] = np.minimum(model.n * t_p_value(studentized[large], df), 1.0)
    return p_values


class Deletions:
    """The measures for one block of rows."""

    def __init__(self, rows: Rows) -> None:
        self.rows, self.model = rows, rows.model
        self.leverage = leverage(rows)
        self.rest = 1 - self.leverage
        self.pinned = np.flatnonzero(self.leverage > NEARLY_ONE)
        """The rows of leverage 1."""
        self.leverage[self.pinned], self.rest[self.pinned] = 1.0, np.nan
        self.standardized = pearson(rows) / np.sqrt(self.rest)
        self._squares = self.standardized * self.standardized

    @cached_property
    def share_left(self) -> Floats:
        """Of the RSS, without the row."""
        share = 1 - self._squares / max(self.model.df_resid, 1)
        share[share < _NOISE] = 0.0
        return share

    @cached_property
    def studentized(self) -> Floats:
        """Infinite where the other rows are fitted perfectly."""
        df = self.model.df_resid
        with np.errstate(divide="ignore"):
            return self.standardized * np.sqrt(((df - 1) / df if df > 1 else math.nan) / self.share_left)

    @cached_property
    def _odds(self) -> Floats:
        return self.leverage / self.rest

    @cached_property
    def cooks_d(self) -> Floats:
        return self._squares * self._odds / (self.model.rank or math.nan)

    def columns(self, dfbetas: bool) -> dict[str, Floats]:
        rows, studentized = self.rows, self.studentized
        finite = np.where(np.isinf(studentized), np.nan, studentized)
        columns = {
            "fitted": rows.fitted,
            "residual": rows.residuals,
            "leverage": self.leverage,
            "standardized": self.standardized,
            "studentized": finite,
            "cooks_d": self.cooks_d,
            "dffits": finite * np.sqrt(self._odds),
            "outlier_p_value": bonferroni(finite, self.model),
        }
        if dfbetas:
            root = self.model.solution.root
            lengths = row_norms(root)
            directions = root / np.where(lengths > 0, lengths, np.nan)[:, None]
            size = finite * np.sqrt((1.0 if rows.weights is None else rows.weights) / self.rest)
            changes = zip(self.model.names, directions @ rows.q * size, strict=True)
            columns |= {f"dfbetas[{name}]": change for name, change in changes}
        return columns


class _Dominant(NamedTuple):
    """A row that holds nearly all of the RSS."""

    position: int
    step: Floats
    """Deleting the row adds ``step @ q`` to each residual."""
    deleted_residual: float
    share_used: float
    """What `Deletions` took to be left of the RSS."""


class Influence:
    """The table of `Fit.influence`, a block of input rows at a time."""

    def __init__(self, model: Model, dfbetas: bool) -> None:
        require_projection(model, _PURPOSE)
        self.model, self.dfbetas = model, dfbetas
        self._pinned = self._alone = 0

    def __iter__(self) -> Iterator[dict[str, Floats]]:
        for blocks in by_span(self.model, partial(_of_span, self.dfbetas), _PURPOSE):
            for columns, pinned, dominant in blocks:
                self._pinned += pinned
                for row in dominant:
                    self._correct(columns, row)
                yield columns

    def _correct(self, columns: dict[str, Floats], row: _Dominant) -> None:
        """Sum the squares that the other rows would leave, where subtraction cannot find them."""
        share = row.share_used
        if not is_absorbed(self.model):  # Otherwise `step` is not the whole change.
            share = sum_rows(self.model, partial(_squares_without, row), _PURPOSE) / self.model.df_resid
        factor = math.sqrt(max(row.share_used, _NOISE) / share) if share > _NOISE_OF_SUM else math.nan
        self._alone += math.isnan(factor)
        at = slice(row.position, row.position + 1)
        for name, values in columns.items():
            if name in ("studentized", "dffits") or name.startswith("dfbetas["):
                values[at] *= factor
        columns["outlier_p_value"][at] = bonferroni(columns["studentized"][at], self.model)

    @property
    def notes(self) -> list[Note]:
        """Why values are NaN. Complete once the rows have been gone through."""
        found = []
        if not self.model.sigma > 0:
            found.append(("perfect_fit", "The fit is perfect, so the residuals cannot be standardized."))
        elif self.model.df_resid == 1:
            message = "Deleting a row would leave no degrees of freedom, so studentized residuals are undefined."
            found.append(("no_deleted_variance", message))
        elif self._alone:
            message = "Without one of the rows the fit is perfect, so its studentized residual is undefined."
            found.append(("no_deleted_variance", message))
        if self._pinned and self.model.sigma > 0:
            message = f"Leverage is 1 in {counted(self._pinned, 'row')}, which the fit must pass through."
            found.append(("leverage_one", message))
        return [Note(code, message, "The measures that need it are NaN.", True) for code, message in found]


def _of_span(dfbetas: bool, blocks: Iterator[Rows]) -> list[tuple[dict[str, Floats], int, list[_Dominant]]]:
    results = []
    for rows in blocks:
        deletions, kept, dominant = Deletions(rows), rows.complete.kept, []
        shares = deletions.share_left
        for i in np.flatnonzero(shares < _DOMINANT) if rows.model.df_resid > 1 else ():
            deleted = rows.residuals[i] / deletions.rest[i]
            step = rows.q[:, i] * deleted * (1.0 if rows.weights is None else rows.weights[i])
            size = abs(deletions.standardized[i]) / math.sqrt(deletions.rest[i])
            dominant.append(_Dominant(int(i if kept is None else kept[i]), step, size, shares[i]))
            shares[i] = max(shares[i], _NOISE)
        columns = {name: rows.expanded(values) for name, values in deletions.columns(dfbetas).items()}
        results.append((columns, len(deletions.pinned), dominant))
    return results


def _squares_without(row: _Dominant, rows: Rows) -> float:
    """The squared residuals, in units of σ², of the fit that lacks the row."""
    moved = (rows.residuals + row.step @ rows.q) / rows.model.sigma
    squares = moved * moved if rows.weights is None else moved * moved * rows.weights
    # The others hold under 10⁻⁴ of the RSS between them, so only the deleted row itself can be this large.
    others = squares < row.deleted_residual**2 / 4
    return float(squares[others].sum() if rows.counts is None else squares[others] @ rows.counts[others])
