"""A network's inputs: raw hits for the `paper` preset, and linked segments for the shipped one."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple, Self

import numpy as np

from hitweave.detectors.detector import Detector
from hitweave.errors import InputError
from hitweave.events.collection import Array, Collection, offsets_of
from hitweave.events.events import Events
from hitweave.finding.published.bat import segments as runs
from hitweave.finding.published.bat.hits import (
    BAT_FEATURES,
    CAT_FEATURES,
    STRIP_WEIGHT,
    hit_columns,
    matrix,
    visible,
)
from hitweave.finding.published.bat.tracks import FEATURES as TRACK_FEATURES
from hitweave.finding.published.bat.tracks import places_of
from hitweave.finding.weave.hit_led.features import make_nodes
from hitweave.finding.weave.hit_led.links import Links, score_links
from hitweave.models.card import Features
from hitweave.models.folder import Model

NETWORK = "gravnet"
MAX_HITS = 8192  # of an event in the network, whose neighbour search compares all pairs
_LEAST_SIGNAL = 0.15
_CUTS = {"loose": 0.4, "tight": 0.85}  # on the links of a piece

HIT_FEATURES = (*BAT_FEATURES[2:], "radius", "drift", "charge", "signal", "along", "across")
SEGMENT_FEATURES = (
    *("size", "length", "radius", "sin", "cos", "width", "curvature", "polar", "dip", "stereo"),
    *[f"{cut}_{name}" for cut in _CUTS for name in ("size", "outward")],
    "crowd",
)
SHAPE = (
    "x",
    "y",
    "tx",
    "ty",
    "back",
    "front",
    "bend",
    "stereo",
    "superlayer",
    "loose_x",
    "loose_y",
)
_HIT_INPUTS = ("hits", "position", "segment")


def features_of(kind: str, preset: str) -> dict[str, Features]:
    if preset == "shipped":
        names = {"hits": HIT_FEATURES, "segments": SEGMENT_FEATURES, "shape": SHAPE}
        return {NETWORK: Features(version=1, names=names), **TRACK_FEATURES}
    raw = BAT_FEATURES if kind == "bat" else CAT_FEATURES
    return {NETWORK: Features(version=1, names={"hits": raw})}


class Graph(NamedTuple):
    """Indices count within an event. `hits["row"]` is the row in the events that it came from."""

    hits: Collection
    segments: Collection

    def event(self, index: int) -> Self:
        return type(self)(*(part.slice(index, index + 1) for part in self))

    @classmethod
    def concatenate(cls, graphs: Sequence[Self]) -> Self:
        return cls(*(Collection.concatenate(parts) for parts in zip(*graphs, strict=True)))

    def inputs(self) -> dict[str, Array]:
        """The network's arguments, with indices that count through all events."""
        hits, segments = self
        inputs = {name: hits[name] for name in _HIT_INPUTS if name in hits} | dict(segments.columns)
        if segments.columns:
            inputs["segment"] = hits["segment"] + segments.offsets[hits.group]
            inputs["members"] = segments["members"] + hits.offsets[segments.group, None]
            inputs["linked"] = segments["linked"] + segments.offsets[segments.group, None]
        return inputs


def graph_of(events: Events, detector: Detector, kind: str, stem: Model | None) -> Graph:
    """`stem` holds weave's link networks; the `paper` preset has none."""
    events, rows = visible(events, kind)
    links = None if stem is None else score_links(events, detector, stem)
    kept = np.arange(len(rows)) if links is None else np.flatnonzero(links.signal > _LEAST_SIGNAL)
    hits, nodes = events.hits.take(kept), make_nodes(events, detector)[kept]
    if (most := hits.counts.max(initial=0)) > MAX_HITS:
        raise InputError(
            f"An event has {most:,} hits for the neighbour search of {kind}, "
            f"whose limit is {MAX_HITS:,}."
        )
    columns = hit_columns(hits, events.t0, nodes, detector)
    weight = np.where(columns["on_strip"], STRIP_WEIGHT, 1)
    own = Collection(hits.offsets, {"row": rows[kept], "weight": weight})
    own = own.with_columns(level=nodes["level"].copy())
    if links is None:
        raw = matrix(columns, features_of(kind, "paper")[NETWORK].names["hits"])
        return Graph(own.with_columns(hits=raw), Collection(np.zeros_like(own.offsets), {}))
    own = own.with_columns(place=places_of(replace(events, hits=hits), nodes, detector))
    return _segmented(own, columns, nodes, _among(links, kept))


def _among(links: Links, kept: Array) -> Links:
    place = np.full(len(links.signal), -1)
    place[kept] = np.arange(len(kept))
    first, second = place[links.first], place[links.second]
    both = (first >= 0) & (second >= 0)
    return Links(links.signal[kept], first[both], second[both], links.score[both])


def _segmented(hits: Collection, columns: dict[str, Array], nodes: Array, links: Links) -> Graph:
    superlayer = 8 * columns["superlayer"] - columns["on_strip"]
    segment = runs.segments_of(links, superlayer)
    members = runs.members_of(segment)
    head = members[:, 0]
    event = hits.group[head]
    offsets = offsets_of(np.bincount(event, minlength=len(hits.counts)))
    shape = runs.shapes_of(nodes, members)
    shape |= {"stereo": np.sign(nodes["twist"][head]), "superlayer": superlayer[head]}
    features = _segment_columns(shape) | {"crowd": np.log(np.diff(offsets)[event] / 50)}

    pieces = []
    for name, cut in _CUTS.items():
        piece = runs.pieces_of(links, cut)
        pieces.append(piece[head])
        size = np.bincount(piece)[piece[head]]
        x, y, r = (np.bincount(piece, nodes[k])[piece[head]] / size for k in ("x", "y", "radius"))
        shape |= {f"{name}_x": x, f"{name}_y": y}
        features[f"{name}_size"] = np.log(size / 15)
        features[f"{name}_outward"] = np.arcsinh((np.hypot(shape["x"], shape["y"]) - r) / 100)

    linked, strength = runs.linked_segments(links, segment, len(head))
    segments = {
        "segments": matrix(features, SEGMENT_FEATURES),
        "shape": matrix(shape, SHAPE),
        "code": runs.place_code(shape["x"], shape["y"], shape["z"]),
        # Padding repeats a member, which the maximum ignores and `share` takes out of the mean.
        "members": np.where(members >= 0, members, head[:, None]) - hits.offsets[event, None],
        "share": ((members >= 0) / shape["size"][:, None]).astype(np.float32),
        "linked": np.maximum(linked - offsets[event, None], 0),
        "strength": strength,
        "pieces": np.stack(pieces, axis=1, dtype=np.int64),
    }
    dx, dy = (nodes[axis] - shape[axis][segment] for axis in "xy")
    tx, ty = shape["tx"][segment], shape["ty"][segment]
    columns = columns | {
        "radius": nodes["radius"] / 300 - 2,
        "drift": 4 * nodes["drift"] / np.maximum(nodes["cell"], 1),
        "charge": nodes["charge"],
        "signal": runs.log_odds(links.signal) / 3 - 1,
        "along": np.arcsinh((dx * tx + dy * ty) / 30),
        "across": np.arcsinh((dy * tx - dx * ty) / 5),
    }
    hits = hits.with_columns(
        hits=matrix(columns, HIT_FEATURES),
        position=matrix(columns, ("x", "y", "z")),
        segment=segment - offsets[hits.group],
        quality=matrix(columns, ("signal", "time", "charge")),
    )
    return Graph(hits, Collection(offsets, segments))


def _segment_columns(shape: dict[str, Array]) -> dict[str, Array]:
    x, y, tx, ty = (shape[name] for name in ("x", "y", "tx", "ty"))
    radius = np.maximum(np.hypot(x, y), 1)
    return {
        "size": shape["size"] / 3 - 1.5,
        "length": (shape["front"] - shape["back"]) / 50 - 1,
        "radius": radius / 300 - 2,
        "sin": 2 * (x * ty - y * tx) / radius,
        "cos": 3 * (x * tx + y * ty) / radius - 2,
        "width": np.arcsinh(shape["width"] / 2) - 1,
        "curvature": np.arcsinh(shape["bend"] * 2000),
        "polar": np.arcsinh(shape["z"] / radius),
        "dip": np.arcsinh(shape["dip"]),
        "stereo": shape["stereo"],
    }
