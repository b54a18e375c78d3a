"""Put measured rows into the table in docs/speed.md, and draw its chart from that table."""

import re

from benchmarks import tables
from benchmarks.harness import ROOT, Outcome, discover

PAGE, CHART = ROOT / "docs" / "speed.md", ROOT / "docs" / "images" / "speed.png"
_TABLE = re.compile(r"^\| workload \|.*\n\|.*\n((?:\|.*\n)*)", re.MULTILINE)


def publish(outcome: Outcome) -> None:
    """Replace this workload's row. The rows of the others stay."""
    page = PAGE.read_text(encoding="utf-8")
    table = _TABLE.search(page)
    assert table, f"{PAGE} has no table of workloads"
    rows = {_cells(row)[0]: row for row in [*table[1].splitlines(), tables.markdown_row(outcome)]}
    lines = [tables.markdown_header(), *(rows[w.name] for w in discover() if w.name in rows)]
    PAGE.write_text(page[: table.start()] + "\n".join(lines) + "\n" + page[table.end() :], encoding="utf-8")


def _cells(row: str) -> list[str]:
    return row.removeprefix("| ").removesuffix(" |").split(" | ")


def draw_chart() -> None:
    from matplotlib.figure import Figure

    table = _TABLE.search(PAGE.read_text(encoding="utf-8"))
    assert table
    rows = [cells for cells in map(_cells, table[1].splitlines()) if cells[-2] != "–"]
    half = (len(rows) + 1) // 2
    figure = Figure(figsize=(13, 0.21 * half + 1.2), layout="constrained")
    figure.suptitle("How many times as fast as the peer. A tick marks the target; orange is a miss or a loss.")
    for ax, part in zip(figure.subplots(1, 2), (rows[:half], rows[half:]), strict=True):
        for place, (*_, ratio, verdict) in enumerate(part):
            speedup, missed = float(ratio.removesuffix("×")), "speed" in verdict
            ax.barh(place, speedup - 1, left=1, color="#D55E00" if missed or speedup < 1 else "#0072B2", height=0.7)
            target = float(found[1]) if (found := re.match(r"([\d.]+)×", verdict)) else None
            if target:
                ax.plot(target, place, "k|", markersize=9)
            decimals = (speedup < 10) + (speedup < 2)
            ax.text(1.15 * max(speedup, target or 1), place, f"{speedup:,.{decimals}f}", va="center", size=8)
        ax.set_xscale("log")
        ax.set(xlim=(0.03, 4000), ylim=(half - 0.4, -0.6))
        ax.set_yticks(range(len(part)), [cells[0] for cells in part], size=8)
        ax.set_xticks([0.1, 1, 10, 100, 1000], ["0.1×", "1×", "10×", "100×", "1000×"])
        ax.axvline(1, color="#222222", linewidth=0.8)
        ax.spines[["top", "right"]].set_visible(False)
    figure.savefig(CHART, dpi=90)
