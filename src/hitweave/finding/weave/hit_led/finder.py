"""weave: seed from the link network, follow with the CKF, rank, and resolve ambiguities."""

from typing import NamedTuple

import numpy as np
from pydantic import TypeAdapter, ValidationError

from hitweave.detectors.detector import Detector
from hitweave.detectors.settings import first_fault
from hitweave.errors import InputError
from hitweave.events.collection import Array
from hitweave.events.events import Events
from hitweave.finding.amplitudes import lacks_amplitudes, standard_amplitudes
from hitweave.finding.finder import Found
from hitweave.finding.weave.hit_led.ambiguity import (
    select_tracks,
    with_through_going,
    without_blobs,
)
from hitweave.finding.weave.hit_led.candidates import ckf_medium, find_candidates
from hitweave.finding.weave.hit_led.links import Links, score_links
from hitweave.finding.weave.hit_led.ranking import FEATURES, RankerInputs, rank, ranker_inputs
from hitweave.finding.weave.hit_led.settings import CkfSettings
from hitweave.fitting.measurements import measurements_of
from hitweave.fitting.medium import medium_of
from hitweave.models.folder import CARD, Model
from hitweave.physics.units import PION_MASS

_MIN_SIGNAL = 0.01  # the signal probability below which a hit is not offered to the CKF


class Proposals(NamedTuple):
    """Candidates by event, best first, before the ranker has seen them."""

    offsets: Array
    candidates: Array
    steps: Array
    inputs: RankerInputs


def propose(
    events: Events,
    detector: Detector,
    links: Links,
    settings: CkfSettings,
    labels: Array | None = None,
) -> Proposals:
    """With `labels`, a seed grows only within one of their groups."""
    hits, every_event = events.hits, np.arange(len(events) + 1)
    measurements = measurements_of(events, detector)
    log_signal = np.log(
        links.signal, out=np.full(len(hits), -np.inf), where=links.signal > _MIN_SIGNAL
    )
    first, second, score = links.first, links.second, links.score
    if labels is not None:
        grouped = (labels[first] == labels[second]) & (labels[first] >= 0)
        first, second, score = first[grouped], second[grouped], score[grouped]
    medium = ckf_medium(medium_of(detector, PION_MASS))
    linked = (first, second, score, np.searchsorted(hits.group[first], every_event))
    candidates, steps = find_candidates(
        measurements, hits.offsets, log_signal, *linked, medium, settings
    )
    inputs = ranker_inputs(candidates, steps, measurements, hits["adc"], links, medium.field)
    offsets = np.searchsorted(candidates["event"], every_event)
    return Proposals(offsets, candidates, steps, inputs)


class Weave:
    def __init__(self, model: Model) -> None:
        self.model, self.settings = model, CkfSettings()
        if model.card.ckf:
            try:
                self.settings = TypeAdapter(CkfSettings).validate_python(model.card.ckf)
            except ValidationError as error:
                raise InputError(f"{model.folder / CARD}: {first_fault(error, 'ckf')}.") from None

    def find(self, events: Events, detector: Detector) -> Found:
        return self.refine(events, detector, None)

    def refine(self, events: Events, detector: Detector, labels: Array | None) -> Found:
        self.model.require(FEATURES, detector)
        events = standard_amplitudes(events)
        links = score_links(events, detector, self.model)
        offsets, candidates, steps, inputs = propose(events, detector, links, self.settings, labels)
        ranking = rank(inputs, offsets, self.model)
        ranking = without_blobs(ranking, candidates, inputs, lacks_amplitudes(events.hits))
        outermost = float(np.hypot(detector.wires["x"], detector.wires["y"]).max(initial=0))
        ranking = with_through_going(ranking, candidates, outermost, float(detector.field[2]))
        thresholds = self.model.card.networks["ranker"].thresholds
        return select_tracks(candidates, steps, offsets, inputs.rivals, ranking, thresholds)
