"""Excel and OpenDocument workbooks."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Literal

import fastexcel
import polars as pl

from leastwise.data.files.cell_file import CellFile
from leastwise.data.files.cells import Cells
from leastwise.data.files.columns import Column
from leastwise.data.files.header import SEARCHED_ROWS, Row, find_header
from leastwise.data.files.options import option, refuse_other_options, skipped_lines
from leastwise.data.files.source import Source
from leastwise.data.files.table import Request, folded
from leastwise.notes import LeastwiseError, listing, suggestion

_OPTIONS = ("sheet", "decimal", "header_row", "names", "skip_rows", "last_row", "missing", "date_order")


class SheetFile(CellFile):
    """One sheet of a workbook. The format cannot be streamed, so its cells are held in memory."""

    _row_word = "row"

    def __init__(self, source: Source, request: Request) -> None:
        super().__init__(source, request)
        refuse_other_options(self._file, self.label, "a workbook", _OPTIONS)
        try:
            with source.open() as stream:
                book = fastexcel.read_excel(stream.read())
            self._load(book)
        except fastexcel.FastExcelError as error:
            raise LeastwiseError(
                f"{self.label} cannot be read as a workbook ({str(error).splitlines()[0][:200]}). It may be "
                "damaged or have a password. If it is a zip archive, unpack it first."
            ) from None

    def _load(self, book: fastexcel.ExcelReader) -> None:
        sheet, grid, rows, position = self._choose_sheet(book)
        if len(book.sheet_names) > 1:
            self.label = self._style.label = f"{self.label}, sheet {sheet!r}"
        header, start = self._take_header(rows, position)
        if self._file.names is not None:
            used = [i for i, column in enumerate(grid) if column.null_count() < len(column)]
            if len(used) != len(header):
                raise LeastwiseError(f"{self.label} has {len(used)} columns, but names lists {len(header)}.")
            named = dict(zip(used, header, strict=True))
            header = [named.get(i, "") for i in range(grid.width)]
        self._name_columns(header, f", row {rows[position][0]}")
        self._note_unnamed(header, rows[start:])
        first = rows[start][0] if start < len(rows) else grid.height + 1
        lines = self._filled_lines(grid)
        self._lines = lines.filter(lines >= first)
        commas = any(column.str.contains(r"^\W*[0-9][0-9. ]*,[0-9]+\W*$").any() for column in grid)
        self._style.digit_commas, self._style.midnight_is_date = commas, True
        self._grid = self._with_exact_numbers(book, sheet, grid, commas)[self._lines - 1]
        self.rows = max(self._grid.height - (self._file.last_row == "drop"), 0)

    def _filled_lines(self, grid: pl.DataFrame) -> pl.Series:
        filled = grid.select(pl.any_horizontal(pl.all().str.strip_chars() != "")).to_series()
        lines = filled.arg_true().cast(pl.Int64) + 1
        return lines.filter(~lines.is_in(list(skipped_lines(self._file))))

    def _sheets_to_try(self, sheets: list[str]) -> list[str]:
        if (sheet := self._file.sheet) is None:
            return sheets
        if isinstance(sheet, str) and (alike := [s for s in sheets if folded(s) == folded(sheet)]):
            return [sheet] if sheet in alike else alike[:1]
        if str(sheet).isdecimal() and 1 <= int(sheet) <= len(sheets):
            return [sheets[int(sheet) - 1]]
        raise LeastwiseError(f"{self.label} has no sheet {sheet!r}. {suggestion(str(sheet), sheets, 'sheets')}")

    def _choose_sheet(self, book: fastexcel.ExcelReader) -> tuple[str, pl.DataFrame, list[Row], int]:
        """The sheet that has the wanted columns, its cells, its first rows, and the header's position."""
        best: list[tuple[str, pl.DataFrame, list[Row], int]] = []
        most = -1
        for sheet in self._sheets_to_try(book.sheet_names):
            if (grid := _grid(book, sheet, "string")).is_empty():
                continue
            lines = self._filled_lines(grid).head(SEARCHED_ROWS + (self._file.header_row or 0))
            rows = [(n, list(row)) for n, row in zip(lines, grid[lines - 1].fill_null("").rows(), strict=True)]
            if self._file.header_row == 0 and rows:
                named, position = 0, 0
            elif found := find_header(rows, self._request):
                named, position = found[0].named, found[1]
            else:
                continue
            if named >= most:
                best, most = [*(best if named == most else []), (sheet, grid, rows, position)], named
        if not best:
            where = f"on row {self._file.header_row}" if self._file.header_row else "in its cells"
            raise LeastwiseError(f"{self.label} is empty {where}. Check the file and the options.")
        if len(best) > 1 and (self._file.names or most >= len(self._request.wanted)):
            raise LeastwiseError(
                f"{self.label} has these columns on the sheets {listing([repr(b[0]) for b in best])}. "
                f"Choose one, as in {option('sheet', best[0][0])}."
            )
        if self._file.sheet is None and len(book.sheet_names) > 1:
            self._note("file_sheet", f"read the sheet {best[0][0]!r}, which has the model's columns.")
        return best[0]

    def _with_exact_numbers(
        self, book: fastexcel.ExcelReader, sheet: str, grid: pl.DataFrame, commas: bool
    ) -> pl.DataFrame:
        """The grid with all the digits of its numbers, which the reader rounds when it gives them as text."""
        numbers = _grid(book, sheet, "float")
        # Text such as 1.234 also comes back as a float, but only a real number comes back as a truth value.
        real = _grid(book, sheet, "boolean") if commas or self._file.decimal == "," else numbers
        levels = {self._positions.get(name) for name in self._request.as_text}
        columns = []
        for i, text in enumerate(grid):
            number, shown = numbers.to_series(i), text.cast(pl.Float64, strict=False)
            exact = number.cast(pl.String)
            if real is not numbers:
                # An exponent marks the point as a decimal point, whatever the text cells use.
                exact = exact.str.replace(r"^(-?[0-9]+\.[0-9]*[1-9])$", "${1}" if i in levels else "${1}e0")
            rounded = (shown != number) | ((number != number.round()) & (real is not numbers))
            columns.append(exact.zip_with((rounded & real.to_series(i).is_not_null()).fill_null(False), text))
        return pl.DataFrame(columns)

    def _cells(self, names: Sequence[str], numbers: Mapping[str, Column]) -> Iterator[Cells]:
        frame = pl.DataFrame([self._grid.to_series(self._positions[name]).alias(name) for name in names])
        last = self._grid.tail(1).fill_null("").rows()
        used = self._positions.values()
        yield Cells(frame, True, self._lines.__getitem__, lambda: [f for i, f in enumerate(last[0]) if f or i in used])


def _grid(book: fastexcel.ExcelReader, sheet: str, dtype: Literal["string", "float", "boolean"]) -> pl.DataFrame:
    """All the cells from the sheet's first row on."""
    return book.load_sheet(sheet, header_row=None, skip_rows=0, dtypes=dtype).to_polars()
