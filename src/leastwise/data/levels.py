"""Catch columns of text that are not the factor they seem to be."""

import re
import unicodedata
from collections.abc import Iterator

from leastwise.data.factor import Levels
from leastwise.data.table import Table
from leastwise.notes import LeastwiseError, Note

_NUMERAL = re.compile(r"\s*[-+−]?[$€£]?\s?(?:\d[\d,.' ]*|[.,]\d+)(?:[eE][-+]?\d+)?\s?[%€]?\s*")
_ENOUGH_TO_JUDGE = 2000
_MOST_NUMERAL_LEVELS = 12


def _numerals_among(levels: Levels) -> list[str]:
    """Some of the levels that are numbers, or none unless most are."""
    some = [str(level) for level in levels.values[:: 1 + len(levels) // _ENOUGH_TO_JUDGE]]
    numerals = [level for level in some if _NUMERAL.fullmatch(level)]
    return numerals if 2 * len(numerals) > len(some) else []


def may_be_measurements(levels: Levels) -> bool:
    """Whether text is mostly numbers, so that a stray entry is a likelier fault than too many levels."""
    return bool(_numerals_among(levels))


def require_not_numbers(table: Table, name: str) -> None:
    """Refuse a column of text that is numbers with stray entries, or measurements stored as text."""
    factor = table.column(name).factor
    if not (numerals := _numerals_among(factor.levels)):
        return
    remedy = f"If its values really are categories, write factor({name})."
    stray = next((str(v) for v in factor.levels.values if not _NUMERAL.fullmatch(str(v))), None)
    if stray is not None:
        raise LeastwiseError(
            f"Column {name!r} holds numbers, except {stray!r} in {table.where(factor.first_row_of(stray))}. "
            f"Mend that entry or make it missing, and convert the column to numbers. {remedy}"
        )
    if len(numerals) > _MOST_NUMERAL_LEVELS and not all(numeral.isdigit() for numeral in numerals):
        raise LeastwiseError(
            f"Column {name!r} holds numbers stored as text, such as {numerals[0]!r} in "
            f"{table.where(factor.first_row_of(numerals[0]))}. Convert it to numbers. {remedy}"
        )


def doubts_about(name: str, levels: Levels) -> Iterator[Note]:
    """Notes on the levels of a column of text that may not be what the user meant."""
    if twins := _twins(levels):
        yield Note("similar_levels", *_about_twins(name, *map(repr, twins)), warns=True)
    if len(levels) > 2 and all(_NUMERAL.fullmatch(str(level)) for level in levels.values):
        yield Note(
            "numbers_as_factor",
            f"Column {name!r} holds numbers stored as text, so it is a factor with {len(levels):,} levels.",
            f"For a slope, convert it to numbers. To confirm a factor, write factor({name}).",
            warns=True,
        )


def require_no_twins(table: Table, name: str) -> None:
    """Refuse levels that differ only in case. In a file they are most likely slips in typing."""
    factor = table.column(name).factor
    if twins := _twins(factor.levels):
        places = (f"{level!r} ({table.where(factor.first_row_of(level))})" for level in twins)
        raise LeastwiseError(" ".join(_about_twins(name, *places)))


def _twins(levels: Levels) -> tuple[str, str] | None:
    seen: dict[str, str] = {}
    for level in map(str, levels.values):
        if (twin := seen.setdefault(unicodedata.normalize("NFKC", level).strip().casefold(), level)) != level:
            return twin, level
    return None


def _about_twins(name: str, first: str, second: str) -> tuple[str, str]:
    return (
        f"Column {name!r} has the levels {first} and {second}, which differ only in case or spaces.",
        f"To merge them, write tolower(trimws({name})). To keep them apart, write factor({name}).",
    )
