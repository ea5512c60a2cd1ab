"""From each event's own stream of random numbers and record arrays to a batch of events."""

import numpy as np
from numpy.random import Generator, SeedSequence, default_rng

from hitweave.events.collection import Array, Collection, offsets_of
from hitweave.events.events import Events
from hitweave.events.records import joined
from hitweave.events.schema import PARTICLES


def stream_of(seed: int, event: int) -> Generator:
    return default_rng(SeedSequence(seed, spawn_key=(event,)))


def pair_keys(event: Array, particle_id: Array) -> Array:
    """One sortable number for each pair."""
    return event + 1j * particle_id


def events_of(source: str, numbers: range, hits: Collection, particles: Collection) -> Events:
    """Number the hits, and keep the particles that have one."""
    hits, particles = hits.with_columns(hit_id=hits.place), particles.only(list(PARTICLES))
    signal = np.flatnonzero(hits["particle_id"])
    seen = pair_keys(hits.group[signal], hits["particle_id"][signal])
    with_hit = np.isin(pair_keys(particles.group, particles["particle_id"]), seen)
    particles = particles.take(np.flatnonzero(with_hit))
    return Events(source, np.array(numbers, np.int64), np.zeros(len(numbers)), hits, particles)


def collection_of(parts: list[Array], dtype: np.dtype) -> Collection:
    offsets = offsets_of(np.array([len(part) for part in parts], np.int64))
    columns = {name: np.empty(offsets[-1], dtype[name]) for name in dtype.names or ()}
    for first in range(0, len(parts), 4):  # a few events stay in the cache for all their columns
        rows = joined(parts[first : first + 4])
        for name, column in columns.items():
            column[offsets[first] : offsets[first] + len(rows)] = rows[name]
    return Collection(offsets, columns)
