"""Recognise a variable that is the logarithm of a column, and undo it."""

from __future__ import annotations

import math
from typing import Any, NamedTuple

import numpy as np

from leastwise.formula import expressions as ex
from leastwise.formula.plan import Variable

_BASES: dict[Any, float] = {np.log: math.e, np.log1p: math.e, np.log2: 2.0, np.log10: 10.0}


class Logarithm(NamedTuple):
    """``log(column + shift) / rate``."""

    rate: float
    shift: float

    def undone(self, values: Any) -> Any:
        with np.errstate(over="ignore"):
            return np.expm1(self.rate * values) if self.shift == 1 else np.exp(self.rate * values) - self.shift


def logarithm_in(variable: Variable) -> Logarithm | None:
    """For a logarithm to a base above 1, of a column or of a column plus or minus a constant."""
    call = variable.expression
    if type(call) is not ex.Function:
        return None
    argument, *others = call.inputs
    base = _BASES.get(call.function, 0.0)
    if variable.text.startswith("log(") and len(others) == 1 and isinstance(others[0], ex.Constant):
        base = float(others[0].value)
    if base <= 1 or (shift := shift_in(argument)) is None:
        return None
    return Logarithm(math.log(base), shift + (call.function is np.log1p))


def shift_in(expression: ex.Expression) -> float | None:
    """What is added to a column, if the expression is a column plus or minus constants."""
    terms = [("+", expression)]
    if isinstance(expression, ex.Arithmetic) and expression.symbols[0] in "+-":
        terms = list(zip(("+", *expression.symbols), expression.inputs, strict=True))
    if [(sign, type(term)) for sign, term in terms if term.columns] != [("+", ex.ColumnOf)]:
        return None
    return sum((constant_in(term) or 0.0) * (1 if sign == "+" else -1) for sign, term in terms)


def constant_in(expression: ex.Expression) -> float | None:
    if expression.columns:
        return None
    value: Any = expression.numbers(ex.Scope({}, {}))
    return float(value)
