"""Numbers as text, with as many digits as a reader can use."""

import math
from collections.abc import Iterable, Sequence

UNDEFINED = "–"

# Outside this range of sizes, a run of zeros or digits is harder to read than an exponent.
_SMALLEST_FIXED, _LARGEST_FIXED = 1e-4, 1e10
# The coefficient table has four such columns side by side, so it turns to exponents sooner.
_SMALLEST_ESTIMATE, _LARGEST_ESTIMATE, _MOST_DECIMALS = 1e-3, 1e7, 6
_SMALLEST_IN_PAPER = 1e-7


def format_fixed(value: float, decimals: int) -> str:
    """A number with a set count of decimals, unless it is huge."""
    if not abs(value) < _LARGEST_FIXED:
        return _scientific(value, 4)
    return f"{value:z.{max(decimals, 0)}f}"


def format_number(value: float, digits: int = 4) -> str:
    """One number with at least `digits` significant digits."""
    if _SMALLEST_FIXED <= abs(value) < _LARGEST_FIXED:
        return format_fixed(value, _decimals(value, digits))
    return _scientific(value, digits)


def format_count(value: float) -> str:
    """A count or degrees of freedom, which need not be whole: ``1,200``, ``17.43``."""
    return f"{value:,.0f}" if float(value).is_integer() else format_number(value)


def format_share(value: float) -> str:
    """A share such as R², with the decimals it takes not to round up to 1."""
    decimals = min(_decimals(1 - value, 1), 10) if 0.9999 < value < 1 else 4
    text = format_fixed(value, decimals)
    return ">0." + "9" * decimals if value < 1 and text.startswith("1") else text


def format_level(level: float) -> str:
    """A confidence level: ``95%``."""
    return f"{100 * level:.10g}%"


def format_p(log10_p: float) -> str:
    """A p-value from its base-10 logarithm, so that it never prints as 0: ``0.0354``, ``1.4e-492``."""
    if math.isnan(log10_p):
        return UNDEFINED
    if log10_p >= -3:
        return f"{10**log10_p:.4f}"
    if log10_p == -math.inf:
        return "<1e-300"
    if log10_p < -1e9:  # The logarithm no longer determines the leading digits.
        return "<1e-999999999"
    exponent = math.floor(log10_p)
    mantissa = round(10 ** (log10_p - exponent), 1)
    if mantissa == 10:
        mantissa, exponent = 1, exponent + 1
    return f"{mantissa:.1f}e{exponent:03d}"


def format_column(values: Iterable[float], digits: int = 5) -> list[str]:
    """A column of numbers with the same decimals, as far as their sizes allow.

    The middle value gets `digits` significant digits, and much smaller ones still get three.
    A column of whole numbers has no decimals.
    """
    numbers = [float(value) for value in values]
    if all(v.is_integer() and abs(v) < 1e15 for v in numbers if math.isfinite(v)):
        return [f"{v:z.0f}" if math.isfinite(v) else _scientific(v, digits) for v in numbers]
    sizes = sorted(abs(v) for v in numbers if _SMALLEST_FIXED <= abs(v) < _LARGEST_FIXED)
    common = _decimals(sizes[(len(sizes) - 1) // 2], digits) if sizes else 0

    def formatted(value: float) -> str:
        if value == 0:
            return format_fixed(value, common)
        if not _SMALLEST_FIXED <= abs(value) < _LARGEST_FIXED:
            return _scientific(value, digits)
        most = _decimals(value, digits + 4)
        return format_fixed(value, min(max(common, _decimals(value, min(digits, 3))), most))

    return [formatted(value) for value in numbers]


def estimate_decimals(estimates: Sequence[float], std_errors: Sequence[float], digits: int = 4) -> list[int | None]:
    """The decimals for each estimate, its standard error and its interval; None asks for exponents.

    An estimate gets `digits` significant digits and its standard error one fewer. Rows share their decimals
    where that adds no more than three.
    """
    needs: list[int | None] = []
    for estimate, error in zip(estimates, std_errors, strict=True):
        size = max((abs(v) for v in (estimate, error) if math.isfinite(v)), default=0)
        if not _SMALLEST_ESTIMATE <= size < _LARGEST_ESTIMATE:
            needs.append(None)
        else:
            for_error = _decimals(error, digits - 1) if 0 < error < math.inf else -digits
            wanted = max(_decimals(size, digits), min(for_error, _decimals(size, digits + 3)))
            needs.append(min(wanted, _MOST_DECIMALS))
    fixed = sorted(need for need in needs if need is not None) or [0]
    # When sizes vary widely, a few small estimates must not lengthen all the rest.
    common = fixed[-1] if fixed[-1] - fixed[0] <= 3 else fixed[3 * (len(fixed) - 1) // 4]
    return [None if need is None else max(common if 0 <= common - need <= 3 else need, 0) for need in needs]


def decimals_for_paper(estimates: Sequence[float], std_errors: Sequence[float]) -> list[int | None]:
    """As `estimate_decimals`, but a small estimate is written out, to two digits of itself and of its error."""

    def written_out(*values: float) -> int | None:
        sizes = [abs(value) for value in values if 0 < abs(value) < math.inf]
        if not _SMALLEST_IN_PAPER <= max(sizes, default=0) < _SMALLEST_ESTIMATE:
            return None
        return min(_decimals(min(sizes), 2), _decimals(max(sizes), 3))

    usual = zip(estimate_decimals(estimates, std_errors, 3), estimates, std_errors, strict=True)
    return [written_out(estimate, error) if decimals is None else decimals for decimals, estimate, error in usual]


def format_estimate(value: float, decimals: int | None, digits: int = 4) -> str:
    """An estimate or an end of its interval, with the decimals from `estimate_decimals`."""
    return _scientific(value, digits) if decimals is None else format_fixed(value, decimals)


def format_error(value: float, decimals: int | None, digits: int = 4) -> str:
    """A standard error, which takes an exponent rather than round to almost nothing."""
    if decimals is not None and 0 < value < 9.5 * 10.0**-decimals:
        return _scientific(value, 2)
    return format_estimate(value, decimals, digits)


def _decimals(value: float, digits: int) -> int:
    # Rounding first keeps 0.99999999 from getting one more decimal than 1.
    return digits - 1 - int(f"{value:.{digits - 1}e}".partition("e")[2])


def _scientific(value: float, digits: int) -> str:
    if math.isnan(value):
        return UNDEFINED
    if math.isinf(value):
        return "∞" if value > 0 else "-∞"
    return f"{value:.{digits - 1}e}" if value else "0"
