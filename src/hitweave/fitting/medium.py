"""All that a track feels on its way, in the form that kernels take."""

import math
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from hitweave.detectors.detector import Detector
from hitweave.detectors.layers import PLANE, in_frame
from hitweave.events.collection import Array
from hitweave.physics.material import CYLINDER


class Medium(NamedTuple):
    field: float  # along the frame's z, so it may be negative
    frame: Array  # rows are the axes of the coordinates in which the field lies along z
    profile: Array  # of the field along the detector's z
    layers: Array  # in the frame; a space point brings the material of its own
    source: tuple[float, float, float]  # in the frame
    surfaces: Array
    open_radii: tuple[float, float]  # the widest ring with no surface, where none need be tested
    gas: Array
    drift: Array
    wire_speed: float
    mass: float
    scattering: float = 1.0  # times the variance of the scattering angle, if the mass is a guess
    loss_doubt: float = 0.25  # the relative error of the mean energy loss, as the mass is a guess
    time_doubt: float = 2.0  # ns: the error of the time at which a track reaches its first hit
    assumed_momentum: float = 1.0  # for scattering, where no field measures it


@lru_cache(maxsize=8)
def medium_of(detector: Detector, mass: float) -> Medium:
    frame, source = field_frame(detector), detector.description.source
    return Medium(
        field=float(detector.field @ frame[2]),
        frame=frame,
        profile=detector.field_profile,
        layers=in_frame(detector.layers, frame),
        source=tuple((frame @ source.centre).tolist()),
        surfaces=detector.surfaces,
        open_radii=_open_radii(detector.surfaces, np.inf if len(detector.layers) else 0.0),
        gas=detector.gas,
        drift=detector.calibration.drift_table(),
        wire_speed=detector.readout.wire_speed,
        mass=mass,
        assumed_momentum=math.sqrt(math.prod(source.momentum or (1.0,))),
    )


@lru_cache(maxsize=4)
def field_frame(detector: Detector) -> Array:
    """Three axes, the last along the field: the detector's own if the field is along +z or -z."""
    if detector.field.any():
        axis = detector.field / np.linalg.norm(detector.field)
        axis *= -1 if axis[2] < 0 else 1  # wires keep their backward end at the lower z
    elif len(detector.wires) or (detector.layers["kind"] != PLANE).any():
        axis = np.eye(3)[2]
    else:
        # Any axis serves, except one that tracks run along, as they do along sensors' normals.
        facing = np.abs([*detector.sensors["normal"], *detector.layers["normal"]]).sum(axis=0)
        axis = np.eye(3)[2 - np.argmin(facing[::-1])]
    across = np.cross(axis, np.eye(3)[0 if abs(axis[0]) < 0.9 else 1])
    across /= np.linalg.norm(across)
    return np.array([np.cross(across, axis), across, axis])


def _open_radii(surfaces: Array, outermost: float) -> tuple[float, float]:
    flared = surfaces["position"] + surfaces["slope"] * (surfaces["high"] - surfaces["low"]).clip(
        max=1e9
    )
    ends = np.where(
        surfaces["kind"] == CYLINDER,
        np.sort([surfaces["position"], flared], axis=0),
        [surfaces["low"], surfaces["high"]],
    )
    widest, reach = (0.0, 0.0), -1.0 if outermost else 0.0
    for low, high in [*sorted(ends.T.tolist()), (outermost, outermost)]:
        widest = max(widest, (reach, low), key=lambda ring: ring[1] - ring[0])
        reach = max(reach, high)
    return widest
