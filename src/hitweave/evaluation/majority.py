"""Match tracks of space points to particles by a double majority, as TrackML does."""

from dataclasses import dataclass

import numpy as np

from hitweave.errors import InputError
from hitweave.evaluation.matching import join, tracks_of_hits
from hitweave.events.collection import Array
from hitweave.events.events import Events
from hitweave.events.indexing import first_of_each, pick

NOISE, UNLABELLED = 0, -1  # values of `particle_id`
MIN_HITS = 3
LHC_PURITY = 0.75
RULE = "A match holds over half of the track's hits and over half of the particle's."


@dataclass(frozen=True)
class Tracks:
    """One entry for each track, in order of event and then of `track_id`."""

    event: Array  # index in the batch
    track_id: Array
    row: Array  # in `events.tracks`; -1 if only hits name the track
    particle: Array  # the entry in `Particles` that gives it most hits; -1 if none is labelled
    counted: Array  # every track or, where truth is partial, those with MIN_HITS labelled hits
    matched: Array
    duplicate: Array  # mostly of one particle, which has a better such track


@dataclass(frozen=True)
class Particles:
    """One entry for each `particle_id` on an event's hits, noise included."""

    event: Array
    particle_id: Array
    row: Array  # in `events.particles`; -1 if it is not listed
    n_hits: Array  # that are labelled
    counted: Array  # not noise, and with MIN_HITS labelled hits
    double_majority: Array
    perfect: Array
    lhc: Array


@dataclass(frozen=True)
class Majorities:
    tracks: Tracks
    particles: Particles
    hit_track: Array  # each hit's entry in `tracks`, or -1
    hit_particle: Array  # each hit's entry in `particles`; -1 if unlabelled
    hit_scores: Array  # whether the hit's weight goes into the TrackML score


def match_majorities(events: Events) -> Majorities:
    """Needs only a `track_id` and a `particle_id` on each hit. Unlabelled hits are left out."""
    hits = events.hits
    if "particle_id" not in hits:
        raise InputError(
            f"{events.source} has no truth to compare with: it needs a particle_id on each hit."
        )
    hit_track, track_event, track_id, track_row = tracks_of_hits(events)
    labelled = hits["particle_id"] != UNLABELLED
    event, particle_id, (of_hit,) = join((hits.group[labelled], hits["particle_id"][labelled]))
    hit_particle = np.full(len(hits), -1)
    hit_particle[labelled] = of_hit
    n_tracks, n_particles = len(track_id), len(particle_id)

    used = labelled & (hit_track >= 0)
    pairs, on_pair = np.unique(
        hit_track[used] * n_particles + hit_particle[used], return_counts=True
    )
    pair_track, pair_particle = np.divmod(pairs, max(n_particles, 1))
    main = first_of_each(pair_track, n_tracks, -on_pair)
    particle, shared = pick(pair_particle, main, -1), pick(on_pair, main, 0)
    size = np.bincount(hit_track[used], minlength=n_tracks)
    particle_size = np.bincount(of_hit, minlength=n_particles)

    pure = 2 * shared > size
    both = pure & (2 * shared > pick(particle_size, particle, 0))
    # The score takes noise for a particle like any other, and leaves it to the weights.
    hit_scores = pick(both, hit_track, False) & (pick(particle, hit_track, -1) == hit_particle)
    partial = np.bincount(hits.group[~labelled], minlength=len(events)) > 0
    counted = ~partial[track_event] | (size >= MIN_HITS)
    pure &= counted & (pick(particle_id, particle, NOISE) != NOISE)
    matched, duplicate = both & pure, pure.copy()
    best = first_of_each(particle[pure], n_particles, -shared[pure])
    duplicate[np.flatnonzero(pure)[best[best >= 0]]] = False

    def has_track(chosen: Array) -> Array:
        return np.bincount(particle[chosen], minlength=n_particles) > 0

    particles = Particles(
        event,
        particle_id,
        _listed_rows(events, event, particle_id),
        n_hits=particle_size,
        counted=(particle_id != NOISE) & (particle_size >= MIN_HITS),
        double_majority=has_track(matched),
        perfect=has_track(matched & (shared == size) & (size == pick(particle_size, particle, 0))),
        lhc=has_track(pure & (size >= MIN_HITS) & (shared > LHC_PURITY * size)),
    )
    tracks = Tracks(track_event, track_id, track_row, particle, counted, matched, duplicate)
    return Majorities(tracks, particles, hit_track, hit_particle, hit_scores)


def particle_column(events: Events, particles: Particles, name: str) -> Array:
    """A true quantity of each particle; NaN for one that is not in a table of particles."""
    if events.particles is None or name not in events.particles:
        return np.full(len(particles.row), np.nan)
    return pick(events.particles[name], particles.row, np.nan)


def true_pt(events: Events, particles: Particles) -> Array:
    return np.hypot(*(particle_column(events, particles, name) for name in ("px", "py")))


def _listed_rows(events: Events, event: Array, particle_id: Array) -> Array:
    table = events.particles
    if table is None:
        return np.full(len(event), -1)
    events_of, ids, (wanted, listed) = join(
        (event, particle_id), (table.group, table["particle_id"])
    )
    times = np.bincount(listed, minlength=len(ids))
    for wrong in np.flatnonzero(times > 1)[:1]:
        raise InputError(
            f"{events.source}, event {events.event_id[events_of[wrong]]}: particle_id "
            f"{ids[wrong]} is in the table of particles {times[wrong]} times, not once."
        )
    row = np.full(len(ids), -1)
    row[listed] = np.arange(len(listed))
    return np.where(particle_id == NOISE, -1, row[wanted])
