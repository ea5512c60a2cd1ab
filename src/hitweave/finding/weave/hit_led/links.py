"""Score hits and links: a filter drops sure background, and the link network judges the rest."""

from itertools import pairwise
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
from hitweave.jit.kernel import kernel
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
    logits = np.full(len(nodes), -np.inf, np.float32)
    first, second, link_logits = [np.zeros(0, np.int32)], [np.zeros(0, np.int32)], [logits[:0]]
    # One event a call: its rounding cannot depend on the batch, and it stays in the CPU's cache.
    for start, stop in pairwise(events.hits.offsets.tolist()):
        own, offsets = nodes[start:stop], np.array([0, stop - start])
        inputs = hit_inputs(own, offsets, detector.wire_layers)
        logit, state = model.run("filter", wires=inputs.wires, strips=inputs.strips)
        passed, kept = survivors(logit, inputs.rows, keep)
        graph = build_graph(own, offsets, inputs.slots, kept)
        hit_logit, link_logit = model.run("links", state=state.take(passed, 0), **graph._asdict())
        logit[passed] = hit_logit
        logits[start:stop][inputs.rows] = logit
        rows = kept + start
        first.append(rows.take(graph.first))
        second.append(rows.take(graph.second))
        link_logits.append(link_logit)
    signal = np.where(logits == -np.inf, 0, expit(logits))
    inner, outer = (np.concatenate(rows, dtype=np.int32) for rows in (first, second))
    return Links(signal, inner, outer, expit(np.concatenate(link_logits)))


@kernel
def survivors(logit: Array, rows: Array, keep: float) -> tuple[Array, Array]:
    """The filter's outputs with a probability of `keep` or more, and their hits, which rise."""
    least, n_hits = np.log(keep / (1 - keep)), 0
    for row in rows:
        n_hits = max(n_hits, row + 1)
    output_of = np.full(n_hits, -1)
    for k in range(len(rows)):
        output_of[rows[k]] = k if logit[k] >= least else -1
    passed, kept, n = np.empty(n_hits, np.int64), np.empty(n_hits, np.int64), 0
    for row in range(n_hits):
        passed[n], kept[n] = output_of[row], row
        n += output_of[row] >= 0
    return passed[:n], kept[:n]
