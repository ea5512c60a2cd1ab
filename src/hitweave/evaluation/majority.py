"""Match tracks to particles by a double majority, as TrackML does."""

from dataclasses import dataclass

import numpy as np

from hitweave.errors import InputError
from hitweave.evaluation.matching import join, particle_rows, tracks_of_hits, true_column
from hitweave.evaluation.shared_hits import shared_hits
from hitweave.events.collection import Array
from hitweave.events.events import Events
from hitweave.events.indexing import first_of_each, marked, pick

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

    used = np.flatnonzero(labelled & (hit_track >= 0))
    size = np.bincount(hit_track[used], minlength=n_tracks)
    particle_size = np.bincount(of_hit, minlength=n_particles)
    shared = shared_hits(hit_track[used], hit_particle[used], particle_size)
    main = first_of_each(shared.track, n_tracks, -shared.weight)
    particle, purity = pick(shared.particle, main, -1), pick(shared.purity, main, 0.0)
    efficiency, both = pick(shared.efficiency, main, 0.0), pick(shared.double_majority, main, False)

    # The score takes noise for a particle like any other, and leaves it to the weights.
    hit_scores = pick(both, hit_track, False) & (pick(particle, hit_track, -1) == hit_particle)
    partial = np.bincount(hits.group[~labelled], minlength=len(events)) > 0
    counted = ~partial[track_event] | (size >= MIN_HITS)
    pure = (purity > 0.5) & counted & (pick(particle_id, particle, NOISE) != NOISE)
    matched, duplicate = both & pure, pure.copy()
    best = first_of_each(particle[pure], n_particles, -efficiency[pure])
    duplicate[np.flatnonzero(pure)[best[best >= 0]]] = False

    particles = Particles(
        event,
        particle_id,
        np.where(particle_id == NOISE, -1, particle_rows(events, event, particle_id, False)),
        n_hits=particle_size,
        counted=(particle_id != NOISE) & (particle_size >= MIN_HITS),
        double_majority=marked(particle[matched], n_particles),
        perfect=marked(particle[matched & (purity == 1) & (efficiency == 1)], n_particles),
        lhc=marked(particle[pure & (size >= MIN_HITS) & (purity > LHC_PURITY)], n_particles),
    )
    tracks = Tracks(track_event, track_id, track_row, particle, counted, matched, duplicate)
    return Majorities(tracks, particles, hit_track, hit_particle, hit_scores)


def particle_column(events: Events, particles: Particles, name: str) -> Array:
    """A true quantity of each particle; NaN for one that is not in a table of particles."""
    return pick(true_column(events, name), particles.row, np.nan)


def true_pt(events: Events, particles: Particles) -> Array:
    return np.hypot(*(particle_column(events, particles, name) for name in ("px", "py")))
