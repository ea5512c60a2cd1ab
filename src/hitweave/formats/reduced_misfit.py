"""Refuse hits that are not this reduced detector's."""

import numpy as np

from hitweave.detectors.detector import Detector
from hitweave.detectors.reduced import Reduced
from hitweave.events.collection import Array, Collection
from hitweave.formats.rows import Rows

_SIGMAS, _SLACK = 8.0, 0.1  # how far off a hit may be: in smearings, and of the layer's place


def nearest_shell(reduced: Reduced, x: Array, y: Array, z: Array) -> Array:
    """The layer of points that name none."""
    r, least = np.hypot(x, y), np.full(len(x), np.inf)
    nearest = np.zeros(len(x), np.int32)
    sigma_r, _, sigma_z = np.maximum(reduced.hit_smearing, 1e-6)
    for k, shell in enumerate(reduced.shells):
        if shell.is_disc:
            miss = np.hypot((z - shell.place) / sigma_z, (r - shell.extent).clip(0) / sigma_r)
        else:
            miss = np.hypot((r - shell.place) / sigma_r, (abs(z) - shell.extent).clip(0) / sigma_z)
        nearest[miss < least], least = k, np.minimum(miss, least)
    return nearest


def check_reduced(rows: Rows, hits: Collection, detector: Detector) -> None:
    reduced = detector.reduced
    assert reduced is not None
    is_disc = np.array([shell.is_disc for shell in reduced.shells])[hits["layer"]]
    place = np.array([shell.place for shell in reduced.shells])[hits["layer"]]
    r, z, (sigma_r, _, sigma_z) = np.hypot(hits["x"], hits["y"]), hits["z"], reduced.hit_smearing
    problem = f"has {{}}, which puts the hit far from its layer in the detector '{detector.name}'"
    slack = _SLACK * np.abs(place)
    rows.refuse(is_disc & (np.abs(z - place) > _SIGMAS * sigma_z + slack), "z", problem)
    rows.refuse(~is_disc & (np.abs(r - place) > _SIGMAS * sigma_r + slack), "x", problem)
    if reduced.dimension == 2:
        rows.refuse(z != 0, "z", f"has {{}}, but the detector '{detector.name}' lies in z = 0")
