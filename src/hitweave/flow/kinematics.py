"""Four-momenta as columns (pt, eta, phi, energy) and as rows of px, py, pz, energy."""

from collections.abc import Mapping

import numpy as np

from hitweave.events.collection import Array, Collection
from hitweave.physics.units import ELECTRON_MASS, MUON_MASS, PION_MASS

_ALONG_BEAM = 1e-9  # GeV: a smaller pt counts as this, so that eta stays finite
K_LONG_MASS = 0.497611
_MASSES = {211: PION_MASS, 130: K_LONG_MASS, 22: 0.0, 11: ELECTRON_MASS, 13: MUON_MASS}


def cartesian(rows: Collection | Mapping[str, Array]) -> Array:
    pt, phi = rows["pt"], rows["phi"]
    parts = (pt * np.cos(phi), pt * np.sin(phi), pt * np.sinh(rows["eta"]), rows["energy"])
    return np.stack(parts, axis=1, dtype=np.float64)


def polar(vectors: Array) -> dict[str, Array]:
    px, py, pz, energy = vectors.T
    pt = np.hypot(px, py)
    eta = np.arcsinh(pz / np.maximum(pt, _ALONG_BEAM))
    return {"pt": pt, "eta": eta, "phi": np.arctan2(py, px), "energy": energy.copy()}


def visible(particles: Collection) -> Array:
    """The sum of each event's four-momenta."""
    group, events = particles.group, len(particles.offsets) - 1
    sums = [np.bincount(group, part, events) for part in cartesian(particles).T]
    return np.stack(sums, axis=1, dtype=np.float64)


def missing_momentum(particles: Collection) -> Collection:
    """For each event, the massless vector that balances the particles' momenta."""
    momentum = -visible(particles)[:, :3]
    vectors = np.column_stack([momentum, np.linalg.norm(momentum, axis=1)])
    return Collection(np.arange(len(vectors) + 1), polar(vectors))


def directions(eta: Array, phi: Array) -> Array:
    """Unit vectors."""
    return np.stack([np.cos(phi), np.sin(phi), np.sinh(eta)], axis=1) / np.cosh(eta)[:, None]


def aimed_at(clusters: Collection) -> tuple[Array, Array]:
    """The eta and phi of each centroid, which points to the collision far better than an axis."""
    x, y, z = (clusters[axis] for axis in "xyz")
    return np.arcsinh(z / np.maximum(np.hypot(x, y), 1.0)), np.arctan2(y, x)


def mass_of(pdg: Array) -> Array:
    return np.select([np.abs(pdg) == code for code in _MASSES], list(_MASSES.values()), np.nan)


def on_mass_shell(candidates: Collection) -> Collection:
    """Each keeps its momentum, and gets the `energy` that goes with its class's mass."""
    p = candidates["pt"] * np.cosh(candidates["eta"])
    return candidates.with_columns(energy=np.hypot(p, mass_of(candidates["pdg"])))
