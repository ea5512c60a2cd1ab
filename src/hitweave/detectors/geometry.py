"""Wire layers and silicon sensors as record arrays, built from a description's tables."""

from pathlib import Path

import numpy as np
import pyarrow.csv

from hitweave.events.collection import Array, offsets_of
from hitweave.events.schema import SUBDETECTORS

WIRE_LAYER = np.dtype(
    [
        *[(name, "i8") for name in ("superlayer", "layer_in_superlayer", "n_wires", "first_wire")],
        *[(name, "f8") for name in ("radius", "z_backward", "z_forward", "phi_offset", "twist")],
        ("cell_width", "f8"),
        ("cell_height", "f8"),
    ]
)
# A wire passes through (x + slope_x * z, y + slope_y * z, z).
WIRE = np.dtype([(name, "f8") for name in ("x", "y", "slope_x", "slope_y")])
# `u` runs along the azimuth and `v` along the beam. A slanted sensor narrows towards +v.
SENSOR = np.dtype(
    [
        *[(name, "i8") for name in ("subdetector", "layer", "ladder", "sensor")],
        *[(name, "f8", 3) for name in ("centre", "u", "v", "normal")],
        *[(name, "f8") for name in ("width", "forward_width", "length", "thickness")],
        ("sigma_u", "f8"),
        ("sigma_v", "f8"),
    ]
)

_SENSOR_SIZES = ("width", "forward_width", "length", "thickness", "sigma_u", "sigma_v")


def _table(path: Path, *positive: str) -> dict[str, Array]:
    columns = pyarrow.csv.read_csv(path).to_pydict()
    table = {name: np.array(values) for name, values in columns.items()}
    for name, values in table.items():
        if name != "subdetector" and (
            values.dtype.kind not in "if" or not np.isfinite(values).all()
        ):
            raise ValueError(f"{path.name} needs a number in every row of '{name}'")
        if name in positive and (values <= 0).any():
            raise ValueError(f"{path.name} needs positive numbers in '{name}'")
    return table


def read_wire_layers(path: Path) -> Array:
    table = _table(path, "n_wires", "radius_mm")
    if (np.diff(table["radius_mm"]) <= 0).any() or (
        table["z_backward_mm"] >= table["z_forward_mm"]
    ).any():
        raise ValueError(f"{path.name} needs rising radii, and forward ends beyond backward ones")
    layers = np.zeros(len(table["n_wires"]), WIRE_LAYER)
    for name in ("superlayer", "layer_in_superlayer", "n_wires"):
        layers[name] = table[name]
    for name in ("radius", "z_backward", "z_forward"):
        layers[name] = table[f"{name}_mm"]
    layers["first_wire"] = offsets_of(layers["n_wires"])[:-1]
    layers["phi_offset"] = 2 * np.pi * table["phi_offset_cells"] / layers["n_wires"]
    layers["twist"] = np.pi * table["n_shift_half_cells"] / layers["n_wires"]
    layers["cell_width"] = 2 * np.pi * layers["radius"] / layers["n_wires"]
    for superlayer in np.unique(layers["superlayer"]):
        own = layers["superlayer"] == superlayer
        layers["cell_height"][own] = (
            np.gradient(layers["radius"][own]) if own.sum() > 1 else layers["cell_width"][own]
        )
    return layers


def string_wires(layers: Array) -> Array:
    """Every wire, at index `first_wire + wire`: a straight line between its two end plates."""
    layer = np.repeat(layers, layers["n_wires"])
    number = np.arange(len(layer)) - layer["first_wire"]
    phi = layer["phi_offset"] + 2 * np.pi * number / layer["n_wires"]
    wires = np.zeros(len(layer), WIRE)
    for axis, project in (("x", np.cos), ("y", np.sin)):
        backward = layer["radius"] * project(phi)
        forward = layer["radius"] * project(phi + layer["twist"])
        wires[f"slope_{axis}"] = (forward - backward) / (layer["z_forward"] - layer["z_backward"])
        wires[axis] = backward - wires[f"slope_{axis}"] * layer["z_backward"]
    return wires


def read_sensors(path: Path) -> Array:
    """Repeat each row of the table on every ladder of its layer."""
    table = _table(path, "n_ladders", *(f"{name}_mm" for name in _SENSOR_SIZES))
    row = {name: np.repeat(values, table["n_ladders"]) for name, values in table.items()}
    ladder = np.arange(table["n_ladders"].sum()) - np.repeat(
        offsets_of(table["n_ladders"])[:-1], table["n_ladders"]
    )
    phi = np.radians(row["first_phi_deg"]) + 2 * np.pi * ladder / row["n_ladders"]
    slant = np.radians(row["slant_deg"])[:, None]
    outward = np.stack([np.cos(phi), np.sin(phi), 0 * phi], axis=1)
    beam = np.array([0.0, 0.0, 1.0])

    sensors = np.zeros(table["n_ladders"].sum(), SENSOR)
    sensors["subdetector"] = [SUBDETECTORS.index(name) for name in row["subdetector"]]
    sensors["layer"], sensors["ladder"], sensors["sensor"] = row["layer"], ladder + 1, row["sensor"]
    sensors["u"] = np.cross(beam, outward)
    sensors["v"] = np.cos(slant) * beam - np.sin(slant) * outward
    sensors["normal"] = np.cross(sensors["u"], sensors["v"])
    sensors["centre"] = (
        row["radius_mm"][:, None] * outward
        + row["shift_mm"][:, None] * sensors["u"]
        + row["z_mm"][:, None] * beam
    )
    for name in _SENSOR_SIZES:
        sensors[name] = row[f"{name}_mm"]
    return np.sort(sensors, order=["layer", "ladder", "sensor"])
