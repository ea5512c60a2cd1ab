"""Move points from where a layer's readout puts them to where they are."""

import numpy as np

from hitweave.detectors.calibration import Alignment
from hitweave.detectors.detector import Detector
from hitweave.errors import InputError
from hitweave.events.collection import Array, Collection


def aligned(hits: Collection, detector: Detector) -> Collection:
    """The hits with the calibration's alignment applied. Those on no layer stay."""
    if not detector.calibration.alignment:
        return hits
    moves, layer = moves_of(detector), hits["layer"]
    points = np.column_stack([hits[name] for name in "xyz"])
    on = layer >= 0
    points[on] = moved(points[on], layer[on], detector.layers, moves)
    return hits.with_columns(**dict(zip("xyz", points.T.copy(), strict=True)))


def moved(points: Array, layer: Array, layers: Array, moves: Array) -> Array:
    """Turn each point about its layer's centre, then shift it. `moves` has rows of u, v, turn."""
    u, v, centre = (layers[name][layer] for name in ("u", "v", "centre"))
    place = np.vecdot(points - centre, u) + 1j * np.vecdot(points - centre, v)
    step = place * np.expm1(1j * moves[:, 2])[layer] + (moves[:, 0] + 1j * moves[:, 1])[layer]
    return points + step.real[..., None] * u + step.imag[..., None] * v


def moves_of(detector: Detector) -> Array:
    moves = np.zeros((len(detector.layers), 3))
    for entry in detector.calibration.alignment:
        if entry.layer >= len(moves):
            raise InputError(
                f"The calibration '{detector.calibration.name}' aligns layer {entry.layer}, but"
                f" the detector '{detector.name}' has {len(moves)} layers, counted from 0."
            )
        moves[entry.layer] = (*entry.shift, entry.turn)
    return moves


def alignment_of(moves: Array) -> tuple[Alignment, ...]:
    return tuple(
        Alignment(layer=k, shift=(round(u, 5), round(v, 5)), turn=round(turn, 8))
        for k, (u, v, turn) in enumerate(moves.tolist())
    )
