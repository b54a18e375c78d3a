"""Levels as a column of a result."""

from typing import Any

import numpy as np

from leastwise.core.arrays import Ints
from leastwise.data.columns import Kind
from leastwise.data.factor import Levels


def typed_levels(levels: Levels, kind: Kind, codes: Ints | None = None) -> Any:
    """The levels, or those at `codes`, in a type that joins with the column that they came from."""
    values, types = levels.values, set(map(type, levels.values))
    if kind in ("date", "datetime"):
        array = np.array(values, dtype="datetime64")
        if kind == "datetime" and np.datetime_data(array.dtype)[0] != "ns":
            array = array.astype("datetime64[us]")
    elif kind in ("number", "boolean") and str not in types:
        array = np.array(values)
    else:
        array = np.array(values if len(types) == 1 else [str(level) for level in values], dtype=object)
    array = array if codes is None else array[codes]
    return array.tolist() if array.dtype == object else array
