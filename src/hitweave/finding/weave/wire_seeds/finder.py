"""From wires to tracks."""

from collections.abc import Mapping
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from hitweave.detectors.chamber import GAP_EDGES, ChamberCalibration
from hitweave.events.collection import Array
from hitweave.finding.weave.wire_seeds.candidates import SURE_SCORE, find_candidates
from hitweave.finding.weave.wire_seeds.chamber import GAP_STEPS, WIRE_HIT, Chamber, Effort
from hitweave.finding.weave.wire_seeds.first_guess import layer_coordinate
from hitweave.finding.weave.wire_seeds.refitting import END
from hitweave.finding.weave.wire_seeds.selection import WireTracks, select

SIGNALS = ("charge", "time")  # the columns that may tell a track's hit from noise
_USUAL_EFFORT, _GREAT_EFFORT = Effort(SURE_SCORE, 1, 7.0, 80), Effort(SURE_SCORE, 6, 10.0, 500)
# The usual score below which tracks have so few hits that they need the latter. They need more
# hits where the wires' direction changes often.
_SHORT = 80.0
_SURE_SHARE = 0.8  # of that score: one that mixes two particles mostly has less
_NO_ARRIVALS = np.zeros(0, END)


class Search(NamedTuple):
    """Wires and a chamber as the kernels take them."""

    wires: Array
    chamber: Chamber
    least_score: float

    def of(self, rows: Array) -> "Search":
        return self._replace(wires=self.wires[rows])

    def tracks(self, arrivals: Array = _NO_ARRIVALS) -> WireTracks:
        """The wires must be one event's. `arrivals` is as for `find_candidates`."""
        found = find_candidates(self.wires, arrivals, self.chamber)
        return select(*found, len(arrivals), len(self.wires), self.least_score)


def search_of(
    measurements: Array,
    columns: Mapping[str, Array],
    calibration: ChamberCalibration,
    field: float,
    frame: Array,
) -> Search:
    """For measurements and their hits' `SIGNALS`. Only the rows of wires mean anything."""
    wires, radius = np.zeros(len(measurements), WIRE_HIT), measurements["radius"]
    for name in ("origin", "u", "radius"):
        wires[name] = measurements[name]
    wires["variance"] = np.maximum(measurements["sigma_u"], calibration.resolution_at(radius)) ** 2
    wires["half_length"], wires["owner"] = measurements["z_high"], -1
    wires["layer"] = layer_coordinate(measurements, calibration.layers, frame)
    signals = {"drift_distance": radius, **columns}
    for table in calibration.hit_odds:
        if table.column in signals:
            wires["odds"] += table.of(signals[table.column])
    x, y, z = (frame @ calibration.source).tolist()
    effort = _USUAL_EFFORT
    if (usual := calibration.usual_score) and usual < _SHORT * (1 + 2 * calibration.switches):
        effort = _GREAT_EFFORT._replace(sure_score=max(_SURE_SHARE * usual, SURE_SCORE))
    chamber = Chamber(
        field=float(field),
        cell=float(calibration.cell),
        stereo=float(calibration.stereo),
        switches=float(calibration.switches),
        radiation_lengths=float(calibration.radiation_lengths),
        outliers=float(calibration.outliers),
        effort=effort,
        source=(x, y, z),
        source_length=float(calibration.source_length or np.inf),
        gaps=_gap_table(calibration.gaps, calibration.cell),
    )
    return Search(wires, chamber, float(calibration.least_score))


@lru_cache(maxsize=2)
def _gap_table(counts: tuple[float, ...], cell: float) -> Array:
    widths = (GAP_STEPS * np.diff(GAP_EDGES)).astype(int)
    shares = np.repeat(np.array(counts) / (sum(counts) * widths), widths)
    return np.log(np.stack([shares * GAP_STEPS / cell, np.cumsum(shares[::-1])[::-1]], 1))
