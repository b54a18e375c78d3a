"""Analysis of variance of types 1, 2 and 3, and the tests for dropping each term. None looks at the rows."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from leastwise.core.arrays import Floats, Ints
from leastwise.core.distributions import f_p_value
from leastwise.core.extended import matmul, scaled
from leastwise.core.solution import Solution
from leastwise.core.solve import solve, tolerance_for
from leastwise.engine.model import Model
from leastwise.error_models.model import LikelihoodModel
from leastwise.inference.coefficients import wald_statistic
from leastwise.inference.model_kinds import (
    combination_df,
    has_intercept,
    is_least_squares,
    require_unrestricted,
    rough_df_notes,
)
from leastwise.inference.term_tests import (
    Part,
    beyond,
    containing_terms,
    parts_lost,
    rounding_floor,
    sequential_parts,
    term_position,
)
from leastwise.notes import LeastwiseError, Note, listing


class Result(NamedTuple):
    """A table's columns, and what its reader should know."""

    columns: dict[str, Any]
    notes: Sequence[Note] = ()


def anova(model: Model, type: int) -> Result:
    if isinstance(type, bool) or type not in (1, 2, 3):
        raise LeastwiseError(f"type must be 1, 2 or 3, not {type!r}.")
    require_unrestricted(model, "anova()")
    if type == 1 and not is_least_squares(model):
        raise LeastwiseError(
            "Sequential sums of squares belong to least squares. With this error model, use anova(type=2) or "
            "anova(type=3) for Wald tests, or lw.compare for likelihood-ratio tests."
        )
    terms = model.plan.terms
    columns = [model.design.term_columns[term] for term in terms]
    if type == 1:
        parts = sequential_parts(model.solution, columns)
    else:
        parts = _after_the_rest(model, columns) if type == 2 else _in_sum_coding(model)
    names = [term.name for term in terms]
    df, f, p_value, notes = _tests(model, names, parts)
    if type == 3 and model.aliased and any(containing_terms(terms)):
        notes.append(
            Note(
                "type_3_aliased",
                "With empty cells or collinear columns, a type 3 test covers only the contrasts that can still "
                "be estimated.",
                "Read its df, or use type 2.",
                warns=True,
            )
        )
    sum_sq = np.append(_sums_of_squares(model, parts), model.rss)
    residual_df = model.df_resid
    if model.covariance is not None or not is_least_squares(model):
        sum_sq[:] = np.nan
        residual_df = int(model.df) if float(model.df).is_integer() else residual_df
    df = np.append(df, residual_df)
    table = {
        "term": [*names, "Residuals"],
        "df": df,
        "sum_sq": sum_sq,
        "mean_sq": sum_sq / np.where(df > 0, df, np.nan),
        "f": np.append(f, np.nan),
        "p_value": np.append(p_value, np.nan),
    }
    return Result(table, notes)


def drop_terms(model: Model, names: Sequence[str] | None) -> Result:
    require_unrestricted(model, "drop_terms()")
    terms = model.plan.terms
    if names is None:
        chosen = [term for term, above in zip(terms, containing_terms(terms), strict=True) if not above]
    else:
        chosen = [terms[term_position(terms, name)] for name in names]
    parts = parts_lost(model.solution, [model.design.term_columns[term] for term in chosen])
    df, f, p_value, notes = _tests(model, [term.name for term in chosen], parts)
    df = np.append(0, df)
    lengths = np.append(0.0, _lengths(model, parts)) if is_least_squares(model) else np.full(len(df), np.nan)
    lengths[0] = 0.0
    loss = model.n * np.log1p((lengths / (model.solution.residual_norm or np.nan)) ** 2)
    with np.errstate(over="ignore"):
        sum_sq = lengths**2
    table = {
        "term": ["(none)", *(term.name for term in chosen)],
        "df": df,
        "sum_sq": sum_sq,
        "rss": model.rss + sum_sq,
        "aic": model.aic + loss - 2 * df,
        "bic": model.bic + loss - math.log(model.n) * df,
        "f": np.append(np.nan, f),
        "p_value": np.append(np.nan, p_value),
    }
    return Result(table, notes)


def _after_the_rest(model: Model, columns: list[Ints]) -> list[Part]:
    """Each term after all the others that do not contain it."""
    relatives = containing_terms(model.plan.terms)
    above = {i: np.concatenate([columns[j] for j in sorted(own)]) for i, own in enumerate(relatives) if own}
    wholes = [np.append(above[i], own) if i in above else own for i, own in enumerate(columns)]
    parts = parts_lost(model.solution, [*wholes, *above.values()])
    for i, inside in zip(above, parts[len(columns) :], strict=True):
        parts[i] = beyond(model, parts[i], inside)
    return parts[: len(columns)]


def _in_sum_coding(model: Model) -> list[Part]:
    """Each term after all the others, with every factor's effects summing to zero."""
    design, own, terms = model.design, model.solution, model.plan.terms
    if not any(len(term.variables) > 1 and term.factors for term in terms) and (
        has_intercept(model) or not model.plan.factors
    ):
        return parts_lost(own, [design.term_columns[term] for term in terms])
    design, products = design.with_coding("sum"), own.factorization.statistic
    solutions = solve(
        products, design.coding, own.n, tolerance_for(model.statistic.tally.used),
        spans_constant=design.spans_constant,
    )  # fmt: skip
    (recoded,) = (solution for solution in solutions if solution.column == own.column)
    rotation = _rotation(own, recoded)
    if recoded.rank != own.rank or np.abs((rotation**2).sum(axis=0) - 1).max(initial=0.0) > 1e-6:
        raise LeastwiseError(
            "This formula gives another model under sum-to-zero coding, so it has no type 3 tests. Add the "
            "margins of its interactions, or use type 2."
        )
    if isinstance(model, LikelihoodModel):
        recoded = recoded.moved(model.step @ rotation)
    parts = parts_lost(recoded, [design.term_columns[term] for term in terms])
    return [Part(rotation @ part.directions, part.departure) for part in parts]


def _rotation(to: Solution, start: Solution) -> Floats:
    """One solution's orthonormal axes in the coordinates of another of the same statistic."""
    products = to.factorization.statistic
    left, right = (scaled(s.basis_to_orthonormal, 1 / products.origin.root_weight_scale) for s in (to, start))
    return matmul(left, matmul(products.sums, right.T)).hi  # type: ignore[no-any-return]


def _lengths(model: Model, parts: Sequence[Part]) -> Floats:
    lengths = np.array([math.hypot(*part.departure.tolist()) for part in parts])
    if model.solution.is_perfect:
        lengths[lengths <= rounding_floor(model.solution)] = 0.0
    return lengths


def _sums_of_squares(model: Model, parts: Sequence[Part]) -> Floats:
    with np.errstate(over="ignore"):
        return _lengths(model, parts) ** 2


def wald_test(model: Model, part: Part) -> tuple[float, float]:
    """The F statistic and its denominator's degrees of freedom, under the model's covariance."""
    count = len(part.departure)
    if not count:
        return math.nan, math.nan
    df = float(combination_df(model, part.directions.T)[0]) if count == 1 else model.df
    return wald_statistic(model, part.departure, part.directions) / count, df


def _tests(model: Model, names: list[str], parts: Sequence[Part]) -> tuple[Ints, Floats, Floats, list[Note]]:
    df = np.array([len(part.departure) for part in parts], dtype=np.int64)
    f, denominator_df = np.array([wald_test(model, part) for part in parts]).reshape(-1, 2).T
    notes = rough_df_notes(model, denominator_df)
    if idle := [name for name, count in zip(names, df, strict=True) if not count]:
        message = f"There is nothing to test for {listing(idle)}: the other terms already span the same columns."
        notes.append(Note("term_aliased", message, "Remove a collinear term.", warns=True))
    untested = [name for name, count, value in zip(names, df, f, strict=True) if count and math.isnan(value)]
    if untested and not model.sigma > 0:
        message = "The fit is perfect, so there is no error variance to test the terms against."
        notes.append(Note("no_error_variance", message, "Use fewer terms, or more rows.", warns=True))
    elif untested:
        message = f"The covariance is singular or undefined for {listing(untested)}, so F is undefined."
        notes.append(Note("singular_covariance", message, "A test needs more clusters than df.", warns=True))
    if model.covariance is not None:
        reference = f"F with {model.df:g} denominator df" if math.isfinite(model.df) else "χ² divided by df"
        if model.covariance.coefficient_df is not None:
            reference += ", or a single coefficient's own"
        message = f"These are Wald tests ({reference}) under the covariance: {model.covariance.name}."
        notes.append(Note("wald_tests", message, "They are not ratios of mean squares."))
    return df, f, f_p_value(f, df, denominator_df), notes
