"""What comparisons need to know of the kinds of model, and how to fit another plan in the same way."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import numpy as np

from leastwise.core.arrays import Floats, row_norms
from leastwise.data.source import Source
from leastwise.engine.absorb import AbsorbedModel, fit_absorbed
from leastwise.engine.least_squares import fit_least_squares
from leastwise.engine.model import Model
from leastwise.error_models.model import LikelihoodModel
from leastwise.formula.plan import Plan
from leastwise.inference.covariances.choice import choose_covariance
from leastwise.inference.hypotheses.restricted import Restricted
from leastwise.notes import Note


def is_least_squares(model: Model) -> bool:
    return not isinstance(model, LikelihoodModel)


def is_absorbed(model: Model) -> bool:
    return isinstance(model, AbsorbedModel)


def is_restricted(model: Model) -> bool:
    return isinstance(model, Restricted)


def require_unrestricted(model: Model, purpose: str) -> None:
    if is_restricted(model):
        model.require_plain(purpose)


def has_intercept(model: Model) -> bool:
    """Absorbed factors stand for one."""
    return model.plan.intercept or is_absorbed(model)


def combination_df(model: Model, loadings: Floats) -> Floats:
    """The degrees of freedom of each combination's t test. A multiple of one coefficient has that one's own."""
    df = np.full(len(loadings), float(model.df))
    if model.covariance is None or (own := model.covariance.coefficient_df) is None:
        return df
    these, those = (rows / np.maximum(row_norms(rows), 1e-300)[:, None] for rows in (loadings, model.solution.root))
    cosines = np.abs(these @ those.T)
    return np.where(cosines.max(axis=1) > 1 - 1e-14, own[cosines.argmax(axis=1)], df)


def rough_df_notes(model: Model, df: Floats) -> list[Note]:
    """A warning if some tests had to do without the degrees of freedom that single coefficients have."""
    if model.covariance is None or model.covariance.coefficient_df is None or not (df == model.df).any():
        return []
    message = f"Satterthwaite's degrees of freedom are known for single coefficients only, and others use {model.df:g}."
    return [Note("cluster_df", message, "With few or unequal clusters their p-values may be too small.", warns=True)]


def refitted(model: Model, plan: Plan, source: Source, options: Mapping[str, Any]) -> Model:
    """Another plan or other rows, with the model's errors, absorbed factors and covariance."""
    require_unrestricted(model, "Fitting again")
    if isinstance(model, LikelihoodModel):
        return model.errors.fit(plan, source)
    if isinstance(model, AbsorbedModel):
        models = fit_absorbed(plan, source, model.absorbed)
    else:
        models = fit_least_squares(plan, source)
    (same,) = (each for each in models if each.response.text == model.response.text)
    return with_covariance_of(model, same, options)


def with_covariance_of(model: Model, other: Model, options: Mapping[str, Any]) -> Model:
    if model.covariance is None:
        return other
    choice = choose_covariance(options.get("vcov"), options.get("lags"), tuple(options.get("cluster") or ()))
    assert choice is not None
    return choice.applied_to(other)
