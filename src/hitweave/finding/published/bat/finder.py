"""The BAT Finder, in which one network groups strip points and wires, and the CAT Finder."""

import numpy as np

from hitweave.detectors.detector import Detector
from hitweave.events.collection import Array, Collection
from hitweave.events.events import Events
from hitweave.events.schema import SVD
from hitweave.finding.amplitudes import standard_amplitudes
from hitweave.finding.published.baseline.strips import add_strips
from hitweave.finding.published.bat.grouping import Cuts, condense
from hitweave.finding.published.bat.hits import STRIP_WEIGHT
from hitweave.finding.published.bat.inputs import NETWORK, features_of, graph_of
from hitweave.finding.published.design import Design
from hitweave.models.folder import Model

OUTPUTS = ("beta", "cluster", "momentum", "start", "charge")


class Bat:
    def __init__(self, model: Model) -> None:
        self.model, self.design = model, Design.of(model)
        self.cuts = Cuts(**model.card.networks[NETWORK].thresholds)

    def predict(self, events: Events, detector: Detector) -> Collection:
        """The hits that the network saw, with their `row` in `events.hits` and its outputs.

        `momentum` is in GeV and `start` in mm; `charge` is the probability of a positive one.
        """
        kind, preset = self.design.kind, self.design.preset
        self.model.require(features_of(kind, preset), detector)
        events = standard_amplitudes(events)
        graph = graph_of(events, detector, kind, self.model if preset == "shipped" else None)
        rows = graph.hits["row"]
        # One event a call, so that no result depends on the batch.
        filled = np.flatnonzero(graph.hits.counts).tolist()
        parts = [self.model.run(NETWORK, **graph.event(k).inputs()) for k in filled]
        none = [np.zeros(shape, np.float32) for shape in (0, (0, 3), (0, 3), (0, 3), 0)]
        outputs = map(np.concatenate, zip(*parts or [none], strict=True))
        weight = np.where(events.hits["subdetector"][rows] == SVD, STRIP_WEIGHT, 1)
        columns = {"row": rows, "weight": weight, **dict(zip(OUTPUTS, outputs, strict=True))}
        return Collection(graph.hits.offsets, columns)

    def find(self, events: Events, detector: Detector) -> Array:
        return labels_of(self.predict(events, detector), self.cuts, len(events.hits))


def labels_of(predicted: Collection, cuts: Cuts, n_hits: int) -> Array:
    """Each hit's track, counted from 0 in its event, or -1."""
    seed = condense(predicted, cuts)
    taken, seeds = seed >= 0, np.unique(seed[seed >= 0])
    track = (
        np.searchsorted(seeds, seed) - np.searchsorted(seeds, predicted.offsets)[predicted.group]
    )
    labels = np.full(n_hits, -1)
    labels[predicted["row"][taken]] = track[taken]
    return labels


class Cat(Bat):
    """The network groups wires, and the baseline's stages add the strips."""

    def find(self, events: Events, detector: Detector) -> Array:
        return add_strips(super().find(events, detector), events, detector)
