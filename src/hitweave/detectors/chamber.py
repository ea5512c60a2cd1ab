"""What is learned of the wires in a measurement table: see `docs/chambers.md`."""

from itertools import pairwise
from typing import Annotated, Literal, Self

import numpy as np
from pydantic import Field, NonNegativeFloat, PositiveFloat, model_validator

from hitweave.detectors.settings import Settings
from hitweave.events.collection import Array

# In cells: the bins of a track's path from one hit to the next.
GAP_EDGES = (0, 0.5, 0.75, 1, 1.25, 1.5, 2, 2.5, 3.5, 5, 7, 10, 14, 20, 28, 40, 64, 128, 256)
_N_GAPS = len(GAP_EDGES) - 1
Layers = Literal["radius", "x", "y", "z"]
Share = Annotated[float, Field(ge=0, le=1)]


class HitOdds(Settings):
    """For each bin of a column, the log likelihood ratio of a track's hit against any other."""

    column: Literal["drift_distance", "charge", "time"]
    edges: tuple[float, ...]
    odds: tuple[float, ...]

    @model_validator(mode="after")
    def _check(self) -> Self:
        if len(self.odds) != len(self.edges) + 1 or any(a >= b for a, b in pairwise(self.edges)):
            raise ValueError("edges must rise, and be one fewer than the odds")
        return self

    def of(self, values: Array) -> Array:
        """A hit without a value gets even odds."""
        odds = np.array(self.odds)[np.searchsorted(self.edges, values, side="right")]
        return np.where(np.isnan(values), 0.0, odds)


class ChamberCalibration(Settings):
    axis: Literal["x", "y", "z"]  # along which most wires run
    # What the wires of a layer have in common: their distance from the origin, or a coordinate.
    layers: Layers | None = None
    cell: PositiveFloat  # mm
    stereo: Share  # the sine of the angle between wires that cross
    switches: Share  # of a track's hits, whose wire is not parallel to the one before
    # mm, at even steps of the drift distance from 0 to half a cell
    resolution: Annotated[tuple[PositiveFloat, ...], Field(min_length=2)]
    radiation_lengths: NonNegativeFloat  # per mm of path
    outliers: Annotated[float, Field(gt=0, lt=1)]  # of a track's hits, whose distance is wrong
    # How often the path from hit to hit falls in each bin of `GAP_EDGES`.
    gaps: Annotated[tuple[PositiveFloat, ...], Field(min_length=_N_GAPS, max_length=_N_GAPS)]
    least_score: float  # of a track that is found from its wires alone
    usual_score: PositiveFloat | None = None  # the median of the sure ones
    hit_odds: tuple[HitOdds, ...] = ()
    source: tuple[float, float, float] = (0.0, 0.0, 0.0)
    source_length: PositiveFloat | None = None  # its sigma along the axis, if tracks come from it
    from_outside: bool = True  # as cosmic rays come; else tracks fly away from the middle

    def resolution_at(self, distance: Array) -> Array:
        nodes = np.linspace(0, self.cell / 2, len(self.resolution))
        return np.interp(distance, nodes, self.resolution)
