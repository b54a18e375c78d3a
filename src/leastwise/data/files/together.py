"""Several files read as one table: a column must have the same type in all of them."""

from collections.abc import Collection, Sequence

import polars as pl

from leastwise.data.files.cell_file import CellFile
from leastwise.data.files.columns import NOUNS, Column, Kind
from leastwise.data.files.options import option
from leastwise.data.files.table import TableFile
from leastwise.notes import LeastwiseError

# Past this total, opening stays cheap: a column of IDs is judged by the head of each file.
_SURVEYED_BYTES = 1 << 30
_WIDER: dict[frozenset[Kind], Kind] = {
    frozenset(["integer", "number"]): "number",
    frozenset(["date", "datetime"]): "datetime",
}


def settle_together(tables: Sequence[CellFile], wanted: Sequence[str]) -> None:
    """Give each wanted column one type. A file that leaves the order of its dates open follows the rest."""
    heads_only = sum(table.size for table in tables) > _SURVEYED_BYTES
    by_name: dict[str, list[tuple[str, Column]]] = {}
    for table in tables:
        for column in table.settle([name for name in wanted if name in table.names], heads_only=heads_only):
            by_name.setdefault(column.name, []).append((table.label, column))
    for name, columns in by_name.items():
        first_with = {column.kind: label for label, column in reversed(columns) if not column.empty}
        kind = next(iter(first_with)) if len(first_with) == 1 else _WIDER.get(frozenset(first_with))
        if kind is None and first_with and not columns[0][1].as_text:
            (one, here), (other, there) = list(first_with.items())[:2]
            raise LeastwiseError(
                f"{name!r} holds {NOUNS[other]} in {there}, but {NOUNS[one]} in {here}. If the text means "
                f"missing, say so, as in {option('missing', '?')}. If the column holds categories, put it "
                "in factor()."
            )
        orders = {column.order for _, column in columns if column.order and not column.doubt}
        for _, column in columns:
            if first_with:
                column.kind = kind or "text"
            if len(orders) == 1:
                column.follow_order(*orders)


def match_types(tables: Sequence[TableFile], wanted: Sequence[str], as_text: Collection[str]) -> None:
    """The same for files that come with their types. A column with no values takes that of the others."""
    types = [table.types([name for name in wanted if name in table.names]) for table in tables]
    for name in wanted:
        found = [(table, own[name]) for table, own in zip(tables, types, strict=True) if name in own]
        if len({_noun(dtype) for _, dtype in found}) < 2:
            continue
        filled = [(t, dtype) for t, dtype in found if any(batch[name].count() for batch in t.batches([name]))]
        first_with = {_noun(dtype): table.label for table, dtype in reversed(filled)}
        if "other values" in first_with or not filled:  # Refused later, if the model uses the column.
            continue
        if len(first_with) > 1 and name not in as_text:
            (one, here), (other, there) = list(first_with.items())[:2]
            raise LeastwiseError(
                f"{name!r} holds {other} in {there}, but {one} in {here}. Give it one type in all the files. "
                "If the column holds categories, put it in factor()."
            )
        common = pl.String() if len(first_with) > 1 else filled[0][1]
        for table, dtype in found:
            if _noun(dtype) != _noun(common):
                table.casts[name] = common


def _noun(dtype: pl.DataType) -> str:
    kinds: dict[object, Kind] = {
        pl.String: "text", pl.Categorical: "text", pl.Enum: "text", pl.Boolean: "boolean", pl.Date: "date",
        pl.Datetime: "datetime",
    }  # fmt: skip
    kind = "number" if dtype.is_numeric() else kinds.get(dtype.base_type())
    return NOUNS[kind] if kind else "other values"
