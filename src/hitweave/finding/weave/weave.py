"""weave: seed from the link network, follow with the Kalman filter, and resolve."""

import numpy as np

from hitweave.detectors.detector import Detector
from hitweave.events.collection import Array, offsets_of
from hitweave.events.events import Events
from hitweave.finding.candidates import find_candidates
from hitweave.finding.finder import Found
from hitweave.finding.rules import Rules
from hitweave.finding.weave.links import Links, score_links
from hitweave.fitting.measurements import measurements_of
from hitweave.fitting.medium import medium_of
from hitweave.models.folder import Model
from hitweave.physics.units import PION_MASS

_LEAST_SIGNAL = 0.01
_LOSS_DOUBT = 0.7  # the follower takes every track for a pion


def propose(
    events: Events, detector: Detector, measurements: Array, links: Links, rules: Rules
) -> tuple[Array, Array]:
    """Candidates and their steps."""
    belief = np.full(len(links.signal), -np.inf)
    np.log(links.signal, out=belief, where=links.signal > _LEAST_SIGNAL)
    offsets = events.hits.offsets
    link_offsets = np.searchsorted(events.hits.group[links.first], np.arange(len(offsets)))
    medium = medium_of(detector, PION_MASS)._replace(loss_doubt=_LOSS_DOUBT)
    return find_candidates(
        measurements, offsets, belief, links.first, links.second, links.score, link_offsets, medium, rules
    )


class Weave:
    def __init__(self, model: Model) -> None:
        self.model = model

    def find(self, events: Events, detector: Detector) -> Found:
        links = score_links(events, detector, self.model)
        measurements = measurements_of(events, detector)
        candidates, steps = propose(events, detector, measurements, links, Rules())
        offsets = offsets_of(np.bincount(candidates["event"], minlength=len(events)))
        track_id = np.arange(len(candidates)) - offsets[candidates["event"]]
        return Found(offsets, track_id, np.append(candidates["start"], len(steps)), steps)
