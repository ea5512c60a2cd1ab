"""The staged baseline: hit cuts, segments, a Legendre search, stereo hits, then the strips."""

import numpy as np

from hitweave.detectors.detector import Detector
from hitweave.detectors.requirements import require_wires
from hitweave.errors import InputError
from hitweave.events.collection import Array
from hitweave.events.events import Events
from hitweave.finding.amplitudes import standard_amplitudes
from hitweave.finding.published.baseline.cuts import good_wires
from hitweave.finding.published.baseline.legendre import legendre_search
from hitweave.finding.published.baseline.segments import find_segments
from hitweave.finding.published.baseline.strips import add_strips
from hitweave.finding.weave.hit_led.candidates import ckf_medium, find_candidates
from hitweave.finding.weave.hit_led.settings import CkfSettings
from hitweave.fitting.measurements import measurements_of
from hitweave.fitting.medium import medium_of
from hitweave.physics.units import PION_MASS

NAME = "baseline"
MOST_WIRES = 20_000  # hits in an event, after the cuts
_SETTINGS = CkfSettings(min_score=25.0)
_ON_SEGMENT, _ALONE = -0.1, -1.5  # the log of the probability that a particle made such a hit


class Baseline:
    def __init__(self, detector: Detector) -> None:
        require_wires(detector, f"The {NAME}")

    def find(self, events: Events, detector: Detector) -> Array:
        events = standard_amplitudes(events)
        return add_strips(wire_tracks(events, detector), events, detector)


def wire_tracks(events: Events, detector: Detector) -> Array:
    """Each hit's track in the chamber, or -1."""
    hits, medium = events.hits, medium_of(detector, PION_MASS)
    rows = np.flatnonzero(good_wires(events, detector))
    offsets = np.searchsorted(rows, hits.offsets)
    if np.diff(offsets).max(initial=0) > MOST_WIRES:
        raise InputError(f"The {NAME} takes up to {MOST_WIRES:,} wire hits in time an event.")
    wires = measurements_of(events, detector)[rows]
    circles = find_segments(wires, offsets, medium)

    is_axial = detector.wire_layers["twist"][hits["layer"][rows]] == 0
    axial = np.flatnonzero(is_axial & (circles["side"] != 0))
    votes = np.zeros(len(rows))
    votes[axial] = legendre_search(circles[axial], np.searchsorted(axial, offsets))

    # The segments that the search took are the seeds. Following them gathers the stereo hits.
    previous = circles["previous"]
    second = np.flatnonzero((previous >= 0) & (votes > 0) & (votes[previous] > 0))
    score = (1 - 3 / votes[second]).astype(np.float32)
    links = (previous[second].astype(np.int32), second.astype(np.int32), score)
    log_signal = np.where(circles["side"] != 0, _ON_SEGMENT, _ALONE)
    candidates, steps = find_candidates(
        wires, offsets, log_signal, *links, np.searchsorted(second, offsets),
        ckf_medium(medium), _SETTINGS,
    )  # fmt: skip
    labels, place = np.full(len(hits), -1), np.arange(len(candidates))
    number = place - np.searchsorted(candidates["event"], candidates["event"])
    labels[rows[steps["hit"]]] = np.repeat(number, candidates["stop"] - candidates["start"])
    return labels
