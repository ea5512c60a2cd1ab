"""MLPF's two encodings of a momentum as log pt, eta, sin phi, cos phi and log energy.

Elementwise, pt and energy are logarithms of ratios to the element's own. In a set they are
logarithms of GeV. Arrays may have any leading shape, such as events by slots.
"""

from collections.abc import Mapping

import numpy as np

from hitweave.events.collection import Array, Collection


def encode_elementwise(
    momentum: Collection | Mapping[str, Array],
    pt: Array | float,
    energy: Array | float,
    active: Array | bool = True,
) -> Array:
    """`pt` and `energy` are the elements'. Rows that are not `active` become zeros."""
    with np.errstate(divide="ignore", invalid="ignore"):
        log_pt, log_energy = np.log(momentum["pt"] / pt), np.log(momentum["energy"] / energy)
    phi = momentum["phi"]
    encoded = np.stack([log_pt, momentum["eta"], np.sin(phi), np.cos(phi), log_energy], axis=-1)
    return np.where(np.expand_dims(active, -1), encoded, 0)


def decode_elementwise(
    encoded: Array, pt: Array | float, energy: Array | float, active: Array | bool = True
) -> dict[str, Array]:
    log_pt, eta, sin, cos, log_energy = np.moveaxis(encoded, -1, 0)
    momentum = {
        "pt": pt * np.exp(log_pt),
        "eta": eta,
        "phi": np.arctan2(sin, cos),
        "energy": energy * np.exp(log_energy),
    }
    return {name: np.where(active, values, 0) for name, values in momentum.items()}


def encode_set(momentum: Collection | Mapping[str, Array], active: Array | bool = True) -> Array:
    return encode_elementwise(momentum, 1.0, 1.0, active)


def decode_set(encoded: Array, active: Array | bool = True) -> dict[str, Array]:
    return decode_elementwise(encoded, 1.0, 1.0, active)
