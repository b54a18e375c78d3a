"""Several files read as one table: a column must have the same type in all of them."""

from collections.abc import Sequence

from leastwise.data.files.cell_file import CellFile
from leastwise.data.files.columns import NOUNS, Column, Kind
from leastwise.data.files.options import option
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
