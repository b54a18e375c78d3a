"""Results as real data frames: pandas for pandas input, and Polars otherwise."""

from collections.abc import Mapping
from typing import Any, TypeAlias

Frame: TypeAlias = Any
"""A pandas or a Polars data frame."""


def frame(columns: Mapping[str, Any], *, pandas: bool, index: Any = None) -> Frame:
    """A table of results. A table with a row for each input row passes the input's `index`."""
    if pandas:
        import pandas as pd

        return pd.DataFrame(dict(columns), index=index, copy=False)
    import polars as pl

    return pl.DataFrame(dict(columns))
