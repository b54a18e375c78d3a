"""Influence, checks and plots of a fitted model, and the scikit-learn estimator."""

import io
from collections.abc import Callable
from typing import Any

import numpy as np

import leastwise as lw
from benchmarks.harness import Call, Contest, Setting, Workload, correct_digits

Timed = Callable[[], Any]


def arrays(rows: int, columns: int) -> tuple[Any, Any]:
    rng = np.random.default_rng(0)
    X = rng.normal(size=(rows, columns))
    return X, 1 + X @ np.linspace(1, 2, columns) + rng.normal(size=rows)


def influence(setting: Setting) -> Contest:
    """Each contender starts from its own fitted model."""
    X, y = arrays(setting.rows(10**6), 10)

    def ours() -> Timed:
        fit = lw.fit_arrays(X, y)
        return lambda: fit.influence(["leverage", "cooks_d"])

    def statsmodels() -> Timed:
        import statsmodels.api as sm

        fit = sm.OLS(y, sm.add_constant(X)).fit()

        def timed() -> Any:
            measures = fit.get_influence()
            return {"leverage": measures.hat_matrix_diag, "cooks_d": measures.cooks_distance[0]}

        return timed

    def digits(answer: Any) -> float:
        """Against Householder's QR, which loses nothing on so well conditioned a design."""
        q = np.linalg.qr(np.column_stack([np.ones(len(y)), X]))[0]
        h, e = (q * q).sum(axis=1), y - q @ (q.T @ y)
        cooks = e * e / (e @ e / (len(y) - 11)) * h / (1 - h) ** 2 / 11
        top = np.argsort(cooks)[-100:]
        return min(correct_digits(answer[0][top], h[top]), correct_digits(answer[1][top], cooks[top]))

    def both(table: Any) -> Any:
        return np.asarray(table["leverage"]), np.asarray(table["cooks_d"])

    return Contest(Call("leastwise", ours, both), [Call("statsmodels", statsmodels, both)], digits)


def estimator(setting: Setting) -> Contest:
    X, y = arrays(setting.rows(10**6), 10)

    def ours() -> Timed:
        from leastwise.sklearn import LinearRegression

        return lambda: LinearRegression().fit(X, y)

    def theirs() -> Timed:
        from sklearn.linear_model import LinearRegression

        return lambda: LinearRegression().fit(X, y)

    return Contest(Call("leastwise", ours), [Call("scikit-learn", theirs)])


def checks(setting: Setting) -> Contest:
    X, y = arrays(setting.rows(10**6), 10)
    return Contest(Call("leastwise", lambda: lw.fit_arrays(X, y).check))


def plots(setting: Setting) -> Contest:
    X, y = arrays(setting.rows(10**7), 5)

    def ours() -> Timed:
        from matplotlib.figure import Figure

        fit = lw.fit_arrays(X, y)

        def timed() -> None:
            figure = Figure((9, 7))
            fit.plot_diagnostics(axes=figure.subplots(2, 2))
            figure.savefig(io.BytesIO(), format="png")

        return timed

    return Contest(Call("leastwise", ours))


WORKLOADS = [
    Workload("influence 1e6 x 10", influence, target=10),
    Workload("sklearn estimator 1e6 x 10", estimator, target=5),
    Workload("check 1e6 x 10", checks, max_seconds=1),
    Workload("diagnostic plots 1e7 x 5", plots, max_seconds=5),
]
