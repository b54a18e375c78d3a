"""Print results, for people or for programs."""

from __future__ import annotations

import json
import os
import shutil
import sys
import warnings
from typing import TYPE_CHECKING, Annotated, Any

import typer

from leastwise.notes import LeastwiseWarning, warn
from leastwise.report.as_json import for_json, records

if TYPE_CHECKING:
    from leastwise.inference.result import Result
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


def show_result(result: Result, title: str, as_json: bool) -> None:
    """A table with its notes or, as JSON, a list of its rows, with the warnings on standard error."""
    from leastwise.report.table import frame_table

    if as_json:
        warn(result.notes)
        show_json(records(result.columns))
        return
    columns = dict(result.columns)
    if "df" in columns:
        columns["df"] = [int(df) if float(df).is_integer() else df if df == df else None for df in columns["df"]]
    show(frame_table(columns, title=title, notes=result.notes))


def notes_not_warned() -> warnings.catch_warnings[None]:
    """For a fit whose notes the output will show, so that they do not come twice."""
    return warnings.catch_warnings(action="ignore", category=LeastwiseWarning)
