"""A simulation's results beside the theory."""

import math
from collections.abc import Sequence

from leastwise.inference.teaching.simulation import Comparison, Experiment
from leastwise.inference.teaching.trial import METHODS, Trial
from leastwise.notes import Note, counted
from leastwise.report.blocks import Block, Column, Facts, Heading, Notes, Row, Table
from leastwise.report.numbers import estimate_decimals, format_error, format_estimate, format_fixed, format_level
from leastwise.report.table import Document

_VARIANCES = {"sigma2": "Unbiased variance, RSS / (n − p)", "sigma2_ml": "ML variance, RSS / n"}
_INTERVALS = {
    "coverage": "{}: exact t",
    "coverage_profile": "{}: profile likelihood",
    "coverage_ml": "{}: z with the ML standard error",
    "coverage_sigma": "σ: exact χ²",
}
# With more coefficients, only the last is followed through every table.
_FEW = 2


def _columns(*headings: str) -> list[Column]:
    return [Column(headings[0]), *(Column(heading, "right", numeric=True) for heading in headings[1:])]


def _cells(simulated: float, error: float, *theory: float) -> list[str]:
    (decimals,) = estimate_decimals([simulated], [error])
    return [format_estimate(simulated, decimals), format_error(error, decimals)] + [
        format_estimate(value, decimals) for value in theory
    ]


def _shares(row: Comparison) -> list[str]:
    return [format_fixed(share, 4) for share in (row.simulated, row.mc_error, row.theory)]


def simulation_report(run: Experiment, design: str, notes: Sequence[Note]) -> Document:
    rows, is_normal = run.comparisons, run.errors.name == "normal"
    followed = run.names if len(run.names) <= _FEW else run.names[-1:]
    theory = "Theory" if is_normal else "If normal"
    means = [
        Row([_VARIANCES[row.quantity] if row.topic == "variance" else row.quantity, *_cells(*row[2:])])
        for row in rows
        if row.topic in ("variance", "mean")
    ]
    coverage = [
        Row([_INTERVALS[row.topic].format(row.quantity), *_shares(row)])
        for row in rows
        if row.topic in _INTERVALS and (row.quantity in followed or row.topic in ("coverage", "coverage_sigma"))
    ]
    sizes = [Row([row.quantity, *_shares(row)]) for row in rows if row.topic == "size"]
    growth = [
        Row(
            [row.term, f"{row.n:,}", *_cells(*row[2:]), format_fixed(row.variance / row.bound, 3)],
            row.n == run.n and i > 0,
        )
        for i, name in enumerate(followed)
        for row in run.efficiency
        if row.term == name
    ]
    bound = "Least squares attains the bound at every n."
    if math.isnan(run.errors.information):
        bound = "These errors have an edge that moves with β, so no Cramér–Rao bound holds."
    elif not is_normal:
        bound = (
            f"Least squares stays at {run.errors.information:.3g} times the bound, which ML with these errors nears."
        )
    tested = "every coefficient" if run.hypothesis_df == len(run.names) else "every slope"
    tested += f" has its true value ({counted(run.hypothesis_df, 'equation')})"
    blocks: list[Block] = [
        Heading(f"{len(run.rss):,} simulated samples"),
        Facts([
            ("Design", f"{design}: n = {run.n:,}, p = {len(run.names)}"),
            ("Errors", f"{run.errors.name}, σ = {run.sigma:.6g}"),
        ]),
        Table(
            _columns("Estimator", "Simulated", "MC error", "Theory"), means, "Means",
            footnotes=[f"The ML variance has the mean σ²(n − p)/n, here {run.df_resid:,}/{run.n:,} of σ²."],
        ),
        Table(
            _columns("Interval", "Simulated", "MC error", theory), coverage,
            f"Coverage of {format_level(run.level)} intervals",
        ),
        Table(
            _columns("Test", "Simulated", "MC error", theory), sizes,
            f"True size of {format_level(1 - run.level)} tests",
            footnotes=[f"Of the hypothesis that {tested}."],
        ),
        Table(
            _columns("Term", "n", "Simulated", "MC error", "Theory", "Bound", "Ratio"), growth,
            "Variance of the estimate against the Cramér–Rao bound",
            footnotes=[f"n grows by repeating the design. {bound}"],
        ),
    ]  # fmt: skip
    return Document([*blocks, Notes(notes)] if notes else blocks)


def trial_report(run: Trial, design: str) -> Document:
    outcomes = [
        Row(
            [
                row.term,
                METHODS[row.method],
                *_cells(row.mean, row.mc_error, row.truth, row.rmse),
                f"{row.coverage:.3f}",
            ],
            row.method == "ml" and i > 0,
        )
        for i, row in enumerate(run.outcomes)
    ]
    gains = [Row([row.term, *_cells(row.efficiency, row.mc_error)]) for row in run.gains]
    blocks: list[Block] = [
        Heading(f"{run.estimates.shape[-1]:,} simulated samples"),
        Facts([
            ("Design", f"{design}: n = {run.n:,}, p = {len(run.names)}"),
            ("Errors", f"{run.law.errors!r}, {run.law.description}"),
        ]),
        Table(
            [Column("Term"), *_columns("Method", "Mean", "MC error", "Truth", "RMSE", "Coverage")], outcomes,
            "Maximum likelihood against least squares",
            footnotes=[f"Coverage is that of each method's own {format_level(run.level)} intervals."],
        ),
        Table(
            _columns("Term", "Efficiency", "MC error"), gains, "Efficiency gained",
            footnotes=["The mean squared error of least squares over that of maximum likelihood."],
        ),
    ]  # fmt: skip
    return Document([*blocks, Notes(run.notes)] if run.notes else blocks)
