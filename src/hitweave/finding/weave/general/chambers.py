"""Find the tracks of a chamber, and join them to those of the sensors around it."""

import numpy as np

from hitweave.detectors.detector import Detector
from hitweave.events.collection import Array, Collection, offsets_of
from hitweave.events.indexing import ranges
from hitweave.events.schema import FITTED
from hitweave.finding.ambiguity import Selection, resolve_ambiguities
from hitweave.finding.weave.general.attaching import with_sensors
from hitweave.finding.weave.general.candidates import Candidates
from hitweave.finding.weave.general.direction import orient
from hitweave.finding.weave.general.selection import joined
from hitweave.finding.weave.general.source import WIDEST_SOURCE, Source
from hitweave.finding.weave.general.surroundings import EventHits
from hitweave.finding.weave.wire_seeds.finder import SIGNALS, Search, search_of
from hitweave.finding.weave.wire_seeds.first_guess import first_guess
from hitweave.finding.weave.wire_seeds.joining import DROPPED, leaders_of
from hitweave.finding.weave.wire_seeds.refitting import END, ends_of
from hitweave.finding.weave.wire_seeds.selection import FEWEST_HITS, WireTracks
from hitweave.fitting.helix_fit import fit_paths
from hitweave.fitting.paths import STEP
from hitweave.propagation.medium import Medium

_SQUARE = 0.01  # radians by which two views may miss a right angle
_FEWEST_IN_A_VIEW = 4
_LEAST_WITHOUT_WIRES = 8.0
_CAUTION = 3.0  # on the covariance with which a track leaves the sensors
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
        self.is_round = bool(self.calibration and self.calibration.layers == "radius")
        if self.calibration:
            columns = {name: hits[name] for name in SIGNALS if name in hits}
            self.search = search_of(
                measurements, columns, self.calibration, medium.field, medium.frame
            )

    def leads(self, k: int) -> bool:
        """Whether event `k`'s wires are searched here, and not by the tracks from sensors."""
        n_wires, n_hits = (ends[k + 1] - ends[k] for ends in (self.offsets, self.starts))
        return bool(n_wires >= FEWEST_HITS and (self.calibration or n_wires == n_hits))

    def completed(self, tracks: Candidates, event: EventHits, k: int, source: Source) -> Candidates:
        """All tracks of event `k`, from those of its sensors, which are in order of flight."""
        own = slice(*self.offsets[k : k + 2])
        rows = self.rows[own] - self.starts[k]
        search = (
            self._search(event.hits[rows])
            if not self.calibration
            else self.search.of(self.rows[own])
        )
        inner = self._before_wires(tracks, search.wires)
        arriving, arrivals = self._arrivals(inner, event.hits)
        found = search.tracks(arrivals)
        new = _candidates(found, rows)
        # Tracks with no common source are taken to fall, unless they are known to leave the middle.
        leaves = self.calibration and not self.calibration.from_outside
        width = min(source.width, WIDEST_SOURCE) if leaves else source.width
        seeded = Candidates(new.offsets[np.count_nonzero(found.origins >= 0) :], *new[1:])
        orient(
            seeded._replace(scores=new.scores[found.origins < 0]),
            event,
            source._replace(width=width),
            self.medium,
        )
        if len(rows) < len(event.hits) and len(new.scores):
            steps = new.steps.copy()
            steps["hit"] = np.searchsorted(rows, steps["hit"])
            ends = ends_of(steps, new.offsets, found.origins, search.wires, search.chamber)
            new = _after(inner, arriving[found.origins[found.origins >= 0]], new)
            new = self._with_sensors(new, ends, event, source)

        links, owner = np.full(len(tracks.scores), -1), np.full(len(event.hits), -1)
        links[arriving], owner[new.steps["hit"]] = found.reached, 0
        # Nearly every particle goes on into the chamber, so one that does not needs a higher score.
        order = np.flatnonzero(tracks.scores > _LEAST_WITHOUT_WIRES)
        kept = resolve_ambiguities(order, tracks.offsets, tracks.steps, owner, _LEFT_OVER)
        rest = Candidates(offsets_of(kept.n_hits), kept.steps, tracks.scores[kept.accepted])
        links = np.concatenate([found.continues, links[kept.accepted]])
        links = np.where(links < 0, -1, rows[links])
        tracks = self._whole(joined([new, rest]), links, event.hits, search.chamber.cell)
        return tracks if self.medium.field else _views_apart(tracks, event.hits)

    def _search(self, wires: Array) -> Search:
        """With constants from one event alone, so that the batches do not matter."""
        field, frame = self.medium.field, self.medium.frame
        return search_of(wires, {}, first_guess(wires, frame), field, frame)

    def _before_wires(self, tracks: Candidates, wires: Array) -> Candidates:
        """Each track until it is as far from the source as any wire. Some may have no hit left."""
        if not len(tracks.scores):
            return tracks
        source, paths = self.medium.source, Collection(tracks.offsets, {"step": tracks.steps})
        offsets = wires["origin"] - source
        nearest2 = np.min(np.vecdot(offsets, offsets) - np.vecdot(offsets, wires["u"]) ** 2)
        offsets = (
            tracks.steps["helix"][:, : 2 if self.is_round else 3]
            - source[: 2 if self.is_round else 3]
        )
        beyond = offsets_of(np.vecdot(offsets, offsets) > nearest2)
        paths = paths.take(np.flatnonzero(beyond[1:] == beyond[tracks.offsets[paths.group]]))
        return Candidates(paths.offsets, paths["step"], tracks.scores)

    def _arrivals(self, tracks: Candidates, hits: Array) -> tuple[Array, Array]:
        """The tracks that can be fitted, and their states at their last hits."""
        if not len(tracks.scores):
            return np.zeros(0, np.int64), np.zeros(0, END)
        fits = fit_paths(tracks.steps, tracks.offsets, hits, self.medium)[0]
        fitted = np.flatnonzero(fits["status"] == FITTED)
        arrivals = np.zeros(len(fitted), END)
        arrivals["helix"] = fits["last"][fitted]
        arrivals["errors"] = _CAUTION * fits["last_covariance"][fitted]
        return fitted, arrivals

    def _with_sensors(
        self, tracks: Candidates, ends: Array, event: EventHits, source: Source
    ) -> Candidates:
        # A search ends where it leaves the tree's outermost box, and these start among the wires.
        bounds, points = event.tree.nodes[:1], ends["helix"][:, :, :3].reshape(-1, 3)
        if len(bounds) == 0:
            return tracks
        bounds["low"] = np.fmin(bounds["low"], np.fmin.reduce(points))
        bounds["high"] = np.fmax(bounds["high"], np.fmax.reduce(points))
        taken = np.zeros(len(event.hits), bool)
        taken[tracks.steps["hit"]] = True
        return with_sensors(tracks, ends, taken, event, source, self.medium)

    def _whole(self, tracks: Candidates, continues: Array, hits: Array, cell: float) -> Candidates:
        """Join the pieces of each particle."""
        leader = leaders_of(*tracks, continues, hits, self.medium.source, self.medium.field, cell)
        leads = leader == np.arange(len(leader))
        if leads.all():
            return tracks
        order = np.lexsort((~leads, leader))[np.count_nonzero(leader == DROPPED) :]
        rows = ranges(tracks.offsets[order], np.diff(tracks.offsets)[order])
        steps = tracks.steps[rows["row"]]
        steps["reached"] &= leads[order][rows.group]
        firsts = np.flatnonzero(leads[order])
        scores = np.add.reduceat(tracks.scores[order], firsts)
        return Candidates(np.append(rows.offsets[firsts], len(steps)), steps, scores)


def _views_apart(tracks: Candidates, hits: Array) -> Candidates:
    """With only two views at right angles, nothing says which lines of each belong together."""
    if len(tracks.scores) < 2 or not hits["on_wire"].all():
        return tracks
    axes = hits["u"][tracks.steps["hit"]]
    cosine = np.abs(np.vecdot(axes, axes[0]))
    in_second = cosine < _SQUARE
    others = np.abs(np.vecdot(axes[in_second], axes[in_second][:1]))
    if (cosine[~in_second] < 1 - _SQUARE**2).any() or (others < 1 - _SQUARE**2).any():
        return tracks
    track = Collection(tracks.offsets, {}).group
    counts = np.bincount(view := 2 * track + in_second)
    rows = np.argsort(view, kind="stable")
    rows, kept = (
        rows[counts[view[rows]] >= _FEWEST_IN_A_VIEW],
        np.flatnonzero(counts >= _FEWEST_IN_A_VIEW),
    )
    return Candidates(offsets_of(counts[kept]), tracks.steps[rows], tracks.scores[kept // 2])


def _after(inner: Candidates, origins: Array, tracks: Candidates) -> Candidates:
    """Let the first tracks begin with the steps of their `origins` among the `inner` ones."""
    before = ranges(inner.offsets[origins], np.diff(inner.offsets)[origins])
    steps = inner.steps[before["row"]]
    steps["arc"] -= inner.steps["arc"][inner.offsets[origins + 1] - 1][before.group]
    offsets, scores = tracks.offsets + len(steps), tracks.scores.copy()
    offsets[: len(origins)] += before.offsets[:-1] - len(steps)
    scores[: len(origins)] += inner.scores[origins]
    return Candidates(offsets, np.insert(tracks.steps, tracks.offsets[before.group], steps), scores)


def _candidates(found: WireTracks, rows: Array) -> Candidates:
    steps = np.zeros(len(found.steps), STEP)
    for name in ("side", "arc", "gain", "helix"):
        steps[name] = found.steps[name]
    steps["hit"], steps["trusted"] = rows[found.steps["hit"]], found.steps["side"] != 0
    steps["reached"] = True
    return Candidates(found.offsets, steps, found.scores)
