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
    """For a logarithm to a base above 1, of a column or of a column plus a constant."""
    call = variable.expression
    if type(call) is not ex.Function:
        return None
    argument, *others = call.inputs
    base = _BASES.get(call.function, 0.0)
    if variable.text.startswith("log(") and len(others) == 1 and isinstance(others[0], ex.Constant):
        base = float(others[0].value)
    shift = float(call.function is np.log1p)
    if isinstance(argument, ex.Arithmetic) and argument.symbols == ("+",):
        argument, constant = sorted(argument.inputs, key=lambda operand: isinstance(operand, ex.Constant))
        if not isinstance(constant, ex.Constant):
            return None
        shift += float(constant.value)
    return Logarithm(math.log(base), shift) if base > 1 and type(argument) is ex.ColumnOf else None
