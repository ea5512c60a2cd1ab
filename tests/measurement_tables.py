"""Measurement tables of exact helices in a field along z, made with nothing from the package."""

from typing import NamedTuple

import numpy as np
import pyarrow as pa
from scipy.optimize import brentq, minimize_scalar

SIGMA = {"point": 0.02, "strip": 0.03, "wire": 0.12}  # mm
X, Y, Z = np.eye(3)
_CELL = 12.0  # mm


class Track(NamedTuple):
    start: np.ndarray
    phi: float
    tan_lambda: float
    q_over_pt: float
    tesla: float
    length: float  # of transverse path

    def at(self, arc):
        half = -0.299792458e-3 * self.tesla * self.q_over_pt * arc / 2
        chord, phi = arc * np.sinc(half / np.pi), self.phi + half
        return (
            self.start
            + np.array([chord * np.cos(phi), chord * np.sin(phi), arc * self.tan_lambda]).T
        )

    def crossings(self, height):
        """The arcs at which `height`, a function of the position, passes through 0."""
        arcs = np.linspace(0.0, self.length, int(self.length / 20) + 2)
        changes = np.flatnonzero(np.diff(np.sign(height(self.at(arcs)))))
        return [brentq(lambda s: height(self.at(s)), *arcs[k : k + 2]) for k in changes]


def _row(kind, arc, place, **more):
    row = {"kind": kind, "arc": arc, "sigma_u": SIGMA[kind], **dict(zip("xyz", place, strict=True))}
    for name, value in more.items():
        vector = name in "uv"
        row |= dict(zip((name + k for k in "xyz"), value, strict=True)) if vector else {name: value}
    return row


def _measured(kind, rng, track, arc, u, v, half_length):
    """The hit of a sensor or a wire near the track at `arc`. A sensor's axes are u and v."""
    place, noise = track.at(arc), rng.normal(0, SIGMA[kind], 2)
    if kind == "point":
        return _row(kind, arc, place + noise @ [u, v], u=u, v=v, sigma_v=SIGMA[kind])
    middle = place + v * rng.uniform(-0.9, 0.9) * half_length
    if kind == "strip":
        return _row(kind, arc, middle + noise[0] * u, u=u, v=v, half_length=half_length)
    middle += u * rng.uniform(-0.5, 0.5) * _CELL
    closest = minimize_scalar(
        lambda s: (np.cross(track.at(s) - middle, v) ** 2).sum(), bounds=(arc - 30, arc + 30)
    )
    distance = abs(np.sqrt(closest.fun) + noise[0])
    return _row(kind, closest.x, middle, v=v, half_length=half_length, drift_distance=distance)


def barrel(kind, radius, stereo=0.0, half_length=50.0):
    """A layer round z, whose strips or wires are turned by `stereo` from z."""

    def hits(rng, track):
        for arc in track.crossings(lambda p: np.hypot(p[..., 0], p[..., 1]) - radius):
            around = np.cross(Z, track.at(arc)) / radius
            u, v = (np.cos(stereo) * a + np.sin(stereo) * b for a, b in ((around, -Z), (Z, around)))
            yield _measured(kind, rng, track, arc, u, v, half_length)

    return hits


def plane(kind, normal, place, first, angle, half_length=300.0):
    """A flat layer, whose strips or wires are turned by `angle` from the direction `first`."""
    v = np.cos(angle) * first + np.sin(angle) * np.cross(normal, first)

    def hits(rng, track):
        for arc in track.crossings(lambda p: p @ normal - place):
            yield _measured(kind, rng, track, arc, np.cross(v, normal), v, half_length)

    return hits


def table_of(rng, tracks, layers):
    """An event for each track, with its rows shuffled. `arc` is the true order of flight."""
    rows = []
    for event, track in enumerate(tracks):
        hits = [hit for layer in layers for hit in layer(rng, track)]
        ids = {"event_id": event, "particle_id": 1}
        rows += [hits[k] | ids | {"hit_id": i} for i, k in enumerate(rng.permutation(len(hits)))]
    names = dict.fromkeys(name for row in rows for name in row)
    return pa.table({name: [row.get(name) for row in rows] for name in names})
