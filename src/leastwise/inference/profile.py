"""Profile likelihoods and their intervals. For normal errors all have closed forms, so nothing is refitted.

A parameter is a design column's position, or None for σ.
"""

import math
from typing import NamedTuple

import numpy as np

from leastwise.core.arrays import Floats, row_norms
from leastwise.core.distributions import chi2_quantile
from leastwise.engine.model import Model
from leastwise.inference.coefficients import require_level
from leastwise.inference.likelihood import sigma_ml
from leastwise.notes import LeastwiseError

_NEWTON_STEPS = 100


class Profile(NamedTuple):
    """A profile curve. The interval holds the values whose `loglik` is above `cutoff`."""

    name: str
    values: Floats
    loglik: Floats
    estimate: float
    peak: float
    cutoff: float
    interval: tuple[float, float]
    level: float


class Surface(NamedTuple):
    """The profile likelihood of two parameters: ``loglik[i, j]`` is at ``x[j]`` and ``y[i]``."""

    names: tuple[str, str]
    x: Floats
    y: Floats
    loglik: Floats
    estimate: tuple[float, float]
    peak: float
    cutoffs: dict[float, float]
    """The height of the contour that bounds each level's joint confidence region."""


def require_classical(model: Model, purpose: str) -> None:
    """Refuse an interval that a robust covariance would be left out of."""
    model.require_least_squares(purpose)
    if model.covariance is not None:
        raise LeastwiseError(
            f"{purpose} rests on independent errors of one variance, and this fit's standard errors "
            f"({model.covariance.name}) do not assume that. Use a fit with the classical covariance."
        )


def _name(model: Model, parameter: int | None) -> str:
    return "σ" if parameter is None else model.names[parameter]


def _estimate(model: Model, parameter: int | None) -> float:
    return sigma_ml(model) if parameter is None else float(model.coef[parameter])


def _require_curve(model: Model, parameter: int | None) -> None:
    model.require_least_squares("A profile likelihood")
    if model.solution.is_perfect:
        raise LeastwiseError("The fit is perfect, so its likelihood has no maximum to profile. Add rows.")
    if parameter is not None and not model.solution.spreads[parameter] > 0:
        why = "aliased" if math.isnan(model.coef[parameter]) else "fixed by the restrictions"
        raise LeastwiseError(f"{model.names[parameter]} is {why}, so it has no profile. Choose another.")


def _log_variance_ratios(rise: float) -> tuple[float, float]:
    """The roots of eᵘ − 1 − u = `rise`. The function is convex, so Newton's method closes in from outside."""
    reach = math.sqrt(2 * rise)
    if reach < 1e-6:
        return reach - reach * reach / 6, -reach - reach * reach / 6
    roots = np.array([math.log1p(rise + reach), -rise - reach])
    for _ in range(_NEWTON_STEPS):
        step = (np.expm1(roots) - roots - rise) / np.expm1(roots)
        roots -= step
        if np.abs(step).max() < 1e-15:
            break
    return float(roots[0]), float(roots[1])


def _reach(model: Model, parameter: int | None, deviance: float) -> tuple[float, float]:
    """Where the profile has fallen by half of `deviance`."""
    estimate = _estimate(model, parameter)
    if parameter is None:
        low, high = (estimate * math.exp(-u / 2) for u in _log_variance_ratios(deviance / model.n))
        return low, high
    margin = float(model.solution.spreads[parameter]) * sigma_ml(model)
    margin *= math.sqrt(model.n * math.expm1(deviance / model.n))
    return estimate - margin, estimate + margin


def profile_interval(model: Model, parameter: int | None, level: float = 0.95) -> tuple[float, float]:
    """The values that a likelihood-ratio test against χ²(1) does not reject."""
    require_classical(model, "A profile interval")
    return _reach(model, parameter, float(chi2_quantile(require_level(level), 1)))


def sigma_interval(model: Model, level: float = 0.95) -> tuple[float, float]:
    """The exact interval, from RSS / σ² ~ χ²(n − p)."""
    require_classical(model, "The interval for σ")
    tail = (1 - require_level(level)) / 2
    length = model.solution.residual_norm or math.nan
    low, high = length / np.sqrt(chi2_quantile([1 - tail, tail], model.df_resid))
    return float(low), float(high)


@np.errstate(over="ignore")
def _heights(model: Model, excess: Floats | float, sigma: Floats | None) -> Floats:
    """ℓ where the RSS is 1 + `excess` times its least value, at `sigma` or else at the best σ."""
    if sigma is None:
        return model.loglik - model.n / 2 * np.log1p(excess)
    u = 2 * np.log(sigma_ml(model) / sigma)
    return model.loglik - model.n / 2 * (np.expm1(u + np.log1p(excess)) - u)  # type: ignore[no-any-return]


def _standardized(model: Model, column: int, values: Floats) -> Floats:
    """Its square is the relative rise of the RSS when a coefficient is held at each value."""
    solution = model.solution
    return (values - model.coef[column]) / solution.spreads[column] / solution.residual_norm  # type: ignore[no-any-return]


def profile_curve(
    model: Model, parameter: int | None, *, level: float = 0.95, values: Floats | None = None, points: int = 201
) -> Profile:  # fmt: skip
    """ℓ at each value of a parameter, maximised over all the others. The default values cover the interval."""
    _require_curve(model, parameter)
    deviance = float(chi2_quantile(require_level(level), 1))
    if values is None:
        values = np.linspace(*_reach(model, parameter, 2 * deviance), points)
    if parameter is None:
        heights = _heights(model, 0.0, values)
    else:
        with np.errstate(over="ignore"):
            heights = _heights(model, _standardized(model, parameter, values) ** 2, None)
    return Profile(
        _name(model, parameter), values, heights, _estimate(model, parameter), model.loglik,
        model.loglik - deviance / 2, _reach(model, parameter, deviance), level,
    )  # fmt: skip


def profile_surface(
    model: Model, first: int | None, second: int | None, levels: tuple[float, ...], points: int = 241
) -> Surface:
    """ℓ on a grid of two parameters, maximised over all the others."""
    for parameter in (first, second):
        _require_curve(model, parameter)
    if first == second:
        raise LeastwiseError(f"Both parameters are {_name(model, first)}. Choose two different ones.")
    deviances = {level: float(chi2_quantile(require_level(level), 2)) for level in levels}
    x, y = (np.linspace(*_reach(model, p, 1.15 * max(deviances.values())), points) for p in (first, second))
    across, up = x[None, :], y[:, None]
    if first is None or second is None:
        column, values, sigma = (second, up, across) if first is None else (first, across, up)
        assert column is not None
        heights = _heights(model, _standardized(model, column, values) ** 2, sigma)
    else:
        loadings = model.solution.root[[first, second]]
        one, other = loadings / row_norms(loadings)[:, None]
        correlation = float(one @ other)
        sine = float(np.linalg.norm(other - correlation * one))
        if sine < 1e-12:
            raise LeastwiseError(
                f"{_name(model, first)} and {_name(model, second)} determine each other, so their contours "
                "are lines. Choose another pair."
            )
        a, b = _standardized(model, first, across), _standardized(model, second, up)
        heights = _heights(model, a * a + ((b - correlation * a) / sine) ** 2, None)
    return Surface(
        (_name(model, first), _name(model, second)), x, y, heights,
        (_estimate(model, first), _estimate(model, second)), model.loglik,
        {level: model.loglik - deviance / 2 for level, deviance in deviances.items()},
    )  # fmt: skip
