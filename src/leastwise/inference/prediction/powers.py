"""Recognise a response that is a Box-Cox power of a column, and undo it."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from leastwise.core.arrays import Floats, Mask
from leastwise.formula import expressions as ex
from leastwise.formula.plan import Variable


class Power(NamedTuple):
    """``((column + shift)^power − 1) / power``, or the same with no − 1."""

    power: float
    shift: float
    less_one: bool

    def _unshifted(self, values: Floats) -> Floats:
        """A value beyond the transform's range gives the end of the range: 0 or infinity."""
        with np.errstate(over="ignore", divide="ignore"):
            scaled = self.power * values
            logs = np.log1p(np.maximum(scaled, -1.0)) if self.less_one else np.log(np.maximum(scaled, 0.0))
            return np.exp(logs / self.power)

    def undone(self, values: Floats) -> Floats:
        return self._unshifted(values) - self.shift

    def slope(self, values: Floats) -> Floats:
        """Of `undone`."""
        with np.errstate(over="ignore", divide="ignore"):
            return self._unshifted(values) ** (1 - self.power)

    def is_beyond(self, values: Floats) -> Mask:
        return self.power * values + self.less_one <= 0


def power_in(variable: Variable) -> Power | None:
    """For the responses that `leastwise.boxcox` writes, of a column or of a column plus a constant."""
    raised, divisor = _split(variable.expression, "/")
    raised, one = _split(raised, "-")
    exponent: float | None
    if isinstance(raised, ex.WholePower):
        exponent = raised.exponent
    elif type(raised) is ex.Function and raised.function is np.power:
        exponent = _constant(raised.inputs[1])
    else:
        return None
    column, shift = _split(raised.inputs[0], "+")
    if not divisor or exponent != divisor or one not in (None, 1) or type(column) is not ex.ColumnOf:
        return None
    return Power(divisor, shift or 0.0, one == 1)


def _split(expression: ex.Expression, symbol: str) -> tuple[ex.Expression, float | None]:
    """The two sides of ``something symbol constant``. Any other expression comes back whole."""
    if isinstance(expression, ex.Arithmetic) and expression.symbols == (symbol,):
        for operand, other in (expression.inputs, expression.inputs[::-1])[: 1 + (symbol == "+")]:
            if (value := _constant(other)) is not None:
                return operand, value
    return expression, None


def _constant(expression: ex.Expression) -> float | None:
    if expression.columns:
        return None
    value: Any = expression.numbers(ex.Scope({}, {}))
    return float(value)
