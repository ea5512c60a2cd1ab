"""The hits' coordinates as the networks get them, and three parameters for every type of track.

`polar` places a track in r and z, `azimuth` is where it starts, and `turn` is the azimuth that it
gains in a unit of flight. A parameter that a type of track lacks is 0. See `docs/networks.md`.
"""

import math
from typing import NamedTuple

import numpy as np

from hitweave.detectors.detector import Detector
from hitweave.detectors.layers import BARREL, DISC
from hitweave.detectors.reduced import LINEAR, UNIFORM, Reduced
from hitweave.errors import InputError
from hitweave.events.collection import Array, Collection
from hitweave.events.spirals import COEFFS
from hitweave.physics.angles import wrapped
from hitweave.physics.units import BENDING

HIT_FEATURES = ("x", "y", "z", "r", "cos_theta", "sin_theta", "sin_polar", "cos_polar")
PARAMETERS = ("polar", "azimuth", "turn")
POINT = np.dtype(
    [(name, "f8") for name in ("r", "theta", "z", "polar", "flight", "sigma_polar", "sigma_theta")]
    + [("layer", "i8")]
)
LINE, SPIRAL, HELIX = range(3)
_FINEST = 1e-3  # the error that is assumed of hits without smearing
_SILICON = (0.01, 0.004, 0.02)  # typical errors of eta, azimuth and q/pT in 1/GeV


def cylindrical(hits: Collection, detector: Detector) -> tuple[Array, Array, Array]:
    """r, theta and z. A layer without depth gives its own z or r, which has no error."""
    x, y, layers = hits["x"], hits["y"], detector.layers
    layer = hits["layer"]
    kind = np.where((layer >= 0) & (layers["half_depth"][layer] == 0), layers["kind"][layer], -1)
    r = np.where(kind == BARREL, layers["radius"][layer], np.hypot(x, y))
    z = np.where(kind == DISC, layers["centre"][layer, 2], hits["z"])
    return r, np.arctan2(y, x), z


def extent(detector: Detector) -> tuple[float, float]:
    """The greatest r and |z| of the layers."""
    layers = detector.layers
    barrel, along = layers["kind"] == BARREL, np.maximum(-layers["t_low"], layers["t_high"])
    r = np.where(barrel, layers["radius"], along)
    return float(r.max()), float(np.where(barrel, along, abs(layers["centre"][:, 2])).max())


def hit_features(hits: Collection, detector: Detector) -> Array:
    """The columns `HIT_FEATURES`, each from -1 to 1 inside the detector."""
    (r, theta, z), (r_most, z_most) = cylindrical(hits, detector), extent(detector)
    cos, sin, polar, across = np.cos(theta), np.sin(theta), np.arctan2(r, z), r / r_most
    columns = (across * cos, across * sin, z / z_most, across, cos, sin)
    return np.stack([*columns, np.sin(polar), np.cos(polar)], axis=1, dtype=np.float32)


def points_of(hits: Collection, detector: Detector) -> Array:
    """Each hit's `polar` is that of a track from the origin through it."""
    points, reduced = np.zeros(len(hits), POINT), detector.reduced
    r, points["theta"], z = cylindrical(hits, detector)
    points["r"], points["z"], points["layer"] = r, z, hits["layer"]
    if reduced is None:
        points["r"] = points["flight"] = np.maximum(r, _FINEST)
        points["polar"] = np.arcsinh((z - detector.description.source.centre[2]) / points["r"])
        points["sigma_polar"], points["sigma_theta"] = 10 * _SILICON[0], _SILICON[1]
        return points
    on_barrel = detector.layers["kind"][hits["layer"]] == BARREL
    hit, origin = np.maximum(reduced.hit_smearing, _FINEST), reduced.origin_smearing
    sigma_r = np.hypot(hit[0] * ~on_barrel, origin[0])
    sigma_z = np.hypot(hit[2] * on_barrel, origin[2])
    flat = reduced.dimension == 2
    points["flight"] = np.maximum(r if flat else abs(z), _FINEST)
    slip = track_model(detector).most_turn * (sigma_r if flat else sigma_z)
    points["sigma_theta"] = np.hypot(math.hypot(hit[1], origin[1]), slip)
    if reduced.track_type == UNIFORM:
        z = np.copysign(extent(detector)[1], z)
    points["polar"] = 0.0 if flat else np.arctan2(r, z)
    points["sigma_polar"] = 1.0 if flat else np.hypot(sigma_r * z, sigma_z * r) / (r * r + z * z)
    points["sigma_polar"] += 1e-6
    return points


def true_parameters(particles: Collection, detector: Detector) -> Array:
    """A row for each particle."""
    reduced = detector.reduced
    needed = ("px", "py", "pz", "charge") if reduced is None else COEFFS
    if not all(name in particles and np.isfinite(particles[name]).all() for name in needed):
        raise InputError(f"Track parameters need each particle's {', '.join(needed)}.")
    if reduced is not None:
        return np.stack(_of_spirals(particles, reduced, extent(detector)[1]), axis=1)
    px, py, pz, charge = (particles[name] for name in needed)
    pt = np.maximum(np.hypot(px, py), _FINEST)
    return np.stack([np.arcsinh(pz / pt), np.arctan2(py, px), _bend(detector) * charge / pt], 1)


def _of_spirals(particles: Collection, reduced: Reduced, z_most: float) -> tuple[Array, ...]:
    a, d, b = (particles[name] for name in COEFFS)
    none, flat = np.zeros(len(a)), reduced.dimension == 2
    polar = none if flat else np.arctan2(a, b)
    if reduced.track_type == UNIFORM:
        polar = np.arctan2(particles["radial_const"], np.copysign(z_most, b))
    if reduced.track_type == LINEAR:
        return polar, wrapped(particles["azimuthal_const"]), none
    return polar, none, d / abs(a if flat else b)


class TrackModel(NamedTuple):
    motion: int
    least_turn: float
    most_turn: float  # in a field, that at 0.3 GeV
    length: float  # of the detector, along the tracks
    resolutions: Array


def track_model(detector: Detector) -> TrackModel:
    (r_most, z_most), bend = extent(detector), abs(_bend(detector))
    if detector.reduced is None:
        return TrackModel(HELIX, 0.0, bend / 0.3, r_most, np.multiply(_SILICON, [1, 1, bend or 1]))
    reduced = detector.reduced
    sigma_r, sigma_theta, _ = np.maximum(reduced.hit_smearing, _FINEST)
    length = z_most if reduced.dimension == 3 else r_most
    errors = np.array([sigma_r / length, sigma_theta / 2, sigma_theta / length])
    if reduced.track_type == LINEAR:
        return TrackModel(LINE, 0.0, 0.0, length, errors)
    return TrackModel(SPIRAL, 1 / reduced.pitch[1], 1 / reduced.pitch[0], length, errors)


def resolutions(detector: Detector) -> Array:
    """About how well one track gives each parameter: the unit of distances between tracks."""
    return track_model(detector).resolutions


def residuals(points: Array, parameters: Array, detector: Detector) -> Array:
    """How far each point lies from its own row's track, in polar and theta, in its errors."""
    polar, azimuth, turn = parameters.T
    turned = turn * points["flight"]
    if track_model(detector).motion == HELIX:
        turned = np.arcsin(turned.clip(-1, 1))
    along = wrapped(points["theta"] - azimuth - turned) / points["sigma_theta"]
    return np.stack([(points["polar"] - polar) / points["sigma_polar"], along], axis=1)


def differences(parameters: Array, others: Array) -> Array:
    """With the azimuth's taken the short way round."""
    difference = parameters - others
    difference[..., 1] = wrapped(difference[..., 1])
    return difference


def _bend(detector: Detector) -> float:
    """`turn` for q/pT = 1/GeV: the position turns half as fast as the direction."""
    return float(-BENDING * detector.field[2] / 2)
