"""The one pass: apply work to each table of a source, and yield the results in the rows' order."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import TypeAlias, TypeVar

from leastwise.data.source import MemorySource, Source
from leastwise.data.table import Table

Result = TypeVar("Result")
Work: TypeAlias = Callable[[Table], Iterable[Result]]
Merge: TypeAlias = Callable[[Result, Result], Result]


def scan(
    source: Source, names: Sequence[str], work: Work[Result], merge: Merge[Result] | None = None
) -> Iterator[Result]:
    """`work` may run in another process, so it must report only through what it yields.

    With `merge`, neighbouring results may be combined before they are handed over, so that fewer travel.
    """
    if isinstance(source, MemorySource):
        return iter(work(source.head))
    from leastwise.engine.parts import scan_parts

    return scan_parts(source, names, work, merge)
