"""Files as rewindable sources of typed batches. Each reader is imported when a file needs it."""

import glob
import os
import re
from collections.abc import Collection, Sequence

from leastwise.data.files.options import File
from leastwise.data.files.source import Source
from leastwise.data.files.table import Request, TableFile
from leastwise.notes import LeastwiseError, suggestion

__all__ = ["File", "TableFile", "open_files"]


def open_files(
    file: File, wanted: Sequence[str], *, as_text: Collection[str] = (), everything: bool = False
) -> list[TableFile]:
    """Open every file that `file` names, reading only the head of a big one.

    Parameters
    ----------
    wanted
        The columns that will be used. They tell the header row and the separator. One that is not in a file
        is left out of its ``names``.
    as_text
        Columns of levels or IDs, where numbers and text may mix and ``007`` is not ``7``.
    everything
        Whether all the other columns will be used too.
    """
    request = Request(file, tuple(dict.fromkeys(wanted)), frozenset(as_text), everything)
    tables = [_open(_source(path, file), request) for given in file.paths for path in _expand(given)]
    if len(tables) > 1:
        from leastwise.data.files.cell_file import CellFile
        from leastwise.data.files.together import match_types, settle_together

        used = tables[0].names if everything else request.wanted
        settle_together([table for table in tables if isinstance(table, CellFile)], used)
        if not all(isinstance(table, CellFile) for table in tables):
            match_types(tables, used, request.as_text)
    return tables


def _expand(given: str) -> list[str]:
    if given == "-" or os.path.exists(given):
        return [given]
    if re.match(r"[A-Za-z][\w+.-]+://", given):
        raise LeastwiseError(f"{given} is a URL, and only local files are read. Download it first.")
    path = os.path.expanduser(given)
    if os.path.exists(path):
        return [path]
    if re.search(r"[*?[]", path):
        if found := sorted(p for p in glob.glob(path, recursive=True) if not os.path.isdir(p)):
            return found
        raise LeastwiseError(f"No file matches {given}. Check the pattern and the working directory.")
    folder, name = os.path.split(path)
    try:
        hint = suggestion(name, sorted(os.listdir(folder or ".")), "files")
    except (OSError, ValueError):
        hint = ""
    hint = hint if hint.startswith("Did") else "Check the path and the working directory."
    raise LeastwiseError(f"There is no file {given[:300]!r}. {hint}")


def _source(path: str, file: File) -> Source:
    if os.path.isdir(path):
        raise LeastwiseError(
            f"{path} is a directory. Name a file in it, or a pattern such as {os.path.join(path, '*.csv')!r}."
        )
    if os.path.isfile(path) and path != "-":
        return Source(path, path)
    if path not in file._piped:
        file._piped[path] = Source.of_pipe(path)
    return file._piped[path]


def _open(source: Source, request: Request) -> TableFile:
    match kind := source.format():
        case "text":
            from leastwise.data.files.delimited import DelimitedFile

            return DelimitedFile(source, request)
        case "json":
            from leastwise.data.files.json_lines import JsonFile

            return JsonFile(source, request)
        case "workbook":
            from leastwise.data.files.sheets import SheetFile

            return SheetFile(source.unpacked(), request)
        case "parquet" | "arrow" | "arrow stream":
            from leastwise.data.files.columnar import ColumnarFile

            return ColumnarFile(source.unpacked(), request, kind)
        case _:
            from leastwise.data.files.labelled import LabelledFile

            return LabelledFile(source.unpacked(), request, kind)
