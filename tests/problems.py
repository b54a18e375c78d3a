"""Seeded regression problems that are hard in floating point, each with its exact answer.

A kind of problem is a function of a random generator and a number of rows. Any route to a fit can be run
over `KINDS`.
"""

import zlib
from dataclasses import dataclass, field
from functools import cached_property, partial

import exact
import numpy as np


@dataclass
class Problem:
    """A formula and data for Leastwise, and the same design as `columns` for the oracle."""

    formula: str
    data: dict
    columns: list
    options: dict = field(default_factory=dict)
    intercept: bool = True
    centred: bool | None = None

    @cached_property
    def answer(self):
        weighting = {option: self.data[name] for option, name in self.options.items()}
        return exact.least_squares(
            self.columns, self.data["y"], intercept=self.intercept, centred=self.centred, **weighting
        )


def make(kind, n, seed=0):
    """The problem of a kind in `KINDS`."""
    return KINDS[kind](np.random.default_rng([zlib.crc32(kind.encode()), n, seed]), n)


def additive(X, y, *, intercept=True, **weighting):
    """y on the columns of X."""
    columns = {f"x{j}": np.ascontiguousarray(x) for j, x in enumerate(X.T)}
    formula = "y ~ " + " + ".join(columns if intercept else ["0", *columns])
    options = {option: option for option in weighting}
    return Problem(formula, {"y": y, **columns, **weighting}, list(columns.values()), options, intercept)


def normal(rng, n):
    """Independent normal columns, more of them as the rows allow."""
    return rng.normal(size=(n, 2 if n < 10 else 8 if n > 10_000 else 4))


def response(rng, X, noise=1.0):
    return 1 + X @ rng.uniform(-2, 2, X.shape[1]) + noise * rng.normal(size=len(X))


def correlated(rng, n, condition):
    """Centred columns with the given condition number."""
    Z = normal(rng, n)
    p = Z.shape[1]
    left, right = np.linalg.qr(Z - Z.mean(axis=0))[0], np.linalg.qr(rng.normal(size=(p, p)))[0]
    return np.sqrt(n) * left * np.geomspace(1, 1 / condition, p) @ right


def plain(rng, n):
    X = normal(rng, n)
    return additive(X, response(rng, X))


def conditioned(rng, n, condition):
    X = correlated(rng, n, condition)
    return additive(X, response(rng, X))


def unrelated(rng, n):
    return additive(normal(rng, n), rng.normal(size=n))


def offset(rng, n, size):
    X = normal(rng, n)
    return additive(X + size * rng.uniform(0.5, 1, X.shape[1]), response(rng, X) - size)


def small_intercept_far_away(rng, n):
    """The intercept is the difference of two huge numbers."""
    X = normal(rng, n) * 1e4 + 1e7
    return additive(X, response(rng, X, 1e-2))


def units(rng, n, x, y, condition=3):
    X = correlated(rng, n, condition)
    return additive(X * np.resize(x, X.shape[1]), response(rng, X) * y)


def near_perfect(rng, n, noise):
    X = normal(rng, n)
    return additive(X, response(rng, X, noise))


def near_perfect_with_idle_columns(rng, n):
    """Coefficients near zero are judged against standard errors that are themselves tiny."""
    X = normal(rng, n)
    return additive(X, 3 * X[:, 0] + 1e-10 * rng.normal(size=n))


def early_outliers(rng, n, size, rows=1, in_y=False):
    """A shift taken from the first rows is far from the rest."""
    X = normal(rng, n)
    y = response(rng, X)
    spoilt = y if in_y else X[:, 0]
    spoilt[: min(rows, n // 4)] += size
    return additive(X, y)


def early_outlier_on_the_plane(rng, n):
    X = normal(rng, n)
    X[0] = 1e8 * rng.uniform(1, 2, X.shape[1])
    return additive(X, response(rng, X))


def weighted(rng, n, orders, unit=1.0, condition=3):
    X = correlated(rng, n, condition)
    w = 10.0 ** rng.uniform(-orders / 2, orders / 2, n)
    return additive(X, response(rng, X, w**-0.5), weights=w * unit)


def weight_far_from_the_rows(rng, n):
    """Nearly all the weight is on a few last rows, which lie far from the others."""
    X, w, heavy = normal(rng, n), np.full(n, 1e-14), max(4, n // 100)
    X[-heavy:] += 1e5
    w[-heavy:] = rng.uniform(1, 2, heavy)
    return additive(X, response(rng, X), weights=w)


def zero_weights_on_wild_rows(rng, n):
    X, w = normal(rng, n), rng.uniform(1, 2, n)
    y = response(rng, X)
    X[: n // 5], y[: n // 5], w[: n // 5] = 1e15, -1e15, 0
    return additive(X, y, weights=w)


def counted(rng, n):
    X = correlated(rng, n, 1e4)
    return additive(X, response(rng, X), counts=rng.integers(1, 1000, n), weights=rng.uniform(0.1, 1, n))


def tenths(rng, n, ordered):
    """Few distinct values, so that rounding errors repeat and add up instead of cancelling."""
    X = normal(rng, n)
    X = np.where(np.median(X, axis=0) < X, 0.1, 0.7)
    X[:, 0] = rng.permutation(n) % 3 * 0.1
    y = np.round(response(rng, X, 0.3), 1)
    rows = np.lexsort((y, *X.T)) if ordered else slice(None)
    return additive(X[rows], y[rows])


def trend(rng, n):
    X = normal(rng, n)
    X[:, 0] = 1.7e9 + 0.1 * np.arange(n)
    X[:, 1] = np.cumsum(X[:, 1])
    return additive(X, response(rng, X - X[0]))


def no_intercept(rng, n, size):
    X = normal(rng, n) + size
    return additive(X, response(rng, X), intercept=False)


def factor(rng, n):
    """Labels, and the dummy column of each level."""
    levels = np.array(list("ab" if n < 10 else "abcd"))
    labels = levels[rng.permutation(n) % len(levels)]
    return labels, [(labels == level).astype(float) for level in levels]


def slopes_by_group(rng, n, size):
    (g, dummies), x = factor(rng, n), rng.normal(size=n)
    y = x * (1 + dummies[1]) + rng.normal(size=n) + size
    x = x + size
    return Problem("y ~ g * x", {"y": y, "g": g, "x": x}, [*dummies[1:], x, *((d, x) for d in dummies[1:])])


def groups_far_apart(rng, n):
    (g, dummies), x = factor(rng, n), rng.normal(size=n)
    y = 1e8 * dummies[1] + x + rng.normal(size=n)
    x = x + 1e6 * dummies[0]
    return Problem("y ~ x + g", {"y": y, "g": g, "x": x}, [x, *dummies[1:]])


def cell_means(rng, n):
    g, dummies = factor(rng, n)
    y = 1e9 + dummies[0] + np.round(rng.normal(size=n), 1)
    return Problem("y ~ 0 + g", {"y": y, "g": g}, dummies, intercept=False, centred=True)


def polynomial(rng, n, low, high, degree, spelling="I(x^{})"):
    """Rounding the powers to doubles would cost digits that no solver gets back."""
    degree = min(degree, n - 3)
    x = rng.uniform(low, high, n)
    y = np.sin(3 * (x - low) / (high - low)) + 0.01 * rng.normal(size=n)
    terms = " + ".join(["x", *(spelling.format(k) for k in range(2, degree + 1))])
    return Problem(f"y ~ {terms}", {"y": y, "x": x}, [(x,) * k for k in range(1, degree + 1)])


def product(rng, n, formula):
    x, z = rng.normal(size=(2, n))
    y = x * z + rng.normal(size=n)
    x, z = x + 1e5, z - 3e4
    return Problem(formula, {"y": y, "x": x, "z": z}, [x, z, (x, z)])


KINDS = {
    "plain": plain,
    "unrelated": unrelated,
    # Every decade, since the change from plain to extended precision falls somewhere among them.
    **{f"condition 1e{k}": partial(conditioned, condition=10.0**k) for k in range(1, 10)},
    **{f"offset 1e{k}": partial(offset, size=10.0**k) for k in (3, 8, 12)},
    "small intercept far away": small_intercept_far_away,
    "huge units": partial(units, x=1e150, y=1e150),
    "tiny units": partial(units, x=1e-150, y=1e-150),
    "huge x, tiny y": partial(units, x=1e150, y=1e-150),
    "tiny x, huge y": partial(units, x=1e-150, y=1e150),
    "mixed units": partial(units, x=[1e-150, 1e150, 1e-7], y=1.0),
    "mixed units, condition 1e7": partial(units, x=[1e150, 1e-150, 1e-7], y=1e-140, condition=1e7),
    **{f"noise 1e-{k}": partial(near_perfect, noise=10.0**-k) for k in (1, 2, 3, 4, 6, 9, 12)},
    "near perfect with idle columns": near_perfect_with_idle_columns,
    "first x 1e4": partial(early_outliers, size=1e4),
    "first x 1e12": partial(early_outliers, size=1e12),
    "first y 1e12": partial(early_outliers, size=1e12, in_y=True),
    "first 1100 x 1e6": partial(early_outliers, size=1e6, rows=1100),
    "first row 1e8": early_outlier_on_the_plane,
    "weights over 2 orders": partial(weighted, orders=2),
    "weights over 16 orders": partial(weighted, orders=16),
    "tiny weights": partial(weighted, orders=4, unit=1e-150),
    "huge weights, condition 1e7": partial(weighted, orders=4, unit=1e150, condition=1e7),
    "weight far from the rows": weight_far_from_the_rows,
    "zero weights on wild rows": zero_weights_on_wild_rows,
    "counts and weights": counted,
    "tenths": partial(tenths, ordered=False),
    "sorted tenths": partial(tenths, ordered=True),
    "trend": trend,
    "no intercept": partial(no_intercept, size=0),
    "no intercept, offset 1e7": partial(no_intercept, size=1e7),
    "slopes by group": partial(slopes_by_group, size=0),
    "slopes by group, offset 1e7": partial(slopes_by_group, size=1e7),
    "groups far apart": groups_far_apart,
    "cell means": cell_means,
    "cubic in years": partial(polynomial, low=1990, high=2025, degree=3),
    "cubic with bare powers": partial(polynomial, low=1990, high=2025, degree=3, spelling="x^{}"),
    "degree 8": partial(polynomial, low=-9, high=-3, degree=8),
    "interaction": partial(product, formula="y ~ x * z"),
    "product": partial(product, formula="y ~ x + z + I(x * z)"),
}
