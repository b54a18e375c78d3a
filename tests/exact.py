"""Least squares with no rounding: the right answer for a given set of doubles.

Every double is an integer times a power of two, so sums of products of doubles can be had exactly. The
integers are held as 16-bit digits, whose products BLAS adds up without error. The normal equations are then
solved in fractions. Nothing here comes from Leastwise, and test_exact.py checks it against plain fractions.
"""

import decimal
import math
from dataclasses import dataclass
from fractions import Fraction
from functools import reduce

import numpy as np

BITS = 16
# A block's sums of digit products stay below 2**46, which a double holds exactly.
BLOCK = 1 << 14
MOST_DIGITS = 17.0


class _Doubles:
    """A column of doubles, as integers of `length` digits times 2**`exponent`."""

    def __init__(self, values):
        self.values = np.asarray(values, dtype=np.float64)
        if not np.isfinite(self.values).all():
            raise ValueError("The oracle takes finite values only.")
        fraction, exponent = np.frexp(self.values[self.values != 0])
        if not exponent.size:
            self.exponent, self.length = 0, 1
            return
        integer = np.ldexp(np.abs(fraction), 53).astype(np.int64)
        lowest_bit = np.frexp((integer & -integer).astype(np.float64))[1] - 1
        self.exponent = int((exponent - 53 + lowest_bit).min())
        self.length = -((self.exponent - int(exponent.max())) // BITS)

    def digits(self, rows):
        """Signed digits, least significant first, one row of the result for each."""
        rest = self.values[rows].copy()
        digits = np.empty((self.length, len(rest)))
        for place in reversed(range(self.length)):
            shift = self.exponent + BITS * place
            digits[place] = np.trunc(np.ldexp(rest, -shift))
            rest -= np.ldexp(digits[place], shift)
        return digits


class _Product:
    """The exact product of two columns, row by row."""

    def __init__(self, left, right):
        self.left, self.right = left, right
        self.exponent = left.exponent + right.exponent
        self.length = left.length + right.length

    def digits(self, rows):
        left, right = self.left.digits(rows), self.right.digits(rows)
        digits = np.zeros((self.length, left.shape[1]))
        for place, digit in enumerate(right):
            digits[place : place + len(left)] += left * digit
        for place in range(self.length - 1):
            carry = np.trunc(digits[place] / 2**BITS)
            digits[place] -= carry * 2**BITS
            digits[place + 1] += carry
        return digits


def _column(column):
    factors = column if isinstance(column, tuple) else (column,)
    return reduce(_Product, map(_Doubles, factors))


def cross_products(columns, weights=()):
    """The matrix of Σ w·a·b over all pairs of columns, in fractions.

    A column is an array, or a tuple of arrays that stands for their exact product. So is `weights`.
    """
    first = columns[0]
    n = len(first[0] if isinstance(first, tuple) else first)
    right = [_column(column) for column in columns]
    weighted = len(weights) > 0
    weight = _column(weights) if weighted else None
    left = [_Product(column, weight) for column in right] if weighted else right
    sums = 0
    for start in range(0, n, BLOCK):
        rows = slice(start, start + BLOCK)
        b = np.vstack([column.digits(rows) for column in right])
        a = np.vstack([column.digits(rows) for column in left]) if weighted else b
        sums = sums + (a @ b.T).astype(np.int64)
    sums = _join_digits(_join_digits(sums.astype(object), left).T, right)
    return [
        [sums[j, i] * Fraction(2) ** (a.exponent + b.exponent) for j, b in enumerate(right)] for i, a in enumerate(left)
    ]


def _join_digits(matrix, columns):
    rows = iter(matrix)
    return np.array([sum(next(rows) << BITS * place for place in range(c.length)) for c in columns])


def sqrt(value):
    """The square root of a fraction, to about 60 digits."""
    value = Fraction(value)
    return Fraction(math.isqrt(value.numerator * value.denominator << 400), value.denominator << 200)


def log(value):
    """The natural logarithm of a fraction of any size, as a float."""
    with decimal.localcontext(prec=40):
        return float((decimal.Decimal(value.numerator) / value.denominator).ln())


@dataclass(frozen=True)
class Answer:
    """An exact fit. None stands for what is aliased or undefined.

    `margins` has, for each design column and then for the response, the size of its residual on the columns
    kept before it, in the units of the rank rule: 2⁻⁵³·(‖xⱼ‖ + Σ|wₖ|·‖xₖ‖). The rule's threshold is 64 of
    them.
    """

    coef: list
    se: list
    vcov: list
    n: int
    rank: int
    df_resid: int
    rss: Fraction
    sigma2: Fraction | None
    r2: Fraction | None
    f_stat: Fraction | None
    margins: list


def least_squares(columns, y, *, intercept=True, centred=None, weights=None, counts=None, precision=None):
    """Fit `y` on `columns`, after an intercept unless told otherwise.

    A column is an array, or a tuple of arrays for their exact product: ``(x,) * 3`` is x³. Only a column
    that depends exactly on those before it is aliased. R² and F are centred if `centred`, by default if
    there is an intercept. `precision` solves with that many decimal digits instead of fractions, which is
    far quicker beyond 20 columns.
    """
    y = np.asarray(y, dtype=np.float64)
    factors = tuple(np.asarray(w, dtype=np.float64) for w in (weights, counts) if w is not None)
    gram = np.array(cross_products([np.ones(len(y)), *columns, y], factors), dtype=object)
    centred = intercept if centred is None else centred
    total = gram[-1, -1] - (gram[0, -1] ** 2 / gram[0, 0] if centred else 0)
    present = np.ones(len(y), dtype=bool) if weights is None else np.asarray(weights) > 0
    n = int(present.sum() if counts is None else np.asarray(counts)[present].sum())

    swept, kept, margins = _sweep(gram if intercept else gram[1:, 1:], precision)
    design, rank, rss = range(len(swept) - 1), len(kept), swept[-1][-1]
    sigma2 = rss / (n - rank) if n > rank else None
    estimable = set(kept) if n > rank else set()
    vcov = [[-swept[i][j] * sigma2 if {i, j} <= estimable else None for j in design] for i in design]
    return Answer(
        coef=[swept[j][-1] if j in kept else None for j in design],
        se=[sqrt(vcov[j][j]) if j in estimable else None for j in design],
        vcov=vcov,
        n=n,
        rank=rank,
        df_resid=n - rank,
        rss=rss,
        sigma2=sigma2,
        r2=1 - rss / total if total else None,
        f_stat=(total - rss) / (rank - centred) / sigma2 if sigma2 and rank > centred else None,
        margins=margins,
    )


def _sweep(gram, precision):
    """Sweep out all but the last column: [[-(XᵀX)⁻¹, β], [βᵀ, RSS]], the columns kept, the margins."""
    norms = [sqrt(gram[j, j]) for j in range(len(gram))]
    kept, margins = [], []
    with decimal.localcontext(prec=precision or 28):
        a = gram.copy()
        if precision:
            a = np.array([[decimal.Decimal(v.numerator) / v.denominator for v in row] for row in gram])
        for j in range(len(a)):
            pivot, row = a[j, j], a[j].copy()
            allowance = norms[j] + sum(abs(Fraction(row[k])) * norms[k] for k in kept)
            margins.append(float(sqrt(pivot) / allowance * 2**53) if pivot > 0 else 0.0)
            if j < len(a) - 1 and pivot > 0:
                a -= np.outer(row / pivot, row)
                a[j] = a[:, j] = row / pivot
                a[j, j] = -1 / pivot
                kept.append(j)
    return [[Fraction(v) for v in row] for row in a], kept, margins


def correct_digits(got, want, scale=None):
    """The fewest correct digits: −log₁₀ of the largest relative error, between 0 and 17.

    `want` holds fractions, floats or decimal text, with None where `got` must be NaN. With `scale`, each
    error is relative to the larger of the value and its scale. Scalars are taken too.
    """
    got, want = np.ravel(np.asarray(got, dtype=np.float64)), np.ravel(np.asarray(want, dtype=object))
    scales = [0] * len(want) if scale is None else np.ravel(np.asarray(scale, dtype=object))
    return min(_digits(*triple) for triple in zip(got.tolist(), want, scales, strict=True))


def _digits(got, want, scale):
    if want is None or not math.isfinite(got):
        return MOST_DIGITS if want is None and math.isnan(got) else 0.0
    error, size = abs(Fraction(got) - Fraction(want)), max(abs(Fraction(want)), Fraction(scale or 0))
    if error == 0:
        return MOST_DIGITS
    if error >= size:
        return 0.0
    return -math.log10(max(error / size, 10**-MOST_DIGITS))
