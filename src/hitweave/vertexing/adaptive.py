"""The adaptive multi-vertex fit: vertices compete for each track, and move in x, y and z."""

import math

import numpy as np

from hitweave.events.collection import Array
from hitweave.jit.kernel import Record, inline, kernel
from hitweave.vertexing.beam_spot import offset_at
from hitweave.vertexing.mixture import NDF, in_time, student, within_reach

# The weighted sums over a vertex's tracks. A step of the fit is `information` ^ -1 `pull`.
SUMS = np.dtype(
    [("information", "f8", (3, 3)), ("pull", "f8", 3), ("chi2", "f8"), ("weight", "f8")]
)
ASSIGNMENT = np.dtype([("vertex", "i8"), ("weight", "f8")])  # a track's likeliest, or -1
_NEGLIGIBLE = 0.01  # a weight


@kernel
def weigh_tracks(
    tracks: Array, positions: Array, components: Array, places: Array
) -> tuple[Array, Array]:
    """The `SUMS` of vertices at these `places`, and each track's `ASSIGNMENT`.

    `tracks` and `positions` are an event's `BEAM_TRACK`s and `POSITION`s, row for row.
    """
    sums, assigned = np.zeros(len(components), SUMS), np.zeros(len(tracks), ASSIGNMENT)
    densities, start = np.zeros(len(components)), 0
    for i in range(len(tracks)):
        track, position, best = tracks[i], positions[i], assigned[i]
        start, stop = within_reach(position, components, start)
        slope = track.covariance / track.d0_variance
        precisions = 1 / track.d0_variance, 1 / (track.z0_variance - slope * track.covariance)
        total, best.vertex = position.background * position.at_spot, -1
        peak = math.sqrt(precisions[0] * precisions[1] / position.precision)
        for k in range(start, stop):
            d0, z0 = _residuals(track, slope, places[k])
            density = student(d0 * d0 * precisions[0]) * student(z0 * z0 * precisions[1])
            density *= in_time(position, components[k].time)[0]
            densities[k] = peak * components[k].size * density
            total += densities[k]
        c, s, dip = track.cos_phi, track.sin_phi, track.tan_lambda
        for k in range(start, stop):
            weight = densities[k] / total
            if weight > _NEGLIGIBLE:
                d0, z0 = _residuals(track, slope, places[k])
                _add(sums[k], (s, -c, 0.0), d0, precisions[0], weight)
                by_place = dip * c - slope * s, dip * s + slope * c, -1.0
                _add(sums[k], by_place, z0, precisions[1], weight)
                sums[k].weight += weight
                if weight > best.weight:
                    best.vertex, best.weight = k, weight
    return sums, assigned


@inline
def _residuals(track: Record, slope: float, place: Array) -> tuple[float, float]:
    """The track's d0 at a place, and the part of its z0 there that is independent of that."""
    x, y, z = place[0], place[1], place[2]
    d0, ahead = offset_at(track, x, y), x * track.cos_phi + y * track.sin_phi
    return d0, track.z0 + track.tan_lambda * ahead - z - slope * d0


@inline
def _add(
    sums: Record, by_place: tuple[float, ...], residual: float, precision: float, weight: float
) -> None:
    chi2 = residual * residual * precision
    precision *= weight * (NDF + 1) / (NDF + chi2)
    sums.chi2 += weight * chi2
    for a in range(3):
        sums.pull[a] -= precision * by_place[a] * residual
        for b in range(3):
            sums.information[a, b] += precision * by_place[a] * by_place[b]
