"""Files and lazy frames as sources."""

from __future__ import annotations

from typing import Any

from leastwise.data.files import File, open_files
from leastwise.data.source import MemorySource, Request, Source, polars_table
from leastwise.data.table import Table


def open_file_source(file: File, request: Request) -> Source:
    import polars as pl

    files = open_files(file, request.columns, as_text=request.labels, everything=request.everything)
    names = files[0].names
    wanted = names if request.everything else [name for name in request.columns if name in names]
    frame = pl.concat([batch for part in files for batch in part.batches(wanted)], how="vertical_relaxed")
    table = Table(names, frame.height, frame.get_column, file=files[0].label)
    return MemorySource(table, notes=tuple(note for part in files for note in part.notes))


def open_lazy_source(frame: Any, request: Request) -> Source:
    return MemorySource(polars_table(frame.collect()))
