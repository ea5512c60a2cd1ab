"""The bins in which figures are given.

Tallies keep all bins in one row of slots: the whole sample, each axis's bins, then the unknown.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import asdict, dataclass
from itertools import pairwise
from math import inf
from typing import Any, Generic, TypeVar

import numpy as np

from hitweave.events.collection import Array

T = TypeVar("T")
OVERALL = 0


@dataclass(frozen=True)
class Axis:
    """A bin includes its lower edge; the last includes both."""

    name: str
    label: str
    edges: tuple[float, ...]


@dataclass(frozen=True)
class Bin(Generic[T]):
    low: float
    high: float | None  # None: no upper edge
    figures: T


AXES = (
    Axis(
        "displacement",
        "Transverse displacement (mm)",
        (0, 10, 40, 80, 160, 300, 400, 500, 600, 700, 800, 900, 1000, inf),
    ),
    Axis("pt", "pT (GeV)", (0, 0.05, 0.1, 0.2, 0.3, 0.5, 0.75, 1, 1.5, 2, 3, 4, 6, inf)),
    Axis(
        "polar_angle", "Polar angle (degrees)", (0, 17, 25, 35, 50, 70, 90, 110, 125, 140, 150, 180)
    ),
)
POINT_AXES = (
    Axis("hits", "Hits of the particle", (3, 4, 5, 6, 7, 8, 10, 12, 14, 16, inf)),
    Axis("pt", "pT (GeV)", (0, 0.1, 0.2, 0.3, 0.5, 0.7, 0.9, 1.5, 2, 3, 5, inf)),
    Axis("eta", "|eta|", (0, 0.5, 1, 1.5, 2, 2.5, 3, 3.5, 4, inf)),
    Axis("displacement", "Transverse displacement (mm)", (0, 2, 20, 50, 100, 200, inf)),
)
ENERGY = Axis("energy", "Energy (GeV)", (0, 0.2, 0.5, 1, 2, 5, 10, 20, 50, inf))
JET_PT = Axis("pt", "True jet pT (GeV)", (0, 10, 20, 40, 60, 100, inf))


def slots_of(x: Array, y: Array, px: Array, py: Array, pz: Array) -> Array:
    """For each start point and momentum, a row of its slots on `AXES`."""
    pt = np.hypot(px, py)
    return slots_on(AXES, np.hypot(x, y), pt, np.degrees(np.arctan2(pt, pz)))


def slots_on(axes: Sequence[Axis], *values: Array) -> Array:
    """For each sample, a row of its slots: overall, and one on each axis."""
    *firsts, unknown = _first_slots(axes)
    binned = [
        np.where(np.isnan(value), unknown, first + np.digitize(value, axis.edges[1:-1]))
        for axis, first, value in zip(axes, firsts, values, strict=True)
    ]
    return np.stack([np.full(len(values[0]), OVERALL), *binned], axis=1)


def count_slots(axes: Sequence[Axis]) -> int:
    return _first_slots(axes)[-1] + 1


def bins_of(axes: Sequence[Axis], figures: Callable[[int], T]) -> dict[str, list[Bin[T]]]:
    """By the name of the axis, its bins with the figures of their slots."""
    return {
        axis.name: [
            Bin(low, high if high < inf else None, figures(slot))
            for slot, (low, high) in enumerate(pairwise(axis.edges), first)
        ]
        for axis, first in zip(axes, _first_slots(axes)[:-1], strict=True)
    }


def only(bins: Sequence[Bin[Any]], name: str) -> list[Bin[Any]]:
    """The same bins, with just one of their figures."""
    return [Bin(cell.low, cell.high, getattr(cell.figures, name)) for cell in bins]


def rows_of(overall: Any, binned: Mapping[str, Sequence[Bin[Any]]]) -> list[dict[str, Any]]:
    """A row for the whole sample, with `axis` "overall", then a row for each bin."""
    rows = [{"axis": "overall", "low": None, "high": None, **asdict(overall)}]
    for axis, bins in binned.items():
        rows += [{"axis": axis, "low": b.low, "high": b.high, **asdict(b.figures)} for b in bins]
    return rows


def _first_slots(axes: Sequence[Axis]) -> list[int]:
    return np.cumsum([1, *(len(axis.edges) - 1 for axis in axes)]).tolist()
