"""Plots of the likelihood, and of the sampling distributions that a simulation drew."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING, Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import to_rgba
from matplotlib.lines import Line2D
from matplotlib.ticker import NullLocator

from leastwise.core.arrays import Floats
from leastwise.inference.teaching.trial import METHODS
from leastwise.report.numbers import estimate_decimals, format_estimate, format_level
from leastwise.report.plots.style import (
    BLUE,
    COLOURS,
    DASHES,
    INK,
    REFERENCE,
    VERMILION,
    finish,
    legend,
    one_axes,
    several_axes,
)

if TYPE_CHECKING:
    from leastwise.inference.likelihood.profile import Profile, Surface
    from leastwise.inference.teaching.simulation import Experiment
    from leastwise.inference.teaching.trial import Trial

_INSIDE: dict[str, Any] = {"frameon": False, "fontsize": "small"}


def plot_profile(curve: Profile, ax: Axes | None) -> Axes:
    ax = one_axes(ax)
    low, high = curve.interval
    ax.plot(curve.values, curve.loglik, color=BLUE, linewidth=1.8)
    ax.plot(curve.estimate, curve.peak, "o", color=BLUE)
    ax.axhline(curve.cutoff, **REFERENCE)
    ax.axvspan(max(low, curve.values[0]), min(high, curve.values[-1]), color=BLUE, alpha=0.1, linewidth=0)
    (decimals,) = estimate_decimals([curve.estimate], [(high - low) / 4])
    ends = " to ".join(format_estimate(end, decimals) for end in curve.interval)
    ax.annotate(
        f"{format_level(curve.level)} interval\n{ends}", ((low + high) / 2 if high - low < math.inf else curve.estimate,
        curve.cutoff), (0, -5), textcoords="offset points", ha="center", va="top", fontsize="small", color=INK,
    )  # fmt: skip
    return finish(ax, x=curve.name, y="Log-likelihood", title="Profile likelihood")


def plot_surface(surface: Surface, ax: Axes | None) -> Axes:
    ax = one_axes(ax, (6.6, 4.4))
    handles, labels = [], []
    for i, (level, cutoff) in enumerate(sorted(surface.cutoffs.items())):
        x, y = surface.contours[level]
        ax.fill(x, y, color=to_rgba(BLUE, 0.09), linewidth=0)
        handles += ax.plot(x, y, color=BLUE, linestyle=DASHES[i % len(DASHES)], linewidth=1.2)
        labels.append(f"{format_level(level)}: ℓ = {cutoff:.2f}")
    peak: list[Line2D] = ax.plot(*surface.estimate, "o", color=VERMILION)
    legend(ax, [*peak, *handles], [f"Peak: ℓ = {surface.peak:.2f}", *labels])
    return finish(ax, x=surface.names[0], y=surface.names[1], title="Likelihood and joint confidence regions")


def _histogram(ax: Axes, values: Floats, edges: Floats, **style: Any) -> None:
    """Scaled by all the draws, also those beyond the edges, so that it compares with a density."""
    ax.stairs(np.histogram(values, edges)[0] / len(values) / np.diff(edges), edges, **style)


def plot_trial(run: Trial, column: int, ax: Axes | None) -> Axes:
    ax, estimates = one_axes(ax), run.estimates[:, column]
    low, high = np.quantile(estimates, [0.005, 0.995])
    edges = np.linspace(low, high, int(np.clip(3 * estimates.size ** (1 / 3), 8, 80)))
    for values, label, colour, dashes in zip(estimates, METHODS.values(), COLOURS, DASHES, strict=False):
        _histogram(ax, values, edges, color=colour, linestyle=dashes, linewidth=1.5, label=label)
    ax.axvline(run.beta[column], label="Truth", **REFERENCE)
    ax.legend(**_INSIDE)
    return finish(ax, x=run.names[column], y="Density", title="Estimates from the same samples")


def _bins(run: Experiment) -> int:
    return int(np.clip(2 * len(run.rss) ** (1 / 3), 8, 80))


def _coefficient(run: Experiment, column: int, ax: Axes) -> None:
    truth, deviation = run.beta[column], run.sigma * run.spreads[column]
    edges, z = np.linspace(-4, 4, _bins(run) + 1), np.linspace(-4, 4, 201)
    heights = np.histogram(run.deviations[column], edges)[0] / len(run.rss) / np.diff(edges) / deviation
    ax.stairs(heights, truth + deviation * edges, fill=True, color=to_rgba(BLUE, 0.35), label="Simulated")
    density = np.exp(-z * z / 2) / math.sqrt(2 * math.pi) / deviation
    ax.plot(truth + deviation * z, density, color=INK, linewidth=1.2, label="Normal theory")
    ax.axvline(truth, label="True value", **REFERENCE)
    ax.legend(loc="upper left", **_INSIDE)
    finish(ax, x=run.names[column], y="Density", title="The estimate")


def _variances(run: Experiment, ax: Axes) -> None:
    low, high = np.quantile(run.rss, [0.001, 0.99])
    unit = run.sigma * run.sigma
    edges = np.linspace(low / run.n, high / run.df_resid, _bins(run) + 1) * unit
    for name, divisor, colour, dashes in (("Unbiased", run.df_resid, BLUE, "-"), ("ML", run.n, VERMILION, "--")):
        values = run.variances(divisor)
        _histogram(
            ax, values, edges, color=colour, linestyle=dashes, linewidth=1.3, label=f"{name}: mean {values.mean():.4g}"
        )
        ax.plot(values.mean(), 0, "^", color=colour, clip_on=False, zorder=3)
    ax.axvline(unit, label=f"True σ² = {unit:.4g}", **REFERENCE)
    ax.set_ylim(top=1.3 * ax.get_ylim()[1])
    ax.legend(loc="upper right", **_INSIDE | {"frameon": True, "edgecolor": "none"})
    finish(ax, x="Estimate of σ²", y="Density", title="The two variances")


def _sizes(run: Experiment, ax: Axes) -> None:
    most = min(1.0, 4 * (1 - run.level))
    shares = np.linspace(0, 1, 2001)[1:]
    for (name, values), colour, dashes in zip(run.statistics.items(), COLOURS, DASHES, strict=False):
        nominal = run.p_values(name, np.quantile(values, 1 - shares))
        shown = slice(int(np.searchsorted(nominal, most)) + 1)
        ax.plot([0, *nominal[shown]], [0, *shares[shown]], color=colour, linestyle=dashes, linewidth=1.5, label=name)
    ax.plot([0, most], [0, most], label="Exact", **REFERENCE)
    ax.set_xlim(0, most)
    ax.set_ylim(bottom=0)
    ax.legend(loc="upper left", **_INSIDE)
    finish(ax, x="Nominal size", y="Share rejected", title="Tests of a true hypothesis")


def _efficiency(run: Experiment, column: int, ax: Axes) -> None:
    rows = run.efficiency[column :: len(run.names)]
    n, _, variance, error, theory, bound = map(np.array, zip(*rows, strict=True))
    ax.errorbar(n, variance, 2 * error, fmt="o", color=BLUE, label="Simulated ± 2 MC errors")
    if run.errors.information != 1:
        ax.plot(n, theory, color=BLUE, linewidth=1, label="Least squares in theory")
    if np.isfinite(bound).all():
        ax.plot(n, bound, color=VERMILION, linestyle="--", label="Cramér–Rao bound")
    ax.set(xscale="log", yscale="log")
    ax.set_xticks(n, [f"{size:,}" for size in n])
    ax.xaxis.set_minor_locator(NullLocator())
    ax.legend(loc="upper right", **_INSIDE)
    finish(ax, x="n", y=f"Variance of {run.names[column]}", title="As the design is repeated")
    ax.tick_params(which="minor", labelsize="small")


def plot_simulation(run: Experiment, column: int, axes: Any) -> list[Axes]:
    panels = several_axes(axes, 4)
    _coefficient(run, column, panels[0])
    _variances(run, panels[1])
    _sizes(run, panels[2])
    _efficiency(run, column, panels[3])
    return panels
