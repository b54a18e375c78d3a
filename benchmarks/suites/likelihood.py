"""Simulation, and tests and restrictions on a fit that is already made."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import polars as pl

import leastwise as lw
from benchmarks.harness import ROOT, Call, Contest, Setting, Workload, correct_digits
from tests import exact

NAMES = [f"x{j}" for j in range(10)]
HYPOTHESIS = "x0 = 0, x1 = 0"


def simulation(setting: Setting) -> Contest:
    def ours() -> Callable[[], Any]:
        fit = lw.fit("sales ~ advertising", ROOT / "examples" / "advertising.csv")
        return lambda: str(lw.simulate(fit, replicates=setting.rows(10**6), rng=1))

    return Contest(ours=Call("leastwise", ours))


def hypothesis(rows: int, setting: Setting) -> Contest:
    rng = np.random.default_rng(0)
    X = rng.normal(size=(setting.rows(rows), len(NAMES)))
    y = X @ np.linspace(0.1, 1, len(NAMES)) + rng.normal(size=len(X))
    table, formula = pl.DataFrame(X, NAMES).with_columns(y=y), f"y ~ {' + '.join(NAMES)}"

    def ours() -> Callable[[], float]:
        fit = lw.fit(formula, table)
        return lambda: fit.test(HYPOTHESIS)["statistic"][0]

    def statsmodels() -> Callable[[], float]:
        from statsmodels.formula.api import ols

        fit = ols(formula, table.to_pandas()).fit()
        return lambda: float(fit.f_test(HYPOTHESIS).fvalue)

    def digits(f: float) -> float:
        full, null = (exact.least_squares(list(X.T[first:]), y, precision=60) for first in (0, 2))
        return correct_digits(f, (null.rss - full.rss) / 2 / full.sigma2)

    return Contest(ours=Call("leastwise", ours), peers=[Call("statsmodels", statsmodels)], digits=digits)


WORKLOADS = [
    Workload("simulate 1e6 samples of 5 rows", simulation, max_seconds=2),
    # One limit for both sizes, since the time must not depend on n.
    Workload("test after a fit of 1e3 x 10", partial(hypothesis, 10**3), max_seconds=0.005),
    Workload("test after a fit of 1e6 x 10", partial(hypothesis, 10**6), max_seconds=0.005),
]
