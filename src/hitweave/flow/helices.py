"""Tracks as particle flow takes them: helices at the perigee."""

import numpy as np

from hitweave.detectors.detector import Detector
from hitweave.detectors.requirements import calorimeter_of
from hitweave.errors import InputError
from hitweave.events.collection import Array, Collection
from hitweave.fitting.perigee import at_perigee
from hitweave.flow.merging import ARRIVAL
from hitweave.flow.showers import hadron_resolution
from hitweave.flow.surfaces import entry_points
from hitweave.flow.track_quality import is_well_fitted
from hitweave.physics.helix import HIGHEST_PT
from hitweave.physics.units import BENDING, PION_MASS

_MEASURED = ("pt", "eta", "phi", "p", "chi2", "ndf", "tan_lambda", "d0", "omega", "z0")
_LONG_TRACK = 9  # ndf, or seven hits: fewer may lie on a straight line by chance


def helices_of(tracks: Collection, detector: Detector) -> Collection:
    """`HELICES` of the tracks that have a momentum. As in CLD's files, none has dE/dx or a time."""
    if detector.field[:2].any() or not detector.field[2]:
        raise InputError("Particle flow needs a field along the z axis.")
    perigees = at_perigee(tracks, detector)
    q_over_pt, dip = perigees["q_over_pt"], perigees["tan_lambda"]
    pt = 1 / np.abs(q_over_pt).clip(1 / HIGHEST_PT)
    bending = BENDING * abs(detector.field[2])
    helices = perigees.only(("track_id", "d0", "z0", "phi", "tan_lambda")).with_columns(
        pt=pt,
        eta=np.arcsinh(dip),
        p=pt * np.hypot(1, dip),
        omega=bending * q_over_pt,
        omega_error=bending * np.sqrt(perigees["covariance"][:, -1]),
        chi2=tracks["chi2"],
        ndf=tracks["ndf"],
        inner_radius=np.hypot(tracks["x"], tracks["y"]),
        dedx=np.zeros(len(pt)),
        dedx_error=np.zeros(len(pt)),
        time=np.full(len(pt), -1.0),
    )
    return helices.take(np.flatnonzero(np.isfinite(q_over_pt)))


def is_plausible(helices: Collection, detector: Detector) -> Array:
    """Whether each fit is finite, and either good or of a momentum that a collision could give."""
    finite = np.logical_and.reduce([np.isfinite(helices[name]) for name in _MEASURED])
    # A beam's energy is the limit, and a forward track may be measured a fifth too high.
    highest = 0.6 * calorimeter_of(detector).collision_energy
    possible = helices["p"] < highest
    if len(fast := np.flatnonzero(finite & ~possible)):
        long = helices["ndf"][fast] >= _LONG_TRACK
        possible[fast] = long & is_well_fitted(helices.take(fast), detector)
    return np.asarray(finite & (helices["pt"] > 0) & possible)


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
