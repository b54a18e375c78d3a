"""Numbers as text."""

import math

import numpy as np
import pytest

from leastwise.report import numbers


@pytest.mark.parametrize(
    ("log10_p", "text"),
    [
        (0, "1.0000"),
        (math.log10(0.0353528), "0.0354"),
        (math.log10(0.00099), "9.9e-04"),
        (math.log10(9.97e-8), "1.0e-07"),
        (math.log10(1.4) - 492, "1.4e-492"),
        (-1e15, "<1e-999999999"),
        (-math.inf, "<1e-300"),
        (math.nan, "–"),
    ],
)
def test_p_values(log10_p, text):
    assert numbers.format_p(log10_p) == text


@pytest.mark.parametrize(
    ("values", "texts"),
    [
        ([1.1, 22.5, 0.0], ["1.1000", "22.5000", "0.0000"]),
        ([1.0, 329.0, math.nan], ["1", "329", "–"]),
        ([1e300, -2.5e-300, -math.inf], ["1.0000e+300", "-2.5000e-300", "-∞"]),
        ([4000.25, 5000.5, 0.00123], ["4000.2", "5000.5", "0.00123"]),
        ([], []),
    ],
)
def test_columns(values, texts):
    assert numbers.format_column(values) == texts


def test_a_column_keeps_three_digits_of_every_value():
    rng = np.random.default_rng(0)
    for spread in (1, 5, 60):
        values = rng.normal(size=300) * 10 ** rng.uniform(-spread, spread, 300)
        np.testing.assert_allclose([float(text) for text in numbers.format_column(values)], values, rtol=5e-3)


def test_estimates_and_errors_survive_rounding_at_any_scale():
    rng = np.random.default_rng(1)
    for spread in (1, 4, 30):
        values = rng.normal(size=300) * 10 ** rng.uniform(-spread, spread, 300)
        errors = abs(values) * 10 ** rng.uniform(-12, 2, 300)
        for value, error, decimals in zip(values, errors, numbers.estimate_decimals(values, errors), strict=True):
            assert abs(float(numbers.format_estimate(value, decimals)) - value) <= 6e-4 * max(abs(value), error)
            assert float(numbers.format_error(error, decimals)) == pytest.approx(error, rel=0.06, abs=0)


def test_rounding_makes_no_negative_zero_and_no_perfect_fit():
    assert numbers.format_fixed(-1e-17, 2) == "0.00"
    assert numbers.format_share(0.999997) == "0.999997"
    assert numbers.format_share(1 - 1e-14) == ">0.9999999999"
    assert numbers.format_share(1.0) == "1.0000"
