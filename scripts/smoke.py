"""Use every part of an installed Leastwise once, with none of its extras.

scripts/check-installs runs this in an empty folder that holds a copy of examples/.
"""

import json
import subprocess
import sys
import sysconfig
import warnings
from importlib.metadata import requires, version
from importlib.resources import files
from pathlib import Path

import numpy as np
import polars as pl
import pyreadstat

import leastwise as lw

PENGUINS = "examples/penguins.csv"
FORMULA = "body_mass_g ~ flipper_length_mm + species"


def command(*arguments):
    program = Path(sysconfig.get_path("scripts"), "leastwise")
    return subprocess.run([program, *arguments], check=True, stdout=subprocess.PIPE, encoding="utf-8").stdout


def same(a, b):
    np.testing.assert_allclose(np.asarray(a), np.asarray(b), rtol=1e-8)


def package():
    assert "site-packages" in lw.__file__
    assert files("leastwise").joinpath("py.typed").is_file()
    same(lw.fit("sales ~ advertising", "examples/advertising.csv").coef, [-0.1, 0.7])
    assert "numba" not in sys.modules


def formats():
    rows, expected = pl.read_csv(PENGUINS), lw.fit(FORMULA, PENGUINS).coef
    rows.write_parquet("p.parquet")
    rows.write_ipc("p.arrow")
    rows.write_ndjson("p.jsonl")
    pyreadstat.write_dta(rows, "p.dta")
    Path("p.csv").write_text(rows.write_csv(separator=";").replace(".", ","), encoding="utf-16")
    for data in ("p.parquet", "p.arrow", "p.jsonl", "p.dta", "p.csv", rows, rows.lazy()):
        same(lw.fit(FORMULA, data).coef, expected)


def large_data():
    rng, n = np.random.default_rng(0), 3_000_000
    x, g = rng.normal(size=(n, 2)), rng.integers(50, size=n)
    y = 1 + x @ [2.0, 3.0] + rng.normal(size=n)
    expected = np.linalg.lstsq(np.c_[np.ones(n), x], y)[0]
    rows = pl.DataFrame({"y": y, "a": x[:, 0], "b": x[:, 1], "g": g})
    rows.write_parquet("big.parquet")
    rows.write_csv("big.csv")
    same(lw.fit_arrays(x, y).coef, expected)
    for data in ("big.parquet", "big.csv", pl.scan_parquet("big.parquet")):
        same(lw.fit("y ~ a + b", data, cluster="g").coef, expected)
    same(lw.fit("y ~ a + b", rows, absorb="g").coef, lw.fit("y ~ a + b + factor(g)", rows).coef[1:3])
    same(lw.fit_groups("y ~ a + b", rows, by="g").coef[0], lw.fit("y ~ a + b", rows.filter(g=0)).coef)
    same(lw.fit_rolling("y ~ a + b", rows.head(100_000), window=50).coef[49], lw.fit("y ~ a + b", rows.head(50)).coef)
    lw.fit("y ~ a + b", rows).predict("big.parquet", out="predicted.parquet")
    assert pl.read_parquet("predicted.parquet").height == n
    assert "numba" in sys.modules


def inference():
    m = lw.fit(FORMULA, PENGUINS)
    m.save("model.json")
    assert str(lw.load("model.json")) == str(m)
    print(m.anova(type=3), m.test("species[Gentoo] = 0"), m.pairwise("species"), m.check(), m.influence(), file=LOG)
    print(m.stepwise(), m.bootstrap(rng=1), m.with_vcov("CR2", cluster="island"), m.explain(), file=LOG)
    print(lw.simulate(m, replicates=200, rng=1), lw.boxcox(FORMULA, PENGUINS), file=LOG)
    errors = lw.StudentT(), lw.Laplace(), lw.Normal(scale="~ species"), lw.Exchangeable("year")
    print(lw.compare(m, *(lw.fit(FORMULA, PENGUINS, errors=each) for each in errors)), file=LOG)
    print(lw.fit("body_mass_g ~ ns(flipper_length_mm, df=3)", PENGUINS, absorb=["species", "year"]), file=LOG)


def presenting():
    m = lw.fit(FORMULA, PENGUINS)
    m.plot_fit().figure.savefig("fit.png")
    m.plot_profile("sigma").figure.savefig("profile.png")
    m.report("report.html")
    assert "flipper_length_mm" in Path("report.html").read_text(encoding="utf-8")
    assert r"\toprule" in lw.side_by_side([m, m.with_vcov("HC3")]).latex()


def commands():
    assert "simulate" in command("--help")
    assert json.loads(command("fit", PENGUINS, FORMULA, "--json", "--save", "m.json"))["n"] == 342
    command("predict", "m.json", PENGUINS, "--interval", "prediction", "-o", "out.csv.gz")
    command("test", PENGUINS, FORMULA, "species[Gentoo] = 0")
    command("compare", PENGUINS, "body_mass_g ~ species", FORMULA)
    command("report", PENGUINS, FORMULA, "-o", "page.html")
    command("simulate", "--n", "20", "--beta", "1,0.5", "--sigma", "2")
    command("anova", PENGUINS, FORMULA)
    command("check", PENGUINS, FORMULA)


def missing_extra():
    try:
        import leastwise.sklearn  # noqa: F401
    except ImportError as error:
        assert ".[sklearn]" in str(error)
    else:
        raise AssertionError("scikit-learn is installed, so this is not a bare install")


warnings.simplefilter("ignore", lw.LeastwiseWarning)
warnings.filterwarnings("error", category=DeprecationWarning, module="leastwise")
names = [line.partition(">")[0] for line in requires("leastwise") if "extra ==" not in line]
print(f"Python {sys.version.split()[0]};", ", ".join(f"{name} {version(name)}" for name in names))
with open("smoke.log", "w", encoding="utf-8") as LOG:
    for part in (package, formats, large_data, inference, presenting, commands, missing_extra):
        part()
        print("ok", part.__name__, flush=True)
