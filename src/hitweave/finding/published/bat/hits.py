"""What a network sees of a hit: the union of wire and strip features, padded with zeros."""

from dataclasses import replace

import numpy as np

from hitweave.detectors.detector import Detector
from hitweave.events.collection import Array, Collection
from hitweave.events.events import Events
from hitweave.events.schema import CDC, SVD

STRIP_WEIGHT = 4  # of a strip point among a track's hits, where a wire weighs 1
CAT_FEATURES = ("x", "y", "time", "adc", "superlayer", "layer", "layer_in_superlayer")
BAT_FEATURES = (
    *CAT_FEATURES,
    *("tot", "on_strip", "z"),
    *[f"{name}_{side}" for name in ("charge", "time", "snr") for side in "uv"],
)


def visible(events: Events, kind: str) -> tuple[Events, Array]:
    """What a kind of finder reads, and its rows. `cat` has no strips and no time over threshold."""
    hits = events.hits
    rows = np.flatnonzero(np.isin(hits["subdetector"], (CDC, SVD) if kind == "bat" else CDC))
    if kind == "cat":
        hits = hits.with_columns(tot=np.full_like(hits["tot"], -1))
    return replace(events, hits=hits.take(rows)), rows


def hit_columns(hits: Collection, t0: Array, nodes: Array, detector: Detector) -> dict[str, Array]:
    """`BAT_FEATURES` by name, each of order one. Lengths are in metres."""
    on_strip = hits["subdetector"] == SVD
    layer = np.where(on_strip, 0, hits["layer"])
    layers = detector.wire_layers
    wires = {
        "time": nodes["time"] / 300,
        "adc": np.clip(hits["adc"], 0, 600) / 600,
        "superlayer": layers["superlayer"][layer] / 8,
        "layer": layer / 56,
        "layer_in_superlayer": layers["layer_in_superlayer"][layer] / 8,
        "tot": np.maximum(nodes["tot"], 0) / 10,
    }
    strips = {"z": hits["z"] / 1000}
    for side in "uv":
        strips[f"charge_{side}"] = np.log(np.clip(hits[f"charge_{side}"], 1, 4000) / 40)
        strips[f"time_{side}"] = np.clip(hits[f"time_{side}"] - t0[hits.group], -100, 100) / 30
        strips[f"snr_{side}"] = np.log(np.clip(hits[f"snr_{side}"], 1, 1000) / 30)
    return {
        **{axis: nodes[axis] / 1000 for axis in "xy"},
        "on_strip": on_strip,
        **{name: np.where(on_strip, 0, values) for name, values in wires.items()},
        **{name: np.where(on_strip, values, 0) for name, values in strips.items()},
    }


def matrix(columns: dict[str, Array], names: tuple[str, ...]) -> Array:
    return np.stack([columns[name] for name in names], axis=1, dtype=np.float32)
