"""Score hits and links: a filter drops sure background, and the link network judges the rest."""

from typing import NamedTuple

import numpy as np

from hitweave.detectors.detector import Detector
from hitweave.events.collection import Array
from hitweave.events.events import Events
from hitweave.finding.network_io import expit
from hitweave.finding.weave.hit_led.features import (
    STRIP_FEATURES,
    WIRE_FEATURES,
    hit_inputs,
    make_nodes,
)
from hitweave.finding.weave.hit_led.graph import LINK_FEATURES, build_graph
from hitweave.models.card import Features
from hitweave.models.folder import Model

# Raise a version when a feature keeps its name but changes its meaning.
FEATURES = {
    "filter": Features(version=2, names={"wires": WIRE_FEATURES, "strips": STRIP_FEATURES}),
    "links": Features(version=2, names={"links": LINK_FEATURES}),
}


class Links(NamedTuple):
    signal: Array  # by hit: the probability that a tracked particle made it; 0 for a pixel
    first: Array  # by link, sorted by event: rows of the batch, the inner layer first
    second: Array
    score: Array  # the probability that one particle made both hits, on the same turn


def score_links(events: Events, detector: Detector, model: Model) -> Links:
    """Score hits that come in `measured_order`. Those below the model's `keep` get no links."""
    model.require(FEATURES, detector)
    keep = model.card.networks["filter"].thresholds["keep"]
    nodes = make_nodes(events, detector)
    signal = np.zeros(len(nodes), np.float32)
    first, second, score = [np.zeros(0, np.int32)], [np.zeros(0, np.int32)], [signal[:0]]
    # One event a call: its rounding cannot depend on the batch, and it stays in the CPU's cache.
    for start, stop in zip(events.hits.offsets[:-1], events.hits.offsets[1:], strict=True):
        own, offsets = nodes[start:stop], np.array([0, stop - start])
        inputs = hit_inputs(own, offsets, detector.wire_layers)
        logit, state = model.run("filter", wires=inputs.wires, strips=inputs.strips)
        signal[start + inputs.rows] = probability = expit(logit)
        passed = survivors(probability, inputs.rows, keep)
        kept = inputs.rows[passed]
        graph = build_graph(own, offsets, inputs.slots, kept)
        hit_logit, link_logit = model.run("links", state=state.take(passed, 0), **graph._asdict())
        rows = (start + kept).astype(np.int32)
        signal[rows] = expit(hit_logit)
        first.append(rows.take(graph.first))
        second.append(rows.take(graph.second))
        score.append(expit(link_logit))
    return Links(signal, np.concatenate(first), np.concatenate(second), np.concatenate(score))


def survivors(probability: Array, rows: Array, keep: float) -> Array:
    """The filter's outputs that pass, in the order of their hits."""
    passed = np.flatnonzero(probability >= keep)
    return passed[np.argsort(rows[passed], kind="stable")]
