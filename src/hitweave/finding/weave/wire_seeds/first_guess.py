"""A chamber's constants from its hits, before any track is known."""

from typing import get_args

import numpy as np

from hitweave.detectors.chamber import ChamberCalibration, Layers
from hitweave.events.collection import Array

# Mostly a cell from hit to hit, with room for the space between stations. See `GAP_EDGES`.
USUAL_GAPS = (6, 10, 20, 20, 12, 7, 6, 4, 3, 2.4, 2, 1.8, 1.5, 1.2, 1, 0.8, 0.5, 0.3)
RESOLUTION_NODES = 5
LEAST_SCORE = 10.0
_RESOLUTION = 0.015  # cells
_SOURCE_LENGTH = 20.0  # mm
_FEW_PAIRS = 5
_LONE_WIRE_CELL = 10.0  # mm


def first_guess(wires: Array, frame: Array) -> ChamberCalibration:
    """From the measurements of wires, which are in `frame`."""
    cell = _pitch(wires)
    # Drift distances fill half a cell evenly. The longest ones may be noise.
    if (reach := float(np.quantile(wires["radius"], 0.6)) / 0.6) > 0:
        cell = min(cell, 2.4 * reach)
    axes = wires["u"][:: len(wires) // 200 + 1]
    sines = np.sqrt(np.clip(1 - np.vecdot(axes[:, None], axes) ** 2, 0, 1))
    cell = max(round(cell, 3), 0.01)
    return ChamberCalibration(
        axis=("x", "y", "z")[int(np.abs(axes @ frame).sum(axis=0).argmax())],
        layers=_layers(wires, cell, frame),
        cell=cell,
        stereo=round(float(np.quantile(sines, 0.9)), 3),
        switches=0.4,
        resolution=(round(_RESOLUTION * cell, 5),) * RESOLUTION_NODES,
        radiation_lengths=2e-5,
        outliers=0.03,
        gaps=USUAL_GAPS,
        least_score=LEAST_SCORE,
        source_length=_SOURCE_LENGTH,
    )


def layer_coordinate(wires: Array, layers: Layers | None, frame: Array) -> Array:
    if layers is None:
        return np.full(len(wires), np.nan)
    if layers == "radius":
        x, y, z = wires["origin"].T
        along = np.einsum("ij,ij->i", wires["origin"], wires["u"])
        return np.sqrt(np.abs(x * x + y * y + z * z - along * along))
    return np.vecdot(wires["origin"], frame[:, "xyz".index(layers)])


def _layers(wires: Array, cell: float, frame: Array) -> Layers | None:
    """The coordinate in which the wires lie most clearly at a few values, a cell or so apart."""

    def clarity(layers: Layers) -> float:
        if layers != "radius" and np.abs(wires["u"] @ frame[:, "xyz".index(layers)]).max() > 0.02:
            return 0.0  # a wire would leave its layer
        values = np.sort(layer_coordinate(wires, layers, frame))
        same, near = (
            np.sum(np.searchsorted(values, values + cell * reach) - np.arange(len(values)) - 1)
            for reach in (0.02, 0.4)
        )
        return float(same / (near + _FEW_PAIRS)) * np.sqrt(same)

    best = max(get_args(Layers), key=clarity)
    return best if clarity(best) > 0.5 * np.sqrt(len(wires)) else None


def _pitch(wires: Array) -> float:
    """The usual distance from a wire that has fired to the next parallel one."""
    from scipy.spatial import KDTree  # slow to import

    # Wires that cross at their middles are set apart by their directions, of either sign.
    axes = wires["u"] * np.sign(np.vecdot(wires["u"], [0.3, 0.5, 0.8]))[:, None]
    places = np.hstack([wires["origin"], 0.2 * axes * wires["z_high"][:, None]])
    places = np.unique(places.round(1), axis=0)
    if len(places) < 2:
        return _LONE_WIRE_CELL
    return float(np.median(KDTree(places).query(places, 2)[0][:, 1]))
