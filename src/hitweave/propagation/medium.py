"""All that a particle meets on its way, in the form that kernels take."""

import math
from typing import NamedTuple

from hitweave.detectors.detector import Detector, map_arrays
from hitweave.detectors.layers import in_frame
from hitweave.events.collection import Array
from hitweave.propagation.sheets import index_of, sheets_of


class Medium(NamedTuple):
    """Track states are in `frame`. The field and the material are in the detector's coordinates."""

    field: float  # the nominal one. Helical steps need it along the frame's z; it may be negative.
    frame: Array  # rows are its axes
    field_vector: tuple[float, float, float]  # the nominal field
    profile: Array  # of the field along the detector's z
    grid: Array  # of the field map, or none
    field_values: Array
    runge_kutta: bool  # whether steps are integrated, which any field in any frame allows
    layers: Array  # in the frame; a space point brings the material of its own
    source: tuple[float, float, float]  # in the frame
    surfaces: Array  # every SHEET, passive or a layer
    surface_index: Array
    gas: Array
    drift: Array
    wire_speed: float
    prompt_distance: float  # mm: a track with no hit this near the origin began in a decay
    mass: float
    charge: float  # its size, in units of e
    scattering: float = 1.0  # times the variance of the scattering angle, if the mass is a guess
    loss_sigma: float = 0.25  # the relative sigma of the mean energy loss, as the mass is a guess
    time_sigma: float = 2.0  # ns: the sigma of the time at which a track reaches its first hit
    assumed_momentum: float = 1.0  # for multiple scattering, where no field measures it
    largest_loss: float = 0.3  # of the kinetic energy in a step: a track with later hits went on
    holds_momentum: bool = False  # whether a fit's reference keeps to that even in a field


def medium_in(frame: Array, detector: Detector, mass: float, charge: float) -> Medium:
    """`frame` must have its z axis along the nominal field."""
    source, sheets = detector.description.source, sheets_of(detector)
    (grid, values), wires = map_arrays(detector), detector.wire_layers
    innermost = wires[wires["superlayer"] == wires["superlayer"][:1]]
    return Medium(
        field=float(detector.field @ frame[2]),
        frame=frame,
        field_vector=tuple(detector.field.astype(float).tolist()),
        profile=detector.field_profile,
        grid=grid,
        field_values=values,
        runge_kutta=len(grid) > 0,
        layers=in_frame(detector.layers, frame),
        source=tuple((frame @ source.centre).tolist()),
        surfaces=sheets,
        surface_index=index_of(sheets, len(detector.surfaces)),
        gas=detector.gas,
        drift=detector.calibration.drift_table(),
        wire_speed=detector.readout.wire_speed,
        prompt_distance=float(
            max(innermost["radius"] + innermost["cell_height"], default=math.inf)
        ),
        mass=float(mass),
        charge=float(charge),
        assumed_momentum=math.sqrt(math.prod(source.momentum or (1.0,))),
    )


def in_other_frame(medium: Medium, frame: Array) -> Medium:
    """The same medium for states in any other frame. `field` keeps only its size."""
    turn = frame @ medium.frame.T
    return medium._replace(
        frame=frame.copy(),
        runge_kutta=True,
        layers=in_frame(medium.layers, turn),
        source=tuple((turn @ medium.source).tolist()),
    )
