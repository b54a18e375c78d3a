"""Files as rewindable sources of typed batches."""

import glob
import os
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    import polars as pl


@dataclass(frozen=True)
class File:
    """A path, a glob or a list of paths."""

    path: Any


class TableFile:
    """One opened file."""

    def __init__(self, path: str) -> None:
        self.label, self.size = path, os.path.getsize(path)
        self.names = tuple(self._scan().collect_schema())
        self.notes, self.rows, self.large = (), None, self.size > 64 << 20

    def _scan(self) -> "pl.LazyFrame":
        import polars as pl

        if self.label.endswith(".parquet"):
            return pl.scan_parquet(self.label)
        return pl.scan_csv(self.label, null_values=["NA"], infer_schema_length=100_000)

    def batches(self, columns: Sequence[str]) -> "Iterator[pl.DataFrame]":
        """The rows, a batch at a time."""
        yield self._scan().select(columns).collect()


def open_files(
    file: File, wanted: Sequence[str], *, as_text: Collection[str] = (), everything: bool = False
) -> list[TableFile]:
    """Open every file that `file` names."""
    paths = file.path if isinstance(file.path, list | tuple) else [file.path]
    return [TableFile(p) for path in paths for p in sorted(glob.glob(os.fspath(path))) or [os.fspath(path)]]
