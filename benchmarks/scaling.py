"""Time every public function and command through each interface, and check that none grows faster than its job.

Run `python -m benchmarks.scaling [ROWS ...]`. Each size should be ten times the last, or more.
"""

import subprocess
import sys
import tempfile
import time
import warnings
from collections.abc import Callable
from pathlib import Path
from typing import Any

import matplotlib
import numpy as np
import polars as pl

import leastwise as lw
from benchmarks.harness import LEASTWISE

FORMULA = "y ~ x0 + x1 + log(x2) + k + g"
# Sorting costs n log n, and data that leaves the cache costs more for each row.
ALLOWED_EXCESS = 2.5
TOO_SHORT_TO_JUDGE = 0.02


def table(n: int) -> pl.DataFrame:
    rng = np.random.default_rng(n)
    x = rng.normal(size=(3, n))
    frame = pl.DataFrame(
        {
            "x0": x[0].astype(np.float32),
            "x1": x[1] + 0.9 * x[0],
            "x2": np.exp(x[2]),
            "k": rng.integers(1000, size=n),
            "g": pl.Series(list("abcde")).gather(rng.permutation(n) % 5),
            "firm": rng.permutation(n) % max(4, n // 50),
            "t": np.arange(n),
            "w": rng.uniform(1, 2, n),
            "y": 30 + x.sum(axis=0) + rng.standard_t(8, n),
        }
    )
    return frame.with_columns(frame["x1"].scatter(rng.integers(n, size=n // 100), None))


def fits(data: Any) -> dict[str, Callable[[], Any]]:
    def fit(**options: Any) -> Callable[[], Any]:
        return lambda: lw.fit(FORMULA, data, **options)

    return {
        "fit": fit(),
        "fit weights": fit(weights="w"),
        "fit HC3": fit(vcov="HC3"),
        "fit HAC": fit(vcov="HAC", lags=4),
        "fit cluster": fit(cluster="firm"),
        "fit absorb": fit(absorb="firm"),
        "fit_groups": lambda: lw.fit_groups("y ~ x0 + x1", data, by="firm").table(),
        "fit_rolling": lambda: lw.fit_rolling("y ~ x0 + x1", data, window=50).se,
    }


def methods(data: Any, folder: Path) -> dict[str, Callable[[], Any]]:
    model, smaller = lw.fit(FORMULA, data), lw.fit("y ~ x0 + x1", data)

    def fresh() -> lw.Fit:
        """A fit remembers what its passes find, which would hide their cost."""
        model._model.remembered.clear()
        return model

    def errors(kind: Any) -> Callable[[], Any]:
        return lambda: lw.fit(FORMULA, data, errors=kind)

    return {
        "summary": lambda: str(model),
        "anova": lambda: model.anova(3),
        "test": lambda: model.test("x0 = x1"),
        "profile_interval": lambda: model.profile_interval("x0"),
        "stepwise": model.stepwise,
        "residuals": model.residuals,
        "predict": lambda: fresh().predict(data, "prediction"),
        "influence": model.influence,
        "check": model.check,
        "press": model.press,
        "cross_validate": lambda: model.cross_validate(rng=1),
        "marginal_means": lambda: fresh().marginal_means("g"),
        "compare": lambda: lw.compare(smaller, fresh()),
        "CR2": lambda: model.with_vcov("CR2", cluster="g"),
        "bootstrap": lambda: model.bootstrap("wild", replicates=20, rng=1),
        "update": lambda: model.update(data),
        "save": lambda: fresh().save(folder / "model.json"),
        "report": lambda: model.report(folder / "report.html"),
        "boxcox": lambda: lw.boxcox("abs(y) ~ x0 + x1", data),
        "Normal(scale)": errors(lw.Normal(scale="~ x0")),
        "StudentT": errors(lw.StudentT()),
        "Laplace": errors(lw.Laplace()),
        "AR1": errors(lw.AR1("t")),
        "Exchangeable": errors(lw.Exchangeable("firm")),
    }


def commands(path: Path) -> dict[str, Callable[[], Any]]:
    model = path.with_name("saved.json")
    lines = {
        "fit": ["fit", path, FORMULA, "--save", model],
        "anova": ["anova", path, FORMULA],
        "test": ["test", path, FORMULA, "x0 = x1"],
        "compare": ["compare", path, "y ~ x0 + x1", FORMULA],
        "check": ["check", path, FORMULA],
        "predict": ["predict", model, path, "-o", path.with_name("out.parquet")],
    }
    return {
        f"leastwise {name}": lambda line=line: subprocess.run([LEASTWISE, *line], check=True, capture_output=True)
        for name, line in lines.items()
    }


def jobs(n: int, folder: Path) -> dict[str, Callable[[], Any]]:
    frame = table(n)
    frame.write_csv(folder / "rows.csv")
    frame.write_parquet(folder / "rows.parquet")
    interfaces = {
        "Polars": frame,
        "pandas": frame.to_pandas(),
        "CSV": folder / "rows.csv",
        "Parquet": folder / "rows.parquet",
    }
    found = {f"{name}, {interface}": job for interface, data in interfaces.items() for name, job in fits(data).items()}
    return found | methods(frame, folder) | commands(folder / "rows.parquet")


def seconds(job: Callable[[], Any]) -> float:
    """The better of two runs, since the first may load code. A long job runs once."""
    times: list[float] = []
    while len(times) < 2 and sum(times) < 2:
        start = time.perf_counter()
        job()
        times.append(time.perf_counter() - start)
    return min(times)


def main(sizes: list[int]) -> int:
    matplotlib.use("Agg")
    warnings.simplefilter("ignore", lw.LeastwiseWarning)
    times: dict[str, list[float]] = {}
    for n in sizes:
        with tempfile.TemporaryDirectory() as folder:
            for name, job in jobs(n, Path(folder)).items():
                times.setdefault(name, []).append(seconds(job))
    print(f"{'milliseconds':28}", *(f"{n:>12,}" for n in sizes))
    too_steep = 0
    for name, row in times.items():
        steep = row[-1] > max(row[-2], TOO_SHORT_TO_JUDGE) * sizes[-1] / sizes[-2] * ALLOWED_EXCESS
        too_steep += steep
        print(f"{name:28}", *(f"{1000 * each:12,.1f}" for each in row), "GROWS TOO FAST" * steep)
    return int(too_steep > 0)


if __name__ == "__main__":
    sys.exit(main([int(float(size)) for size in sys.argv[1:]] or [100, 10**5, 10**6, 10**7]))
