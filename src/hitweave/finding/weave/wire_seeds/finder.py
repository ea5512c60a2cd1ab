"""From wires to tracks."""

from collections.abc import Mapping
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from hitweave.detectors.chamber import GAP_EDGES, ChamberCalibration
from hitweave.events.collection import Array
from hitweave.finding.weave.wire_seeds.candidates import SURE_SCORE, find_candidates
from hitweave.finding.weave.wire_seeds.chamber import GAP_STEPS, WIRE_HIT, Chamber
from hitweave.finding.weave.wire_seeds.first_guess import layer_coordinate
from hitweave.finding.weave.wire_seeds.refitting import END
from hitweave.finding.weave.wire_seeds.selection import WireTracks, select

SIGNALS = ("charge", "time")  # the columns that may tell a track's hit from noise
TUNE = np.array([14000.0, 15.0, 60, 80, 60, 7, 4.5, 2, .6, 3, 100])  # TUNE
_SHORT, _SURE_SHARE = 90.0, 0.8  # a usual score; the share of it that makes a short track sure
_NO_ARRIVALS = np.zeros(0, END)


class Search(NamedTuple):
    """Wires and a chamber as the kernels take them."""

    wires: Array
    chamber: Chamber
    least_score: float

    def of(self, rows: Array | slice) -> "Search":
        return self._replace(wires=self.wires[rows].copy())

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
    """For the measurements of wires, and those of the `SIGNALS` that their hits have."""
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
    is_short = (usual := calibration.usual_score or np.inf) < _SHORT
    chamber = Chamber(
        field=float(field),
        cell=float(calibration.cell),
        stereo=float(calibration.stereo),
        switches=float(calibration.switches),
        radiation_lengths=float(calibration.radiation_lengths),
        outliers=float(calibration.outliers),
        sure_score=max(_SURE_SHARE * usual, SURE_SCORE) if is_short else SURE_SCORE,
        sweeps=6 if is_short else 1,
        lag=10.0 if is_short else TUNE[5],
        patience=500 if is_short else int(TUNE[3]),
        source=(x, y, z),
        source_length=float(calibration.source_length or np.inf),
        t=TUNE,  # TUNE
        gaps=_gap_table(calibration.gaps, calibration.cell),
    )
    return Search(wires, chamber, float(calibration.least_score))


@lru_cache(maxsize=2)
def _gap_table(counts: tuple[float, ...], cell: float) -> Array:
    widths = (GAP_STEPS * np.diff(GAP_EDGES)).astype(int)
    shares = np.repeat(np.array(counts) / (sum(counts) * widths), widths)
    return np.log(np.stack([shares * GAP_STEPS / cell, np.cumsum(shares[::-1])[::-1]], 1))
