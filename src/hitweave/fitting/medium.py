"""The frame in which tracks are found and fitted, and a detector's medium in it."""

from functools import lru_cache

import numpy as np

from hitweave.detectors.detector import Detector
from hitweave.detectors.layers import PLANE
from hitweave.events.collection import Array
from hitweave.physics.units import MULTIPLE_CHARGES
from hitweave.propagation.medium import Medium, medium_in


@lru_cache(maxsize=8)
def medium_of(detector: Detector, mass: float, charge: int | None = None) -> Medium:
    """The `charge` is by default that of the named particle of this mass, or else 1."""
    return medium_in(field_frame(detector), detector, mass, charge or MULTIPLE_CHARGES.get(mass, 1))


@lru_cache(maxsize=4)
def field_frame(detector: Detector) -> Array:
    """Three axes, the last along the field: the detector's own if the field is along +z or -z."""
    if detector.field.any():
        axis = detector.field / np.linalg.norm(detector.field)
        axis *= -1 if axis[2] < 0 else 1  # wires keep their backward end at the lower z
    elif chamber := detector.calibration.chamber:
        axis = np.eye(3)["xyz".index(chamber.axis)]  # no track runs along its wires
    elif len(detector.wires) or (detector.layers["kind"] != PLANE).any():
        axis = np.eye(3)[2]
    elif not len(detector.sensors) and not len(detector.layers):
        axis = np.eye(3)[0]  # beams run along z, and cosmic rays along y or z
    else:
        # Any axis serves, except one that tracks run along, as they do along sensors' normals.
        facing = np.abs([*detector.sensors["normal"], *detector.layers["normal"]]).sum(axis=0)
        axis = np.eye(3)[2 - np.argmin(facing[::-1])]
    across = np.cross(axis, np.eye(3)[0 if abs(axis[0]) < 0.9 else 1])
    across /= np.linalg.norm(across)
    return np.array([np.cross(across, axis), across, axis])
