"""From each event's own stream of random numbers and record arrays to a batch of events."""

import numpy as np
from numpy.random import Generator, SeedSequence, default_rng

from hitweave.events.collection import Array, Collection, offsets_of
from hitweave.events.events import Events
from hitweave.events.records import joined
from hitweave.events.schema import PARENTS, PARTICLES


def stream_of(seed: int, event: int) -> Generator:
    return default_rng(SeedSequence(seed, spawn_key=(event,)))


def pair_keys(event: Array, particle_id: Array) -> Array:
    """One sortable number for each pair."""
    return event + 1j * particle_id


def events_of(source: str, numbers: range, hits: Collection, particles: Collection) -> Events:
    """Number the hits, and keep the particles that have one."""
    hits = hits.with_columns(hit_id=hits.place)
    particles = _with_parent_ids(particles).only([*PARTICLES, *PARENTS])
    signal = np.flatnonzero(hits["particle_id"])
    seen = pair_keys(hits.group[signal], hits["particle_id"][signal])
    with_hit = np.isin(pair_keys(particles.group, particles["particle_id"]), seen)
    particles = particles.take(np.flatnonzero(with_hit))
    return Events(source, np.array(numbers, np.int64), np.zeros(len(numbers)), hits, particles)


def _with_parent_ids(particles: Collection) -> Collection:
    """Parents that decayed in the generator get the ids after their event's last particle."""
    rows = np.flatnonzero(particles["parent_id"] < 0)
    event, parent_id = particles.group[rows], particles["parent_id"].copy()
    last_id = np.zeros(len(particles.counts), np.int64)
    np.maximum.at(last_id, particles.group, particles["particle_id"])
    # Each overlaid collision numbers its own parents, so the place tells those apart.
    number = np.unique(pair_keys(event, -parent_id[rows]), return_inverse=True)[1]
    keys = pair_keys(number, particles["vz"][rows])
    _, first, parent = np.unique(keys, return_index=True, return_inverse=True)
    parent_id[rows] = last_id[event] + 1 + parent - np.searchsorted(event[first], event)
    return particles.with_columns(parent_id=parent_id)


def collection_of(parts: list[Array], dtype: np.dtype) -> Collection:
    offsets = offsets_of(np.array([len(part) for part in parts], np.int64))
    columns = {name: np.empty(offsets[-1], dtype[name]) for name in dtype.names or ()}
    for first in range(0, len(parts), 4):  # a few events stay in the cache for all their columns
        rows = joined(parts[first : first + 4])
        for name, column in columns.items():
            column[offsets[first] : offsets[first] + len(rows)] = rows[name]
    return Collection(offsets, columns)
