"""The weight of each hit in the TrackML score."""

import numpy as np

from hitweave.errors import InputError
from hitweave.evaluation.majority import NOISE, Majorities, particle_column, true_pt
from hitweave.events.collection import Array
from hitweave.events.events import Events
from hitweave.events.hit_kinds import is_line
from hitweave.events.indexing import pick

GIVEN = "the input's own"
COMPUTED = "computed from the truth, by place on the track and pT, for primaries"
EQUAL = "1 for each hit of a particle"

_PROFILE = (10, 8, 6, 5, 3, 3, 3, 5, 6)
_FEWEST, _MOST = 4, 20
_PT, _PT_WEIGHT = (0.05, 0.5, 3.0), (0.2, 0.2, 1.0)


def score_weights(events: Events, matching: Majorities, by_pt: bool = True) -> tuple[Array, str]:
    """Each hit's weight, and where it came from. Without `by_pt` none is computed."""
    hits, particles, particle = events.hits, matching.particles, matching.hit_particle
    labelled = particle >= 0
    if "weight" in hits:
        weight = np.where(labelled, hits["weight"], 0.0)
        for wrong in np.flatnonzero(~np.isfinite(weight) | (weight < 0))[:1]:
            raise InputError(
                f"{events.source}, event {events.event_id[hits.group[wrong]]}: a hit's weight "
                f"must be a number, 0 or more, not {weight[wrong]}."
            )
        return weight, GIVEN

    signal = labelled & (hits["particle_id"] != NOISE)
    z = "true_z" if "true_z" in hits else "z"  # only the order of a particle's hits matters
    by_pt &= z == "true_z" or not is_line(hits).any()  # the middle of a line does not give it
    if by_pt and labelled.all() and z in hits and events.particles is not None:
        own = particle[signal]
        flown = np.abs(hits[z][signal] - particle_column(events, particles, "vz")[own])
        pt = true_pt(events, particles)[own]
        if np.isfinite(flown + pt).all():
            primary = pick(events.particles["primary"], particles.row, False)[own]
            weight = np.zeros(len(hits))
            weight[signal] = trackml_weights(own, flown, pt) * primary
            return weight, COMPUTED
    return signal.astype(np.float64), EQUAL


def trackml_weights(particle: Array, flown: Array, pt: Array) -> Array:
    """Before normalisation. For each hit: its particle, the |z| flown to it, and the true pT."""
    by_place = np.zeros((_MOST + 1, _MOST + 1))
    for n_hits in range(_FEWEST, _MOST + 1):
        stops = np.arange(len(_PROFILE))
        profile = np.interp(np.linspace(0, stops[-1], n_hits), stops, _PROFILE)
        by_place[n_hits, :n_hits] = profile / profile.sum()

    order = np.lexsort((flown, particle))
    start, stop = _runs(particle[order])
    first, beyond = _runs(particle[order], flown[order])
    place = (first + beyond - 1) // 2 - start  # hits that tie share their middle place
    weight = np.zeros(len(order))
    weight[order] = by_place[np.minimum(stop - start, _MOST), np.minimum(place, _MOST)]
    return np.interp(pt, _PT, _PT_WEIGHT, left=0.0) * weight


def _runs(*keys: Array) -> tuple[Array, Array]:
    """For each row of sorted columns, where its run of equal rows starts and stops."""
    changes = np.flatnonzero(np.any([key[1:] != key[:-1] for key in keys], axis=0)) + 1
    edges = np.concatenate([[0], changes, [len(keys[0])]])
    return np.repeat(edges[:-1], np.diff(edges)), np.repeat(edges[1:], np.diff(edges))
