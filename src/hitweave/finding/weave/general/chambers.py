"""Find the tracks of a chamber, and join them to those of the sensors around it."""

import math

import numpy as np

from hitweave.detectors.detector import Detector
from hitweave.events.collection import Array, Collection, offsets_of
from hitweave.finding.ambiguity import Selection, resolve_ambiguities
from hitweave.finding.weave.general.attaching import with_sensors
from hitweave.finding.weave.general.candidates import Candidates
from hitweave.finding.weave.general.direction import orient
from hitweave.finding.weave.general.selection import joined
from hitweave.finding.weave.general.source import WIDEST_SOURCE, Source
from hitweave.finding.weave.general.surroundings import EventHits
from hitweave.finding.weave.wire_seeds.finder import SIGNALS, Search, search_of
from hitweave.finding.weave.wire_seeds.first_guess import first_guess
from hitweave.finding.weave.wire_seeds.joining import leaders_of
from hitweave.finding.weave.wire_seeds.refitting import ends_of
from hitweave.finding.weave.wire_seeds.selection import FEWEST_HITS, WireTracks
from hitweave.fitting.paths import STEP
from hitweave.propagation.medium import Medium

_LEFT_OVER = Selection(
    0.45, 3
)  # what a track of sensors must keep, after the chamber's took theirs


class Chambers:
    """The wires of one batch."""

    def __init__(
        self, measurements: Array, hits: Collection, detector: Detector, medium: Medium
    ) -> None:
        self.medium, self.starts, self.calibration = (
            medium,
            hits.offsets,
            detector.calibration.chamber,
        )
        rows = np.flatnonzero(measurements["on_wire"] & (measurements["n_rows"] > 0))
        self.rows, self.offsets = rows, np.searchsorted(rows, hits.offsets)
        if self.calibration:
            columns = {name: hits[name][rows] for name in SIGNALS if name in hits}
            self.search = search_of(
                measurements[rows], columns, self.calibration, medium.field, medium.frame
            )

    def leads(self, k: int) -> bool:
        """Whether event `k`'s wires are searched here, and not by the tracks from sensors."""
        n_wires, n_hits = (ends[k + 1] - ends[k] for ends in (self.offsets, self.starts))
        return bool(n_wires >= FEWEST_HITS and (self.calibration or n_wires == n_hits))

    def completed(self, tracks: Candidates, event: EventHits, k: int, source: Source) -> Candidates:
        """All tracks of event `k`, from those of its sensors, which are in order of flight."""
        own = slice(*self.offsets[k : k + 2])
        rows = self.rows[own] - self.starts[k]
        search = self._search(event.hits[rows]) if not self.calibration else self.search.of(own)
        leaving = self._leaving(tracks, search.wires)
        found = search.tracks(tracks.steps["helix"][leaving[leaving >= 0]])
        new = _candidates(found, rows)
        if self.calibration and not self.calibration.from_outside and math.isinf(source.width):
            orient(new, event, source._replace(width=WIDEST_SOURCE), self.medium)
        else:
            orient(new, event, source, self.medium)
        if len(rows) < len(event.hits):
            new = self._with_sensors(new, event, search, rows, source)

        links = np.full(len(tracks.scores), -1)
        links[leaving >= 0] = found.reached
        owner = np.full(len(event.hits), -1)
        owner[new.steps["hit"]] = 0
        order = np.arange(len(links))
        kept = resolve_ambiguities(order, tracks.offsets, tracks.steps, owner, _LEFT_OVER)
        rest = Candidates(offsets_of(kept.n_hits), kept.steps, tracks.scores[kept.accepted])
        links = np.concatenate([found.continues, links[kept.accepted]])
        return self._whole(joined([new, rest]), np.where(links < 0, -1, rows[links]), event.hits)

    def _search(self, wires: Array) -> Search:
        """With constants from one event alone, so that the batches do not matter."""
        field, frame = self.medium.field, self.medium.frame
        return search_of(wires, {}, first_guess(wires, frame), field, frame)

    def _leaving(self, tracks: Candidates, wires: Array) -> Array:
        """Each track's last step before it is as far from the source as any wire, or -1."""
        if not len(tracks.scores):
            return np.zeros(0, np.int64)
        nearest = np.linalg.norm(np.cross(wires["origin"] - self.medium.source, wires["u"]), axis=1)
        distance = np.linalg.norm(tracks.steps["helix"][:, :3] - self.medium.source, axis=1)
        beyond = np.append(np.flatnonzero(distance > nearest.min()), len(distance))
        starts, stops = tracks.offsets[:-1], tracks.offsets[1:]
        last = np.minimum(beyond[np.searchsorted(beyond, starts)], stops) - 1
        return np.where(last < starts, -1, last)

    def _with_sensors(
        self, tracks: Candidates, event: EventHits, search: Search, rows: Array, source: Source
    ) -> Candidates:
        steps = tracks.steps.copy()
        steps["hit"] = np.searchsorted(rows, steps["hit"])
        ends = ends_of(steps, tracks.offsets, search.wires, search.chamber)
        # A search ends where it leaves the tree's outermost box, and these start among the wires.
        bounds, points = event.tree.nodes[:1], steps["helix"][:, :3]
        if len(bounds) == 0 or len(points) == 0:
            return tracks
        bounds["low"] = np.fmin(bounds["low"], points.min(axis=0))
        bounds["high"] = np.fmax(bounds["high"], points.max(axis=0))
        return with_sensors(tracks, ends, event, source, self.medium)

    def _whole(self, tracks: Candidates, continues: Array, hits: Array) -> Candidates:
        """Join the pieces of each particle."""
        leader = leaders_of(*tracks, continues, hits, self.medium.source, self.medium.field)
        leads = leader == np.arange(len(leader))
        if leads.all():
            return tracks
        track = np.repeat(np.arange(len(leader)), np.diff(tracks.offsets))
        tracks.steps["reached"] &= leads[track]
        order = np.lexsort((~leads[track], leader[track]))
        counts, scores = np.bincount(leader[track]), np.bincount(leader, tracks.scores)
        chosen = np.flatnonzero(leads)
        return Candidates(offsets_of(counts[chosen]), tracks.steps[order], scores[chosen])


def _candidates(found: WireTracks, rows: Array) -> Candidates:
    steps = np.zeros(len(found.steps), STEP)
    for name in ("side", "arc", "gain", "helix"):
        steps[name] = found.steps[name]
    steps["hit"], steps["trusted"] = rows[found.steps["hit"]], found.steps["side"] != 0
    steps["reached"] = True
    return Candidates(found.offsets, steps, found.scores)
