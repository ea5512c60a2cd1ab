"""Refuse hits that are not this reduced detector's."""

import numpy as np

from hitweave.detectors.detector import Detector
from hitweave.detectors.reduced import EXPANDING, LINEAR, UNIFORM, Reduced
from hitweave.errors import InputError
from hitweave.events.collection import Array, Collection
from hitweave.formats.rows import Rows
from hitweave.physics.angles import wrapped

_SIGMAS, _SLACK = 8.0, 0.1  # how far off a hit may be: in smearings, and of the layer's place
_PRESETS = {LINEAR: "redvid-linear", UNIFORM: "redvid-uniform", EXPANDING: "redvid"}
_SAMPLE, _CROWD = 200, 2000  # hits: enough to judge by, and so many that anything finds a partner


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
    problem = (
        f"has {{}}, which puts the hit far from its layer in the detector '{detector.name}'"
        " (lengths may not be rescaled)"
    )
    slack = _SLACK * np.abs(place)
    rows.refuse(is_disc & (np.abs(z - place) > _SIGMAS * sigma_z + slack), "z", problem)
    rows.refuse(~is_disc & (np.abs(r - place) > _SIGMAS * sigma_r + slack), "x", problem)
    if reduced.dimension == 2:
        rows.refuse(z != 0, "z", f"has {{}}, but the detector '{detector.name}' lies in z = 0")


def check_track_type(rows: Rows, hits: Collection, detector: Detector) -> None:
    """Refuse a batch whose first hits plainly lie on another type of track. It reads no truth."""
    reduced = detector.reduced
    assert reduced is not None
    sample = hits.slice(0, int(np.searchsorted(hits.offsets, _SAMPLE)))
    if len(sample) > _CROWD:
        return
    # Pair each hit on a disc with those on the one before it.
    z = np.array([shell.place * shell.is_disc for shell in reduced.shells])
    before = np.array(
        [max(z[(z * own > 0) & (abs(z) < abs(own))], key=abs, default=np.nan) for own in z]
    )
    z, before, event = z[sample["layer"]], before[sample["layer"]], sample.group
    outer, inner = np.divmod(
        np.flatnonzero((before[:, None] == z) & (event[:, None] == event)), max(len(z), 1)
    )  # several times as fast as `nonzero` in two dimensions
    points = np.stack([np.hypot(sample["x"], sample["y"]), np.arctan2(sample["y"], sample["x"]), z])
    follows = _follows(points[:, outer], points[:, inner], reduced)
    counts = {kind: len(np.unique(outer[fits])) for kind, fits in follows.items()}
    best, n = max(counts, key=counts.__getitem__), len(np.unique(outer))
    if counts[best] - counts[reduced.track_type] > max(0.35 * n, 3 * n**0.5):
        raise InputError(
            f"{rows.path}, event {rows.event_id[0]}: the hits lie on {best} tracks, and those of"
            f" the detector '{detector.name}' are {reduced.track_type}, so name another with -d,"
            f" such as {_PRESETS[best]}."
        )


def _follows(outer: Array, inner: Array, reduced: Reduced) -> dict[str, Array]:
    """Whether each pair of points could be on one track from the origin, for each type."""
    (r, theta, z), (r_in, theta_in, z_in) = outer, inner
    near_r, near_theta, _ = 3.5 * np.hypot(reduced.hit_smearing, reduced.origin_smearing) + 1e-3
    step = wrapped(theta - theta_in)
    turned = theta + 2 * np.pi * np.rint((step * z / (z - z_in) - theta) / (2 * np.pi))
    pitch = np.abs(z) / np.abs(turned).clip(1e-9)
    winds = np.abs(step - turned * (z - z_in) / z) < near_theta
    winds &= (pitch > reduced.pitch[0] / 1.5) & (pitch < reduced.pitch[1] * 1.5)
    expands = np.abs(r * z_in / z - r_in) < near_r
    return {
        LINEAR: expands & (np.abs(step) < near_theta),
        UNIFORM: winds & (np.abs(r - r_in) < near_r),
        EXPANDING: winds & expands,
    }
