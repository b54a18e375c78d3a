"""Whatever the user passes as data, as a rewindable source of tables."""

from __future__ import annotations

import os
from abc import ABC, abstractmethod
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from leastwise.data.columns import ArrayColumn, is_ordered_arrow
from leastwise.data.files import File
from leastwise.data.table import Table
from leastwise.notes import LeastwiseError, Note


@dataclass(frozen=True)
class Request:
    """The columns that a job will use, so that a file's header can be found and the rest left unread."""

    columns: Sequence[str]
    labels: Collection[str] = ()
    """Columns used only as levels or identifiers, in which numbers and text may mix."""
    everything: bool = False


class Source(ABC):
    """Rows that can be gone through any number of times, always in the same order."""

    index: Any = None
    """The pandas index, where the data is a pandas frame. Results are then pandas frames too."""

    @property
    def notes(self) -> tuple[Note, ...]:
        """How the data was read."""
        return ()

    @property
    def rough_rows(self) -> int:
        """About how many rows there are."""
        return self.head.rows

    @property
    @abstractmethod
    def head(self) -> Table:
        """The first table, which tells the names and kinds of the columns."""

    @abstractmethod
    def tables(self, names: Sequence[str]) -> Iterator[Table]:
        """All rows, a table at a time, with at least the columns named."""


class MemorySource(Source):
    def __init__(self, table: Table, index: Any = None, notes: tuple[Note, ...] = ()) -> None:
        self._table, self.index, self._notes = table, index, notes

    @property
    def notes(self) -> tuple[Note, ...]:
        return self._notes

    @property
    def head(self) -> Table:
        return self._table

    def tables(self, names: Sequence[str]) -> Iterator[Table]:
        yield self._table


def _polars_table(frame: Any) -> Table:
    return Table(frame.columns, frame.height, frame.get_column)


def open_source(data: Any, request: Request) -> Source:
    """Recognise a frame, a mapping of columns, a lazy frame or files."""
    if isinstance(data, Source):
        return data
    kind = next((t for t in type(data).__mro__ if t.__name__ == "DataFrame"), None)
    library = kind.__module__.partition(".")[0] if kind else None
    # Shallow copies keep the columns as they are now, whatever is assigned to the frame later.
    if library == "polars":
        return MemorySource(_polars_table(data.clone()))
    if library == "pandas":
        frame = data.copy(deep=False)
        labels = frame.columns.tolist()
        names = [str(label) for label in labels]
        label_of = dict(zip(names, labels, strict=True))
        return MemorySource(Table(names, len(frame), lambda name: frame[label_of[name]]), frame.index)
    if isinstance(data, np.ndarray) and data.dtype.names:
        data = {name: data[name] for name in data.dtype.names}
    if isinstance(data, Mapping):
        return _of_mapping({str(name): values for name, values in data.items()}, request)
    if (parted := as_parted(data)) is not None:
        from leastwise.data.streams import open_parted

        return open_parted(parted, request)
    # A single column offers the Arrow stream too.
    if hasattr(data, "__arrow_c_stream__") and not (
        hasattr(type(data), "dtype") or type(data).__name__ == "ChunkedArray"
    ):
        import polars as pl

        try:
            table = _polars_table(pl.DataFrame(data))
        except pl.exceptions.DuplicateError as error:
            raise LeastwiseError(f"Two columns have one name ({error}). Rename or remove one of them.") from None
        if hasattr(data, "column_names"):
            ordered = {field.name: data[field.name] for field in data.schema if is_ordered_arrow(field.type)}
            fetch = table.column
            table = (
                Table(table.names, table.rows, lambda n: ordered[n] if n in ordered else fetch(n)) if ordered else table
            )
        return MemorySource(table)
    raise LeastwiseError(
        f"Cannot read data from a {type(data).__name__}. Pass a pandas, Polars or Arrow table, a dict of columns, "
        "or a path. For a matrix and a vector, use lw.fit_arrays(X, y)."
    )


def as_parted(data: Any) -> Any:
    """Data that is read and not held, as a `File`, a Polars lazy frame or a Dask DataFrame. Otherwise None."""
    if isinstance(data, File) or type(data).__name__ == "LazyFrame" or type(data).__module__.startswith("dask"):
        return data
    paths = data if isinstance(data, list | tuple) else [data]
    return File(data) if all(isinstance(path, str | os.PathLike) for path in paths) else None


def _of_mapping(columns: dict[str, Any], request: Request) -> Source:
    used = columns if request.everything else [name for name in request.columns if name in columns] or columns
    require_aligned({name: columns[name] for name in used})
    lengths = (len(columns[name]) for name in used if hasattr(columns[name], "__len__"))
    return MemorySource(Table(list(columns), next(lengths, 0), columns.__getitem__))


def pandas_index(values: Any) -> Any:
    return getattr(values, "index", None) if type(values).__module__.startswith("pandas") else None


def require_aligned(columns: Mapping[str, Any], index: Any = None) -> Any:
    """The pandas index that the columns share, if any. Rows are paired by position, so it must be just one."""
    for name, values in columns.items():
        if (own := pandas_index(values)) is None:
            continue
        if index is not None and len(own) == len(index) and not own.equals(index):
            raise LeastwiseError(
                f"{name!r} has another index than the rest of the data, so its rows may not match. "
                "Align it first, or pass .to_numpy() to pair the rows by position."
            )
        index = own if index is None else index
    return index


def with_columns(source: Source, extra: Mapping[str, Any]) -> Source:
    """Add columns that the user gave as arrays."""
    if not isinstance(source, MemorySource):
        raise LeastwiseError(
            f"Data that is streamed cannot take {next(iter(extra))} as an array. Name one of its columns instead."
        )
    require_aligned(extra, source.index)
    return MemorySource(source.head.with_columns(extra), source.index, source.notes)


def of_arrays(predictors: Any, names: Sequence[str] | None) -> MemorySource:
    """The columns of a matrix or a frame, named x1, x2, … unless they have names."""
    if hasattr(predictors, "columns") or isinstance(predictors, Mapping):
        source = open_source(predictors, Request((), everything=True))
        table = source.head
        columns, index = [table.column(name) for name in table.names], source.index
        own, rows = table.names, table.rows
    else:
        matrix = _as_matrix(predictors)
        index, rows = pandas_index(predictors), len(matrix)
        own = tuple(f"x{j + 1}" for j in range(matrix.shape[1]))
        columns = list(matrix.T)
        if matrix.dtype.kind in "fiub" and type(matrix) is np.ndarray:
            whole = None if matrix.strides[0] == matrix.itemsize else matrix
            columns = [ArrayColumn(column, matrix=whole) for column in matrix.T]
    if names is not None:
        if isinstance(names, str) or len(set(names)) != len(own) or len(names) != len(own):
            raise LeastwiseError(f"names must be {len(own)} different names, one for each column of X.")
        own = tuple(map(str, names))
    return MemorySource(Table(own, rows, dict(zip(own, columns, strict=True)).__getitem__), index)


def _as_matrix(predictors: Any) -> Any:
    try:
        matrix = predictors if isinstance(predictors, np.ma.MaskedArray) else np.asarray(predictors)
    except ValueError:
        raise LeastwiseError("The rows of X differ in length. Give every row the same columns.") from None
    if matrix.ndim not in (1, 2):
        raise LeastwiseError(
            f"X must be a dense matrix with a row for each observation, not a {type(predictors).__name__} of "
            f"shape {getattr(predictors, 'shape', matrix.shape)}."
        )
    if matrix.dtype.kind in "UST":
        raise LeastwiseError("X holds text. Give it numbers, or use lw.fit with a formula for factors.")
    return matrix[:, None] if matrix.ndim == 1 else matrix
