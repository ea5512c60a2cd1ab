"""Named columns, cut into groups by offsets."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Self, TypeAlias

import numpy as np
from numpy.typing import NDArray

Array: TypeAlias = NDArray[Any]


def offsets_of(counts: Array) -> Array:
    """Where each group starts, and where the last one ends."""
    return np.concatenate([[0], np.cumsum(counts)]).astype(np.int64)


@dataclass(frozen=True)
class Collection:
    """Rows `offsets[i]:offsets[i + 1]` of every column belong to group `i`, usually an event."""

    offsets: Array
    columns: Mapping[str, Array]

    def __getitem__(self, name: str) -> Array:
        return self.columns[name]

    def __contains__(self, name: str) -> bool:
        return name in self.columns

    def __len__(self) -> int:
        return int(self.offsets[-1])

    @property
    def counts(self) -> Array:
        """The number of rows in each group."""
        return np.diff(self.offsets)

    @property
    def group(self) -> Array:
        """The group that each row belongs to."""
        return np.repeat(np.arange(len(self.offsets) - 1), self.counts)

    @property
    def place(self) -> Array:
        """Each row's number within its group."""
        return np.arange(len(self)) - np.repeat(self.offsets[:-1], self.counts)

    def with_columns(self, **columns: Array) -> Self:
        return type(self)(self.offsets, {**self.columns, **columns})

    def only(self, names: Sequence[str]) -> Self:
        """Keep those of the named columns that exist."""
        return type(self)(self.offsets, {name: self[name] for name in names if name in self})

    def take(self, rows: Array) -> Self:
        """Keep or reorder rows. Rows must stay in the order of their groups."""
        counts = np.bincount(self.group[rows], minlength=len(self.offsets) - 1)
        return type(self)(offsets_of(counts), {k: v[rows] for k, v in self.columns.items()})

    def slice(self, start: int, stop: int) -> Self:
        """Groups `start` to `stop`, without a copy."""
        offsets = self.offsets[start : stop + 1]
        rows = slice(offsets[0], offsets[-1])
        return type(self)(offsets - offsets[0], {k: v[rows] for k, v in self.columns.items()})

    @classmethod
    def empty(cls, groups: int, schema: Mapping[str, Any]) -> Self:
        return cls(np.zeros(groups + 1, np.int64), {k: np.zeros(0, t) for k, t in schema.items()})

    @classmethod
    def concatenate(cls, parts: Sequence[Self]) -> Self:
        offsets = offsets_of(np.concatenate([part.counts for part in parts]))
        return cls(offsets, {k: np.concatenate([p[k] for p in parts]) for k in parts[0].columns})
