"""Why a particle was lost, or a track is a fake or a clone: told from where the hits went."""

import math
from collections import defaultdict
from collections.abc import Iterator
from functools import partial
from typing import NamedTuple

import numpy as np

from hitweave.detectors.detector import Detector
from hitweave.detectors.layers import BARREL, is_stack
from hitweave.evaluation.matching import MIN_HIT_EFFICIENCY, MIN_HIT_PURITY
from hitweave.events.collection import Array, Collection
from hitweave.events.events import Events
from hitweave.events.hit_kinds import is_line
from hitweave.events.schema import CDC, FIT_STATUSES, FITTED
from hitweave.physics.units import BENDING
from hitweave.pipeline.detector_kinds import kind_of
from hitweave.reporting.event.findings import Finding, counted, known, listed
from hitweave.reporting.event.verdicts import CLONE, FAKE, LOST, MARKS, Verdicts, column, pt_of

# A wire or a strip measures one coordinate and a point two, of which a helix uses up five.
FEW_MEASUREMENTS = 7
_DISPLACED = 20.0  # mm from the axis
_NAMED = 4  # overlaps in one sentence


class Overlap(NamedTuple):
    """The hits that a track and a particle have in common. -1 is no track, or noise."""

    track: int
    particle: int
    hits: int
    weight: int


def track_findings(event: Events, verdicts: Verdicts, detector: Detector) -> Iterator[Finding]:
    """Those of a single event."""
    ledger, tracks, particles = _Ledger(event, verdicts, detector), verdicts.found, verdicts.true
    finding = partial(Finding, event.source, int(event.event_id[0]))
    track_id, track_pt = ledger.track_id, pt_of(event.tracks, tracks)

    for p in np.flatnonzero(particles["mark"] == LOST).tolist():
        cause, lead = ledger.why_lost(p)
        overlaps, name, pt = ledger.of_particle[p], ledger.particle_id[p], known(ledger.true_pt[p])
        reason = " ".join([lead, ledger.fate_of_hits(p), *ledger.hardships(p)])
        related = tuple(("track", track_id[s.track]) for s in overlaps if s.track >= 0)
        yield finding("lost", "particle", name, cause, reason, pt, _hits(overlaps), related)

    for mark, why in ((FAKE, ledger.why_fake), (CLONE, ledger.why_clone)):
        for t in np.flatnonzero(tracks["mark"] == mark).tolist():
            cause, lead = why(t)
            overlaps, p, pt = ledger.of_track[t], ledger.source[t], known(track_pt[t])
            sources = [ledger.particle_id[s.particle] for s in overlaps if s.particle >= 0]
            related = tuple(("particle", source) for source in sources)
            parts = [lead, ledger.origin_of_hits(t)]
            if cause in ("duplicate", "fragment"):
                rivals = [s.track for s in ledger.of_particle[p] if s.track not in (t, -1)]
                related += tuple(("track", track_id[rival]) for rival in rivals)
                parts += ledger.hardships(p, f"Particle {ledger.particle_id[p]}")
            kind, reason = MARKS[mark], " ".join(parts).strip()
            yield finding(kind, "track", track_id[t], cause, reason, pt, _hits(overlaps), related)

    status = column(event.tracks, tracks, "status")
    n_hits = np.bincount(verdicts.hit_found + 1, minlength=len(tracks) + 1)[1:].tolist()
    for t in np.flatnonzero(status > FITTED).tolist():
        name = dict(enumerate(FIT_STATUSES)).get(int(status[t]), "unknown")
        reason = f"The fit of its {counted(n_hits[t], 'hit')} ended with the status {name}."
        yield finding("unfitted", "track", track_id[t], "failed fit", reason, None, n_hits[t], ())


class _Ledger:
    """Who shares hits with whom, largest overlap first. Hits that weigh nothing are left out."""

    def __init__(self, event: Events, verdicts: Verdicts, detector: Detector) -> None:
        tracks, particles, hits = verdicts.found, verdicts.true, event.hits
        self.track_id, self.particle_id = tracks["id"].tolist(), particles["id"].tolist()
        self.source, self.n_layers = tracks["partner"].tolist(), len(detector.layers)
        self.by_majority = kind_of(detector).matching == "points"
        self.noise = "noise" if self.by_majority else "background"
        self.failed = column(event.tracks, tracks, "status") > FITTED

        used, width = verdicts.hit_weight > 0, len(particles) + 1
        keys = (verdicts.hit_found[used] + 1) * width + verdicts.hit_true[used] + 1
        pairs, pair, n_hits = np.unique(keys, return_inverse=True, return_counts=True)
        weight = np.bincount(pair, verdicts.hit_weight[used], len(pairs)).astype(np.int64)
        table = np.column_stack([pairs // width - 1, pairs % width - 1, n_hits, weight])
        self.of_track: defaultdict[int, list[Overlap]] = defaultdict(list)
        self.of_particle: defaultdict[int, list[Overlap]] = defaultdict(list)
        for overlap in map(Overlap._make, table[np.argsort(-weight, kind="stable")].tolist()):
            self.of_track[overlap.track].append(overlap)
            self.of_particle[overlap.particle].append(overlap)

        measured = np.where((hits["subdetector"] == CDC) | is_line(hits), 1, 2) * used
        self.measurements = np.bincount(verdicts.hit_true + 1, measured, width)[1:]
        self.true_pt = pt_of(event.particles, particles)
        self.start = np.hypot(*(column(event.particles, particles, k) for k in ("vx", "vy")))
        self.is_round = not is_stack(detector.layers)
        self.curls = _curls(event.particles, particles, detector)

    def why_lost(self, p: int) -> tuple[str, str]:
        overlaps = self.of_particle[p]
        held, total, n_hits = (
            [s for s in overlaps if s.track >= 0],
            _weight(overlaps),
            _hits(overlaps),
        )
        own = [s for s in held if self.source[s.track] == p]
        taken = [s for s in held if self.source[s.track] != p]
        enough = own and own[0] is held[0] and (not self.by_majority or 2 * own[0].weight > total)
        if enough and not self._pure(own[0]):
            return "mixed", f"Track {self.track_id[own[0].track]} {self._impure(own[0])}"
        if len(own) > 1 and 2 * _weight(own) >= total:
            return "split", f"It is split between {len(own)} tracks, and none of them matches it."
        few = self.measurements[p] <= FEW_MEASUREMENTS and not 0 < self.n_layers <= n_hits
        if few and not own:
            left = counted(int(self.measurements[p]), "measurement")
            return "too few hits", f"It left only {left}, for a track's 5 parameters."
        if taken and (_weight(taken) >= _weight(own) if own else 2 * _weight(taken) >= total):
            thief = self.track_id[taken[0].track]
            return "hits taken", f"Track {thief} took {taken[0].hits} of its hits."
        if own:
            return "partly found", f"Track {self.track_id[own[0].track]} {self._short(own[0])}"
        return "missed", "No track follows it."

    def why_fake(self, t: int) -> tuple[str, str]:
        overlaps = self.of_track[t]
        if not overlaps:
            return "no hits", "None of its hits counts in the matching."
        main = self._main(t)
        if main.particle < 0:
            return "noise", f"No particle gives it more than {self.noise} does."
        if not self._pure(main):
            return "mixed", f"It {self._impure(main)}"
        return "fragment", f"It {self._short(main)}"

    def why_clone(self, t: int) -> tuple[str, str]:
        main = self._main(t)
        rivals = [s for s in self.of_particle[main.particle] if s.track not in (t, -1)]
        # With space points, only tracks that are mostly of this particle compete.
        best = next(s for s in rivals if not self.by_majority or self._pure(s))
        return "duplicate", (
            f"It repeats particle {self.particle_id[main.particle]}, of which track"
            f" {self.track_id[best.track]} holds {counted(best.hits, 'hit')}."
        )

    def fate_of_hits(self, p: int) -> str:
        def place(t: int) -> str:
            if t < 0:
                return "on no track"
            notes = [] if self.source[t] == p else [f"mainly {self._name(self.source[t])}"]
            notes += ["whose fit failed"] * bool(self.failed[t])
            return f"on track {self.track_id[t]}" + (f" ({', '.join(notes)})" if notes else "")

        overlaps = self.of_particle[p]
        return _account(overlaps, [place(s.track) for s in overlaps[:_NAMED]])

    def origin_of_hits(self, t: int) -> str:
        overlaps = self.of_track[t]
        return _account(overlaps, [f"from {self._name(s.particle)}" for s in overlaps[:_NAMED]])

    def hardships(self, p: int, name: str = "It") -> list[str]:
        """What makes a particle hard to find."""
        facts = []
        if self.is_round and self.start[p] > _DISPLACED:
            facts.append(f"starts {self.start[p]:.0f} mm from the axis")
        if self.curls[p]:
            facts.append("is soft enough to curl inside the tracker")
        return [f"{name} {listed(facts)}."] if facts else []

    def _name(self, p: int) -> str:
        return self.noise if p < 0 else f"particle {self.particle_id[p]}"

    def _main(self, t: int) -> Overlap:
        return next(s for s in self.of_track[t] if s.particle == self.source[t])

    def _purity(self, overlap: Overlap) -> float:
        return overlap.weight / _weight(self.of_track[overlap.track])

    def _pure(self, overlap: Overlap) -> bool:
        purity = self._purity(overlap)
        return purity > 0.5 if self.by_majority else purity >= MIN_HIT_PURITY

    def _impure(self, overlap: Overlap) -> str:
        needed = "over half" if self.by_majority else "2/3"
        return (
            f"is only {_percent(self._purity(overlap))} {self._name(overlap.particle)},"
            f" where a match needs {needed}."
        )

    def _short(self, overlap: Overlap) -> str:
        held = overlap.weight / _weight(self.of_particle[overlap.particle])
        needed = "over half" if self.by_majority else _percent(MIN_HIT_EFFICIENCY)
        return (
            f"holds only {_percent(held)} of {self._name(overlap.particle)},"
            f" where a match needs {needed}."
        )


def _curls(truth: Collection | None, particles: Collection, detector: Detector) -> Array:
    """Whether half a turn from the vertex ends inside the outermost layer."""
    barrels, wires = detector.layers[detector.layers["kind"] == BARREL], detector.wire_layers
    tubes = barrels[["radius", "t_low", "t_high"]].tolist()
    tubes += wires[["radius", "z_backward", "z_forward"]].tolist()
    if not (tubes and detector.field[2]):
        return np.zeros(len(particles), bool)
    (radius, low, high), per_gev = max(tubes), 1 / (BENDING * abs(detector.field[2]))
    vx, vy, vz, pz = (column(truth, particles, name) for name in ("vx", "vy", "vz", "pz"))
    reach, z = np.hypot(vx, vy) + 2 * per_gev * pt_of(truth, particles), vz + np.pi * per_gev * pz
    return (reach < radius) & (low < z) & (z < high)


def _account(overlaps: list[Overlap], places: list[str]) -> str:
    n_hits = _hits(overlaps)
    if len(overlaps) < 2:
        whole = {1: "Its one hit is", 2: "Both its hits are"}.get(n_hits, f"All {n_hits} hits are")
        return f"{whole} {places[0]}." if overlaps else ""
    parts = [f"{overlap.hits} {place}" for overlap, place in zip(overlaps, places, strict=False)]
    parts[0] = parts[0].replace(" ", " is " if overlaps[0].hits == 1 else " are ", 1)
    if rest := _hits(overlaps[len(places) :]):
        parts.append(f"{rest} elsewhere")
    return f"Of its {n_hits} hits, {listed(parts)}."


def _hits(overlaps: list[Overlap]) -> int:
    return sum(overlap.hits for overlap in overlaps)


def _weight(overlaps: list[Overlap]) -> int:
    return sum(overlap.weight for overlap in overlaps)


def _percent(fraction: float) -> str:
    """Rounded down, so that a fraction just under a threshold does not read as on it."""
    return f"{math.floor(100 * fraction + 1e-9)}%"
