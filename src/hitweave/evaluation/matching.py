"""Match tracks to true particles by their shared hits, with Belle II's rules."""

from dataclasses import dataclass

import numpy as np

from hitweave.errors import InputError
from hitweave.evaluation.distinct import distinct
from hitweave.evaluation.shared_hits import shared_hits
from hitweave.events.collection import Array
from hitweave.events.events import Events
from hitweave.events.indexing import first_of_each, pick
from hitweave.events.schema import CDC, POINT, STRIP, SVD, WIRE

VERDICTS = ("matched", "clone", "ghost", "background")
MATCHED, CLONE, GHOST, BACKGROUND = range(4)

MIN_HIT_PURITY = 2 / 3
MIN_HIT_EFFICIENCY = 0.05
WHOLE_HIT_EFFICIENCY = 0.5
_CUTS = "A track matches at hit purity 2/3 and hit efficiency 0.05; a wire hit weighs 1, "
RULE = _CUTS + "a strip point 4 and a pixel hit 0."
RULE_FOR_POINTS = _CUTS + "a single strip 2 and a space point 4."


@dataclass(frozen=True)
class TrackMatches:
    """One entry for each track, in order of event and then of `track_id`."""

    event: Array  # index in the batch
    track_id: Array
    row: Array  # in `events.tracks`; -1 if only hits name the track
    particle_id: Array  # the source of most of its hit weight; 0 for background
    particle: Array  # that source's row in `events.particles`; -1 for background
    hit_purity: Array  # 0 for a track that weighs nothing
    hit_efficiency: Array  # NaN for background
    verdict: Array  # index into VERDICTS


@dataclass(frozen=True)
class ParticleMatches:
    """One entry for each row of `events.particles`."""

    hit_weight: Array
    track: Array  # the matched track's entry in `TrackMatches`, or -1
    right_charge: Array  # matched, to a track that was fitted with the particle's charge
    whole: Array


@dataclass(frozen=True)
class Matching:
    tracks: TrackMatches
    particles: ParticleMatches
    hit_track: Array  # each hit's entry in `tracks`, or -1
    hit_particle: Array  # each hit's row in `events.particles`, or -1


def hit_weights(subdetector: Array, kind: Array | int = -1) -> Array:
    """A wire hit weighs 1, a strip 2, a point (two strips) 4, and Belle II's pixel hits nothing."""
    on_wire = (subdetector == CDC) | (kind == WIRE)
    is_point = (subdetector == SVD) | (subdetector == POINT)
    return np.select([on_wire, kind == STRIP, is_point], [1, 2, 4], 0)


def match_tracks(events: Events) -> Matching:
    """Give every track a verdict, and every particle its matched track if it has one."""
    hit_particle = _particle_of_hits(events)
    assert events.particles is not None
    hit_track, event, track_id, row = tracks_of_hits(events)
    n_tracks, n_sources = len(event), len(events.particles) + 1

    # Source 0 is the background and source i + 1 is particle i.
    hit_source = hit_particle + 1
    weight = hit_weights(events.hits["subdetector"], events.hits.columns.get("kind", -1))
    source_weight = np.bincount(hit_source, weight, n_sources).astype(np.int64)
    used = np.flatnonzero((hit_track >= 0) & (weight > 0))
    shared = shared_hits(hit_track[used], hit_source[used], source_weight, weight[used])

    source_id = np.concatenate([[0], events.particles["particle_id"]])
    purest = first_of_each(shared.track, n_tracks, -shared.weight, source_id[shared.particle])
    source = pick(shared.particle, purest, 0)
    purity = pick(shared.purity, purest, 0.0)
    efficiency = np.where(source > 0, pick(shared.efficiency, purest, np.nan), np.nan)
    # Impure tracks compete too: a pure stub of a particle that is mostly on a ghost is a clone.
    best = first_of_each(shared.particle, n_sources, -shared.weight, -shared.purity)[source]
    verdict = np.select(
        [
            purity < MIN_HIT_PURITY,
            source == 0,
            pick(shared.efficiency, best, 0.0) < MIN_HIT_EFFICIENCY,
            best == purest,
        ],
        [GHOST, BACKGROUND, GHOST, MATCHED],
        CLONE,
    )
    tracks = TrackMatches(
        event, track_id, row, source_id[source], source - 1, purity, efficiency, verdict
    )

    track = np.full(n_sources - 1, -1)
    track[tracks.particle[verdict == MATCHED]] = np.flatnonzero(verdict == MATCHED)
    charge = pick(track_column(events, row, "charge"), track, np.nan)
    right_charge = charge * true_column(events, "charge") > 0
    whole = right_charge & (pick(efficiency, track, 0.0) >= WHOLE_HIT_EFFICIENCY)
    particles = ParticleMatches(source_weight[1:], track, right_charge, whole)
    return Matching(tracks, particles, hit_track, hit_particle)


def track_column(events: Events, rows: Array, name: str) -> Array:
    """A fitted quantity at these rows; NaN for -1, a track that only hits name, or if unknown."""
    if events.tracks is None or name not in events.tracks:
        return np.full(len(rows), np.nan)
    return pick(events.tracks[name], rows, np.nan)


def true_column(events: Events, name: str) -> Array:
    """A column of `events.particles`; NaN if it is unknown, as momenta are in REDVID."""
    if events.particles is None:
        return np.zeros(0)
    return events.particles.columns.get(name, np.full(len(events.particles), np.nan))


def join(*tables: tuple[Array, Array]) -> tuple[Array, Array, list[Array]]:
    """The distinct (event, id) pairs of some tables, sorted, and each row's place among them."""
    event, ids = (np.concatenate(columns) for columns in zip(*tables, strict=True))
    # Ids may fill all 64 bits, so it is their ranks that share a key with the event.
    names, rank = distinct(ids)
    keys, place = distinct(event * len(names) + rank)
    ends = np.cumsum([len(table[0]) for table in tables])
    return keys // len(names), names[keys % len(names)], np.split(place, ends[:-1])


def _particle_of_hits(events: Events) -> Array:
    hits, particles = events.hits, events.particles
    if particles is None or "particle_id" not in hits:
        missing = "a table of particles" if "particle_id" in hits else "a particle_id on each hit"
        raise InputError(f"{events.source} has no truth to compare with: it needs {missing}.")
    signal = np.flatnonzero(hits["particle_id"])
    hit_particle = np.full(len(hits), -1)
    hit_particle[signal] = particle_rows(events, hits.group[signal], hits["particle_id"][signal])
    return hit_particle


def particle_rows(events: Events, event: Array, particle_id: Array, required: bool = True) -> Array:
    """The rows of these particles in `events.particles`; -1 if unlisted and not `required`."""
    if (table := events.particles) is None:
        return np.full(len(event), -1)
    event, ids, (wanted, listed) = join((event, particle_id), (table.group, table["particle_id"]))
    times = np.bincount(listed, minlength=len(ids))
    for wrong in np.flatnonzero((times > 1) | (required & (times == 0)))[:1]:
        raise InputError(
            f"{events.source}, event {events.event_id[event[wrong]]}: particle_id "
            f"{ids[wrong]} is in the table of particles {times[wrong]} times, not once."
        )
    row = np.full(len(ids), -1)
    row[listed] = np.arange(len(listed))
    return row[wanted]


def tracks_of_hits(events: Events) -> tuple[Array, Array, Array, Array]:
    """Each hit's track; then each track's event, id and row in `events.tracks`."""
    hits, fitted = events.hits, events.tracks
    if "track_id" not in hits:
        raise InputError(f"{events.source} has no track_id on its hits: reconstruct it first.")
    on_track, none = np.flatnonzero(hits["track_id"] >= 0), np.zeros(0, np.int64)
    event, track_id, (of_hit, of_row) = join(
        (hits.group[on_track], hits["track_id"][on_track]),
        (none, none) if fitted is None else (fitted.group, fitted["track_id"]),
    )
    hit_track, row = np.full(len(hits), -1), np.full(len(event), -1)
    hit_track[on_track], row[of_row] = of_hit, np.arange(len(of_row))
    return hit_track, event, track_id, row
