"""Endless labelled events of a chosen number of tracks, from the simulator or from files.

Their hits are in measured order, and `particle_id` is 1 + the particle's row in its event.
"""

import itertools
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np

from hitweave.detectors.detector import Detector
from hitweave.errors import InputError
from hitweave.evaluation.matching import join
from hitweave.events.collection import Array, Collection, offsets_of
from hitweave.events.events import Events
from hitweave.events.indexing import ranges
from hitweave.events.order import measured_order
from hitweave.finding.published.redvid.known import KnownInputs
from hitweave.formats.selection import Selection
from hitweave.simulation.simulate import simulate_events
from hitweave.training.samples import labelled, read_labelled

HELD_OUT = 100  # events to tune on, and as many again for the figures
_HELD_HITS = 60_000  # fewer are held out if they would have more hits
_POOL_HITS = 60_000  # simulated at a time
_MOST_TRACKS, _USUAL_TRACKS = 100, (10, 50)  # a larger event is held out in parts of the usual size


class TrackSamples:
    """`validation` and `held_out` are events as the detector or the files give them."""

    def __init__(
        self,
        detector: Detector,
        data: Sequence[Path] = (),
        events: Selection = None,
        seed: int = 0,
        tracks: tuple[int, int] | None = None,
    ) -> None:
        """With `tracks`, the particles that are set `aside` are dealt into events of that size."""
        self.detector, self.seed = detector, seed
        self.known = KnownInputs()  # of the events that are set aside
        random = np.random.default_rng(seed)
        files = [read_labelled(Path(path), detector, events) for path in data]
        self.files = [ParticlePool(training, random) for training, _ in files]
        if files:
            unseen = [held for _, held in files if len(held)]
            if not unseen:
                raise InputError("Training needs a file of two events or more, to hold one out.")
            pools = (ParticlePool(held, random) for held in unseen)
            aside = _joined([pool.held_out(random, tracks) for pool in pools])
        else:
            size = max(len(self._simulated(range(1)).hits), 1)
            self.pooled = min(-(-_POOL_HITS // size), 10 * HELD_OUT)
            held = self._simulated(range(2 * HELD_OUT if size < 2000 else self.pooled))
            aside = ParticlePool(held, random).held_out(random, tracks)
        self.aside = aside
        most = min(HELD_OUT, max(_HELD_HITS * len(aside) // len(aside.hits), 1))
        half = min(len(aside) // 2, most)
        self.validation = aside.slice(0, max(half, 1))
        self.held_out = aside.slice(half, min(half + most, len(aside)))

    def stream(self, first_step: int, size: int, tracks: tuple[int, int]) -> Iterator[Events]:
        """Batches of `size` events. No simulated track comes twice, nor after resuming."""
        random = np.random.default_rng([self.seed, first_step])
        if self.files:
            while True:
                pool = self.files[random.integers(len(self.files))]
                counts = np.minimum(random.integers(*tracks, size, endpoint=True), len(pool))
                yield pool.events(random.integers(len(pool) - counts + 1), counts)
        left_over: list[Events] = []
        for first in itertools.count((first_step + 1) * 10**7, self.pooled):
            pool = ParticlePool(
                self._simulated(range(first, first + self.pooled), vary=True), random
            )
            made = _joined([*left_over, pool.cut(random, tracks)])
            stop = len(made) // size * size
            yield from (made.slice(k, k + size) for k in range(0, stop, size))
            left_over = [made.slice(stop, len(made))]

    def _simulated(self, numbers: range, vary: bool = False) -> Events:
        return labelled(simulate_events(self.detector, events=numbers, seed=self.seed, vary=vary))


class ParticlePool:
    """Particles in a row, event after event. Each noise hit travels with one of its event."""

    def __init__(self, events: Events, random: np.random.Generator) -> None:
        hits, table = events.hits, events.particles
        assert table is not None
        _, ids, (of_hit, of_row) = join(
            (hits.group, hits["particle_id"]), (table.group, table["particle_id"])
        )
        rows = np.flatnonzero(np.isin(of_row, of_hit) & (table["particle_id"] > 0))
        if not len(rows):
            raise InputError(f"{events.source} has no particle with hits to train on.")
        rows = rows[np.lexsort((random.random(len(rows)), table.group[rows]))]
        self.source, self.particles = events.source, table.take(rows)
        place = np.full(len(ids), -1)
        place[of_row[rows]] = np.arange(len(rows))
        own, counts = place[of_hit], self.particles.counts[hits.group]
        carrier = self.particles.offsets[hits.group] + random.random(len(hits)) * counts
        owner = np.where(own >= 0, own, carrier.astype(np.int64))
        kept = np.flatnonzero(counts)
        kept = kept[np.argsort(owner[kept], kind="stable")]
        # From here on, a particle's id is 1 + its place. One that is not listed is unknown.
        other = np.where(hits["particle_id"] == 0, 0, -1)
        self.hits = hits.with_columns(particle_id=np.where(own >= 0, own + 1, other)).take(kept)
        self.first_hit = np.searchsorted(owner[kept], np.arange(len(rows) + 1))

    def __len__(self) -> int:
        return len(self.particles)

    def events(self, starts: Array, counts: Array) -> Events:
        """One event of `counts[k]` particles from each of `starts`."""
        first = self.first_hit[starts]
        hits = _runs(self.hits, first, self.first_hit[starts + counts] - first)
        particles, ids = _runs(self.particles, starts, counts), hits["particle_id"]
        hits = hits.with_columns(particle_id=np.where(ids > 0, ids - starts[hits.group], ids))
        numbers = particles.place + 1
        hits, particles = (
            hits.take(measured_order(hits)),
            particles.with_columns(particle_id=numbers),
        )
        return Events(self.source, np.arange(len(starts)), np.zeros(len(starts)), hits, particles)

    def cut(self, random: np.random.Generator, tracks: tuple[int, int]) -> Events:
        """All the particles, in events of a random size."""
        sizes = np.minimum(random.integers(*tracks, len(self), endpoint=True), len(self))
        offsets = offsets_of(sizes)
        offsets = offsets[offsets <= len(self)]
        return self.events(offsets[:-1], np.diff(offsets))

    def held_out(self, random: np.random.Generator, tracks: tuple[int, int] | None) -> Events:
        """Without `tracks`, the events as they came, unless they are too large for a network."""
        if tracks or self.particles.counts.max() > _MOST_TRACKS:
            return self.cut(random, tracks or _USUAL_TRACKS)
        filled = np.flatnonzero(self.particles.counts)
        return self.events(self.particles.offsets[filled], self.particles.counts[filled])


def particle_rows(events: Events) -> Array:
    """Each hit's row in `events.particles`, or -1."""
    assert events.particles is not None
    ids = events.hits["particle_id"]
    return np.where(ids > 0, events.particles.offsets[events.hits.group] + ids - 1, -1)


def padded(values: Array, offsets: Array) -> tuple[Array, Array]:
    """Rows as (event, place, ...) with zeros after each event's last, and which places are real."""
    counts = np.diff(offsets)
    real = np.arange(counts.max(initial=0)) < counts[:, None]
    table = np.zeros((*real.shape, *values.shape[1:]), values.dtype)
    table[real] = values
    return table, real


def _runs(table: Collection, starts: Array, counts: Array) -> Collection:
    runs = ranges(starts, counts)
    return Collection(runs.offsets, {k: column[runs["row"]] for k, column in table.columns.items()})


def _joined(parts: Sequence[Events]) -> Events:
    """Files may differ in their optional columns."""

    def shared(tables: list[Collection]) -> Collection:
        names = [name for name in tables[0].columns if all(name in table for table in tables)]
        return Collection.concatenate([table.only(names) for table in tables])

    hits = shared([part.hits for part in parts])
    particles = shared([part.particles for part in parts if part.particles is not None])
    n = len(hits.counts)
    return Events(parts[0].source, np.arange(n), np.zeros(n), hits, particles)
