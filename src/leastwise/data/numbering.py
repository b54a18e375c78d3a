"""One numbering for a column's levels, when each of a stream's tables has levels of its own."""

from __future__ import annotations

import numpy as np

from leastwise.core.arrays import Ints
from leastwise.data.factor import Level, Levels


class Numbering:
    """Numbers levels in the order in which the tables bring them. As in a formula, 4 and "4" are one level."""

    def __init__(self) -> None:
        self.levels: list[Level] = []
        self._number_of: dict[Level, int] = {}
        self._has_text = self._has_numbers = False
        self._latest: Levels | None = None
        self._numbers: Ints = np.arange(0)

    def numbers(self, levels: Levels) -> Ints:
        """The number of each of one table's levels."""
        if self._latest is None:
            self.levels, self._numbers = list(levels.values), np.arange(len(levels))
        elif levels is not self._latest and levels.values != self._latest.values:
            self._numbers = self._looked_up(levels.values)
        self._latest = levels
        return self._numbers

    def _looked_up(self, values: tuple[Level, ...]) -> Ints:
        was_mixed = self._has_text and self._has_numbers
        kinds = set(map(type, values)) | (set() if self._number_of else set(map(type, self.levels)))
        self._has_text |= str in kinds
        self._has_numbers |= bool(kinds - {str})
        # Spelling out many numbers is slow, so it waits until the tables are seen to differ in type.
        is_mixed = self._has_text and self._has_numbers
        if not self._number_of or is_mixed != was_mixed:
            self._number_of = {str(level) if is_mixed else level: i for i, level in enumerate(self.levels)}
        known, count = self._number_of, len(self.levels)
        unused = count - len(known)  # Where one table has both 4 and "4", they have two numbers and one key.
        keys = map(str, values) if is_mixed else values
        numbers = np.array([known.setdefault(key, len(known) + unused) for key in keys], dtype=np.int64)
        self.levels += [values[i] for i in np.flatnonzero(numbers >= count).tolist()]
        return numbers
