"""Note on each track the particle that it matches, so that an analysis needs no matching."""

from dataclasses import replace

import numpy as np

from hitweave.evaluation.majority import NOISE, UNLABELLED, match_majorities
from hitweave.evaluation.matching import MATCHED, join, match_tracks
from hitweave.events.collection import Array, Collection, offsets_of
from hitweave.events.events import Events
from hitweave.events.indexing import pick


def with_matched_particles(events: Events) -> Events:
    """By the rule that `evaluate` takes for such hits. A fake or a clone gets 0.

    Where truth is partial, a track with too few labelled hits to be judged gets -1.
    """
    hits, tracks = events.hits, events.tracks
    if tracks is None or "particle_id" not in hits or "track_id" not in hits:
        return events
    match = _by_hit_weights if "wire" in hits else _by_majority
    # Only the hits' own labels count, so a table of particles may be missing or incomplete.
    row, matched = match(replace(events, particles=None))
    particle_id = np.zeros(len(tracks), np.int64)
    particle_id[row[row >= 0]] = matched[row >= 0]
    return replace(events, tracks=tracks.with_columns(particle_id=particle_id))


def _by_hit_weights(events: Events) -> tuple[Array, Array]:
    hits = events.hits
    signal = np.flatnonzero(hits["particle_id"] != NOISE)
    event, particle_id, _ = join((hits.group[signal], hits["particle_id"][signal]))
    offsets = offsets_of(np.bincount(event, minlength=len(events)))
    named = replace(events, particles=Collection(offsets, {"particle_id": particle_id}))
    tracks = match_tracks(named).tracks
    return tracks.row, np.where(tracks.verdict == MATCHED, tracks.particle_id, NOISE)


def _by_majority(events: Events) -> tuple[Array, Array]:
    found = match_majorities(events)
    tracks = found.tracks
    main = pick(found.particles.particle_id, tracks.particle, NOISE)
    return tracks.row, np.select([tracks.matched, tracks.counted], [main, NOISE], UNLABELLED)
