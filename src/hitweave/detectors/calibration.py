"""The constants that change from run to run, and the drift table that kernels read."""

from itertools import pairwise
from typing import Annotated, Self

import numpy as np
from pydantic import Field, NonNegativeInt, PositiveFloat, model_validator

from hitweave.detectors.chamber import ChamberCalibration
from hitweave.detectors.dedx import DedxCalibration
from hitweave.detectors.settings import Settings
from hitweave.events.collection import Array
from hitweave.physics.drift import DRIFT, DRIFT_STEP

_LONGEST_DRIFT = 1e6  # ns


class DriftRelation(Settings):
    """Drift time and resolution against distance, from `first_layer` to the next relation's."""

    first_layer: NonNegativeInt
    distance: tuple[float, ...]
    time: tuple[float, ...]
    resolution: tuple[PositiveFloat, ...]

    @model_validator(mode="after")
    def _check(self) -> Self:
        if not len(self.distance) == len(self.time) == len(self.resolution) >= 2:
            raise ValueError("distance, time and resolution need the same length, 2 or more")
        if any(a >= b for values in (self.distance, self.time) for a, b in pairwise(values)):
            raise ValueError("distance and time must rise")
        if self.time[-1] > _LONGEST_DRIFT:
            raise ValueError(f"times are in ns, up to {_LONGEST_DRIFT:,.0f}")
        return self


class Alignment(Settings):
    """A layer's hits are turned about its centre, from u towards v, then tilted and shifted.

    For the hits of a `module`, that module's entry takes the place of the layer's.
    """

    layer: NonNegativeInt  # its place in the description, from 0
    module: int | None = None
    shift: tuple[float, float] = (0.0, 0.0)  # along u and v
    turn: Annotated[float, Field(ge=-0.5, le=0.5)] = 0.0  # radians
    height: float = 0.0  # the shift along its normal
    tilt: tuple[float, float] = (0.0, 0.0)  # radians, about u and v


class Calibration(Settings):
    name: str
    time_offset: float = 0.0  # ns, subtracted from every wire's time
    field_scale: PositiveFloat = 1.0
    # Factors on the energies of calorimeter cells, as they stand in a file.
    ecal_scale: PositiveFloat = 1.0
    hcal_scale: PositiveFloat = 1.0
    dead_wires: tuple[tuple[NonNegativeInt, NonNegativeInt], ...] = ()  # layer, wire
    drift: tuple[DriftRelation, ...] = ()
    chamber: ChamberCalibration | None = None
    alignment: tuple[Alignment, ...] = ()
    # Layer, column and row. None if they have not been looked for.
    hot_pixels: tuple[tuple[NonNegativeInt, NonNegativeInt, NonNegativeInt], ...] | None = None
    dedx: DedxCalibration | None = None

    @model_validator(mode="after")
    def _check(self) -> Self:
        firsts = [relation.first_layer for relation in self.drift]
        if firsts[:1] not in ([], [0]) or firsts != sorted(set(firsts)):
            raise ValueError("the drift relations' first_layer must start at 0 and rise")
        if len({(entry.layer, entry.module) for entry in self.alignment}) < len(self.alignment):
            raise ValueError("a layer or a module can have only one alignment")
        return self

    def relation_of(self, layer: Array) -> Array:
        """The index of each layer's drift relation."""
        firsts = [relation.first_layer for relation in self.drift]
        return np.searchsorted(firsts, layer, side="right") - 1

    @property
    def drift_times(self) -> Array:
        """Those of the drift table, which ends just beyond the longest relation."""
        longest = max([0.0, *(relation.time[-1] for relation in self.drift)])
        return np.arange(0.0, longest + 2 * DRIFT_STEP, DRIFT_STEP)

    def drift_table(self) -> Array:
        """One row for each relation, sampled at `drift_times`."""
        times = self.drift_times
        table = np.zeros((len(self.drift), len(times)), DRIFT)
        for row, relation in zip(table, self.drift, strict=True):
            row["distance"] = np.interp(times, relation.time, relation.distance)
            row["resolution"] = np.interp(times, relation.time, relation.resolution)
            row["speed"][:-1] = np.diff(row["distance"]) / np.diff(times)
        return table
