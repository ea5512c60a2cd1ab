"""Fitted tracks at their closest approach to the z axis."""

import numpy as np

from hitweave.detectors.detector import Detector
from hitweave.errors import InputError
from hitweave.events.collection import Collection
from hitweave.fitting.extrapolate import extrapolate_tracks
from hitweave.propagation.targets import Line

PERIGEE = ("d0", "z0", "phi", "tan_lambda", "q_over_pt")


def at_perigee(tracks: Collection, detector: Detector) -> Collection:
    """`PERIGEE` and its `covariance`, through the material. NaN if there is no momentum."""
    if detector.field[:2].any() or not detector.field[2]:
        raise InputError("A perigee needs a field along the z axis.")
    there, measured = extrapolate_tracks(tracks, detector, Line()), tracks["charge"] != 0
    there = there.with_columns(d0=there["u"], z0=there["v"])
    columns = {
        name: np.where(measured, there[name].T, np.nan).T for name in (*PERIGEE, "covariance")
    }
    return Collection(tracks.offsets, {"track_id": tracks["track_id"], **columns})
