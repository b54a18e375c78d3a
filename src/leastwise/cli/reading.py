"""The FILE argument and the options that say how to read it, for every command that reads data."""

import inspect
from collections.abc import Callable
from functools import wraps
from typing import Annotated, Any

import typer

from leastwise.cli.options import declared, option, taken_from
from leastwise.data.files import File
from leastwise.notes import LeastwiseError

DataFile = Annotated[
    File,
    typer.Argument(
        metavar="FILE",
        help="CSV or other text, Excel, ODS, Parquet, Arrow, JSON Lines, Stata, SPSS or SAS; "
        "a glob in quotes; or - for standard input.",
        show_default=False,
    ),
]


_OPTIONS: dict[str, Any] = {
    "sheet": Annotated[str | None, option("NAME", "The workbook's sheet, by name or by position from 1.")],
    "sep": Annotated[str | None, option("CHAR", "The character between fields, or tab, or space.")],
    "decimal": Annotated[str | None, option(".|,", "The decimal mark.")],
    "encoding": Annotated[str | None, option("NAME", "The text's encoding, such as cp1250.")],
    "header_row": Annotated[int | None, option("LINE", "The line with the column names; 0 for none.")],
    "names": Annotated[str | None, option("A,B,C", "Names for all the columns, in place of the header's.")],
    "skip_rows": Annotated[str | None, option("LINES", "Lines to leave out, such as 2 or 2,40-42.")],
    "last_row": Annotated[str | None, option("drop|keep", "What to do with a last row of totals.")],
    "missing": Annotated[list[str] | None, option("VALUE", "A value that means missing. May be repeated.")],
    "date_order": Annotated[str | None, option("dmy|mdy|ymd", "How to read a date such as 01/02/2024.")],
    "labels": Annotated[str | None, option("levels|codes", "How to read Stata, SPSS and SAS value labels.")],
}
_MOST_SKIPPED = 100_000


def reads_file(command: Callable[..., None]) -> Callable[..., None]:
    """Add the reading options to a command, and hand it a ready `File` for its parameter of that type.

    The parameter is a `DataFile`, or any ``Annotated[File, ...]`` or ``Annotated[File | None, ...]``.

    Examples
    --------
    >>> @reads_file
    ... def fit(file: DataFile, formula: str) -> None: ...
    """
    signature = inspect.signature(command, eval_str=True)
    parameters = dict(signature.parameters)
    name = next(n for n, p in parameters.items() if getattr(p.annotation, "__origin__", 0) in (File, File | None))
    as_path: Any = Annotated[str | None, *parameters[name].annotation.__metadata__]
    parameters[name] = parameters[name].replace(annotation=as_path)

    @wraps(command)
    def run(**arguments: Any) -> None:
        options = taken_from(arguments, _OPTIONS)
        if "names" in options:
            options["names"] = [column.strip() for column in options["names"].split(",")]
        if "skip_rows" in options:
            options["skip_rows"] = _line_numbers(options["skip_rows"])
        if arguments[name] is not None:
            arguments[name] = File(arguments[name], **options)
        elif options:
            raise LeastwiseError(f"--{next(iter(options)).replace('_', '-')} needs a file to read. Name one.")
        command(**arguments)

    return declared(run, parameters.values(), _OPTIONS)


def _line_numbers(text: str) -> list[int]:
    lines: list[int] = []
    for part in text.split(","):
        ends = [end.strip() for end in part.split("-", 1)]
        span = range(int(ends[0]), int(ends[-1]) + 1) if all(e.isdecimal() and len(e) < 16 for e in ends) else ()
        if not 0 < len(span) <= _MOST_SKIPPED:
            raise LeastwiseError(
                f"--skip-rows takes line numbers or ranges of up to {_MOST_SKIPPED:,} lines, "
                f"such as 2,40-42, not {text!r}."
            )
        lines += span
    return lines
