"""Parquet and Arrow files, whose columns come with their types."""

import io
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import polars as pl

from leastwise.data.files.options import refuse_other_options
from leastwise.data.files.source import CHUNK_BYTES, LARGE_BYTES, Source
from leastwise.data.files.table import Request, TableFile

# The longest row group that the usual writers make. A far shorter window would decode it many times.
_ROW_GROUP = 1 << 20


class ColumnarFile(TableFile):
    """A Parquet file, an Arrow (Feather) file or an Arrow stream."""

    def __init__(self, source: Source, request: Request, kind: str) -> None:
        super().__init__(source, request)
        refuse_other_options(self._file, self.label, "a Parquet or Arrow file", ["missing"])
        self._kind = kind
        with self._reading():
            scan = self._scan()
            self._schema = scan.collect_schema()
            self.rows = int(scan.select(pl.len()).collect().item())
        self._name_columns(self._schema.names())
        used = [name for name in self.names if request.everything or name in request.wanted]
        self.large = kind != "arrow stream" and self.rows * self._row_bytes(used) > LARGE_BYTES

    @contextmanager
    def _reading(self) -> Iterator[None]:
        try:
            yield
        except (pl.exceptions.PolarsError, pl.exceptions.PanicException, OSError) as error:
            raise self._source.damaged(error) from None

    def _scan(self) -> pl.LazyFrame:
        content = self._source.content
        if self._kind == "arrow stream":
            with self._source.open() as stream:
                return pl.read_ipc_stream(stream).lazy()
        scan = pl.scan_parquet if self._kind == "parquet" else pl.scan_ipc
        return scan(
            io.BytesIO(content) if isinstance(content, bytes) else content,
            glob=False,
            hive_partitioning=False,
        )

    def types(self, columns: Sequence[str]) -> dict[str, pl.DataType]:
        dtypes = self._schema.dtypes()
        return {name: dtypes[self._positions[name]] for name in columns}

    def _row_bytes(self, columns: list[str]) -> int:
        dtypes = self._schema.dtypes()
        return max(8, sum(24 if dtypes[self._positions[name]] == pl.String else 8 for name in columns))

    def _read(self, columns: list[str]) -> Iterator[pl.DataFrame]:
        with self._reading():
            query = self._scan().select(pl.nth(self._positions[name]).alias(name) for name in columns)
            row_bytes, rows = self._row_bytes(columns), self.rows or 0
            step = max(2 * CHUNK_BYTES // row_bytes, 1000)
            if not columns or rows <= step:
                yield self._tidy(query.collect())
                return
            # One query over the whole file would read far ahead, and keep the mapped pages of Arrow resident.
            wide = self._kind == "parquet" and step < _ROW_GROUP // 8
            window = _ROW_GROUP if wide else 1 << step.bit_length()
            if wide:
                for start in range(0, rows, window):
                    yield from map(self._tidy, query.slice(start, window).collect_batches(chunk_size=step))
                return
            batch = query.head(window).collect()
            # Row groups come back as chunks. A window that ends with one decodes none twice.
            whole_groups = sum(batch.to_series().chunk_lengths()[:-1])
            window = whole_groups if 2 * whole_groups >= window else window
            yield self._tidy(batch.head(window))  # Nothing is read ahead yet, since this may be all that is wanted.
            if window >= rows:
                return
            batch = query.slice(window, window).collect()
            with ThreadPoolExecutor(1) as pool:  # The next window is decoded while this one is used.
                for start in range(2 * window, rows, window):
                    following = pool.submit(query.slice(start, window).collect)
                    yield self._tidy(batch)
                    batch = following.result()
            yield self._tidy(batch)

    def _tidy(self, batch: pl.DataFrame) -> pl.DataFrame:
        return pl.DataFrame([self._without_declared(self._without_decimals(column)) for column in batch])

    def _without_decimals(self, column: pl.Series) -> pl.Series:
        if not isinstance(column.dtype, pl.Decimal):
            return column
        if column.dtype.scale == 0 and column.name in self._request.as_text:
            return column.cast(pl.Int64 if (column.dtype.precision or 38) <= 18 else pl.Int128)
        # Through text, since dividing by a power of ten would round twice.
        return column.cast(pl.String).cast(pl.Float64)
