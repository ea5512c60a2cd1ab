"""What a track's own fit says of it. No calorimeter enters."""

import numpy as np

from hitweave.detectors.detector import Detector
from hitweave.detectors.layers import BARREL, DISC
from hitweave.events.collection import Array, Collection

_WORST_CHI2 = 6.0  # for each degree of freedom
_FEWEST_NDF = 5  # five hits
_WORST_ERROR = 0.1  # of the momentum
_SCATTERING = 0.016  # GeV: the constant of multiple scattering in Gluckstern's formula
_LAYER_DEPTH = 0.9  # a first hit lies at no less than this fraction of its layer's radius


def is_well_fitted(helices: Collection, detector: Detector) -> Array:
    """Whether each has enough hits, a fair chi2 and a small error of its momentum."""
    chi2 = helices["chi2"] / helices["ndf"].clip(min=1)
    error = omega_error(helices, detector) * np.sqrt(chi2.clip(min=1))
    precise = error < _WORST_ERROR * np.abs(helices["omega"])
    return np.asarray((helices["ndf"] >= _FEWEST_NDF) & (chi2 < _WORST_CHI2) & precise)


def omega_error(helices: Collection, detector: Detector) -> Array:
    """The fit's own error of the curvature, or Gluckstern's for helices that come without one."""
    if "omega_error" in helices:
        return helices["omega_error"]
    layers = detector.layers
    radius = _hit_radii(helices, layers, 1 + layers["overlap"])
    lever, crossed = radius.max(axis=1, initial=0) - helices["inner_radius"], radius > 0
    sigma = (crossed * layers["sigma_u"]).sum(axis=1) / crossed.sum(axis=1).clip(min=1)
    material = (crossed * layers["radiation_lengths"]).sum(axis=1)
    material *= np.hypot(1, helices["tan_lambda"])
    with np.errstate(divide="ignore", invalid="ignore"):
        measurement = sigma * np.sqrt(720 / (_hits(helices) + 4)) / lever**2
        scattering = _SCATTERING * np.sqrt(material) / (helices["pt"] * lever)
    return np.where(lever > 0, np.hypot(measurement, scattering), np.inf)


def last_radius(helices: Collection, detector: Detector) -> Array:
    """How far from the axis each track reaches at least, with two hits on every layer."""
    radius = _hit_radii(helices, detector.layers, np.full(len(detector.layers), 2.0))
    return np.asarray(radius.max(axis=1, initial=0))


def _hits(helices: Collection) -> Array:
    return np.asarray((helices["ndf"].clip(min=1) + 5) / 2)


def _hit_radii(helices: Collection, layers: Array, per_layer: Array) -> Array:
    """The radius at which each track has a hit on each layer, or 0.

    A helix does not list its hits. They are taken to fill the layers along a line from the origin,
    outward from the first hit, with `per_layer` on each.
    """
    dip, is_barrel = helices["tan_lambda"][:, None], layers["kind"] == BARREL
    with np.errstate(divide="ignore", invalid="ignore"):
        radius = np.where(is_barrel, layers["radius"], layers["centre"][:, 2] / dip)
        t = np.where(is_barrel, radius * dip, radius)
    on = (is_barrel | (layers["kind"] == DISC)) & (layers["t_low"] <= t) & (t <= layers["t_high"])
    on &= radius > _LAYER_DEPTH * helices["inner_radius"][:, None]
    order = np.where(on, radius, np.inf).argsort(axis=1)
    expected = per_layer[order]
    before = np.empty_like(radius)
    np.put_along_axis(before, order, expected.cumsum(axis=1) - expected, axis=1)
    return np.where(on & (before < _hits(helices)[:, None] - 0.5), radius, 0.0)
