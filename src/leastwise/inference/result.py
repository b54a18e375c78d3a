"""What inference hands back when its answer is a table."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from leastwise.notes import Note


class Result(NamedTuple):
    """A table's columns, and what its reader should know."""

    columns: dict[str, Any]
    notes: Sequence[Note] = ()
