"""One column of text cells: what type it has, and its values in that type."""

import math
import re
from collections.abc import Callable, Iterator
from typing import Literal

import polars as pl

from leastwise.data.files.cells import PADDING, Cells, Style
from leastwise.data.files.dates import SHORT_YEAR, ZONE, orders_to_try, parse_dates
from leastwise.data.files.levels import LevelReader
from leastwise.data.files.numbers import MARKERS, is_number, marks_shown, parse_numbers, units_of
from leastwise.data.files.options import markers_of, option
from leastwise.data.files.totals import is_summary_label
from leastwise.notes import LeastwiseError

Kind = Literal["number", "integer", "boolean", "date", "datetime", "text"]
NOUNS = {
    "number": "numbers",
    "integer": "whole numbers",
    "boolean": "true and false",
    "date": "dates",
    "datetime": "dates and times",
    "text": "text",
}
_ORDER_NAMES = {"dmy": "day first", "mdy": "month first", "ymd": "year first"}
# As doubles, IDs with leading zeros or many digits would merge.
_INEXACT_ID = r"^[-+]?0[0-9]|^\+|^-?[0-9]{16,}(?:\.0*)?$"


Survey = Callable[[], Iterator[Cells]]
"""Reads the column from its start, for questions that the rows at hand leave open."""


def _is_plain(cell: object) -> bool:
    return re.fullmatch(r"\s*-?[0-9][0-9.,]*\s*", str(cell)) is not None


def _first(mask: pl.Series) -> int:
    return int(mask.arg_true()[0])


class Column:
    """Reads one column. What it learns is kept, so every batch and every pass is read in the same way."""

    def __init__(self, name: str, style: Style, *, as_text: bool) -> None:
        self.name = name
        self.kind: Kind = "number"
        self.mark: str | None = style.file.decimal
        self.marker: str | None = None
        self.empty = True
        # Why the dates cannot be read, unless another file tells their order.
        self.doubt: str | None = None
        self._style = style
        self.as_text = as_text
        self._declared = markers_of(style.file)
        self.order: str = style.file.date_order or ""
        self._tied_order = ""  # For dates such as 01/01/2024, which read the same in every order.
        self._zoned = False
        self._unit: str | None = None
        self._levels = LevelReader(name, style, as_text=as_text)

    @property
    def plain_mark(self) -> str | None:
        """The decimal mark that a plain number may be taken to have, if that is known."""
        return self.mark or (None if self._style.semicolons or self._style.digit_commas else ".")

    def _present(self, cells: Cells) -> pl.Series:
        """The cells without padding, and null for what means missing outside a column of levels."""
        text = cells.frame[self.name].str.strip_chars(PADDING)
        marked = (text.str.to_lowercase().is_in(MARKERS) | text.is_in(self._declared)).fill_null(False)
        if self.marker is None and marked.any():
            self.marker = text[_first(marked)]
        return text.set(marked | text.eq_missing(""), None)

    def settle(self, survey: Survey, *, head: Cells | None = None) -> None:
        """Choose the type, reading no further than it takes. Levels are judged by `head`, if it is given."""
        if self.as_text:
            self._settle_levels(survey if head is None else lambda: iter([head]))
            return
        for cells in survey():
            raw = cells.frame[self.name]
            if raw.cast(pl.Float64, strict=False).null_count() == raw.null_count() < len(raw):
                self.empty = False
                return
            if len(values := self._present(cells).drop_nulls()):
                self.kind, self.empty = self._likeliest_kind(values), False
                break
        if self.kind == "date":
            self._settle_dates(survey)

    def _likeliest_kind(self, values: pl.Series) -> Kind:
        """The type of most values. The rest are refused as strays, and never make the column a factor."""
        if not values.str.contains("[0-9]").any():
            if values.str.contains("(?i)^(?:true|false)$").all():
                return "boolean"
            return "number" if values.str.contains("(?i)^[-+]?inf(?:inity)?$").all() else "text"
        counts = values.rename("value").value_counts()
        distinct, weights = counts["value"], counts["count"]

        def most(fits: pl.Series) -> bool:
            return 2 * int(fits.sum()) >= len(fits) or 2 * int(weights.filter(fits).sum()) > len(values)

        if most(distinct.cast(pl.Float64, strict=False).is_not_null()) or most(is_number(distinct)):
            return "number"
        if any(most(parse_dates(distinct, order).is_not_null()) for order in self._orders(distinct)):
            return "date"
        return "text"

    def _orders(self, text: pl.Series) -> list[str]:
        return [self._style.file.date_order] if self._style.file.date_order else orders_to_try(text)

    def _settle_levels(self, survey: Survey) -> None:
        """Levels get a type other than text only when every value in the file has it."""
        kinds: set[Kind] = set()
        try:
            for cells in survey():
                raw = cells.frame[self.name]
                if raw.str.contains(r"^(?:0|-?[1-9][0-9]{0,14})$").all() and raw.null_count() < len(raw):
                    kinds.add("integer")
                elif len(values := self._present(cells).drop_nulls().unique()):
                    kinds.add(self._exact_kind(values))
                if "text" in kinds:
                    break
            self.empty = not kinds
            if kinds == {"integer", "number"}:
                kinds = {"number"}
            self.kind = kinds.pop() if len(kinds) == 1 else "text" if kinds else "integer"
            if self.kind == "date":
                self._settle_dates(survey)
            if self.kind not in ("integer", "text"):
                for cells in survey():
                    self._refuse_long_integers(cells)
                    self.convert(cells, survey)
        except _DoubtfulValue:
            self.kind, self.doubt = "text", None

    def _refuse_long_integers(self, cells: Cells) -> None:
        if cells.frame[self.name].str.strip_chars(PADDING).str.contains(r"^-?[0-9]{16,}$").any():
            raise _DoubtfulValue

    def _exact_kind(self, values: pl.Series) -> Kind:
        if (values.cast(pl.Int64, strict=False).cast(pl.String) == values).fill_null(False).all():
            return "integer"
        kind = self._likeliest_kind(values)
        decorated = kind == "number" and values.str.contains(f"{_INEXACT_ID}|[^-+0-9.,eE]|-$").any()
        return "text" if decorated else kind

    def _settle_dates(self, survey: Survey) -> None:
        orders: list[str] = []
        doubt = None
        for cells in survey():
            text = self._present(cells)
            if text.null_count() == len(text):
                continue
            if not orders:
                orders = self._orders(text)
                clock = r":(?:[0-9:.]*[1-9])|[1-9]0?:" if self._style.midnight_is_date else ":"
                self.kind = "datetime" if text.str.contains(clock).any() else "date"
                self._zoned = bool(text.str.contains(ZONE).any())
            readings = {order: parse_dates(text, order) for order in orders}
            fewest = min(reading.null_count() for reading in readings.values())
            fitting = [order for order in orders if readings[order].null_count() == fewest]
            differ = readings[fitting[0]].ne_missing(readings[fitting[-1]])
            in_figures = text.str.contains(r"^[0-9]{1,2}[-/.] ?[0-9]{1,2}[-/.]").any()
            orders = fitting
            if len(orders) == 1 or not (in_figures or doubt):
                if in_figures and self._style.file.date_order is None:
                    self._note_order(orders[0])
                self.order = orders[0] if len(orders) == 1 else ""
                return
            if doubt is None and differ.any():
                doubt = (
                    f"{self._at(cells, _first(differ))}: the date {text[_first(differ)]!r} in {self.name!r} "
                    f"could have the {' or the '.join(_ORDER_NAMES[order] for order in orders)}, and no row "
                    f"tells which. Say {option('date_order', orders[0])}, or {orders[-1]!r} instead."
                )
        self.doubt = doubt
        self._tied_order = orders[0] if orders else ""

    def follow_order(self, order: str) -> None:
        """Take the order of day and month that other files show, if this one shows none."""
        if self.doubt:
            self.order, self.doubt = order, None
            self._note_order(order)

    def _note_order(self, order: str) -> None:
        self._style.note("file_dates", f"{self.name!r} has dates with the {_ORDER_NAMES[order]}.")

    def convert(self, cells: Cells, survey: Survey) -> pl.Series:
        """The values of these rows. One that does not have the column's type is refused."""
        if self.kind == "text":
            return self._levels.read(cells)
        if self.kind in ("number", "integer"):
            return self._without_codes(self._numbers(cells, survey))
        text = self._present(cells)
        if self.kind == "boolean":
            truth = {"true": True, "false": False}
            values = text.str.to_lowercase().replace_strict(truth, default=None, return_dtype=pl.Boolean)
        else:
            values = self._dates(text)
        self._refuse_strays(cells, text, values)
        return values

    def _dates(self, text: pl.Series) -> pl.Series:
        if self.doubt:
            raise _DoubtfulValue(self.doubt)
        values = parse_dates(text, self.order or self._tied_order)
        if text.str.contains(SHORT_YEAR).any():
            message = f"the two-digit years in {self.name!r} were read as 1969 to 2068."
            self._style.note("file_dates", message, "If some are not, write the years in full.", warns=True)
        if self.kind == "date":
            return values.dt.date().set((values != values.dt.truncate("1d")).fill_null(False), None)
        return values.set((text.str.contains(ZONE) != self._zoned).fill_null(False), None)

    def _without_codes(self, values: pl.Series) -> pl.Series:
        if not self._declared:
            return values
        codes = parse_numbers(pl.Series(self._declared), ".").drop_nulls()
        return values.set(values.cast(pl.Float64).is_in(codes.implode()).fill_null(False), None)

    def _numbers(self, cells: Cells, survey: Survey) -> pl.Series:
        raw = cells.frame[self.name]
        dtype = pl.Int64 if self.kind == "integer" else pl.Float64
        values, text = raw, raw

        def cast(text: pl.Series) -> pl.Series:
            return (text.str.replace(",", ".", literal=True) if self.mark == "," else text).cast(dtype, strict=False)

        if raw.dtype == pl.String:
            values = cast(raw)
            if values.null_count() > raw.null_count():
                values = cast(text := self._present(cells))
            if self.kind == "integer":  # 007 must not become 7.
                values = values.set(text.str.contains(r"^[-+]?0.|^\+").fill_null(False), None)
                self._refuse_strays(cells, text, values)
            plain = values.null_count() == text.null_count()
            if not plain or (self.plain_mark != "." and text.str.contains(".", literal=True).any()):
                return self._written_numbers(cells, self._present(cells), survey)
        if self._unit == "%" and (bare := (values != 0) & values.is_not_nan()).any():
            raise self._mixed_units(cells, _first(bare), "%", "")
        # A sum shows any NaN, and costs a small part of the query that `is_nan` would start.
        return values.fill_nan(None) if dtype == pl.Float64 and math.isnan(values.sum()) else values

    def _written_numbers(self, cells: Cells, text: pl.Series, survey: Survey) -> pl.Series:
        if self.mark is None and text.str.contains("[.,]").any():
            self.mark = self._decimal_mark(survey)
        values = parse_numbers(text, self.mark or ".")
        self._refuse_strays(cells, text, values)
        note = self._style.note
        if self.mark == "," and self._style.file.decimal is None:
            note("file_decimal", "the decimal mark is a comma.", f"If not, say {option('decimal', '.')}.")
        if text.str.contains(rf"[0-9][\s'’{'.' if self.mark == ',' else ','}][0-9]{{3}}(?:[^0-9e]|$)").any():
            note("file_numbers", f"the numbers in {self.name!r} have thousands separators.")
        if text.str.contains(r"[^-+0-9.,]").any():
            if text.str.ends_with(")").any():
                note("file_numbers", f"the numbers in brackets in {self.name!r} were read as negative.")
            self._check_units(cells, units_of(text), (values != 0).fill_null(False))
        elif self._unit == "%":
            self._check_units(cells, units_of(text), (values != 0).fill_null(False))
        return values

    def _check_units(self, cells: Cells, units: pl.Series, nonzero: pl.Series) -> None:
        if self._unit is None and (signed := units != "").any():
            self._unit = units[_first(signed)]
            example = ": 12% is 12, not 0.12" if self._unit == "%" else ""
            self._style.note("file_numbers", f"{self.name!r} was read without its {self._unit} sign{example}.")
        if self._unit:
            # 0.5 beside 50% may be either 0.5% or 50%, but 5 beside $5 is dollars.
            other = (units != self._unit) & nonzero
            other = other if self._unit == "%" else other & (units != "")
            if other.any():
                raise self._mixed_units(cells, _first(other), self._unit, units[_first(other)])

    def _mixed_units(self, cells: Cells, index: int, unit: str, other: str) -> LeastwiseError:
        return _DoubtfulValue(
            f"{self._at(cells, index)}: {self.name!r} has {other or 'no sign'} here and {unit} elsewhere. "
            "Write the whole column in one unit."
        )

    def _decimal_mark(self, survey: Survey) -> str:
        """The column's own values decide, and failing that the other columns'."""
        elsewhere = self._style.conventions()[0]
        doubt = None
        for cells in survey():
            text = self._present(cells)
            counts, unsure = marks_shown(text)
            commas = unsure & text.str.contains(",", literal=True).fill_null(False)
            doubtful = self._style.semicolons or "," in elsewhere or "," in counts or commas.any()
            if doubtful and doubt is None and unsure.any():
                index = _first(commas if commas.any() else unsure)
                doubt = _DoubtfulValue(
                    f"{self._at(cells, index)}: {text[index]!r} in {self.name!r} is ambiguous: its mark "
                    "could be a decimal mark or a thousands separator, and nothing tells which. "
                    f"Name the decimal mark: {option('decimal', ',')}, or '.' instead."
                )
            if counts:
                mark = max(counts, key=counts.__getitem__)
                # One mistyped 3,5 must not turn every 8.379 beside it into thousands.
                thousands = int((commas if mark == "." else unsure & ~commas).sum())
                outvoted = elsewhere - {mark} or (mark == "," and thousands > 20 * counts[mark])
                if doubt and len(counts) == 1 and thousands and outvoted:
                    raise doubt
                return mark
            if doubt and len(elsewhere) == 1:
                return next(iter(elsewhere))
        if doubt:
            raise doubt
        return "."

    def _at(self, cells: Cells, index: int) -> str:
        return f"{self._style.label}, {cells.place(index)}"

    def _refuse_strays(self, cells: Cells, text: pl.Series, values: pl.Series) -> None:
        if values.null_count() == text.null_count():
            return
        strays = values.is_null() & text.is_not_null()
        index = _first(strays)
        value, line = text[index][:60], cells.line_of(index)
        skip = option("skip_rows", [line])
        alone = int(strays.sum()) == 1
        if value.casefold() == self.name.casefold():
            remedy = f"The header seems to be repeated here. Leave the row out with {skip}."
        elif cells.last and index == len(text) - 1 and any(map(is_summary_label, cells.last_fields())):
            remedy = f"The last row looks like a total. Leave it out with {option('last_row', 'drop')}."
        elif self.as_text:
            remedy = "Among files this big, the first rows decide. Write the IDs in one form, or use Parquet."
        elif self.kind == "number" and is_number(text.slice(index, 1))[0]:
            remedy = (
                f"The decimal mark elsewhere is {self.mark!r}. Correct the value, or name the mark with "
                f"{option('decimal', ',' if self.mark == '.' else '.')}."
            )
        else:
            shown = self.name if self.name.isidentifier() else f"`{self.name}`"
            remedy = (
                f"Correct it, or if it means missing, say {option('missing', value)}. "
                f"If the column holds categories, write factor({shown})."
            )
            if cells.rows_before + index == 0 and alone and not any(map(_is_plain, cells.frame.row(0))):
                remedy = f"If this is a row of units, leave it out with {skip}. Otherwise c{remedy[1:]}"
        raise _DoubtfulValue(
            f"{self._at(cells, index)}: {self.name!r} holds {NOUNS[self.kind]}, except for {value!r}. {remedy}"
        )


class _DoubtfulValue(LeastwiseError):
    """A value does not fit the column's type. In a column of levels it can stay text."""
