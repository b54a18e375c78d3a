"""Digests that the plain kernel takes as it reads, which spares a separate trip through memory."""

import numpy as np

from leastwise.core.arrays import Floats, Ints


class Watch:
    """Contiguous arrays of doubles, each with a row for every row that the kernel is about to be given."""

    def __init__(self) -> None:
        self.regions: dict[str, Floats] = {}
        self._rows_seen = 0
        self._places = np.empty((0, 4), dtype=np.int64)

    def advance(self, rows: int) -> Ints:
        """For the kernel: each region's address, doubles to a row, next row and digest so far."""
        if len(self._places) < len(self.regions):
            self._places = _places(list(self.regions.values()))
        self._places[:, 2] = self._rows_seen
        self._rows_seen += rows
        return self._places

    def digests(self) -> dict[str, int]:
        if any(len(region) != self._rows_seen for region in self.regions.values()):  # Rows were dropped on the way.
            return {name: digest_of(region) for name, region in self.regions.items()}
        return dict(zip(self.regions, self._places[:, 3].tolist(), strict=True))


def digest_of(region: Floats) -> int:
    """What a `Watch` finds for the region."""
    from leastwise.core.kernels.products import digest

    region = np.ascontiguousarray(region, dtype=np.float64)
    return digest(_places([region])[0], len(region))


def _places(regions: list[Floats]) -> Ints:
    return np.array(
        [(r.__array_interface__["data"][0], r.size // max(len(r), 1), 0, 0) for r in regions], dtype=np.int64
    )
