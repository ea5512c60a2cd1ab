"""Tracks as particle flow takes them: helices at the perigee."""

import numpy as np

from hitweave.detectors.detector import Detector
from hitweave.events.collection import Array, Collection
from hitweave.flow.merging import ARRIVAL
from hitweave.flow.showers import hadron_resolution
from hitweave.flow.surfaces import calorimeter_of, entry_points
from hitweave.physics.units import PION_MASS

_MEASURED = ("pt", "eta", "phi", "p", "chi2", "ndf", "tan_lambda", "d0", "omega", "z0")


def is_plausible(helices: Collection, detector: Detector) -> Array:
    """Whether each fit is finite, with a momentum that a collision could give one particle."""
    finite = np.logical_and.reduce([np.isfinite(helices[name]) for name in _MEASURED])
    # A beam's energy is the limit, and a forward track may be measured a fifth too high.
    highest = 0.6 * calorimeter_of(detector).collision_energy
    return np.asarray(finite & (helices["pt"] > 0) & (helices["p"] < highest))


def arrivals(helices: Collection, detector: Detector) -> tuple[Array, Array]:
    """Plausible tracks as `ARRIVAL`s, and whether each does reach the ECAL."""
    entries = entry_points(helices, detector)
    tracks = np.zeros(len(helices), ARRIVAL)
    tracks["point"], tracks["direction"] = entries[:, :3], entries[:, 3:6]
    sense = np.copysign(1.0, detector.field[2])
    tracks["bend"] = -sense * helices["omega"] / np.hypot(1, helices["tan_lambda"])
    tracks["energy"] = np.hypot(helices["p"], PION_MASS)
    tracks["sigma"] = hadron_resolution(tracks["energy"])
    return tracks, np.isfinite(entries[:, 6])
