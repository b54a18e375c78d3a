"""A fit and one more step, on data with a text factor, at three sizes.

Each peer gets its dummy columns from Polars, on the clock, which is far quicker than its own formulas.
"""

from collections.abc import Callable
from functools import partial
from importlib import import_module
from typing import Any

import numpy as np
import polars as pl

import leastwise as lw
from benchmarks.harness import Call, Contest, Setting, Workload
from benchmarks.suites.everyday import ADDITIVE, NUMBERS, SIZES, rows_at, shaped


def peer(package: str, call: Callable[[Any], Any], module: str | None = None) -> Call:
    return Call(package, lambda: partial(call, import_module(module or package.replace("-", "_"))))


def contests(rows: int) -> dict[str, tuple[Callable[[], Any], list[Call]]]:
    formula, frame, design = shaped("text-factor", rows)
    frame = frame.with_columns(firm=np.random.default_rng(2).permutation(rows) % max(5, rows // 50))
    names, window = design(frame.head()).columns[1:], min(250, rows // 4)
    fit = partial(lw.fit, formula, frame)

    def statsmodels(step: Callable[[Any], Any] = lambda result: result.bse, **options: Any) -> Call:
        def call(models: Any) -> Any:
            X = design(frame).drop("y").with_columns(const=1.0).to_numpy(order="fortran")
            return step(models.OLS(frame["y"].to_numpy(), X, hasconst=True).fit(**options))

        return peer("statsmodels", call, "statsmodels.regression.linear_model")

    def polars_reg(**options: Any) -> Call:
        spelled = "y ~ " + " + ".join(names)
        return peer("polars-reg", lambda m: m.ols(spelled, design(frame).with_columns(frame["firm"]), **options).se)

    def report(module: Any, columns: list[str], **options: Any) -> pl.Expr:
        return module.lin_reg_report(*map(pl.col, columns), target="y", add_bias=True, **options).alias("report")

    def rolling(module: Any) -> Any:
        return frame.select(module.rolling_lin_reg(*NUMBERS[1:], target="y", window_size=window, add_bias=True))

    return {
        "HC3": (
            lambda: fit(vcov="HC3").se,
            [
                peer("polars-ds", lambda m: design(frame).select(report(m, names, std_err="hc3"))),
                polars_reg(vcov="HC3"),
            ],
        ),
        "HAC": (lambda: fit(vcov="HAC", lags=4).se, [statsmodels(cov_type="HAC", cov_kwds={"maxlags": 4})]),
        "cluster": (lambda: fit(cluster="firm").se, [polars_reg(cluster=["firm"])]),
        "predict": (
            lambda: fit().predict(interval="prediction"),
            [statsmodels(lambda result: result.get_prediction().summary_frame())],
        ),
        "influence": (
            lambda: fit().influence(["leverage", "cooks_d"]),
            [statsmodels(lambda result: result.get_influence().cooks_distance)],
        ),
        "summary": (lambda: str(fit()), [statsmodels(lambda result: str(result.summary()))]),
        "absorb": (
            lambda: lw.fit(ADDITIVE, frame, absorb="firm").se,
            [peer("polars-reg", lambda module: module.ols(f"{ADDITIVE} | firm", frame).se)],
        ),
        "groups": (
            lambda: lw.fit_groups(ADDITIVE, frame, by="firm").table(),
            [peer("polars-ds", lambda module: frame.group_by("firm").agg(report(module, NUMBERS[1:])))],
        ),
        "windows": (lambda: lw.fit_rolling(ADDITIVE, frame, window=window).coef, [peer("polars-ds", rolling)]),
    }


def build(setting: Setting, job: str, size: str) -> Contest:
    ours, peers = contests(rows_at(setting, size))[job]
    return Contest(Call("leastwise", lambda: ours), peers)


JOBS = ["HC3", "HAC", "cluster", "predict", "influence", "summary", "absorb", "groups", "windows"]
WORKLOADS = [Workload(f"{j}-{s}", partial(build, job=j, size=s), target=2) for j in JOBS for s in SIZES]
