"""The coordinates of space points, as networks get them on every detector."""

import numpy as np

from hitweave.detectors.detector import Detector
from hitweave.detectors.layers import BARREL, DISC
from hitweave.events.collection import Array, Collection

HIT_FEATURES = ("x", "y", "z", "r", "cos_theta", "sin_theta", "sin_polar", "cos_polar")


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
