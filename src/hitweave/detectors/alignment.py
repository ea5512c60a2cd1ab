"""Move hits from where a layer's readout puts them to where they are."""

from collections.abc import Sequence
from functools import lru_cache

import numpy as np

from hitweave.detectors.calibration import Alignment
from hitweave.detectors.detector import Detector
from hitweave.errors import InputError
from hitweave.events.collection import Array, Collection

# The six constants of a layer or a module, in the order of `constants_of`.
SHIFT_U, SHIFT_V, TURN, HEIGHT, TILT_U, TILT_V = range(6)


def aligned(hits: Collection, detector: Detector) -> Collection:
    """The hits, and their own axes, with the calibration's alignment. Those on no layer stay."""
    if not detector.calibration.alignment:
        return hits
    entry = entry_of(hits, detector.calibration.alignment, len(detector.layers))
    steps = _steps(detector).take(entry, axis=-1)
    columns: dict[str, Array] = {}
    for prefix in ("", "u", "v"):
        if all(prefix + axis in hits for axis in "xyz"):
            x, y, z = (hits[prefix + axis] for axis in "xyz")
            # Not a matrix product, whose rounding may depend on the number of hits in the batch.
            step = steps[:, 0] * x + steps[:, 1] * y + steps[:, 2] * z + steps[:, 3] * (not prefix)
            columns |= {prefix + k: hits[prefix + k] + step[i] for i, k in enumerate("xyz")}
    return hits.with_columns(**columns)


def entry_of(hits: Collection, entries: Sequence[Alignment], n_layers: int) -> Array:
    """For each hit, the entry of its module, or else that of its layer, or else -1."""
    of_layer = np.full(n_layers + 1, -1)
    for k, entry in enumerate(entries):
        if entry.module is None and entry.layer < n_layers:
            of_layer[entry.layer] = k
    found = of_layer[hits["layer"]]
    for k, entry in enumerate(entries):
        if entry.module is not None and "module" in hits:
            found[(hits["layer"] == entry.layer) & (hits["module"] == entry.module)] = k
    return found


@lru_cache(maxsize=4)
def _steps(detector: Detector) -> Array:
    """On the last axis, each entry's 3 x 4 matrix from (x, y, z, 1) to a hit's step; then zero."""
    entries = _checked(detector)
    layers = detector.layers[[entry.layer for entry in entries]]
    axes = np.stack([layers[name] for name in ("u", "v", "normal")], -1)
    constants = constants_of(entries)
    turning = axes @ (rotations(constants) - np.eye(3)) @ axes.mT
    shift = axes @ constants[:, [SHIFT_U, SHIFT_V, HEIGHT], None]
    steps = np.concatenate([turning, shift - turning @ layers["centre"][..., None]], -1)
    return np.concatenate([steps, np.zeros((1, 3, 4))]).transpose(1, 2, 0).copy()


def rotations(constants: Array) -> Array:
    """In each layer's own axes: the turn, then the tilt about u, and then that about v."""
    total = np.eye(3)
    for column, (a, b) in ((TURN, (0, 1)), (TILT_U, (1, 2)), (TILT_V, (2, 0))):
        matrix, angle = np.tile(np.eye(3), (len(constants), 1, 1)), constants[:, column]
        matrix[:, a, a] = matrix[:, b, b] = np.cos(angle)
        matrix[:, b, a], matrix[:, a, b] = np.sin(angle), -np.sin(angle)
        total = matrix @ total
    return total


def constants_of(entries: Sequence[Alignment]) -> Array:
    rows = [(*entry.shift, entry.turn, entry.height, *entry.tilt) for entry in entries]
    return np.array(rows, float).reshape(-1, 6)


def with_constants(entries: Sequence[Alignment], constants: Array) -> tuple[Alignment, ...]:
    """The same layers and modules. Lengths are rounded to 10 nm."""
    return tuple(
        Alignment(
            layer=entry.layer,
            module=entry.module,
            shift=(round(u, 5), round(v, 5)),
            turn=round(turn, 8),
            height=round(height, 5),
            tilt=(round(about_u, 8), round(about_v, 8)),
        )
        for entry, (u, v, turn, height, about_u, about_v) in zip(
            entries, constants.tolist(), strict=True
        )
    )


def moved(points: Array, layer: Array, layers: Array, moves: Array) -> Array:
    """Turn each point about its layer's centre, then shift it. `moves` has rows of u, v, turn."""
    u, v, centre = (layers[name][layer] for name in ("u", "v", "centre"))
    place = np.vecdot(points - centre, u) + 1j * np.vecdot(points - centre, v)
    step = place * np.expm1(1j * moves[:, 2])[layer] + (moves[:, 0] + 1j * moves[:, 1])[layer]
    return points + step.real[..., None] * u + step.imag[..., None] * v


def moves_of(detector: Detector) -> Array:
    """Each layer's shifts and turn within its own surface."""
    moves = np.zeros((len(detector.layers), 3))
    for entry in _checked(detector):
        if entry.module is None:
            moves[entry.layer] = (*entry.shift, entry.turn)
    return moves


def alignment_of(moves: Array) -> tuple[Alignment, ...]:
    layers = [Alignment(layer=k) for k in range(len(moves))]
    return with_constants(layers, np.pad(moves, ((0, 0), (0, 3))))


def _checked(detector: Detector) -> tuple[Alignment, ...]:
    for entry in detector.calibration.alignment:
        if entry.layer >= len(detector.layers):
            raise InputError(
                f"The calibration '{detector.calibration.name}' aligns layer {entry.layer}, but"
                f" the detector '{detector.name}' has {len(detector.layers)} layers,"
                " counted from 0."
            )
    return detector.calibration.alignment
