"""Extrapolate fitted tracks, with their covariance, to a point, a line, a plane or a cylinder."""

from typing import NamedTuple

import numpy as np

from hitweave.detectors.detector import Detector
from hitweave.detectors.layers import nearest_layer
from hitweave.events.collection import Array, Collection
from hitweave.events.schema import BAD_SEED, FITTED
from hitweave.events.vectors import named_vectors, vectors_of
from hitweave.fitting.medium import field_frame, medium_of
from hitweave.fitting.tracks import helices_of_states, to_detector
from hitweave.physics.helix import HIGHEST_PT
from hitweave.propagation.extrapolation import ARRIVAL, extrapolate_states, for_extrapolation
from hitweave.propagation.targets import Target, target_records

_SAME_CROSSING = 0.9  # the cosine between the directions of two arrivals


class TrackStates(NamedTuple):
    """Where tracks start from, a row each, in the field's frame."""

    helix: Array
    covariance: Array
    layer: Array  # the one that the state has just come to, or -1
    is_line: Array  # with no measured momentum
    mass: Array  # NaN if the track has no state
    charge: Array  # its size

    def take(self, rows: Array) -> "TrackStates":
        return TrackStates(*(column[rows] for column in self))


def extrapolate_tracks(
    tracks: Collection, detector: Detector, to: Target, from_last: bool = False
) -> Collection:
    """A row for each track, all NaN unless it `reached` the target. `docs/propagation.md` has more.

    They leave from their first hits, or `from_last`.
    """
    states, frame = track_states(tracks, detector, from_last), field_frame(detector)
    arrivals = arrivals_at(states, target_records(to, len(tracks)), detector)
    columns = arrival_columns(arrivals, states, frame)
    helix = arrivals["helix"]
    columns |= named_vectors("", to_detector(helix[:, :3], frame))
    heading = to_detector(helix[:, 3:6], frame) / np.hypot(1, helix[:, 5])
    columns |= named_vectors("direction_", heading) | {"path": arrivals["path"].copy()}
    keys = {"track_id": tracks["track_id"], "reached": np.isfinite(arrivals["path"])}
    return Collection(tracks.offsets, keys | columns)


def from_nearer_end(tracks: Collection, detector: Detector, to: Target) -> Collection:
    """As `extrapolate_tracks`, with each track's better result, and whether that is `from_last`."""
    first = extrapolate_tracks(tracks, detector, to)
    ahead = ~(first["path"] <= 0) & np.isfinite(tracks["last_covariance"][:, 0])
    status = np.where(ahead, tracks["status"], BAD_SEED)  # the others take no time
    last = extrapolate_tracks(tracks.with_columns(status=status), detector, to, True)
    # A track that curls may meet the target again, in another direction.
    cosine = (vectors_of(first, "direction_") * vectors_of(last, "direction_")).sum(axis=1)
    nearer = (np.abs(last["path"]) < first["path"]) & (cosine > _SAME_CROSSING)
    chosen = np.where(first["reached"], nearer, last["path"] >= 0)
    columns = {k: np.where(chosen, last[k].T, first[k].T).T for k in first.columns}
    return Collection(tracks.offsets, columns | {"from_last": chosen})


def track_states(tracks: Collection, detector: Detector, from_last: bool = False) -> TrackStates:
    end = "last_" if from_last else ""
    position, momentum = (vectors_of(tracks, end + kind) for kind in ("", "p"))
    line, size = tracks["charge"] == 0, np.abs(tracks["charge"]).clip(1)
    if f"{end}direction_x" in tracks:
        assumed = medium_of(detector, 0.0).assumed_momentum
        momentum[line] = assumed * vectors_of(tracks, end + "direction_")[line]
    charge = np.where(line, size, tracks["charge"])
    helices = helices_of_states(position, momentum, charge, field_frame(detector))
    covariance = tracks[end + "covariance"].reshape(-1, 5, 5).copy()
    covariance[line, 4, :] = covariance[line, :, 4] = 0.0
    known = (tracks["status"] == FITTED) & np.isfinite(helices @ np.ones(7))
    layers = nearest_layer(detector.layers, *position.T.copy())
    mass = np.where(known, tracks["mass"], np.nan)
    return TrackStates(helices, covariance, layers, line, mass, size)


def arrivals_at(states: TrackStates, targets: Array, detector: Detector) -> Array:
    """An `ARRIVAL` for each state and its `TARGET`, all NaN if it does not get there."""
    arrivals = np.empty(len(targets), ARRIVAL)
    numbers, waiting = _numbers(arrivals), np.isfinite(states.mass)
    numbers[~waiting] = np.nan
    while waiting.any():  # once for each kind of particle
        mass, charge = states.mass[waiting.argmax()], states.charge[waiting.argmax()]
        rows = (states.mass == mass) & (states.charge == charge)
        waiting &= ~rows
        medium = for_extrapolation(medium_of(detector, float(mass), int(charge)))
        if rows.all():
            numbers = _numbers(arrivals := extrapolate_states(*states[:4], targets, medium))
        else:
            starts = states.take(rows)[:4]
            numbers[rows] = _numbers(extrapolate_states(*starts, targets.compress(rows), medium))
    numbers[~np.isfinite(arrivals["path"])] = np.nan
    return arrivals


def arrival_columns(arrivals: Array, states: TrackStates, frame: Array) -> dict[str, Array]:
    """The momentum, and the five parameters on the target with their covariance."""
    helix, covariance = arrivals["helix"], arrivals["covariance"].copy()
    covariance[states.is_line, 4, :] = covariance[states.is_line, :, 4] = np.nan
    q_over_pt = np.where(states.is_line, np.nan, helix[:, 6])
    per_pt = np.abs(q_over_pt / states.charge).clip(1 / HIGHEST_PT)
    return named_vectors("p", to_detector(helix[:, 3:6], frame) / per_pt) | {
        "u": arrivals["u"].copy(),
        "v": arrivals["v"].copy(),
        "phi": np.arctan2(helix[:, 4], helix[:, 3]),
        "tan_lambda": helix[:, 5].copy(),
        "q_over_pt": q_over_pt,
        "covariance": covariance.reshape(-1, 25),
    }


def _numbers(arrivals: Array) -> Array:
    return arrivals.view(np.float64).reshape(len(arrivals), ARRIVAL.itemsize // 8)
