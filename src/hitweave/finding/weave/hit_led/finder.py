"""weave: seed from the link network, follow with the Kalman filter, and resolve."""

from typing import NamedTuple

import numpy as np

from hitweave.detectors.detector import Detector
from hitweave.events.collection import Array
from hitweave.events.events import Events
from hitweave.finding.amplitudes import lacks_amplitudes, standard_amplitudes
from hitweave.finding.finder import Found
from hitweave.finding.weave.hit_led.ambiguity import FEATURES, rank, resolve, without_blobs
from hitweave.finding.weave.hit_led.candidates import find_candidates
from hitweave.finding.weave.hit_led.inward import follower_medium
from hitweave.finding.weave.hit_led.links import Links, score_links
from hitweave.finding.weave.hit_led.ranking import Evidence, gather_evidence
from hitweave.finding.weave.hit_led.settings import Rules
from hitweave.fitting.measurements import measurements_of
from hitweave.fitting.medium import medium_of
from hitweave.models.folder import Model
from hitweave.physics.units import PION_MASS

_LEAST_SIGNAL = 0.01
_RULES = Rules()


class Proposals(NamedTuple):
    """Candidates by event, best first, before the ranker has seen them."""

    offsets: Array
    candidates: Array
    steps: Array
    evidence: Evidence


def propose(
    events: Events, detector: Detector, links: Links, labels: Array | None = None
) -> Proposals:
    """With `labels`, a seed grows only within one of their groups."""
    hits, every_event = events.hits, np.arange(len(events) + 1)
    measurements = measurements_of(events, detector)
    belief = np.log(
        links.signal, out=np.full(len(hits), -np.inf), where=links.signal > _LEAST_SIGNAL
    )
    first, second, score = links.first, links.second, links.score
    if labels is not None:
        grouped = (labels[first] == labels[second]) & (labels[first] >= 0)
        first, second, score = first[grouped], second[grouped], score[grouped]
    medium = follower_medium(medium_of(detector, PION_MASS))
    linked = (first, second, score, np.searchsorted(hits.group[first], every_event))
    candidates, steps = find_candidates(measurements, hits.offsets, belief, *linked, medium, _RULES)
    evidence = gather_evidence(candidates, steps, measurements, hits["adc"], links, medium.field)
    offsets = np.searchsorted(candidates["event"], every_event)
    return Proposals(offsets, candidates, steps, evidence)


class Weave:
    def __init__(self, model: Model) -> None:
        self.model = model

    def find(self, events: Events, detector: Detector) -> Found:
        return self.refine(events, detector, None)

    def refine(self, events: Events, detector: Detector, labels: Array | None) -> Found:
        self.model.require(FEATURES, detector)
        events = standard_amplitudes(events)
        links = score_links(events, detector, self.model)
        offsets, candidates, steps, evidence = propose(events, detector, links, labels)
        verdicts = rank(evidence, offsets, self.model)
        verdicts = without_blobs(verdicts, candidates, evidence, lacks_amplitudes(events.hits))
        thresholds = self.model.card.networks["ranker"].thresholds
        return resolve(candidates, steps, offsets, evidence.rivals, verdicts, thresholds)
