"""Where and when each node's own hits lie: a few points of it, and its delay."""

import numpy as np

from hitweave.events.collection import Array, Collection, offsets_of
from hitweave.events.events import Events
from hitweave.events.indexing import pick
from hitweave.formats.rows import find_rows
from hitweave.physics.units import LIGHT_SPEED, PION_MASS

POINTS = 8  # of an outline
TIMES = ("timed", "first_delay", "mean_delay", "late")
ENDS = ("has_ends", "start_distance", "end_distance", "stops_short", "outward")
# ns after light. If an event's first cell is outside this range, its times mean something else.
_FIRST_CELL, _LATE, _LATEST = (-0.9, 3.0), 0.75, 12.0


def cluster_outlines(cells: Collection, owner: Array, depth: Array, centres: Array) -> Array:
    """Cells at even steps from each cluster's front to its back, or else its centre."""
    # One whole number sorts fastest. Within a layer, the position gives an order of its own.
    layer = depth.clip(0, 8191).astype(np.int64)
    place = (1000 * cells["x"] + 618 * cells["y"] + 377 * cells["z"]).astype(np.int64) % 2**25
    order = np.argsort(owner << 38 | layer << 25 | place)
    order = order[owner[order] >= 0]
    counts = np.bincount(owner[order], minlength=len(centres))
    steps = np.rint((counts[:, None] - 1) * np.linspace(0, 1, POINTS)).astype(np.int64)
    rows = pick(order, np.where(counts[:, None] > 0, offsets_of(counts)[:-1, None] + steps, -1), -1)
    points = np.stack([pick(cells[axis], rows, 0.0) for axis in "xyz"], axis=2)
    return np.where(rows[:, :, None] >= 0, points, centres[:, None])


def timed_events(cells: Collection) -> Array:
    """Whether each event's cells have times, and those are delays after light."""
    earliest, latest = np.full(len(cells.counts), np.inf), np.full(len(cells.counts), -np.inf)
    np.minimum.at(earliest, cells.group, cells["time"])
    np.maximum.at(latest, cells.group, cells["time"])
    return (_FIRST_CELL[0] < earliest) & (earliest < _FIRST_CELL[1]) & (earliest < latest)


def cluster_times(cells: Collection, owner: Array, clusters: Collection) -> dict[str, Array]:
    """`TIMES`, which are 0 in an event whose cells have none, and the first `delay` in ns."""
    n, time = len(clusters), cells["time"]
    timed, time = timed_events(cells)[clusters.group], time.clip(0, _LATEST)
    first, weight = np.full(n + 1, _LATEST), cells["energy"].clip(min=1e-9)
    np.minimum.at(first, owner, time)
    total, mean, late = (
        np.bincount(owner + 1, weight * values, n + 1)[1:]
        for values in (1.0, log_delay(time), time > _LATE)
    )
    total = total.clip(min=1e-12)
    values = (np.ones(n), log_delay(first[:n]), mean / total, 2 * late / total - 1)
    named = {name: timed * own for name, own in zip(TIMES, values, strict=True)}
    return named | {"delay": np.where(timed, first[:n], np.nan)}


def log_delay(delay: Array) -> Array:
    return np.asarray(0.8 * np.log(delay + 0.2))


def track_delays(p: Array, path: Array, place: Array) -> Array:
    """How many ns after light a pion would reach its place in the calorimeter."""
    flight = path * np.hypot(1, PION_MASS / p) - np.linalg.norm(place, axis=1)
    return np.asarray((flight / LIGHT_SPEED).clip(0, _LATEST))


def track_ends(events: Events, helices: Collection, place: Array) -> dict[str, Array]:
    """`ENDS`, and an `outline` of the first hit and then the last. A file's helices have none."""
    tracks, on_tracks, hits = events.tracks, events.track_hits, events.hits
    if tracks is None or on_tracks is None or not len(tracks):
        zeros = dict.fromkeys(ENDS, np.zeros(len(helices)))
        return zeros | {"outline": np.full((len(helices), POINTS, 3), np.nan)}
    row = find_rows(helices.group, helices["track_id"], tracks.group, tracks["track_id"])
    last_id = on_tracks["hit_id"][on_tracks.offsets[row + 1] - 1]
    hit = find_rows(helices.group, last_id, hits.group, hits["hit_id"])
    first = np.stack([tracks[axis][row] for axis in "xyz"], axis=1)
    last = np.stack([hits[axis][hit] for axis in "xyz"], axis=1)
    momentum = np.stack([tracks[f"p{axis}"][row] for axis in "xyz"], axis=1)
    start, end, short = (np.linalg.norm(v, axis=1) for v in (first, last, place - last))
    cosine = (first * momentum).sum(axis=1) / (start * np.linalg.norm(momentum, axis=1))
    return {
        "has_ends": np.ones(len(helices)),
        "start_distance": np.log(start / 100 + 0.1) / 1.5,
        "end_distance": end / 1000 - 1.5,
        "stops_short": np.log(short / 500 + 0.1),
        "outward": np.log(1.0001 - cosine) / 3 + 1.5,
        "outline": np.stack([first, *(POINTS - 1) * [last]], axis=1),
    }
