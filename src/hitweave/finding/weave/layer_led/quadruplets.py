"""Seeds of four points: two triplets that share a pair of points and agree on the curvature.

Three points of a displaced track agree only on its dip, so nearly all such triplets are chance.
Pairing them is much quicker than following each with the filter. This is for barrels and discs.
"""

import math
from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from hitweave.detectors.layers import BARREL
from hitweave.events.collection import Array, offsets_of
from hitweave.events.records import joined, with_room
from hitweave.finding.weave.layer_led.ckf import Tracker
from hitweave.finding.weave.layer_led.index import Index
from hitweave.finding.weave.layer_led.seeding import MAX_COMPARISONS, SEED, make_seeder, seed_at
from hitweave.jit.kernel import Record, inline, kernel
from hitweave.jit.sharing import shared_map
from hitweave.physics.material import scattering_variance
from hitweave.physics.units import BENDING

TRIPLET = np.dtype(
    [
        *[(name, "i4") for name in ("inner", "middle", "outer")],
        ("curvature", "f4"),  # 1/mm
        ("variance", "f4"),  # of the curvature
        ("chi2", "f4"),  # of the change of dip at the middle point
        # The free points that lie as near the prediction as the outer one should, for each 1/mm
        # of error on the curvature.
        ("crowding", "f4"),
    ]
)
_MAX_CHI2 = 40.0  # of one triplet
_NDF = 8.0  # of Student's law for a quadruplet's three residuals
_MAX_ODDS = 0.2  # that chance, and not the track, made the fourth point
_DRIFT = 0.05  # of the curvature from layer to layer, as energy is lost and the field changes


class Seeds(NamedTuple):
    seeds: Array
    starts: Array  # by middle point
    comparisons: float


NO_SEEDS = Seeds(np.zeros(0, SEED), np.zeros(1, np.int64), 0.0)


def quadruplet_seeds(
    index: Index, windows: Array, round_: Record, tracker: Tracker, middles: Sequence[Array]
) -> Seeds:
    """The inner triplet of each quadruplet. Threads share out the groups of `middles`."""
    parts = shared_map(partial(_triplets, index, windows, round_, tracker), middles)
    triplets = joined([part for part, _ in parts])
    triplets = triplets.take(np.argsort(triplets["middle"], kind="stable"))
    starts = offsets_of(np.bincount(triplets["middle"], minlength=len(index.points)))
    return Seeds(*_continued(triplets, starts), sum(comparisons for _, comparisons in parts))


@kernel
def _triplets(
    index: Index, windows: Array, round_: Record, tracker: Tracker, middles: Array
) -> tuple[Array, float]:
    """The best ones of each middle point, and the number of comparisons."""
    seeder = make_seeder(index, windows, round_, tracker.source, tracker.medium.field)
    triplets, points = np.empty(len(middles), TRIPLET), index.points
    n, comparisons = 0, 0.0
    for b in middles:
        n_seeds, compared = seed_at(points[b], round_, seeder)
        triplets, comparisons = with_room(triplets, n, n_seeds), comparisons + compared
        for k in range(n_seeds):
            a, c, triplet = seeder.seeds[k].inner, seeder.seeds[k].outer, triplets[n]
            triplet.inner, triplet.middle, triplet.outer = a, b, c
            fit_triplet(points[a], points[b], points[c], tracker, triplet)
            n += triplet.chi2 < _MAX_CHI2
        if comparisons > MAX_COMPARISONS:
            break
    return triplets[:n], comparisons


@inline
def fit_triplet(a: Record, b: Record, c: Record, tracker: Tracker, triplet: Record) -> None:
    """Describe the helix through three points, which scatters at the middle one."""
    ux, uy, vx, vy = b.x - a.x, b.y - a.y, c.x - b.x, c.y - b.y
    first, second = math.sqrt(ux * ux + uy * uy), math.sqrt(vx * vx + vy * vy)
    chord2 = (ux + vx) ** 2 + (uy + vy) ** 2
    curvature = 2 * (ux * vy - uy * vx) / (first * second * math.sqrt(chord2))
    first *= 1 + (curvature * first) ** 2 * (1 / 24)  # the chords become arcs
    second *= 1 + (curvature * second) ** 2 * (1 / 24)

    dip, medium, layer = (c.z - a.z) / (first + second), tracker.medium, tracker.layers[b.layer]
    secant2 = 1 + dip * dip
    p = abs(BENDING * medium.field) * math.sqrt(secant2) / (abs(curvature) + 1e-9)
    thickness = layer.radiation_lengths * (math.sqrt(secant2) if layer.kind == BARREL else 1.0)
    # The variances of the kinks at the middle point, in azimuth and in tan(lambda).
    across = scattering_variance(p, medium.mass, thickness) * secant2
    along = across * secant2
    for point, lever in ((a, 1 / first), (b, 1 / first + 1 / second), (c, 1 / second)):
        layer = tracker.layers[point.layer]
        across += (lever * layer.sigma_u) ** 2
        along += (lever * layer.sigma_v * (1.0 if layer.kind == BARREL else dip)) ** 2

    triplet.curvature = curvature
    triplet.variance = 4 * across / chord2 + (_DRIFT * curvature) ** 2
    triplet.chi2 = ((c.z - b.z) / second - (b.z - a.z) / first) ** 2 / along
    area = math.pi * second**2 * math.sqrt(chord2 * along)
    triplet.crowding = c.density * area / (1.0 if layer.kind == BARREL else abs(dip))


@inline
def _odds_of_chance(first: Record, second: Record) -> float:
    variance = first.variance + second.variance
    chi2 = first.chi2 + second.chi2 + (first.curvature - second.curvature) ** 2 / variance
    return second.crowding * math.sqrt(variance * (1 + chi2 / _NDF) ** int(_NDF + 3))


@kernel
def _continued(triplets: Array, starts: Array) -> tuple[Array, Array]:
    """The triplets whose last two points begin another, and where those of each middle start."""
    seeds, seed_starts, n = np.empty(len(triplets), SEED), np.zeros(len(starts), np.int64), 0
    for b in range(len(starts) - 1):
        for i in range(starts[b], starts[b + 1]):
            first = triplets[i]
            for k in range(starts[first.outer], starts[first.outer + 1]):
                if triplets[k].inner == b and _odds_of_chance(first, triplets[k]) < _MAX_ODDS:
                    seed, n = seeds[n], n + 1
                    seed.inner, seed.outer, seed.cost = first.inner, first.outer, first.chi2
                    break
        seed_starts[b + 1] = n
    return seeds[:n], seed_starts
