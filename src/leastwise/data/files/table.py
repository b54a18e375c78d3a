"""What every opened file offers, whatever its format."""

import unicodedata
from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

from leastwise.data.files.options import File, markers_of, option
from leastwise.data.files.source import Source
from leastwise.data.forks import require_polars_threads
from leastwise.notes import LeastwiseError, Note, listing, suggestion

if TYPE_CHECKING:
    import polars as pl


@dataclass(frozen=True)
class Request:
    """The file's options, and the columns that will be asked for."""

    file: File
    wanted: tuple[str, ...]
    as_text: frozenset[str]
    everything: bool


def folded(name: str) -> str:
    """A name without its letter case and stray spaces."""
    return " ".join(unicodedata.normalize("NFKC", name).casefold().split())


def _as_type(column: "pl.Series", dtype: "pl.DataType") -> "pl.Series":
    """Nulls in any type, or values as text, in which 4.0 is the level 4."""
    import polars as pl

    if column.null_count() == len(column):
        return pl.Series(column.name, dtype=dtype).clear(len(column))
    return column.cast(dtype).str.strip_suffix(".0") if column.dtype.is_float() else column.cast(dtype)


class TableFile(ABC):
    """One opened file. It can be pickled, and read any number of times.

    Attributes
    ----------
    label
        The path, for messages.
    names
        The columns. A header that differs from a wanted name only by case or spaces has the wanted spelling.
    notes
        How the file was read, when it is not in the plain form. Reading the batches may add to them.
    size
        Bytes on disk.
    rows
        The number of rows, when it is known cheaply.
    large
        Whether the wanted columns should be streamed and not held in memory.
    share_read
        How much of the file the batches so far have covered, from 0 to 1, where its bytes tell that.
    casts
        The types that columns take to agree with those of other files.
    """

    def __init__(self, source: Source, request: Request) -> None:
        require_polars_threads(source.label)
        self.label = source.label
        self.size = source.size
        self.names: tuple[str, ...] = ()
        self.notes: tuple[Note, ...] = ()
        self.rows: int | None = None
        self.large = False
        self.share_read: float | None = None
        self.casts: dict[str, pl.DataType] = {}
        self._source = source
        self._request = request
        self._file = request.file
        self._positions: dict[str, int] = {}

    def batches(self, columns: Sequence[str]) -> "Iterator[pl.DataFrame]":
        """These columns from the first row on, in one or more frames that all have the same types."""
        require_polars_threads(self.label)
        for name in columns:
            if name not in self._positions:
                raise LeastwiseError(f"{self.label} has no column {name!r}. {suggestion(name, self.names)}")
        self._source.check_unchanged()
        try:
            batches = self._read(list(dict.fromkeys(columns)))
            yield from map(self._cast, batches) if self.casts else batches
        except LeastwiseError:
            self._source.check_unchanged()
            raise
        self._source.check_unchanged()

    def types(self, columns: Sequence[str]) -> "dict[str, pl.DataType]":
        """The types that `batches` gives these columns."""
        return dict(next(self.batches(columns)).schema) if columns else {}

    def _cast(self, batch: "pl.DataFrame") -> "pl.DataFrame":
        for name, dtype in self.casts.items():
            if name in batch.columns:
                batch = batch.with_columns(_as_type(batch[name], dtype))
        return batch

    @abstractmethod
    def _read(self, columns: list[str]) -> "Iterator[pl.DataFrame]": ...

    def _note(self, code: str, message: str, remedy: str = "", *, warns: bool = False) -> None:
        note = Note(code, f"{self.label}: {message}", remedy, warns)
        if note not in self.notes:
            self.notes = (*self.notes, note)

    def _name_columns(self, header: Sequence[str], line: str = "") -> None:
        """Set the names from a header, in which an empty name marks a column that is not offered."""
        names, wanted = list(header), self._request.wanted
        present = set(header)
        if absent := [name for name in wanted if name not in present]:
            keys = [folded(name) for name in header]
            respelt = []
            for name in absent:
                matches = [i for i, key in enumerate(keys) if key == folded(name)]
                if len({header[i] for i in matches}) == 1 and names[matches[0]] not in wanted:
                    respelt.append(f"{header[matches[0]]!r} as {name!r}")
                    for i in matches:
                        names[i] = name
            if respelt:
                self._note("file_names", f"read the column {listing(respelt)}.")
        for position, name in enumerate(names):
            first = self._positions.setdefault(name, position) if name else position
            if first != position and (self._request.everything or name in wanted):
                example = [*names[:position], f"{name}2", *names[position + 1 :]]
                raise LeastwiseError(
                    f"{self.label}{line}: two columns are named {name!r} (columns {first + 1} and "
                    f"{position + 1}). Rename the duplicate in the file, or name all the columns: "
                    f"{option('names', example if len(example) <= 12 else [*example[:3], '...'])}."
                )
        self.names = tuple(self._positions)

    def _without_declared(self, column: "pl.Series") -> "pl.Series":
        """A typed column with the values that the user declared missing made null."""
        if not (markers := markers_of(self._file)):
            return column
        import polars as pl

        if column.dtype.is_numeric():
            codes = pl.Series(markers).cast(column.dtype, strict=False).drop_nulls()
            declared = column.is_in(codes.implode())
        elif column.dtype in (pl.String, pl.Categorical, pl.Enum):
            declared = column.cast(pl.String).is_in(markers)
        else:
            return column
        return pl.select(pl.when(~declared).then(column).alias(column.name)).to_series()
