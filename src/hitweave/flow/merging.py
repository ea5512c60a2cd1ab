"""The second step of clustering: patches join, nearest first, while the tracks' momenta allow."""

import math

import numpy as np

from hitweave.events.collection import Array
from hitweave.flow.patches import root_of
from hitweave.jit.kernel import Record, inline, inner, kernel

# A track at the ECAL's face. `bend` is the turn to the left for each mm of its path.
ARRIVAL = np.dtype(
    [("point", "f8", 3), ("direction", "f8", 3), *[(k, "f8") for k in ("bend", "energy", "sigma")]]
)
_FARTHEST = 2.0  # in units of a link's usual length
_WINDOW = 900.0  # mm: no link between patches is longer


@inline
def off_track(track: Record, point: Array) -> tuple[float, float]:
    """How far a point lies along a track from the ECAL's face, and how far to the side of it."""
    x, y, z = point[0] - track.point[0], point[1] - track.point[1], point[2] - track.point[2]
    u, v, w = track.direction[0], track.direction[1], track.direction[2]
    along = x * u + y * v + z * w
    sag = 0.5 * track.bend * min(along, 1500.0) ** 2
    x, y, z = x - along * u + sag * v, y - along * v - sag * u, z - along * w
    return along, math.sqrt(x * x + y * y + z * z)


@kernel
def merge(patches: Array, photon: Array, tracks: Array, reach: float, excess: float) -> Array:
    """For each patch, sorted by x, a label that those of one cluster share.

    `reach` scales the links' lengths. A track's cluster may outgrow its energy by `excess` sigma.
    """
    n, photon = len(patches), photon.copy()
    links = [(0.0, 0, 0) for _ in range(0)]
    for t in range(len(tracks)):
        for a in range(n):
            along, aside = off_track(tracks[t], patches[a].centre)
            if not -30 < along < 2500:
                continue
            if aside < 10 + 12 / tracks[t].energy and patches[a].ecal < 2 * tracks[t].energy:
                photon[a] = False
            length = aside / (reach * (35 + 0.2 * max(along, 0.0))) + along / 5000
            if length < _FARTHEST:
                links.append((length, a, n + t))
    for a in range(n):
        for b in range(a + 1, n):
            if patches[b].place[0] - patches[a].place[0] > _WINDOW:
                break
            length = _length(patches[a], patches[b], photon[a], photon[b]) / reach
            if length < _FARTHEST:
                links.append((length, a, b))

    parent, energy = np.arange(n + len(tracks)), np.zeros(n + len(tracks))
    energy[:n] = patches["hadronic"]
    for k in np.argsort(np.array([link[0] for link in links])):
        length, a, b = links[k][0], root_of(parent, links[k][1]), root_of(parent, links[k][2])
        a, b = min(a, b), max(a, b)  # a cluster with a track has it as its root
        if a == b or a >= n:
            continue
        if b >= n:
            free = not photon[a] or energy[a] < 0.1
            joins = free and _suits(tracks[b - n], energy[b], energy[a], length, excess)
        else:
            if energy[a] > energy[b]:
                a, b = b, a
            # A photon takes only small neighbours, and is taken only as a flake of a large one.
            most = 0.05 if photon[a] else 0.3 if photon[b] else 1.0
            joins = length < 1 and energy[a] <= most * energy[b]
        if joins:
            parent[a] = b
            energy[b] += energy[a]
    return np.array([root_of(parent, a) for a in range(n)])


@inner
def _length(a: Record, b: Record, a_is_photon: bool, b_is_photon: bool) -> float:
    """The distance of two patches, over that at which they are as likely one shower as two."""
    x, y, z = a.place[0] - b.place[0], a.place[1] - b.place[1], a.place[2] - b.place[2]
    distance = math.sqrt(x * x + y * y + z * z)
    if a_is_photon or b_is_photon:
        return distance / 40
    return distance / (70 + 45 * ((a.hcal > 0) + (b.hcal > 0)) + 0.7 * (a.width + b.width))


@inner
def _suits(track: Record, held: float, added: float, length: float, excess: float) -> bool:
    before = (held - track.energy) / track.sigma
    after = before + added / track.sigma
    if length < 1:
        return after < excess or (length < 0.6 and before < -1) or added < 0.2 * track.sigma
    return after * after < before * before + (_FARTHEST - length)
