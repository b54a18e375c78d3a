"""Recognise a response that is a Box-Cox power of a column, and undo it."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from leastwise.core.arrays import Floats, Mask
from leastwise.formula import expressions as ex
from leastwise.formula.plan import Variable
from leastwise.inference.prediction.logarithms import constant_in, shift_in


class Power(NamedTuple):
    """``(((column + shift) / unit)^power − 1) / power``, or the same with no − 1."""

    power: float
    shift: float
    unit: float
    less_one: bool

    def _base(self, values: Floats) -> Floats:
        """A value beyond the transform's range gives the end of the range: 0 or infinity."""
        with np.errstate(over="ignore", divide="ignore"):
            scaled = self.power * values
            logs = np.log1p(np.maximum(scaled, -1.0)) if self.less_one else np.log(np.maximum(scaled, 0.0))
            return np.exp(logs / self.power)

    def undone(self, values: Floats) -> Floats:
        return self.unit * self._base(values) - self.shift

    def slope(self, values: Floats) -> Floats:
        """Of `undone`."""
        with np.errstate(over="ignore", divide="ignore"):
            return self.unit * self._base(values) ** (1 - self.power)

    def is_beyond(self, values: Floats) -> Mask:
        return self.power * values + self.less_one <= 0


def power_in(variable: Variable) -> Power | None:
    """For the responses that `leastwise.boxcox` writes, of a column or of a column plus or minus a constant."""
    raised, divisor = _split(variable.expression, "/")
    raised, one = _split(raised, "-")
    exponent: float | None
    if isinstance(raised, ex.WholePower):
        exponent = raised.exponent
    elif type(raised) is ex.Function and raised.function is np.power:
        exponent = constant_in(raised.inputs[1])
    else:
        return None
    base, unit = _split(raised.inputs[0], "/")
    if not divisor or exponent != divisor or one not in (None, 1) or (shift := shift_in(base)) is None:
        return None
    return Power(divisor, shift, unit or 1.0, one == 1)


def _split(expression: ex.Expression, symbol: str) -> tuple[ex.Expression, float | None]:
    """The two sides of ``something symbol constant``. Any other expression comes back whole."""
    is_pair = isinstance(expression, ex.Arithmetic) and expression.symbols == (symbol,)
    if is_pair and (value := constant_in(expression.inputs[1])) is not None:
        return expression.inputs[0], value
    return expression, None
