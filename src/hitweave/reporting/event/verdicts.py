"""Each track's and particle's verdict, from whichever matching `evaluate` would use."""

from dataclasses import dataclass, replace

import numpy as np

from hitweave.detectors.detector import Detector
from hitweave.evaluation.grades import events_with_tracks, has_particles
from hitweave.evaluation.majority import NOISE, match_majorities
from hitweave.evaluation.matching import CLONE as CLONED
from hitweave.evaluation.matching import MATCHED, hit_weights, match_tracks, pick
from hitweave.evaluation.pairing import match_particles
from hitweave.events.collection import Array, Collection, offsets_of
from hitweave.events.events import Events
from hitweave.events.tracked import as_tracked
from hitweave.pipeline.detector_kinds import kind_of

MARKS = ("ungraded", "matched", "not counted", "lost", "fake", "clone")
UNGRADED, GOOD, UNCOUNTED, LOST, FAKE, CLONE = range(6)  # the last three are faults


@dataclass(frozen=True)
class Verdicts:
    """Both tables have `id`, `row` (in the event's own table, or -1), `partner` and `mark`.

    A track's partner is the entry of the particle that gives it most hits, and a particle's is
    its matched track; -1 for none. In particle flow, candidates and targets stand in their places.
    """

    graded: bool
    found: Collection
    true: Collection
    hit_found: Array  # each hit's entry, or -1
    hit_true: Array
    hit_weight: Array  # what a hit counts for in the matching

    @property
    def faults(self) -> Array:
        """How many each event has."""
        found, true = (rows.take(rows["mark"] >= LOST).counts for rows in (self.found, self.true))
        return found + true


def is_tracked(events: Events) -> bool:
    return events.tracks is not None or bool(len(events_with_tracks(events)))


def judge(events: Events, detector: Detector) -> Verdicts:
    return judge_candidates(events) if has_particles(events) else judge_tracks(events, detector)


def candidates_of(events: Events) -> Collection | None:
    """Ours or, in a file that was not reconstructed, its own reference."""
    return events.flow.get("candidates", events.flow.get("reference"))


def judge_tracks(events: Events, detector: Detector) -> Verdicts:
    """Events without truth or without tracks are taken too, and nothing in them is graded."""
    hits = events.hits
    on_wires = kind_of(detector).matching == "wires"
    has_truth = "particle_id" in hits and not (on_wires and events.particles is None)
    graded = has_truth and is_tracked(events)
    blanks = {"track_id": np.full(len(hits), -1), "particle_id": np.full(len(hits), NOISE)}
    events = replace(events, hits=Collection(hits.offsets, {**blanks, **hits.columns}))
    verdicts = _by_weight(events) if on_wires and has_truth else _by_majority(events)
    if graded:
        return verdicts
    found, true = (
        rows.with_columns(mark=np.full(len(rows), UNGRADED))
        for rows in (verdicts.found, verdicts.true)
    )
    return replace(verdicts, graded=False, found=found, true=true)


def judge_candidates(events: Events) -> Verdicts:
    """A candidate's id is its row within the event, and a target's its `particle_number`."""
    candidates, targets = candidates_of(events), events.flow.get("targets")
    graded = candidates is not None and targets is not None
    none = Collection.empty(len(events), {"particle_number": np.int64})
    candidates, targets = (none if rows is None else rows for rows in (candidates, targets))
    tracked, row = as_tracked({**events.flow, "candidates": candidates})
    pairs = match_particles(tracked, targets) if graded else np.zeros((2, 0), np.int64)
    pairs = row[pairs[0]], pairs[1]

    def table(rows: Collection, ids: Array, own: Array, other: Array, fault: int) -> Collection:
        partner = np.full(len(rows), -1)
        partner[own] = other
        mark = np.where(partner >= 0, GOOD, fault if graded else UNGRADED)
        return _table(events, rows.group, ids, np.arange(len(rows)), partner, mark)

    found = table(candidates, candidates.place, pairs[0], pairs[1], FAKE)
    true = table(targets, targets["particle_number"], pairs[1], pairs[0], LOST)
    nothing = np.full(len(events.hits), -1)
    return Verdicts(graded, found, true, nothing, nothing, np.zeros(len(nothing), np.int64))


def _by_weight(events: Events) -> Verdicts:
    matching, truth = match_tracks(events), events.particles
    assert truth is not None
    tracks, particles = matching.tracks, matching.particles
    mark = np.select([tracks.verdict == MATCHED, tracks.verdict == CLONED], [GOOD, CLONE], FAKE)
    found = _table(events, tracks.event, tracks.track_id, tracks.row, tracks.particle, mark)
    findable = truth["primary"] & (particles.hit_weight > 0)
    mark = np.select([particles.track >= 0, findable], [GOOD, LOST], UNCOUNTED)
    rows = np.arange(len(truth))
    true = _table(events, truth.group, truth["particle_id"], rows, particles.track, mark)
    weight = hit_weights(events.hits["subdetector"])
    return Verdicts(True, found, true, matching.hit_track, matching.hit_particle, weight)


def _by_majority(events: Events) -> Verdicts:
    matching = match_majorities(events)
    tracks, particles = matching.tracks, matching.particles
    real = particles.particle_id != NOISE
    entry = np.where(real, np.cumsum(real) - 1, -1)
    choices = [~tracks.counted, tracks.matched, tracks.duplicate]
    mark = np.select(choices, [UNCOUNTED, GOOD, CLONE], FAKE)
    source = pick(entry, tracks.particle, -1)
    found = _table(events, tracks.event, tracks.track_id, tracks.row, source, mark)

    track = np.full(len(real), -1)
    track[tracks.particle[tracks.matched]] = np.flatnonzero(tracks.matched)
    mark = np.select([particles.double_majority, particles.counted], [GOOD, LOST], UNCOUNTED)
    true = _table(events, particles.event, particles.particle_id, particles.row, track, mark)
    hit_true, labelled = pick(entry, matching.hit_particle, -1), matching.hit_particle >= 0
    return Verdicts(True, found, true.take(real), matching.hit_track, hit_true, labelled * 1)


def _table(events: Events, event: Array, *columns: Array) -> Collection:
    offsets = offsets_of(np.bincount(event, minlength=len(events)))
    return Collection(offsets, dict(zip(("id", "row", "partner", "mark"), columns, strict=True)))


def column(table: Collection | None, entries: Collection, name: str) -> Array:
    """A quantity of each entry, from the event's own table; NaN where that has none."""
    if table is None or name not in table:
        return np.full(len(entries), np.nan)
    return pick(table[name], entries["row"], np.nan)


def pt_of(table: Collection | None, entries: Collection) -> Array:
    return np.hypot(column(table, entries, "px"), column(table, entries, "py"))
