"""The space that a detector's measuring parts take up."""

from typing import NamedTuple

import numpy as np

from hitweave.detectors.layers import BARREL, PLANE
from hitweave.events.collection import Array


class Extent(NamedTuple):
    """The part of a box that lies within `radius` of the z axis."""

    low: Array
    high: Array
    radius: float


def plane_boxes(planes: Array) -> tuple[Array, Array]:
    """The lowest and the highest x, y and z of each of these rectangles."""
    half = np.abs(planes["u"]) * planes["s_high"][:, None]
    half += np.abs(planes["v"]) * planes["t_high"][:, None]
    return planes["centre"] - half, planes["centre"] + half


def tracker_extent(layers: Array, wire_layers: Array, sensors: Array) -> Extent:
    barrel, flat = layers["kind"] == BARREL, layers["kind"] == PLANE
    z = layers["centre"][:, 2]
    tubes = np.where(
        barrel, [layers[k] for k in ("radius", "t_low", "t_high")], [layers["t_high"], z, z]
    )
    r, z_low, z_high = np.c_[
        tubes[:, ~flat], np.array([wire_layers[k] for k in ("radius", "z_backward", "z_forward")])
    ]
    reach = 0.5 * np.hypot(sensors["length"], sensors["width"])[:, None]
    boxes = np.r_[*plane_boxes(layers[flat]), sensors["centre"] - reach, sensors["centre"] + reach]
    corners = np.r_[boxes, np.c_[-r, -r, z_low], np.c_[r, r, z_high]]
    if len(corners) == 0:
        return Extent(np.zeros(3), np.zeros(3), 0.0)
    farthest = np.hypot(*np.abs(boxes[:, :2]).max(axis=0, initial=0))
    return Extent(corners.min(axis=0), corners.max(axis=0), float(r.max(initial=farthest)))
