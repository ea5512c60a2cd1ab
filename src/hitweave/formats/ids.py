"""The event ids seen so far."""

import numpy as np

from hitweave.events.collection import Array

_LARGEST_MERGE = 1 << 18  # ranges; a merge needs several copies of them


class IdSet:
    """Ids as ranges: consecutive ones take no room, and others 16 bytes each."""

    def __init__(self) -> None:
        self._levels: list[tuple[Array, Array]] = []  # the first and last ids of sorted ranges

    def has(self, ids: Array) -> Array:
        found = np.zeros(len(ids), bool)
        for first, last in self._levels:
            place = np.searchsorted(first, ids, "right") - 1
            found |= (place >= 0) & (ids <= last[place])
        return found

    def add(self, ids: Array) -> int | None:
        """Add them all, unless one is there already or comes twice. Then return that one."""
        ids = np.sort(ids)
        repeated = self.has(ids)
        repeated[1:] |= ids[1:] == ids[:-1]
        if repeated.any():
            return int(ids[repeated.argmax()])
        if len(ids):
            first, last = _joined(ids, ids)
            # Merging only levels of like size keeps the cost of an id logarithmic.
            while self._levels and len(self._levels[-1][0]) <= min(2 * len(first), _LARGEST_MERGE):
                pairs = zip(self._levels.pop(), (first, last), strict=True)
                first, last = _joined(*(np.sort(np.concatenate(pair)) for pair in pairs))
            self._levels.append((first, last))
        return None


def _joined(first: Array, last: Array) -> tuple[Array, Array]:
    gap = first[1:] - 1 != last[:-1]
    return first[np.append(True, gap)], last[np.append(gap, True)]
