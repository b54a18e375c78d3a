"""Print results, for people or for programs."""

from __future__ import annotations

import json
import os
import shutil
import sys
from typing import TYPE_CHECKING, Annotated, Any

import typer

from leastwise.fitted.members import for_json

if TYPE_CHECKING:
    from leastwise.report.table import Document

Json = Annotated[bool, typer.Option("--json", help="Print JSON, with null for NaN.")]
Level = Annotated[float, typer.Option(help="The confidence level of intervals.")]


def show(document: Document) -> None:
    """In colour on a terminal, unless NO_COLOR is set, and plain when piped."""
    terminal = sys.stdout.isatty()
    colour = terminal and not os.environ.get("NO_COLOR") and os.environ.get("TERM") != "dumb"
    width = min(100, shutil.get_terminal_size().columns) if terminal else 88
    print(document.text(colour=colour, width=width), flush=True)


def show_json(value: Any) -> None:
    print(json.dumps(for_json(value), ensure_ascii=False, allow_nan=False, indent=2), flush=True)


def show_table(table: Any, *, title: str, as_json: bool) -> None:
    """A Polars frame of results, as a table or as a JSON list of rows."""
    from leastwise.report.table import frame_table

    if as_json:
        show_json(table.to_dicts())
    else:
        show(frame_table(table.to_dict(as_series=False), title=title))
