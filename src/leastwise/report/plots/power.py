"""The profile likelihood of a Box-Cox power."""

import math

from matplotlib.axes import Axes

from leastwise.core.arrays import Floats
from leastwise.report.plots.style import BLUE, REFERENCE, finish, one_axes


def plot_power(
    powers: Floats, logliks: Floats, best: float, interval: tuple[float, float], cut: float, level: float,
    ax: Axes | None,
) -> Axes:  # fmt: skip
    ax = one_axes(ax)
    ax.plot(powers, logliks, color=BLUE)
    ax.axhline(cut, **REFERENCE)
    ax.axvline(best, color=BLUE, linewidth=0.9)
    for limit in filter(math.isfinite, interval):
        ax.axvline(limit, **REFERENCE)
    title = f"Power {best:.3g}, {100 * level:g}% interval {interval[0]:.3g} to {interval[1]:.3g}"
    return finish(ax, x="Box-Cox power", y="Log-likelihood", title=title)
