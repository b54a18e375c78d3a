"""Robust and clustered standard errors, fit included, and prediction intervals from a model already fitted.

Digits are counted against the textbook formulas in long doubles, which is ample for these well-conditioned tables.
"""

from functools import cache
from typing import Any

import numpy as np
import polars as pl
from scipy import special

import leastwise as lw
from benchmarks.harness import Call, Contest, Setting, Workload, correct_digits
from benchmarks.suites.fit import Answer, Timed, answer, numeric_frame

PREDICTORS = [f"x{j}" for j in range(10)]
FORMULA = "y ~ " + " + ".join(PREDICTORS)


def design(frame: pl.DataFrame) -> Any:
    return frame.select(pl.repeat(1.0, pl.len()), *PREDICTORS).to_numpy(order="fortran")


def textbook(frame: pl.DataFrame) -> tuple[Any, Any, Any, Any]:
    """X, the inverse of XᵀX, the coefficients and the residuals."""
    X, y = design(frame).astype(np.longdouble), frame["y"].to_numpy()
    products = X.T @ X
    inverse = np.linalg.inv(products.astype(float))
    inverse = inverse @ (2 * np.eye(len(inverse)) - products @ inverse)
    coef = inverse @ (X.T @ y)
    return X, inverse, coef, y - X @ coef


def sandwich_contest(frame: pl.DataFrame, options: dict[str, str], peers: list[Call]) -> Contest:
    @cache
    def truth() -> Any:
        X, inverse, _, residuals = textbook(frame)
        (n, p), scores = X.shape, X * residuals[:, None]
        if "cluster" in options:
            sums = np.zeros((frame["firm"].max() + 1, p), dtype=np.longdouble)
            np.add.at(sums, frame["firm"].to_numpy(), scores)
            scores = sums[frame["firm"].unique().to_numpy()]
        factor = len(scores) / (len(scores) - 1) * (n - 1) / (n - p)
        return np.sqrt((inverse @ (scores.T @ scores) @ inverse).diagonal() * factor).astype(float)

    def digits(given: Answer) -> float:
        return correct_digits([given[name][1] for name in ["Intercept", *PREDICTORS]], truth())

    def timed() -> Any:
        fit = lw.fit(FORMULA, frame, **options)
        return fit.names, fit.coef, fit.se

    return Contest(Call("leastwise", lambda: timed, lambda result: answer(*result)), peers, digits)


def polars_reg(frame: pl.DataFrame, options: dict[str, Any]) -> Call:
    def prepare() -> Timed:
        import polars_reg

        def timed() -> Any:
            result = polars_reg.ols(FORMULA, frame, **options)
            return result.names, result.coefficients, result.se

        return timed

    return Call("polars-reg", prepare, lambda result: answer(*result))


def pyfixest(frame: pl.DataFrame, vcov: Any) -> Call:
    def prepare() -> Timed:
        import pyfixest

        data = frame.to_pandas()
        return lambda: pyfixest.feols(FORMULA, data, vcov=vcov, lean=True, copy_data=False)

    return Call("pyfixest", prepare, lambda fit: answer(fit.coef().index, fit.coef(), fit.se()))


def hc1(setting: Setting) -> Contest:
    frame = numeric_frame(setting.rows(10**6), 10)

    def prepare() -> Timed:
        import polars_ds

        return lambda: frame.select(polars_ds.lin_reg_report(*PREDICTORS, target="y", add_bias=True, std_err="hc1"))

    def read(result: pl.DataFrame) -> Answer:
        report = result.to_series().struct.unnest()
        return answer(report["features"], report["beta"], report["hc1_se"])

    peers = [Call("polars-ds", prepare, read), polars_reg(frame, {"vcov": "HC1"}), pyfixest(frame, "HC1")]
    return sandwich_contest(frame, {"vcov": "HC1"}, peers)


def clusters(setting: Setting) -> Contest:
    frame = numeric_frame(setting.rows(10**6), 10)
    frame = frame.with_columns(firm=np.random.default_rng(1).integers(setting.rows(10**4), size=frame.height))
    peers = [polars_reg(frame, {"cluster": ["firm"]}), pyfixest(frame, {"CRV1": "firm"})]
    return sandwich_contest(frame, {"cluster": "firm"}, peers)


def prediction_intervals(setting: Setting) -> Contest:
    frame = numeric_frame(setting.rows(10**6), 10)
    new = frame.select(pl.col(PREDICTORS).reverse() * 1.01)

    def ours() -> Timed:
        fit = lw.fit(FORMULA, frame)
        return lambda: fit.predict(new, "prediction")

    def statsmodels() -> Timed:
        from statsmodels.regression.linear_model import OLS

        fit = OLS(frame["y"].to_numpy(), design(frame), hasconst=True).fit()
        return lambda: fit.get_prediction(design(new)).summary_frame()

    @cache
    def truth() -> Any:
        X, inverse, coef, residuals = textbook(frame)
        rows, df = design(new[:1000]), X.shape[0] - X.shape[1]
        spread = np.sqrt(residuals @ residuals / df * (1 + (rows @ inverse * rows).sum(axis=1)))
        return (rows @ coef + special.stdtrit(df, 0.975) * spread).astype(float)

    return Contest(
        Call("leastwise", ours, lambda table: table["upper"]),
        [Call("statsmodels", statsmodels, lambda table: table["obs_ci_upper"])],
        lambda upper: correct_digits(np.asarray(upper)[:1000], truth(), scale=np.ones(1000)),
    )


WORKLOADS = [
    Workload("HC1", hc1, target=3, against="polars-ds"),
    Workload("10000-clusters", clusters, target=4, against="polars-reg"),
    Workload("prediction-intervals", prediction_intervals, target=5),
]
