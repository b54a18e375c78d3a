"""Many groups, moving windows and big factors.

An answer is the coefficients of a few of the models, with the intercept first.
"""

from collections.abc import Callable
from functools import cache
from typing import Any

import numpy as np
import polars as pl

import leastwise as lw
from benchmarks.harness import Call, Contest, Setting, Workload, correct_digits
from tests import exact

Timed = Callable[[], Any]
GROUP_ROWS, WINDOW = 40, 250


def numbers(rows: int, columns: int) -> tuple[pl.DataFrame, list[str]]:
    rng = np.random.default_rng(0)
    x = rng.normal(size=(columns, rows))
    names = [f"x{j}" for j in range(columns)]
    y = 1 + rng.normal(size=columns) @ x + rng.normal(size=rows)
    return pl.DataFrame(dict(zip(names, x, strict=True)) | {"y": y}), names


def digits_on(parts: list[pl.DataFrame], names: list[str]) -> Callable[[Any], float]:
    @cache
    def truth() -> list[exact.Answer]:
        return [exact.least_squares([part[name].to_numpy() for name in names], part["y"]) for part in parts]

    return lambda answer: min(correct_digits(got, w.coef, w.se) for got, w in zip(answer, truth(), strict=True))


def intercept_first(coefficients: Any) -> Any:
    return np.roll(np.array(coefficients, dtype=float), 1, axis=1)


def groups(setting: Setting) -> Contest:
    """The rows of a group are scattered, and the clock runs until the table of tests exists."""
    rows = setting.rows(50_000 * GROUP_ROWS)
    frame, names = numbers(rows, 3)
    frame = frame.with_columns(g=np.random.default_rng(1).permutation(rows) // GROUP_ROWS)

    def ours() -> Any:
        return lw.fit_groups("y ~ .", frame, by="g").table()

    def polars_ds() -> Timed:
        import polars_ds

        report = polars_ds.lin_reg_report(*map(pl.col, names), target="y", add_bias=True).alias("report")
        return lambda: frame.group_by("g").agg(report)

    def of_report(result: pl.DataFrame) -> Any:
        return intercept_first([[row["beta"] for row in report] for report in result.sort("g")["report"][:5]])

    return Contest(
        Call("leastwise", lambda: ours, lambda table: table["estimate"].to_numpy().reshape(-1, 4)[:5]),
        [Call("polars-ds", polars_ds, of_report)],
        digits_on([frame.filter(g=g) for g in range(5)], names),
    )


def windows(setting: Setting) -> Contest:
    """The peers give only coefficients. Leastwise gives standard errors too."""
    frame, names = numbers(rows := setting.rows(10**6), 3)
    checked = [WINDOW, rows // 2, rows - 1]

    def polars_ds() -> Timed:
        import polars_ds

        fits = polars_ds.rolling_lin_reg(*names, target="y", window_size=WINDOW, add_bias=True)
        return lambda: frame.select(fits).to_series()

    def polars_ols() -> Timed:
        import polars_ols

        options = polars_ols.RollingKwargs(window_size=WINDOW)
        fits = polars_ols.compute_rolling_least_squares(
            pl.col("y"), *map(pl.col, names), add_intercept=True, mode="coefficients", rolling_kwargs=options
        )
        return lambda: frame.select(fits).to_series()

    return Contest(
        Call("leastwise", lambda: lambda: lw.fit_rolling("y ~ .", frame, window=WINDOW), lambda f: f.coef[checked]),
        [
            Call("polars-ds", polars_ds, lambda fits: intercept_first([fits[i]["coeffs"] for i in checked])),
            Call("polars-ols", polars_ols, lambda fits: intercept_first([[*fits[i].values()] for i in checked])),
        ],
        digits_on([frame[row + 1 - WINDOW : row + 1] for row in checked], names),
    )


def absorbing(a: Any, b: Any, columns: int, sparse: bool = False) -> Contest:
    """The noise sums to zero in every cell and is orthogonal to the columns, so the slopes are known exactly."""
    rng = np.random.default_rng(2)
    half, slopes = len(a), np.arange(1.0, columns + 1)

    def on_grid(size: Any) -> Any:
        return np.round(rng.normal(size=size) * 2**20) / 2**20

    # Each row has a twin with the opposite noise.
    x = on_grid((columns, half)) + on_grid(a.max() + 1)[a] + on_grid(b.max() + 1)[b]
    mean, noise = slopes @ x + on_grid(a.max() + 1)[a] + on_grid(b.max() + 1)[b], on_grid(half)
    names = [f"x{j}" for j in range(columns)]
    one = pl.DataFrame(dict(zip(names, x, strict=True)) | {"a": a, "b": b})
    frame = pl.concat([one.with_columns(y=mean + sign * noise) for sign in (1, -1)], rechunk=True)
    formula = f"y ~ {' + '.join(names)}"

    def ours() -> Any:
        fit = lw.fit(formula, frame, absorb=["a", "b"])
        return fit.coef, fit.se

    def pyfixest() -> Timed:
        import pyfixest

        table = frame.to_pandas()
        # Its default solver takes most of a minute on sparsely connected levels, so it gets the one meant for them.
        solver = pyfixest.LsmrDemeaner() if sparse else None
        return lambda: pyfixest.feols(f"{formula} | a + b", table, vcov="iid", demeaner=solver)

    return Contest(
        Call("leastwise", lambda: ours, lambda result: result[0]),
        [Call("pyfixest", pyfixest, lambda fit: fit.coef().to_numpy())],
        lambda answer: correct_digits(answer, slopes),
    )


def two_factors(setting: Setting) -> Contest:
    rng, half = np.random.default_rng(1), setting.rows(10**6) // 2
    return absorbing(rng.integers(0, setting.rows(10_000), half), rng.integers(0, 100, half), 10)


def workers_and_firms(local: bool) -> Callable[[Setting], Contest]:
    """100,000 workers in 10,000 firms. In each period, 5% of them move: anywhere, or to a firm nearby."""

    def build(setting: Setting) -> Contest:
        rng, workers, firms, periods = np.random.default_rng(1), setting.rows(10**5), setting.rows(10**4), 5
        steps = rng.integers(1, 20 if local else firms, (workers, periods)) * (rng.random((workers, periods)) < 0.05)
        firm = (rng.integers(0, firms, (workers, 1)) + steps.cumsum(axis=1)) % firms
        return absorbing(np.arange(workers).repeat(periods), firm.ravel(), 3, sparse=True)

    return build


WORKLOADS = [
    Workload("50,000 groups of 40 x 3", groups, target=15),
    Workload("windows of 250 in 1e6 x 3", windows, target=5),
    Workload("absorb 10,000 and 100 levels, 1e6 x 10", two_factors, target=3),
    Workload("absorb workers and firms, 1e6 x 3", workers_and_firms(local=False), target=1),
    Workload("absorb workers and nearby firms, 1e6 x 3", workers_and_firms(local=True), target=1),
]
