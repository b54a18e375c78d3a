"""The fit on data as people have it, through each interface, at three sizes. Then whole scripts.

The fastest peer is polars-ds throughout. It has no formulas, so its design is built in Polars, on the clock.
"""

import sys
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import polars as pl

import leastwise as lw
from benchmarks.harness import Call, Command, Contest, Setting, Workload
from benchmarks.suites.fit import STATSMODELS_SCRIPT, numeric_frame, polars_ds

SIZES = {"100": 100, "1e5": 10**5, "1e7": 10**7}
NUMBERS = ["y", *(f"x{j}" for j in range(6))]
ADDITIVE = "y ~ " + " + ".join(NUMBERS[1:])
LEVELS = [f"region {letter}" for letter in "abcdefgh"]
Design = Callable[[pl.DataFrame], pl.DataFrame]


def rows_at(setting: Setting, size: str) -> int:
    return max(100, setting.rows(SIZES[size]))


def dummies(times: pl.Expr | None = None) -> list[pl.Expr]:
    columns = [(pl.col("g") == level).cast(pl.Float64) for level in LEVELS[1:]]
    return [(c if times is None else c * times).alias(f"{times is None}{j}") for j, c in enumerate(columns)]


def spline_columns(frame: pl.DataFrame) -> pl.DataFrame:
    from scipy.interpolate import BSpline

    x = frame["x0"].to_numpy()
    knots = np.r_[[x.min()] * 4, np.quantile(x, [1 / 3, 2 / 3]), [x.max()] * 4]
    basis = BSpline.design_matrix(x, knots, 3).toarray()[:, 1:]
    return frame.select("y", "x1").hstack(pl.from_numpy(basis))


def shaped(shape: str, n: int) -> tuple[str, pl.DataFrame, Design]:
    """A formula, its data, and what makes the peer's design of that data."""
    rng = np.random.default_rng(1)
    frame = numeric_frame(n, 6, 300 if shape == "correlated" else 1)
    labelled = partial(frame.with_columns, g=pl.Series(LEVELS).gather(rng.permutation(n) % len(LEVELS)))
    match shape:
        case "missing":
            gaps = [frame[name].scatter(rng.integers(n, size=n // 100), None) for name in NUMBERS[:4]]
            return ADDITIVE, frame.with_columns(gaps), pl.DataFrame.drop_nulls
        case "integer-float32":
            narrow = frame.with_columns((pl.col(NUMBERS[1:4]) * 100).cast(int), pl.col(NUMBERS[4:]).cast(pl.Float32))
            return ADDITIVE, narrow, lambda f: f.cast(pl.Float64)
        case "text-factor":
            return f"{ADDITIVE} + g", labelled(), lambda f: f.select(*NUMBERS, *dummies())
        case "interactions":
            product = (pl.col("x1") * pl.col("x2")).alias("product")
            columns = [*NUMBERS[:4], product, *dummies(), *dummies(pl.col("x0"))]
            return "y ~ g * x0 + x1 * x2", labelled(), lambda f: f.select(columns)
        case "splines":
            return "y ~ bs(x0, df=5) + x1", frame, spline_columns
        case "chunked":
            return ADDITIVE, pl.concat([part.rechunk().clone() for part in frame.iter_slices(n // 37)]), lambda f: f
    return ADDITIVE, frame, lambda f: f


def ours(call: Callable[[], lw.Fit]) -> Call:
    def timed() -> Any:
        fit = call()
        return fit.coef, fit.se

    return Call("leastwise", lambda: timed)


def by_shape(setting: Setting, shape: str, size: str) -> Contest:
    formula, frame, design = shaped(shape, rows_at(setting, size))
    return Contest(ours(lambda: lw.fit(formula, frame)), [polars_ds(lambda: design(frame), "y")])


def weighted(setting: Setting, size: str) -> Contest:
    frame = numeric_frame(rows_at(setting, size), 6).with_columns(w=1 + pl.col("x0").abs())

    # Its own weights option fails on Polars 2, so it gets the rows multiplied by the root weights.
    root = pl.col("w").sqrt()
    peer = polars_ds(lambda: frame.select(pl.col(NUMBERS) * root, root), "y")
    return Contest(ours(lambda: lw.fit(ADDITIVE, frame, weights="w")), [peer])


def by_interface(setting: Setting, interface: str, size: str) -> Contest:
    frame = numeric_frame(rows_at(setting, size), 6)
    if interface == "arrays":
        X, y = np.ascontiguousarray(frame.drop("y").to_numpy()), frame["y"].to_numpy()
        peer = polars_ds(lambda: pl.from_numpy(X).with_columns(y=y), "y")
        return Contest(ours(lambda: lw.fit_arrays(X, y)), [peer])
    if interface == "pandas":
        data = frame.to_pandas()
        return Contest(ours(lambda: lw.fit(ADDITIVE, data)), [polars_ds(lambda: pl.from_pandas(data), "y")])
    path = setting.folder / f"rows.{interface}"
    getattr(frame, f"write_{interface}")(path)
    read = getattr(pl, f"read_{interface}")
    return Contest(ours(lambda: lw.fit(ADDITIVE, path)), [polars_ds(lambda: read(path), "y")])


OUR_SCRIPT = """
import sys
import leastwise as lw
print(lw.fit(sys.argv[2], sys.argv[1]))
"""


def script(setting: Setting, size: str) -> Contest:
    """From the start of Python to a printed summary, with a CSV file to read."""
    path = setting.folder / "rows.csv"
    formula, frame, _ = shaped("text-factor", rows_at(setting, size))
    frame.write_csv(path, float_precision=6)
    ours, theirs = ([sys.executable, "-c", code, path, formula] for code in (OUR_SCRIPT, STATSMODELS_SCRIPT))
    return Contest(Command("leastwise", ours), [Command("statsmodels script", theirs)])


SHAPES = ["plain", "missing", "integer-float32", "text-factor", "interactions", "splines", "chunked", "correlated"]
WORKLOADS = [
    *(Workload(f"{k}-{s}", partial(by_shape, shape=k, size=s), target=2) for k in SHAPES for s in SIZES),
    *(Workload(f"weights-{s}", partial(weighted, size=s), target=2) for s in SIZES),
    *(
        # Both sides spend most of a file's time parsing it, which no target covers.
        Workload(f"{k}-{s}", partial(by_interface, interface=k, size=s), target=target)
        for k, target in {"arrays": 2, "pandas": 2, "csv": None, "parquet": None}.items()
        for s in SIZES
    ),
    *(Workload(f"script-{s}", partial(script, size=s), target=2) for s in SIZES),
]
