"""EncCla's own figure: how often it puts a hit in the class of its particle's true parameters."""

from dataclasses import replace

import numpy as np

from hitweave.detectors.detector import Detector
from hitweave.errors import InputError
from hitweave.evaluation.majority import match_majorities
from hitweave.evaluation.tallies import Rate
from hitweave.events.events import Events
from hitweave.events.indexing import pick
from hitweave.events.order import measured_order
from hitweave.events.schema import OBSERVED
from hitweave.finding.published.redvid.enccla import EncCla, bins_of, classes_of
from hitweave.finding.published.redvid.parameters import true_parameters


def class_accuracy(finder: EncCla, events: Events, detector: Detector) -> Rate:
    """Out of the hits of particles. Noise has no class."""
    if events.particles is None:
        raise InputError(f"{events.source} has no track parameters, which give the true classes.")
    hits = events.hits.take(measured_order(events.hits))
    inferred = list(finder.each(hits.only(list(OBSERVED)), detector))
    if not inferred:
        return Rate.of(0, 0)
    unmatched = hits.with_columns(track_id=np.full(len(hits), -1))
    matching = match_majorities(replace(events, hits=unmatched, tracks=None, track_hits=None))
    row = pick(matching.particles.row, matching.hit_particle, -1)
    known, edges = row >= 0, inferred[0].edges
    true = classes_of(bins_of(true_parameters(events.particles, detector), edges), edges)
    given = np.concatenate([event.classes for event in inferred])
    return Rate.of_flags(given[known] == true[row[known]])
