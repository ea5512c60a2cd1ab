"""Walk a Kalman filter through a seed and on, layer by layer, to the best end that it can reach.

At each layer it takes the best point. If another choice was close, and the next layer does not
bear this one out, it comes back and tries that too.
"""

import math
from typing import NamedTuple

import numpy as np

from hitweave.events.collection import Array
from hitweave.finding.weave.layer_led.index import Index
from hitweave.finding.weave.layer_led.navigation import (
    NOWHERE,
    arc_to_layer,
    carry,
    field_at,
    inset,
    next_layer,
    scatter,
)
from hitweave.finding.weave.layer_led.update import (
    MOST_NEAR,
    NEAR,
    Crossing,
    crossing_of,
    look_round,
    misshape,
    take_in,
    weigh,
)
from hitweave.fitting.kalman import SITE, ZERO, Vector, set_diagonal
from hitweave.fitting.medium import Medium
from hitweave.fitting.paths import helix_of, keep_helix
from hitweave.kernel import Record, inline, inner, kernel
from hitweave.physics.helix import Helix, advance, arc_to_point, curvature, shifted
from hitweave.physics.material import scattering_variance

MOST_MARKS = 96  # points of one walk
MARK = np.dtype(
    [
        *[(name, "i4") for name in ("point", "holes")],  # holes: since the mark before
        *[(name, "f8") for name in ("gain", "chi2", "arc")],
        ("helix", "f8", 7),
    ]
)
# A filter on its way, and at last how its walk ended.
WALKER = np.dtype(
    [
        ("helix", "f8", 7),
        ("covariance", "f8", (5, 5)),
        *[(name, "i8") for name in ("layer", "choice", "n_marks", "n_layers", "holes", "lost")],
        ("to_seed", "i8"),  # the seed's points that are still to come
        ("given", "i8"),  # whether `choice` is one of them
        *[(name, "f8") for name in ("arc", "score", "hole_cost", "rival")],
        *[(name, "f8") for name in ("impact", "impact_variance", "along", "pointing")],
    ]
)
_BEST, _HOLE = -1, -2  # choices other than a point
_MOST_FORKS, _MOST_TRIES = 12, 6
_CLOSE, _BORNE_OUT = 4.0, 2.5  # gains: a rival worth a try, and a point that settles earlier doubts
_STOP = 4.0  # the cost of a track's ending within the detector
_EDGE_HOLE = 0.5
_GIVE_UP = 8.5  # the cost of holes in a row: two on good layers, more on poor ones


class World(NamedTuple):
    """What a walk knows of the detector, in the field's frame."""

    layers: Array
    neighbours: Array
    prices: Array  # by layer: the cost of a hole, and the log odds of a second point
    source: Array  # its centre, then its variance across and along the field
    medium: Medium


class Scratch(NamedTuple):
    walkers: Array  # the present one, the best outward and inward, then the forks
    marks: Array  # the present ones, and the best outward and inward
    near: Array
    legs: Array


@kernel
def new_scratch() -> Scratch:
    return Scratch(
        np.zeros(3 + _MOST_FORKS, WALKER),
        np.zeros((3, MOST_MARKS), MARK),
        np.zeros(MOST_NEAR, NEAR),
        np.zeros(2, SITE),
    )


@inner
def walk(
    start: Helix,
    prior: Vector,
    seed: tuple[int, int, int],
    outward: bool,
    blind: bool,
    floor: float,
    world: World,
    index: Index,
    scratch: Scratch,
) -> None:
    """Leave the best walk in place 1 of the scratch if it is outward, else in place 2.

    A `blind` seed lies outside the field, so it cannot tell how much its track scatters. A walk
    whose score falls to the `floor` goes no further.
    """
    walkers, marks, place = scratch.walkers, scratch.marks[0], 1 if outward else 2
    walker, best, medium = walkers[0], walkers[place], world.medium
    best.score, best.rival, best.n_marks = -np.inf, -np.inf, 0
    set_diagonal(walker.covariance, prior)
    walker.n_marks = walker.n_layers = walker.holes = walker.lost = 0
    walker.arc = walker.score = walker.hole_cost = 0.0
    walker.layer, walker.choice = index.points[seed[0]].layer, seed[0]
    # The inward walk knows the momentum, so it chooses the seed's first point anew.
    walker.to_seed, walker.given = 3 if outward else 2, True
    helix, n_forks, tries = start, 0, 0
    while True:
        helix, n_forks = _cross(helix, n_forks, outward, blind, world, index, scratch)
        k, arc, walker.choice = -1, NOWHERE, _BEST
        # A seed may skip a layer. Only the inward walk knows enough to look at it.
        looks = walker.hole_cost < _GIVE_UP and (walker.to_seed == 0 or not outward)
        looks &= walker.score - walker.hole_cost > floor
        if looks and walker.n_marks < MOST_MARKS - 12:
            choices = world.neighbours[int(outward), walker.layer]
            k, arc = next_layer(helix, choices, world.layers, field_at(helix, medium))
        if walker.to_seed:
            point = seed[2] if outward and walker.to_seed == 1 else seed[1]
            seeded = index.points[point].layer
            further = arc if k == seeded else _arc_to_seed(helix, index.points[point], world)
            if not arc < further or k == index.points[seed[2]].layer:
                k, arc, walker.choice, walker.given = seeded, further, point, True
        if walker.score > -np.inf and k >= 0 and walker.holes < MOST_MARKS:
            helix, arc = carry(helix, arc, world.layers[k], medium, walker.covariance, scratch.legs)
            walker.layer, walker.arc = k, walker.arc + arc
            continue

        _end(walker, helix, outward, world)
        if walker.score > best.score:
            walker.rival = best.score
            keep_helix(walker.helix, helix)
            walkers[place] = walkers[0]
            for i in range(walker.n_marks):
                scratch.marks[place, i] = marks[i]
        else:
            best.rival = max(best.rival, walker.score)
        tries += 1
        if n_forks == 0 or tries == _MOST_TRIES:
            return
        n_forks -= 1
        walkers[0] = walkers[3 + n_forks]
        helix = helix_of(walker.helix)


@inline
def _arc_to_seed(helix: Helix, point: Record, world: World) -> float:
    field = field_at(helix, world.medium)
    arc = arc_to_layer(helix, world.layers[point.layer], field)
    return arc if arc < NOWHERE else arc_to_point(helix, point.x, point.y, field)


@inline
def _cross(
    helix: Helix,
    n_forks: int,
    outward: bool,
    blind: bool,
    world: World,
    index: Index,
    scratch: Scratch,
) -> tuple[Helix, int]:
    """Make the walker's choice at its layer, note the close ones as forks, and pass the matter."""
    walker, near, medium = scratch.walkers[0], scratch.near, world.medium
    layer, covariance, in_seed = world.layers[walker.layer], walker.covariance, walker.given != 0
    walker.to_seed, walker.given = walker.to_seed - in_seed, False
    at = crossing_of(helix, layer, curvature(helix, field_at(helix, medium)))
    q2 = helix.q_over_pt**2 + blind * covariance[4, 4] + 1e-8
    p = math.sqrt((1 + helix.tan_lambda**2) / q2) if medium.field else medium.assumed_momentum
    scattering = scattering_variance(p, medium.mass, layer.radiation_lengths * at.secant)
    scattering *= medium.scattering

    # A seed's points are given. Its overlaps wait for the inward walk, which knows the direction.
    n_near, doubt, choice = 0, 0.0, walker.choice
    if not in_seed or (layer.overlap > 0 and not outward):
        n_near, doubt = look_round(at, walker.layer, layer, index, covariance, scattering, near)
    hole = _EDGE_HOLE
    if not in_seed and inset(layer, helix) > doubt:
        hole = world.prices[walker.layer, 0]
    if choice == _BEST:
        choice = near[0].point if n_near and near[0].gain > -hole else _HOLE
        if choice >= 0:
            n_forks = _fork(helix, hole, n_near, n_forks, layer, index, scratch)

    if choice == _HOLE:
        walker.hole_cost += hole
        walker.lost += hole > _EDGE_HOLE
        walker.holes += 1
    else:
        if in_seed and (walker.to_seed or not outward):
            chi2, gain = 0.0, -misshape(at, index.points[choice], layer) * outward
        elif n_near and choice == near[0].point:
            chi2, gain = near[0].chi2, near[0].gain
        else:
            chi2, gain = weigh(at, index.points[choice], layer, ZERO, covariance, scattering)
        walker.score -= walker.hole_cost
        walker.n_layers, walker.hole_cost = walker.n_layers + 1, 0.0
        shift = _take(at, choice, chi2, gain, ZERO, scattering, index, scratch)
        if layer.overlap > 0 and n_near > 1:
            odds = world.prices[walker.layer, 1]
            shift = _take_overlaps(at, n_near, odds, shift, scattering, layer, index, scratch)
        helix = shifted(helix, *shift)
    loss = layer.electrons * at.secant
    return scatter(helix, scattering, loss if outward else -loss, medium, covariance), n_forks


@inline
def _fork(
    helix: Helix,
    hole: float,
    n_near: int,
    n_forks: int,
    layer: Record,
    index: Index,
    scratch: Scratch,
) -> int:
    walkers, near = scratch.walkers, scratch.near
    best = near[0]
    if best.gain > _BORNE_OUT and best.chi2 < 7:
        n_forks = 0
    least = max(best.gain - _CLOSE, -hole)
    for i in range(min(n_near, 4), 0, -1):
        choice, gain = (_HOLE, -hole) if i == min(n_near, 4) else (near[i].point, near[i].gain)
        if choice == _HOLE and best.chi2 > 10:
            gain = least
        if gain >= least and n_forks < _MOST_FORKS:
            keep_helix(walkers[0].helix, helix)
            walkers[3 + n_forks] = walkers[0]
            walkers[3 + n_forks].choice = choice
            n_forks += 1
    return n_forks


@inline
def _take(
    at: Crossing,
    point: int,
    chi2: float,
    gain: float,
    shift: Vector,
    scattering: float,
    index: Index,
    scratch: Scratch,
) -> Vector:
    walker = scratch.walkers[0]
    shift = take_in(at, index.points[point], chi2, shift, walker.covariance, scattering)
    mark = scratch.marks[0, walker.n_marks]
    mark.point, mark.gain, mark.chi2, mark.arc = point, gain, chi2, walker.arc
    mark.holes = walker.lost
    keep_helix(mark.helix, shifted(at.helix, *shift))
    walker.n_marks, walker.score, walker.lost = walker.n_marks + 1, walker.score + gain, 0
    return shift


@inline
def _take_overlaps(
    at: Crossing,
    n_near: int,
    odds: float,
    shift: Vector,
    scattering: float,
    layer: Record,
    index: Index,
    scratch: Scratch,
) -> Vector:
    """Take the points that other modules of the layer made of the same track."""
    walker, marks = scratch.walkers[0], scratch.marks[0]
    first = walker.n_marks - 1
    for _ in range(3):
        best, best_gain, best_chi2 = -1, 0.0, 0.0
        for i in range(n_near):
            k = scratch.near[i].point
            point, apart = index.points[k], True
            for j in range(first, walker.n_marks):
                gap = abs(point.height - index.points[marks[j].point].height)
                apart &= k != marks[j].point and gap >= 0.05 * layer.half_depth
            if apart:
                chi2, gain = weigh(at, point, layer, shift, walker.covariance, scattering)
                if gain + odds > best_gain:
                    best, best_gain, best_chi2 = k, gain + odds, chi2
        if best < 0:
            break
        shift = _take(at, best, best_chi2, best_gain, shift, scattering, index, scratch)
    return shift


@inline
def _end(walker: Record, helix: Helix, outward: bool, world: World) -> None:
    """Charge the last holes, unless the track likelier ends; and reward pointing at the source."""
    if outward:
        walker.score -= min(walker.hole_cost, _STOP)
        return
    source, c = world.source, walker.covariance
    field = field_at(helix, world.medium)
    arc = arc_to_point(helix, source[0], source[1], field)
    at = advance(helix, arc, field)
    per_q = 0.5 * arc * arc * curvature(Helix(0.0, 0.0, 0.0, 1.0, 0.0, 0.0, 1.0), field)
    variance = c[0, 0] + arc * (2 * c[0, 2] + arc * c[2, 2]) + source[3] + 1e-6
    variance += per_q * (2 * c[0, 4] + 2 * arc * c[2, 4] + per_q * c[4, 4])
    walker.impact = (source[1] - at.y) * at.cos_phi - (source[0] - at.x) * at.sin_phi
    walker.impact_variance = variance
    along2 = (at.z - source[2]) ** 2
    walker.along = along2 / (c[1, 1] + arc * (2 * c[1, 3] + arc * c[3, 3]) + source[4] + 1e-6)
    # Against tracks from elsewhere, whose impacts are spread over a part of their distance.
    spread2 = variance + (0.2 * arc) ** 2
    walker.pointing = 0.5 * math.log(spread2 / variance)
    walker.pointing -= 3 * math.log(1 + (walker.impact**2 / variance + walker.along) / 5)
    elsewhere = -_STOP - math.log(1 + walker.impact**2 / spread2)
    walker.score += max(walker.pointing - walker.hole_cost, elsewhere)
