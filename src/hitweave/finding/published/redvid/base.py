"""What the learned finders share. Each event goes through the networks alone."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

import numpy as np

from hitweave.detectors.detector import Detector
from hitweave.errors import InputError
from hitweave.events.collection import Array, Collection
from hitweave.events.events import Events
from hitweave.finding.published.design import Design
from hitweave.finding.published.redvid.known import KnownInputs
from hitweave.models.card import Features
from hitweave.models.folder import Model

Thresholds = Mapping[str, float]
_MOST_IN_REGIONS = 150_000  # hits of an event: the search for neighbours is quadratic


class LearnedFinder(ABC):
    """`infer` runs the networks and `label` applies the thresholds, so that tuning is cheap."""

    most_hits = 4096  # of an event: attention over all pairs then takes about a gigabyte

    def __init__(self, model: Model, known: KnownInputs | None = None) -> None:
        self.model, self.design = model, Design.of(model)
        self.known = known
        entries = model.card.networks.values()
        self.thresholds = {k: value for entry in entries for k, value in entry.thresholds.items()}

    @classmethod
    @abstractmethod
    def features(cls, design: Design) -> dict[str, Features]:
        """The inputs of each network. The first network's entry in the card holds the figures."""

    @abstractmethod
    def infer(self, hits: Collection, detector: Detector) -> Any:
        """What the networks make of one event, which has hits, in measured order."""

    @abstractmethod
    def label(self, inferred: Any, thresholds: Thresholds) -> Array:
        """A track number for each of that event's hits, or -1."""

    def find(self, events: Events, detector: Detector) -> Array:
        return self.labels(self.each(events.hits, detector), self.thresholds)

    def each(self, hits: Collection, detector: Detector) -> Iterator[Any]:
        """`infer` for each event that has hits."""
        self.model.require(self.features(self.design), detector)
        self.check_size(hits, self.design)
        filled = np.flatnonzero(hits.counts).tolist()
        return (self.infer(hits.slice(k, k + 1), detector) for k in filled)

    @classmethod
    def check_size(cls, hits: Collection, design: Design) -> None:
        limit = _MOST_IN_REGIONS if design.uses_triplets else cls.most_hits
        if (most := hits.counts.max(initial=0)) > limit:
            raise InputError(
                f"An event has {most:,} hits, and {design.kind} takes at most {limit:,};"
                " weave takes larger events."
            )

    def labels(self, inferred: Iterable[Any], thresholds: Thresholds) -> Array:
        parts = [self.label(event, thresholds) for event in inferred]
        return np.concatenate([np.zeros(0, np.int64), *parts])
