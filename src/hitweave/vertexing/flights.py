"""A neutral particle's flight, from the primary vertex that it points to best."""

import math

import numpy as np

from hitweave.events.collection import Array, Collection
from hitweave.events.indexing import pick
from hitweave.events.vectors import vectors_of
from hitweave.jit.kernel import kernel
from hitweave.physics.vectors import dot, moved, vector
from hitweave.vertexing.fit import inverse
from hitweave.vertexing.primary import Primaries

_UNKNOWN_SPOT = 0.5  # mm: the error of the beam's place in an event with no vertex
_PARENTS_FLIGHT = 0.1  # mm: it may come from the decay of a charm or beauty hadron


def flights(decays: Collection, primaries: Primaries) -> dict[str, Array]:
    """For `VertexFits` and their `tracks`. With no vertex, a flight starts on the beam line."""
    vertices, covariance = primaries.vertices, decays["covariance"]
    place, momentum = decays["values"][:, :3].copy(), decays["values"][:, 3:6]
    size = np.sqrt((momentum**2).sum(axis=1))
    heading, places = momentum / size[:, None], vectors_of(vertices)
    ends = np.stack([vertices.offsets[decays.group + k] for k in range(2)], axis=1)
    own = primaries.vertex[decays["tracks"]]
    best = _best_vertices(place, heading, ends, own, places, vertices["n_tracks"])

    origin = primaries.beam[decays.group]
    back = ((place - origin) * heading)[:, :2].sum(axis=1) / (heading[:, :2] ** 2).sum(axis=1)
    origin[:, 2] = place[:, 2] - back * heading[:, 2]
    errors = np.tile(_UNKNOWN_SPOT**2 * np.eye(3), (len(decays), 1, 1))
    origin[best >= 0] = places[best[best >= 0]]
    errors[best >= 0] = vertices["covariance"][best[best >= 0]].reshape(-1, 3, 3)

    flight, along = place - origin, heading[:, None] * heading[:, :, None]
    length, across = (flight * heading).sum(axis=1), np.eye(3) - along
    miss = flight - length[:, None] * heading
    by_fit = np.concatenate([across, -(length / size)[:, None, None] * across], axis=2)
    spread = by_fit @ covariance[:, :6, :6] @ by_fit.swapaxes(1, 2)
    spread += across @ errors @ across + _PARENTS_FLIGHT**2 * np.eye(3)
    return {
        "vertex": pick(vertices.place, best, -1),
        "flight": length,
        "flight_error": np.sqrt(((covariance[:, :3, :3] + errors) * along).sum(axis=(1, 2))),
        "cos_pointing": length / np.sqrt((flight**2).sum(axis=1)),
        "pointing_chi2": (inverse(spread) * miss[:, None] * miss[:, :, None]).sum(axis=(1, 2)),
    }


@kernel
def _best_vertices(
    places: Array, headings: Array, ends: Array, own: Array, vertices: Array, n_tracks: Array
) -> Array:
    """For each decay, the nearest vertex to its line of flight among those between its `ends`.

    `own` has its daughters' vertices. One that has under three other tracks may be a decay.
    """
    best = np.full(len(places), -1)
    for i in range(len(places)):
        least = math.inf
        for k in range(ends[i, 0], ends[i, 1]):
            flight, row = moved(vector(places[i]), vector(vertices[k]), -1.0), k - ends[i, 0]
            miss2 = dot(flight, flight) - max(dot(flight, vector(headings[i])), 0.0) ** 2
            if miss2 < least and n_tracks[k] - int(own[i, 0] == row) - int(own[i, 1] == row) > 2:
                best[i], least = k, miss2
    return best
