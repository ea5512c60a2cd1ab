"""A detector as the stages use it: arrays of geometry and material, with a calibration."""

import logging
from dataclasses import dataclass, replace
from functools import cache, cached_property
from pathlib import Path

import numpy as np

from hitweave.detectors.calibration import Calibration
from hitweave.detectors.calorimeter import Calorimeter
from hitweave.detectors.description import Description, FieldProfile, Readout
from hitweave.detectors.extent import tracker_extent
from hitweave.detectors.field_map import FieldMap, read_field_map, with_nominal_field
from hitweave.detectors.geometry import (
    SENSOR,
    WIRE_LAYER,
    read_sensors,
    read_wire_layers,
    string_wires,
)
from hitweave.detectors.layers import LAYER, PLANE, is_stack
from hitweave.detectors.modules import Modules
from hitweave.detectors.reduced import Reduced
from hitweave.errors import InputError
from hitweave.events.collection import Array, Collection
from hitweave.physics.field import GRID, HIGHEST_FIELD, profile_of
from hitweave.physics.material import GAS, SURFACE

_SHIPPED = Path(__file__).parent
_log = logging.getLogger("hitweave")
_SENSOR_NAMES = ("subdetector", "layer", "ladder", "sensor")


@dataclass(frozen=True, eq=False)
class Detector:
    name: str
    nominal_field: Array
    field_profile: Array
    wire_layers: Array
    wires: Array
    sensors: Array
    layers: Array  # those that measure space points
    surfaces: Array  # passive material
    gas: Array  # one record, or none
    readout: Readout
    calibration: Calibration
    description: Description
    field_map: FieldMap | None = None  # with one, `field` and `field_profile` approximate it
    modules_file: Path | None = None
    folder: Path = Path()  # where the files that the description names lie

    @cached_property
    def modules(self) -> Modules | None:
        """Read on first use: only a fit needs them, and an event file holds no copy."""
        return None if self.modules_file is None else Modules(self.modules_file)

    @property
    def field(self) -> Array:
        return self.nominal_field * self.calibration.field_scale

    @property
    def field_has_axis(self) -> bool:
        """Whether the field points nearly one way, as a solenoid's does and a toroid's does not."""
        return self.field_map is None or self.field_map.has_axis

    def require_field_axis(self, task: str) -> None:
        if not self.field_has_axis:
            raise InputError(
                f"{task} needs a field that points nearly one way, as a solenoid's or a dipole's"
                f" does, and the map of '{self.name}' does not; given groups of hits can be fitted."
            )

    @property
    def measures_momentum(self) -> bool:
        return bool(self.field.any()) and self.description.field_profile.integral_known

    @property
    def has_channels(self) -> bool:
        """Whether hits name a wire or a sensor of this detector, and do not place themselves."""
        return bool(len(self.wires) or len(self.sensors))

    @property
    def reduced(self) -> Reduced | None:
        """Set if this is one of REDVID's kind: unitless, with no physics."""
        return self.description.reduced

    @property
    def calorimeter(self) -> Calorimeter | None:
        return self.description.calorimeter

    def wire_time(self, tdc: Array, t0: Array) -> Array:
        """Drift, flight and wire delay together, in ns after the collision."""
        clock = (self.readout.tdc_zero - tdc) * self.readout.tdc_ns
        return clock - self.calibration.time_offset - t0

    def sensor_index(self, hits: Collection) -> Array:
        """Each hit's row in `sensors`, or -1 if it names none."""
        rows = self._sensor_rows
        pairs = zip(_SENSOR_NAMES, rows.shape, strict=True)
        return rows[tuple(np.maximum(np.minimum(hits[name], n - 1), -1) for name, n in pairs)]

    @cached_property
    def _sensor_rows(self) -> Array:
        """The last slot of each axis stays empty, and takes every number that is out of range."""
        rows = np.full([int(self.sensors[k].max(initial=0)) + 2 for k in _SENSOR_NAMES], -1)
        rows[tuple(self.sensors[name] for name in _SENSOR_NAMES)] = np.arange(len(self.sensors))
        return rows


def map_arrays(detector: Detector) -> tuple[Array, Array]:
    """The `GRID` and the values of its field map, as kernels take them. Empty if it has none."""
    if detector.field_map is None:
        return np.zeros(0, GRID), np.zeros((0, 3))
    grid = detector.field_map.grid.copy()
    grid["scale"] *= detector.calibration.field_scale
    return grid, detector.field_map.values


def load_detector(
    name: str | Path, calibration: str | Path | None = None, field: float | None = None
) -> Detector:
    """Load a shipped detector by name, or a TOML description; likewise its calibration.

    `field` puts a uniform field of so many tesla in place of the described one, along its axis.
    """
    path = _SHIPPED / str(name) / "detector.toml"
    if not path.is_file():
        path = Path(name)
    if not path.is_file():
        shipped = ", ".join(sorted(file.parent.name for file in _SHIPPED.glob("*/detector.toml")))
        raise InputError(f"The detector '{name}' is neither a TOML file nor one of: {shipped}.")
    description = Description.read(path)
    if description.reduced and (field is not None or calibration is not None):
        raise InputError(f"The reduced detector '{name}' has no field and no calibration.")
    if field is not None:
        if description.field_map:  # the map gives the axis
            description = build_detector(description, path, calibration).description
        description = _with_uniform_field(description, field)
    return build_detector(description, path, calibration)


def is_shipped(detector: Detector) -> bool:
    """Whether its name alone gives this description and calibration."""
    if not (_SHIPPED / detector.name / "detector.toml").is_file():
        return False
    shipped = load_detector(detector.name)
    return (shipped.description, shipped.calibration) == (
        detector.description,
        detector.calibration,
    )


def build_detector(
    description: Description, path: Path = Path("detector"), calibration: str | Path | None = None
) -> Detector:
    """`path` is where the description came from; the files that it names lie beside it."""
    folder = path.parent
    wire_layers, sensors = np.zeros(0, WIRE_LAYER), np.zeros(0, SENSOR)
    try:
        if description.wire_layers:
            wire_layers = read_wire_layers(folder / description.wire_layers)
        if description.sensors:
            sensors = read_sensors(folder / description.sensors)
    except KeyError as error:
        raise InputError(f"{path}: a table that it names has no column {error}.") from None
    except (OSError, ValueError) as error:
        raise InputError(f"{path}: a table that it names cannot be used: {error}.") from None
    layers = np.array([layer.record() for layer in description.point_layers], LAYER)
    field_map = None
    if description.field_map:
        extent = tracker_extent(layers, wire_layers, sensors)
        file, form = folder / description.field_map, description.field_map_format
        field_map = read_field_map(file, form, extent, description.field)
        description = with_nominal_field(description, field_map, extent)
        if field_map.has_axis and any(description.field[:2]) and (layers["kind"] != PLANE).any():
            field_map = replace(field_map, has_axis=False)  # not one that barrels and discs suit
            description = with_nominal_field(description, field_map, extent)
    across = np.hypot(*description.field[:2])
    if len(wire_layers) and (
        across > abs(description.field[2]) or (field_map and not field_map.has_axis)
    ):
        raise InputError(f"{path}: with wires, the field must lie within 45 degrees of the z axis.")
    if across and (layers["kind"] != PLANE).any():
        raise InputError(f"{path}: with barrels or discs, the field must lie along the z axis.")
    if (len(wire_layers) or len(sensors)) and (len(layers) or description.modules):
        raise InputError(f"{path}: wire_layers and sensors cannot have layers or modules.")
    if (len(wire_layers) or len(sensors)) and description.field_profile.z and not field_map:
        raise InputError(f"{path}: wire_layers and sensors take a field_map, not a field_profile.")

    profile = description.field_profile
    if not profile.integral_known:
        _say_no_momentum(description.name)
    return Detector(
        name=description.name,
        nominal_field=np.array(description.field),
        field_profile=profile_of(np.array(profile.z), np.array(profile.scale), profile.axis),
        wire_layers=wire_layers,
        wires=string_wires(wire_layers),
        sensors=sensors,
        layers=layers,
        surfaces=np.array([surface.record() for surface in description.surfaces], SURFACE),
        gas=np.array([description.gas.record()] if description.gas else [], GAS),
        readout=description.readout,
        calibration=_calibration(description, path, calibration, wire_layers),
        description=_with_source_upstream(description, layers),
        field_map=field_map,
        modules_file=folder / description.modules if description.modules else None,
        folder=folder.absolute(),
    )


@cache  # a run loads its detector several times
def _say_no_momentum(name: str) -> None:
    _log.warning(
        "Tracks in '%s' get directions but no momentum or charge, since its hits do not show how"
        " long the magnet is. Train with --field-integral, or with true momenta.",
        name,
    )


def _with_source_upstream(description: Description, layers: Array) -> Description:
    """The origin is no place for a beam to start if it lies among the planes of a stack."""
    if "centre" in description.source.model_fields_set or not is_stack(layers):
        return description
    axis = np.array(description.source.direction or layers["normal"][0])
    axis = axis / np.linalg.norm(axis)
    places = layers["centre"] @ axis
    if not places.min() <= 0 <= places.max():
        return description
    if description.source.direction is None and np.ptp(places) > 1:  # planes may be tilted
        axis = np.polyfit(places, layers["centre"], 1)[0]
    level = layers["centre"] - np.outer(places - places.min(), axis)
    centre = level.mean(axis=0) - axis * max(np.ptp(places), 100.0)
    source = description.source.model_copy(update={"centre": tuple(centre.tolist())})
    return description.model_copy(update={"source": source})


def _with_uniform_field(description: Description, tesla: float) -> Description:
    if not abs(tesla) <= HIGHEST_FIELD:
        raise InputError(f"The field is in tesla, up to {HIGHEST_FIELD:g}, and not {tesla}.")
    axis = np.array(description.field if any(description.field) else (0.0, 0.0, 1.0))
    axis *= np.sign(axis[np.abs(axis).argmax()]) / np.linalg.norm(axis)
    uniform = {"field": tuple((tesla * axis).tolist()), "field_profile": FieldProfile()}
    return description.model_copy(update=uniform | {"field_map": None, "field_known": True})


def _calibration(
    description: Description, path: Path, name: str | Path | None, wire_layers: Array
) -> Calibration:
    constants = path.parent / description.calibration if description.calibration else None
    if name is not None:
        constants = Path(name)
        if not constants.is_file() and (path.parent / f"{name}.toml").is_file():
            constants = path.parent / f"{name}.toml"
    calibration = Calibration.read(constants) if constants else Calibration(name="nominal")
    if len(wire_layers) and not calibration.drift:
        raise InputError(f"{constants or path}: wires need a calibration with a drift relation.")
    for layer, wire in calibration.dead_wires:
        if layer >= len(wire_layers) or wire >= wire_layers["n_wires"][layer]:
            raise InputError(f"{constants}: dead_wires: layer {layer} has no wire {wire}.")
    return calibration
