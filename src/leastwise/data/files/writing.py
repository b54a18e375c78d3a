"""Writing results: whole or not at all, and with text that stays text in a spreadsheet."""

import os
import shutil
import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from itertools import chain
from typing import IO, TYPE_CHECKING

from leastwise.notes import LeastwiseError, listing

if TYPE_CHECKING:
    import polars as pl

_FORMATS = {
    ".csv": "csv", ".tsv": "tsv", ".parquet": "parquet", ".arrow": "arrow", ".feather": "arrow",
    ".jsonl": "jsonl", ".ndjson": "jsonl",
}  # fmt: skip
_FORMULA_START = r"^(?:\s*[-=+@]|[\t\r])"
_PLAIN_NUMBER = r"^[-+]?(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE][-+]?[0-9]+)?$"


@contextmanager
def atomic_write(path: str | os.PathLike[str]) -> Iterator[IO[bytes]]:
    """A binary stream whose content replaces the file at `path` only if the block ends without an error."""
    given = os.path.expanduser(path)
    target = os.path.realpath(given)
    draft = os.path.join(os.path.dirname(target), f".leastwise-{os.urandom(6).hex()}.part")
    try:
        if os.path.exists(given) and not os.path.isfile(given):  # A device or a pipe must not be replaced.
            with open(given, "wb") as stream:
                yield stream
            return
        with open(draft, "xb") as stream:
            if os.path.exists(target):
                shutil.copymode(target, draft)
            yield stream
            stream.flush()
            os.fsync(stream.fileno())
        os.replace(draft, target)
    except BrokenPipeError:
        raise
    except OSError as error:
        raise LeastwiseError(
            f"{os.fspath(path)} cannot be written: {error.strerror or error}. "
            "Check that its folder exists, allows writing and has room."
        ) from None
    finally:
        with suppress(OSError):
            os.remove(draft)


def write_table(batches: "Iterable[pl.DataFrame]", path: str | os.PathLike[str]) -> None:
    """Write one or more frames with the same columns as one table, holding only a few in memory.

    Parameters
    ----------
    path
        Its extension chooses the format: ``.csv``, ``.tsv``, ``.jsonl`` (each also with ``.gz``),
        ``.parquet`` or ``.arrow``. ``"-"`` writes CSV to standard output. In CSV and TSV, text that a
        spreadsheet would run as a formula gets an apostrophe in front.
    """
    name = os.fspath(path)
    if name == "-":
        for text in _text(batches, "csv"):
            sys.stdout.write(text)
        sys.stdout.flush()
        return
    zipped = name.lower().endswith(".gz")
    kind = _FORMATS.get(os.path.splitext(name.lower().removesuffix(".gz"))[1])
    if kind is None or (zipped and kind in ("parquet", "arrow")):
        raise LeastwiseError(
            f"{name} has no extension that names a format. The choices are {listing(list(_FORMATS))}; "
            "'-' writes CSV to standard output."
        )
    with atomic_write(name) as stream:
        if kind in ("parquet", "arrow"):
            _write_columnar(iter(batches), stream, kind)
        elif zipped:
            import gzip

            with gzip.GzipFile("", "wb", 4, stream, mtime=0) as packed:
                packed.writelines(text.encode() for text in _text(batches, kind))
        else:
            stream.writelines(text.encode() for text in _text(batches, kind))


def _text(batches: "Iterable[pl.DataFrame]", kind: str) -> Iterator[str]:
    import polars as pl

    def inert(text: pl.Series) -> pl.Series:
        text = text.cast(pl.String)
        live = text.str.contains(_FORMULA_START) & ~text.str.contains(_PLAIN_NUMBER)
        return ("'" + text).zip_with(live.fill_null(False), text).alias(text.name) if live.any() else text

    sep = "\t" if kind == "tsv" else ","
    for number, batch in enumerate(batches):
        if kind == "jsonl":
            yield batch.write_ndjson()
            continue
        if number == 0:
            header = pl.DataFrame([[name] for name in inert(pl.Series(batch.columns, dtype=pl.String))], orient="col")
            yield header.write_csv(separator=sep, include_header=False)
        columns = [inert(c) if c.dtype in (pl.String, pl.Categorical, pl.Enum) else c for c in batch]
        yield pl.DataFrame(columns).write_csv(separator=sep, include_header=False)


def _write_columnar(batches: "Iterator[pl.DataFrame]", stream: IO[bytes], kind: str) -> None:
    import polars as pl
    from polars.io.plugins import register_io_source

    first = next(batches, pl.DataFrame())
    failures: list[BaseException] = []

    def produce(*_: object) -> Iterator[pl.DataFrame]:
        # Polars would wrap an error in one of its own, so it is kept and raised afterwards.
        try:
            yield from chain([first], batches)
        except GeneratorExit:
            raise
        except BaseException as error:
            failures.append(error)

    frame = register_io_source(produce, schema=first.schema)
    if kind == "parquet":
        frame.sink_parquet(stream)
    else:
        frame.sink_ipc(stream)
    if failures:
        raise failures[0]
