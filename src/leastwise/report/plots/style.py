"""What every plot shares: colours, axes and labels. Nothing here changes Matplotlib's global settings."""

from __future__ import annotations

import textwrap
from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.legend import Legend
from matplotlib.ticker import AutoLocator

from leastwise.notes import LeastwiseError
from leastwise.report.blocks import one_line

# Okabe and Ito's colours, which stay distinct under the common kinds of colour blindness.
BLUE, VERMILION, GREEN, PURPLE, ORANGE, SKY = "#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9"
GREY, INK = "#767676", "#222222"
COLOURS = (BLUE, VERMILION, GREEN, PURPLE, ORANGE, SKY)
MARKERS = ("o", "^", "s", "D", "v", "P")
DASHES: tuple[Any, ...] = ("-", "--", "-.", ":", (0, (5, 1, 1, 1, 1, 1)), (0, (8, 2)))
"""With `MARKERS`, they tell groups apart where there is no colour at all."""
REFERENCE: dict[str, Any] = {"color": GREY, "linewidth": 0.9, "linestyle": (0, (4, 3)), "zorder": 1.5}
"""For a line to compare with, such as zero."""


def literal(text: str, width: int = 60) -> str:
    """A name from the user's data, wrapped, which Matplotlib will show as it is and not as mathematics."""
    lines = textwrap.wrap(one_line(text), width, max_lines=3, placeholder="…", break_on_hyphens=False)
    return "\n".join(lines).replace("$", r"\$")


def one_axes(ax: Axes | None, size: tuple[float, float] = (6.0, 4.2)) -> Axes:
    """The user's axes, or those of a new figure."""
    return several_axes(None if ax is None else [ax], 1, size=size)[0]


def several_axes(axes: Any, count: int, *, columns: int = 2, size: tuple[float, float] = (4.6, 3.5)) -> list[Axes]:
    """`count` axes as a list: the user's, in any nesting, or a new grid in which each has this `size`."""
    if axes is None:
        import matplotlib.pyplot as plt

        columns = min(columns, count)
        rows = -(-count // columns)
        figure = plt.figure(figsize=(size[0] * columns, size[1] * rows), layout="constrained")
        return [figure.add_subplot(rows, columns, i + 1) for i in range(count)]
    given = list(np.ravel(np.asarray(axes, dtype=object)))
    if len(given) != count or not all(isinstance(ax, Axes) for ax in given):
        kinds = ", ".join(sorted({type(ax).__name__ for ax in given}))
        raise LeastwiseError(
            f"This plot needs {count} Matplotlib Axes, and was given {len(given)} of type {kinds}. "
            "Make them with plt.subplots, or pass none."
        )
    return given


class _RoomyLocator(AutoLocator):
    """Fewer ticks where their labels are long. Matplotlib allows for about four characters, whatever they hold."""

    def tick_values(self, vmin: float, vmax: float) -> Sequence[float]:
        axis: Any = self.axis
        room = 3 * axis.get_tick_space()  # In font sizes, of which a digit takes about two thirds.
        for bins in range(min(9, max(2, room // 3)), 1, -1):
            self.set_params(nbins=bins)
            ticks = super().tick_values(vmin, vmax)
            longest = max(map(len, axis.get_major_formatter().format_ticks(ticks)))
            if room * (ticks[1] - ticks[0]) >= (2 / 3 * longest + 1) * abs(vmax - vmin):
                break
        return ticks


def finish(ax: Axes, *, x: str = "", y: str = "", title: str = "") -> Axes:
    """Label the axes and quieten their frame. The labels are plain text."""
    ax.set_xlabel(literal(x))
    ax.set_ylabel(literal(y, 40))
    if title:
        ax.set_title(literal(title, 52), fontsize="medium", fontweight="bold")
    ax.spines[["top", "right"]].set_visible(False)
    ax.tick_params(labelsize="small")
    if type(ax.xaxis.get_major_locator()) is AutoLocator:
        ax.xaxis.set_major_locator(_RoomyLocator())
    return ax


def legend(ax: Axes, handles: Sequence[Any], labels: Sequence[str], *, title: str = "") -> Legend:
    """A legend of plain text. It stands to the right of the axes, where it can hide no data."""
    return ax.legend(
        handles, [literal(label, 24) for label in labels], title=literal(title, 24) or None, frameon=False,
        fontsize="small", title_fontsize="small", alignment="left", loc="upper left", bbox_to_anchor=(1, 1),
    )  # fmt: skip
