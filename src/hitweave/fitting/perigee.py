"""Carry fitted tracks back to their closest approach to the z axis."""

import numpy as np

from hitweave.detectors.detector import Detector
from hitweave.errors import InputError
from hitweave.events.collection import Array, Collection
from hitweave.events.schema import FITTED
from hitweave.fitting.kalman import SITE
from hitweave.fitting.medium import Medium, medium_of
from hitweave.kernel import kernel
from hitweave.physics.helix import advance, arc_to_point, from_momentum
from hitweave.propagation.propagator import local_field, propagate

PERIGEE = ("d0", "z0", "phi", "tan_lambda", "q_over_pt")


def at_perigee(tracks: Collection, detector: Detector) -> Collection:
    """`PERIGEE` and its `covariance`, through the passive material. NaN if there is no momentum."""
    if detector.field[:2].any() or not detector.field[2]:
        raise InputError("A perigee needs a field along the z axis.")
    values, covariance = np.full((len(tracks), 5), np.nan), np.full((len(tracks), 5, 5), np.nan)
    starts = np.column_stack([tracks[k] for k in ("x", "y", "z", "px", "py", "pz", "charge")])
    measured = (tracks["status"] == FITTED) & (tracks["charge"] != 0)
    for mass in np.unique(tracks["mass"][measured]):
        rows = measured & (tracks["mass"] == mass)
        values[rows], legs = _fly_back(starts[rows], medium_of(detector, float(mass)))
        transport = legs["transport"]
        before = tracks["covariance"][rows].reshape(-1, 5, 5)
        covariance[rows] = transport @ before @ transport.transpose(0, 2, 1) + legs["noise"]
    columns = dict(zip(PERIGEE, values.T, strict=True)) | {"covariance": covariance.reshape(-1, 25)}
    return Collection(tracks.offsets, {"track_id": tracks["track_id"], **columns})


@kernel
def _fly_back(starts: Array, medium: Medium) -> tuple[Array, Array]:
    values, legs, spare = np.empty((len(starts), 5)), np.zeros(len(starts), SITE), np.zeros(1, SITE)
    for i in range(len(starts)):
        x, y, z, px, py, pz, charge = starts[i]
        helix = from_momentum(x, y, z, px, py, pz, charge)
        arc = arc_to_point(helix, 0.0, 0.0, local_field(helix, medium))
        helix = propagate(helix, arc, 1.0, medium, legs[i], spare[0])[0]
        field = local_field(helix, medium)
        x, y, z, c, s, dip, q = advance(helix, arc_to_point(helix, 0.0, 0.0, field), field)
        values[i, 0], values[i, 1], values[i, 2] = y * c - x * s, z, np.arctan2(s, c)
        values[i, 3], values[i, 4] = dip, q
    return values, legs
