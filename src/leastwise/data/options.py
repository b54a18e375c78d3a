"""Options that name columns or give them as arrays."""

from typing import Any

from leastwise.notes import LeastwiseError


def column_names(given: Any, option: str, arrays: dict[str, Any]) -> tuple[str, ...]:
    """An option that is a column's name, an array, or a list of those, as names. Arrays are filed in `arrays`."""
    if given is None:
        return ()
    # A list of more than a few strings is not names but a label for each row.
    is_list = isinstance(given, list | tuple) and len(given) <= 8
    if is_list and not all(isinstance(item, str) or hasattr(item, "__len__") for item in given):
        is_list = False
    items = list(given) if is_list else [given]
    names = []
    for position, item in enumerate(items):
        name = item if isinstance(item, str) else f"({option}{position + 1 if position else ''})"
        if not isinstance(item, str):
            arrays[name] = item
        names.append(name)
    if len(set(names)) < len(names):
        raise LeastwiseError(f"{option} names a column twice. Name each once.")
    return tuple(names)
