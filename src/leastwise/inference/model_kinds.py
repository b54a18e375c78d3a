"""What comparisons need to know of the kinds of model, and how to fit another plan in the same way."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import numpy as np

from leastwise.core.arrays import Floats
from leastwise.data.source import Source
from leastwise.engine.absorb import AbsorbedModel, fit_absorbed
from leastwise.engine.least_squares import fit_least_squares
from leastwise.engine.model import Model
from leastwise.error_models.model import LikelihoodModel
from leastwise.formula.plan import Plan
from leastwise.inference.covariance import choose_covariance
from leastwise.inference.restricted import Restricted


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
    """The degrees of freedom of each combination's t test."""
    return np.full(len(loadings), float(model.df))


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
