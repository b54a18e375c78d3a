"""Fit another plan, or other rows, in the same way as a model."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from leastwise.data.source import Source
from leastwise.engine.absorb import AbsorbedModel, fit_absorbed
from leastwise.engine.least_squares import fit_least_squares
from leastwise.engine.model import Model
from leastwise.error_models.model import LikelihoodModel
from leastwise.formula.plan import Plan
from leastwise.inference.covariances.choice import with_covariance_of
from leastwise.inference.hypotheses.restricted import require_unrestricted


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
