"""Questions about fitted models: analysis of variance, comparison, search and cross-validation."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import polars as pl

import leastwise as lw
from benchmarks.harness import Call, Contest, Setting, Workload

Timed = Callable[[], Any]


def table(rows: int, columns: int) -> pl.DataFrame:
    """Every other column matters."""
    rng = np.random.default_rng(0)
    x = rng.normal(size=(columns, rows))
    return pl.DataFrame({f"x{j}": x[j] for j in range(columns)} | {"y": x[::2].sum(axis=0) + rng.normal(size=rows)})


def anova(rows: int, columns: int, type: int, setting: Setting) -> Contest:
    data = table(setting.rows(rows), columns)
    formula = "y ~ " + " + ".join(data.columns[:-1])

    def statsmodels() -> Timed:
        import statsmodels.formula.api as smf
        from statsmodels.stats.anova import anova_lm

        return partial(anova_lm, smf.ols(formula, data.to_pandas()).fit(), typ=type)

    ours = Call("leastwise", lambda: partial(lw.fit(formula, data).anova, type))
    return Contest(ours, [Call("statsmodels", statsmodels)])


def method(name: str, rows: int, columns: int, setting: Setting) -> Contest:
    data = table(setting.rows(rows), columns)
    return Contest(Call("leastwise", lambda: getattr(lw.fit("y ~ .", data), name)))


def cross_validation(setting: Setting) -> Contest:
    data = table(setting.rows(10**6), 10)

    def scikit_learn() -> Timed:
        from sklearn.linear_model import LinearRegression
        from sklearn.model_selection import cross_val_score

        return partial(cross_val_score, LinearRegression(), data.drop("y").to_numpy(), data["y"].to_numpy(), cv=10)

    ours = Call("leastwise", lambda: lambda: lw.fit("y ~ .", data).cross_validate(10))
    return Contest(ours, [Call("scikit-learn", scikit_learn)])


def compare(setting: Setting) -> Contest:
    data = table(setting.rows(10**6), 10)
    return Contest(Call("leastwise", lambda: lambda: lw.compare(lw.fit("y ~ x0 + x1", data), lw.fit("y ~ .", data))))


WORKLOADS = [
    Workload("anova type 1, 1e6 x 10", partial(anova, 10**6, 10, 1), target=10, max_seconds=0.005),
    Workload("anova type 2, 1e4 x 300", partial(anova, 10**4, 300, 2), target=3, max_seconds=0.1),
    Workload("stepwise 1e5 x 100", partial(method, "stepwise", 10**5, 100), max_seconds=0.5),
    Workload("best subset 1e5 x 25", partial(method, "best_subset", 10**5, 25), max_seconds=0.5),
    Workload("fit and 10-fold cross-validation 1e6 x 10", cross_validation, target=5),
    Workload("fit and compare 1e6 x 10", compare, max_seconds=0.5),
]
