"""Extrapolate fitted tracks, with their covariance, to a point, a line, a plane or a cylinder."""

import numpy as np

from hitweave.detectors.detector import Detector
from hitweave.detectors.layers import nearest_layer
from hitweave.events.collection import Array, Collection
from hitweave.events.schema import FITTED
from hitweave.fitting.medium import field_frame, medium_of
from hitweave.fitting.tracks import helices_of_states, to_detector
from hitweave.physics.helix import HIGHEST_PT
from hitweave.propagation.extrapolation import ARRIVAL, extrapolate_states, for_extrapolation
from hitweave.propagation.targets import Target, target_records


def extrapolate_tracks(
    tracks: Collection, detector: Detector, to: Target, from_last: bool = False
) -> Collection:
    """A row for each track, all NaN unless it `reached` the target. `docs/propagation.md` has more.

    The state at the last hit has no covariance, so nor has what is extrapolated `from_last`.
    """
    frame, end = field_frame(detector), "last_" if from_last else ""
    position, momentum = (_vectors(tracks, end + kind) for kind in ("", "p"))
    line, size = tracks["charge"] == 0, np.abs(tracks["charge"]).clip(1)
    if f"{end}direction_x" in tracks:
        assumed = medium_of(detector, 0.0).assumed_momentum
        momentum[line] = assumed * _vectors(tracks, end + "direction_")[line]
    helices = helices_of_states(position, momentum, np.where(line, size, tracks["charge"]), frame)
    covariance = tracks["covariance"].reshape(-1, 5, 5).copy()
    covariance[line, 4, :] = covariance[line, :, 4] = 0.0
    layers, targets = (
        nearest_layer(detector.layers, *position.T.copy()),
        target_records(to, len(line)),
    )

    arrivals = np.empty(len(line), ARRIVAL)
    numbers = arrivals.view(np.float64).reshape(len(line), ARRIVAL.itemsize // 8)
    numbers[:] = np.nan
    known = (tracks["status"] == FITTED) & np.isfinite(helices.sum(axis=1) + tracks["mass"])
    while known.any():  # once for each kind of particle
        mass, charge = float(tracks["mass"][known.argmax()]), int(size[known.argmax()])
        rows = known & (tracks["mass"] == mass) & (size == charge)
        known &= ~rows
        medium = for_extrapolation(medium_of(detector, mass, charge))
        starts = (helices[rows], covariance[rows], layers[rows], line[rows])
        found = extrapolate_states(*starts, targets.compress(rows), medium)
        numbers[rows] = found.view(np.float64).reshape(len(found), -1)
    reached = np.isfinite(arrivals["path"])
    numbers[~reached] = np.nan
    if from_last:
        arrivals["covariance"] = np.nan
    columns = {"track_id": tracks["track_id"], "reached": reached}
    return Collection(tracks.offsets, columns | _columns(arrivals, line, size, frame))


def _vectors(tracks: Collection, prefix: str) -> Array:
    return np.stack([tracks[prefix + axis] for axis in "xyz"], axis=1, dtype=np.float64)


def _columns(arrivals: Array, line: Array, charge: Array, frame: Array) -> dict[str, Array]:
    helix, covariance = arrivals["helix"], arrivals["covariance"]
    helix[line, 6] = covariance[line, 4, :] = covariance[line, :, 4] = np.nan
    heading = to_detector(helix[:, 3:6], frame)
    vectors = {
        "": to_detector(helix[:, :3], frame),
        "p": heading / np.abs(helix[:, 6] / charge).clip(1 / HIGHEST_PT),
        "direction_": heading / np.hypot(1, helix[:, 5]),
    }
    columns = {name + axis: v[k] for name, v in vectors.items() for k, axis in enumerate("xyz")}
    columns |= {name: arrivals[name] for name in ("path", "u", "v")}
    columns |= {"phi": np.arctan2(helix[:, 4], helix[:, 3]), "tan_lambda": helix[:, 5]}
    columns |= {"q_over_pt": helix[:, 6], "covariance": covariance.reshape(-1, 25)}
    return {name: np.ascontiguousarray(values) for name, values in columns.items()}
