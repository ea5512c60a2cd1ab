"""The inputs of enccla and encreg in a solenoid, where most pairs of hits could be a track.

A pair says too little there, so a hit's neighbours are those whose track finds third hits on other
layers. Every weight is a ratio of likelihoods: of one track, against unrelated hits.
"""

import math
from typing import NamedTuple

import numpy as np

from hitweave.detectors.detector import Detector
from hitweave.detectors.layers import BARREL
from hitweave.events.collection import Array, Collection
from hitweave.finding.network_io import as_matrix, feature_fields
from hitweave.finding.published.redvid.parameters import (
    PARAMETERS,
    extent,
    points_of,
    track_model,
)
from hitweave.finding.sorting import FALLING, make_room, sorted_order
from hitweave.jit.kernel import Record, inline, inner, kernel
from hitweave.physics.angles import wrap

_OWN = ("r", "abs_z", "abs_eta", "density", "support", "lead", "turn")
_PAIR = (
    *("padding", "itself", "same_layer", "flight_step", "flight", "turn", "z0_pull", "distance"),
    *("precision", "own_pull", "other_pull", "best_pull", "other_support", "other_lead", "mutual"),
    *("first_in_layer", "support", "share_of_support"),
)
TRIPLET_INPUTS = {
    "hits": _OWN,
    "neighbours": ("row",),
    "pairs": _PAIR,
    "estimates": PARAMETERS,
    "errors": PARAMETERS,
}
_OWN_ROW, _PAIR_ROW = np.dtype(feature_fields(*_OWN)), np.dtype(feature_fields(*_PAIR))
_CANDIDATE = np.dtype(
    [
        *[(name, "i8") for name in ("row", "layer")],
        *[(name, "f8") for name in ("turn", "turn_variance", "slope", "slope_variance", "z0_pull")],
        ("sparseness", "f8"),  # the area in turn and slope that holds one unrelated hit of a layer
        *[(name, "f8") for name in ("support", "pull")],
    ]
)
_WINDOW = 0.6  # rad, between neighbours
_MOST_CANDIDATES = 4096  # of a hit
_LEAST_RATIO, _LEAST_SEED = 4e-3, 3e-2  # of a pair that is a candidate, and that seeks third hits
_HITS_A_TRACK = 10.0
_SCATTER = 0.011  # rad in a layer, at the momentum of `most_turn`
_LOSS = 0.02  # the fraction by which `turn` changes along a track
_FINEST = 0.03  # mm: the least error of a position
_CUT = 30.0  # chi2, for two degrees of freedom with long tails
_OTHER_TRACK = 16.0  # the chi2 beyond which two pairs describe different tracks


class _Setup(NamedTuple):
    usual_turn: float
    source_sigma: float
    r_most: float
    z_most: float
    n_layers: int


def triplet_inputs(hits: Collection, detector: Detector, neighbours: int) -> dict[str, Array]:
    """`TRIPLET_INPUTS`. A hit's first neighbour is itself, with the track of its best pair."""
    points, source = points_of(hits, detector), detector.description.source
    order = np.lexsort((points["theta"], hits.group))
    points, layers = points[order], detector.layers[hits["layer"][order]]
    r, theta, on_barrel = points["r"], points["theta"], layers["kind"] == BARREL
    across, along = (np.maximum(layers[name], _FINEST) ** 2 for name in ("sigma_u", "sigma_v"))
    table = np.array(
        [
            *(theta, r, points["z"] - source.centre[2], points["polar"]),
            *(np.cos(theta), np.sin(theta), across / r**2, along * ~on_barrel, along * on_barrel),
        ]
    )
    usual, (r_most, z_most) = max(track_model(detector).most_turn, 1e-9), extent(detector)
    setup = _Setup(usual, source.spread[2] + 1.0, r_most, z_most, len(detector.layers) + 1)
    layer = points["layer"].astype(np.int64) % setup.n_layers
    own, rows, pairs, estimates, errors = _tables(
        table, layer, hits.offsets.copy(), setup, neighbours
    )
    _compare_neighbours(own, rows, pairs, estimates, errors)
    back = np.argsort(order)
    tables = as_matrix(own), order[rows], as_matrix(pairs), estimates, errors
    return {name: values[back] for name, values in zip(TRIPLET_INPUTS, tables, strict=True)}


# The rows of the table of hits. The last three are variances.
_THETA, _R, _Z, _ETA, _COS, _SIN, _OF_THETA, _OF_R, _OF_Z = range(9)


@kernel
def _tables(
    table: Array, layer: Array, offsets: Array, setup: _Setup, width: int
) -> tuple[Array, Array, Array, Array, Array]:
    """An event's hits come in order of azimuth."""
    n = len(layer)
    own, rows = np.zeros(n, _OWN_ROW), np.empty((n, width), np.int64)
    pairs = np.zeros((n, width), _PAIR_ROW)
    estimates, errors = np.empty((n, width, 3), np.float32), np.empty((n, width, 3), np.float32)
    found, slopes = np.zeros(_MOST_CANDIDATES, _CANDIDATE), np.empty(_MOST_CANDIDATES)
    near, ratios = np.empty(n, np.int64), np.zeros(setup.n_layers)
    sides = np.empty((3, _MOST_CANDIDATES))
    chosen, ranks = np.empty(width - 1, np.int64), np.empty(width - 1)
    for event in range(len(offsets) - 1):
        for i in range(offsets[event], offsets[event + 1]):
            n_near, density = _near(table, i, offsets[event], offsets[event + 1], setup, near)
            count = 0
            for j in near[:n_near]:
                if count < len(found) and _join(found[count], table, i, j, density, setup):
                    found[count].layer, slopes[count] = layer[j], found[count].slope
                    count += 1
            order = sorted_order(slopes[:count])
            best = _add_support(found, order, layer[i], ratios, sides)
            if not count:
                _join(found[0], table, i, i, density, setup)
                found[0].support = found[0].pull = 0.0
            kept, lead = _choose(found[:count], found[best], chosen, ranks)
            out, top = own[i], found[best].support
            out.r, out.abs_z = table[_R, i] / setup.r_most, abs(table[_Z, i]) / setup.z_most
            out.abs_eta, out.density = abs(table[_ETA, i]) / 2, math.log(density) / 2
            out.support, out.lead = top / 30, lead / (lead + 5)
            out.turn = abs(found[best].turn) / setup.usual_turn
            for k in range(width):
                real = 0 < k <= kept
                pair, row = found[chosen[k - 1] if real else best], pairs[i, k]
                rows[i, k] = j = pair.row if real else i
                _describe(pair, table, i, j, setup, row, estimates[i, k], errors[i, k])
                row.padding, row.itself, row.same_layer = k > kept, not real, layer[i] == layer[j]
                row.share_of_support = 1 / (1 + (top - pair.support) / 4) ** 2
                row.first_in_layer = 1.0
                for m in range(1, k):
                    row.first_in_layer *= layer[rows[i, m]] != layer[j]
    return own, rows, pairs, estimates, errors


@inner
def _near(
    table: Array, i: int, low: int, high: int, setup: _Setup, near: Array
) -> tuple[int, float]:
    """List the hits that pass rough cuts. Also gives a layer's hits in a unit of theta and eta."""
    theta, r, z, eta = table[_THETA, i], table[_R, i], table[_Z, i], table[_ETA, i]
    count, around, slack = 0, 5, 15 * (r + abs(z))
    for way in (-1, 1):
        j, start = i, theta
        for _ in range(high - low - 1):
            j += way
            if not low <= j < high:
                j, start = j - way * (high - low), start - way * math.tau
            step, rise = abs(table[_THETA, j] - start), abs(table[_R, j] - r)
            if step > _WINDOW:
                break
            around += abs(table[_ETA, j] - eta) < 0.5
            miss = abs(z * table[_R, j] - table[_Z, j] * r)
            points = miss < (4 * setup.source_sigma + abs(z) * step) * rise + slack
            near[count] = j
            count += points & (step < 0.03 + 3 * setup.usual_turn * rise)
    return count, around / (2 * _WINDOW * _HITS_A_TRACK)


@inline
def _arc(r: float, turn: float) -> float:
    """From the beam to the radius r: asin(r turn) / turn, by its series."""
    x2 = (r * turn) ** 2
    return r * (1 + x2 * (1 / 6 + x2 * (3 / 40 + x2 * (0.045 + 0.15 * x2 * x2))))


@inner
def _join(pair: Record, table: Array, i: int, j: int, density: float, setup: _Setup) -> bool:
    """The track through two hits and the luminous region, and whether it is a likely one."""
    a, b, usual = table[_R, i], table[_R, j], setup.usual_turn
    sin = table[_COS, i] * table[_SIN, j] - table[_SIN, i] * table[_COS, j]
    cos = table[_COS, i] * table[_COS, j] + table[_SIN, i] * table[_SIN, j]
    rise, outer, of_r = b - a, max(a, b), table[_OF_R, i] + table[_OF_R, j]
    chord2 = max(rise * rise + 2 * a * b * (1 - cos), 1e-6)
    turn = sin * math.copysign(1, rise) / math.sqrt(chord2)
    measured = (table[_OF_THETA, i] + table[_OF_THETA, j] + turn * turn * of_r) / (rise**2 + 1e-6)
    trust = usual**2 / (usual**2 + measured)
    turn = min(max(trust * turn, -1 / outer), 1 / outer)
    scatter2 = _SCATTER**2 * ((turn / usual) ** 2 + 0.003)
    pair.row, pair.turn = j, turn
    pair.turn_variance = trust * measured + scatter2 / outer**2 + (_LOSS * turn) ** 2

    arc_a, arc_b = _arc(a, turn), _arc(b, turn)
    pointing = (table[_Z, i] + table[_Z, j]) / (arc_a + arc_b)
    prior, step = (2 * setup.source_sigma / (arc_a + arc_b)) ** 2, arc_b - arc_a
    of_z = table[_OF_Z, i] + table[_OF_Z, j] + pointing**2 * of_r + _FINEST**2
    miss, room = table[_Z, j] - table[_Z, i] - pointing * step, of_z + prior * step * step
    pair.slope = pointing + miss * step * prior / room
    steep, chi2 = 1 + pair.slope**2, miss * miss / room
    pair.slope_variance = prior * of_z / room + scatter2 * steep
    pair.z0_pull = math.sqrt(chi2)
    pair.sparseness = b * math.sqrt(steep) / (density * (abs(rise * step) + 10))
    likelihood = math.exp(-chi2 / 2) / (
        4 * usual * math.sqrt(prior) * (1 + (turn / usual) ** 2) ** 2
    )
    pair.support = math.log(max(likelihood * pair.sparseness, 1e-9))
    return pair.support > math.log(_LEAST_RATIO)


@inline
def _agreement(one: Record, other: Record) -> tuple[float, float]:
    """The chi2 between two pairs' tracks, and the ratio that `other` adds to `one`'s."""
    of_turn = one.turn_variance + other.turn_variance
    of_slope = one.slope_variance + other.slope_variance
    chi2 = (one.turn - other.turn) ** 2 / of_turn + (one.slope - other.slope) ** 2 / of_slope
    if chi2 > _CUT:
        return chi2, 0.0
    return chi2, other.sparseness / (math.tau * math.sqrt(of_turn * of_slope) * (1 + chi2 / 6) ** 4)


@inner
def _add_support(found: Array, order: Array, layer: int, ratios: Array, sides: Array) -> int:
    """Each likely pair gains the best third hit of every other layer. Gives the best pair.

    `order` is that of the slopes. `sides` is scratch, in which the turns are compared quickly.
    """
    n, best = len(order), order[0] if len(order) else 0
    slopes, turns, reaches = sides[0], sides[1], sides[2]
    for k in range(n):
        pair = found[order[k]]
        slopes[k], turns[k], reaches[k] = pair.slope, pair.turn, _CUT * pair.turn_variance
    for place in range(n):
        pair, product = found[order[place]], 1.0
        if pair.support > math.log(_LEAST_SEED):
            slope, turn, own = slopes[place], turns[place], reaches[place]
            reach = math.sqrt(_CUT * pair.slope_variance)
            low = place
            while low > 0 and slopes[low - 1] > slope - reach:
                low -= 1
            for k in range(low, n):
                if slopes[k] > slope + reach:
                    break
                if (turns[k] - turn) ** 2 < own + reaches[k]:
                    other = found[order[k]]
                    ratio, its = _agreement(pair, other)[1], other.layer
                    if ratio > ratios[its] and its != pair.layer and its != layer:
                        product *= (1 + ratio) / (1 + ratios[its])
                        ratios[its] = ratio
        if product > 1:
            for k in range(len(ratios)):
                ratios[k] = 0.0
            pair.support += math.log(product)
        if pair.support > found[best].support:
            best = order[place]
    return best


@inner
def _choose(found: Array, best: Record, chosen: Array, ranks: Array) -> tuple[int, float]:
    """List the pairs with most support, or that agree with the best. Gives their number, and the
    lead of the best over any other track."""
    kept, rival = 0, min(best.support, 0.0)
    for k in range(len(found)):
        pair = found[k]
        chi2, ratio = _agreement(best, pair)
        pair.pull, rank = math.sqrt(chi2), pair.support
        if ratio > 1:
            rank = max(rank, best.support - chi2 / 2)
        if chi2 > _OTHER_TRACK:
            rival = max(rival, pair.support)
        place = make_room(chosen, ranks, kept, rank, FALLING)
        if place < len(chosen):
            chosen[place], ranks[place], kept = k, rank, min(kept + 1, len(chosen))
    return kept, best.support - rival


@inner
def _describe(
    pair: Record,
    table: Array,
    i: int,
    j: int,
    setup: _Setup,
    out: Record,
    estimate: Array,
    error: Array,
) -> None:
    """The estimated azimuth lies on the branch of the hit's own, so that estimates can be added."""
    a, b, usual = table[_R, i], table[_R, j], setup.usual_turn
    sigma = math.sqrt(pair.turn_variance)
    estimate[0], error[0] = (
        math.asinh(pair.slope),
        math.sqrt(pair.slope_variance / (1 + pair.slope**2)),
    )
    estimate[1] = table[_THETA, i] - math.asin(0.999 * pair.turn * a)
    error[1] = _SCATTER * (abs(pair.turn) / usual + 0.05) + sigma * min(a, table[_R, pair.row])
    estimate[2], error[2] = pair.turn, sigma
    out.flight_step, out.flight = (b - a) / (a + b), b / setup.r_most
    out.turn, out.z0_pull = min(abs(pair.turn) / usual, 3.0), pair.z0_pull / 2
    out.distance = math.log(1 + abs(b - a) + abs(table[_Z, j] - table[_Z, i])) / 3 - 1
    out.precision = math.log(sigma / usual) / 2 + 1.5
    out.own_pull, out.support = math.log(1 + pair.pull), pair.support / 30


@inline
def _pull(one: Array, error: Array, other: Array, other_error: Array) -> float:
    chi2 = 0.0
    for p in range(3):
        gap = wrap(1.0 * one[p] - other[p]) if p == 1 else 1.0 * one[p] - other[p]
        chi2 += gap * gap / (error[p] ** 2 + other_error[p] ** 2)
    return math.log(1 + min(math.sqrt(chi2), 100.0))


@kernel
def _compare_neighbours(
    own: Array, rows: Array, pairs: Array, estimates: Array, errors: Array
) -> None:
    """Add what each neighbour, from its own side, makes of the pair."""
    for i in range(len(rows)):
        for k in range(rows.shape[1]):
            j, out = rows[i, k], pairs[i, k]
            out.other_pull = _pull(estimates[i, k], errors[i, k], estimates[j, 0], errors[j, 0])
            out.best_pull = _pull(estimates[i, 0], errors[i, 0], estimates[j, 0], errors[j, 0])
            out.other_support, out.other_lead = own[j].support, own[j].lead
            for m in range(rows.shape[1]):
                if rows[j, m] == i:
                    out.mutual = 0.5 + pairs[j, m].share_of_support
