"""The one pass: apply work to each table of a source, and yield the results in the rows' order."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import TypeVar

from leastwise.data.source import Source
from leastwise.data.table import Table

Result = TypeVar("Result")


def scan(source: Source, names: Sequence[str], work: Callable[[Table], Iterable[Result]]) -> Iterator[Result]:
    """`work` may run in another process, so it must report only through what it yields."""
    for table in source.tables(names):
        yield from work(table)
