"""A detector as the stages use it: arrays of geometry and material, with a calibration."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from hitweave.detectors.calibration import Calibration
from hitweave.detectors.description import Description, Readout
from hitweave.detectors.geometry import (
    SENSOR,
    WIRE_LAYER,
    read_sensors,
    read_wire_layers,
    string_wires,
)
from hitweave.errors import InputError
from hitweave.events.collection import Array, Collection
from hitweave.physics.material import GAS, SURFACE

_SHIPPED = Path(__file__).parent


@dataclass(frozen=True, eq=False)
class Detector:
    name: str
    nominal_field: Array
    wire_layers: Array
    wires: Array
    sensors: Array
    surfaces: Array
    gas: Array  # one record, or none
    readout: Readout
    calibration: Calibration

    @property
    def field(self) -> Array:
        return self.nominal_field * self.calibration.field_scale

    def wire_time(self, tdc: Array, t0: Array) -> Array:
        """Drift, flight and wire delay together, in ns after the collision."""
        clock = (self.readout.tdc_zero - tdc) * self.readout.tdc_ns
        return clock - self.calibration.time_offset - t0

    def sensor_index(self, hits: Collection) -> Array:
        """Each hit's row in `sensors`, or -1 if it names none."""
        names = ("subdetector", "layer", "ladder", "sensor")
        # The last slot of each axis stays empty, and takes every number that is out of range.
        shape = [int(self.sensors[name].max(initial=0)) + 2 for name in names]
        rows = np.full(shape, -1)
        rows[tuple(self.sensors[name] for name in names)] = np.arange(len(self.sensors))
        return rows[tuple(np.clip(hits[k], -1, n - 1) for k, n in zip(names, shape, strict=True))]


def load_detector(name: str | Path, calibration: str | Path | None = None) -> Detector:
    """Load a shipped detector by name, or a TOML description; likewise its calibration."""
    path = _SHIPPED / str(name) / "detector.toml"
    if not path.is_file():
        path = Path(name)
    if not path.is_file():
        shipped = ", ".join(sorted(file.parent.name for file in _SHIPPED.glob("*/detector.toml")))
        raise InputError(f"The detector '{name}' is neither a TOML file nor one of: {shipped}.")
    description, folder = Description.read(path), path.parent
    layers, sensors = np.zeros(0, WIRE_LAYER), np.zeros(0, SENSOR)
    try:
        if description.wire_layers:
            layers = read_wire_layers(folder / description.wire_layers)
        if description.sensors:
            sensors = read_sensors(folder / description.sensors)
    except KeyError as error:
        raise InputError(f"{path}: a table that it names has no column {error}.") from None
    except (OSError, ValueError) as error:
        raise InputError(f"{path}: a table that it names cannot be used: {error}.") from None
    if len(layers) and np.hypot(*description.field[:2]) > abs(description.field[2]):
        raise InputError(f"{path}: with wires, the field must lie within 45 degrees of the z axis.")

    constants = folder / description.calibration
    if calibration is not None:
        constants = Path(calibration)
        if not constants.is_file() and (folder / f"{calibration}.toml").is_file():
            constants = folder / f"{calibration}.toml"
    calibrated = Calibration.read(constants)
    for layer, wire in calibrated.dead_wires:
        if layer >= len(layers) or wire >= layers["n_wires"][layer]:
            raise InputError(f"{constants}: dead_wires: layer {layer} has no wire {wire}.")
    return Detector(
        name=description.name,
        nominal_field=np.array(description.field),
        wire_layers=layers,
        wires=string_wires(layers),
        sensors=sensors,
        surfaces=np.array([surface.record() for surface in description.surfaces], SURFACE),
        gas=np.array([description.gas.record()] if description.gas else [], GAS),
        readout=description.readout,
        calibration=calibrated,
    )
