"""What enccla and encreg share: the inputs of their encoder, and the numbering of their groups.

The inputs are the hits that could share each hit's track, and the track through each pair and the
origin. No feature has a sign or an azimuth, so a mirrored event gives the same ones.
"""

import math
from functools import partial
from typing import NamedTuple

import numpy as np

from hitweave.detectors.detector import Detector
from hitweave.events.collection import Array, Collection
from hitweave.finding.network_io import as_matrix, feature_fields
from hitweave.finding.published.design import Design
from hitweave.finding.published.redvid.known import KnownInputs
from hitweave.finding.published.redvid.parameters import (
    HELIX,
    LINE,
    PARAMETERS,
    extent,
    points_of,
    track_model,
)
from hitweave.finding.published.redvid.triplets import TRIPLET_INPUTS, triplet_inputs
from hitweave.finding.sorting import RISING, make_room
from hitweave.jit.kernel import Record, inline, kernel
from hitweave.models.card import Features
from hitweave.physics.angles import wrap

FEWEST_HITS = 3  # of a track
OWN_FEATURES = ("r", "abs_z", "flight", "sin_polar")
PAIR_FEATURES = (
    *("padding", "itself", "same_layer", "flight_step", "flight", "turn"),
    *("polar_pull", "theta_pull", "likelihood", "ambiguity", "support", "share_of_support"),
)
PAIR_INPUTS = {
    "hits": OWN_FEATURES,
    "neighbours": ("row",),
    "pairs": PAIR_FEATURES,
    "estimates": PARAMETERS,
    "errors": PARAMETERS,
}
_FEATURE_ROW = np.dtype(feature_fields(*PAIR_FEATURES))
_CUT = 30.0  # chi2, for two degrees of freedom
_SOFT_EDGE = 0.1  # of the range of `turn`: tracks a little outside it are still found
_TIE = 0.01  # in chi2: of windings that fit equally, the slowest is taken
_SCATTER, _POSITION = 0.003, 0.3  # rad and mm: rough errors in silicon; the network learns the rest
_PAIR = np.dtype(
    [
        ("row", "i8"),
        *[(name, "f8") for name in ("polar_pull", "theta_pull", "chi2", "ambiguity")],
        *[(name, "f8", 3) for name in ("estimate", "error")],
    ]
)


def encoder_features(design: Design) -> Features:
    if design.published:
        return Features(version=1, names={"hits": ("r", "theta", "z")})
    return Features(version=1, names=TRIPLET_INPUTS if design.uses_triplets else PAIR_INPUTS)


def encoder_inputs(
    hits: Collection, detector: Detector, design: Design, known: KnownInputs | None = None
) -> dict[str, Array]:
    """A row for each hit. The published encoders get its measured coordinates and nothing else."""
    if not design.published:
        inputs = triplet_inputs if design.uses_triplets else pair_inputs
        neighbours = int(design.options["neighbours"])
        make = partial(inputs, hits, detector, neighbours)
        return known.of(hits, (inputs, neighbours), make) if known else make()
    x, y, (r_most, z_most) = hits["x"], hits["y"], extent(detector)
    columns = (np.hypot(x, y) / r_most, np.arctan2(y, x) / np.pi, hits["z"] / z_most)
    return {"hits": np.stack(columns, axis=1, dtype=np.float32)}


def as_tracks(groups: Array) -> Array:
    """Number the groups from 0. One with too few hits is no track, and gets -1."""
    _, group, sizes = np.unique(groups, return_inverse=True, return_counts=True)
    kept = sizes >= FEWEST_HITS
    return np.where(kept, np.cumsum(kept) - 1, -1)[group]


class _Setup(NamedTuple):
    least_turn: float
    most_turn: float
    source_z: float
    source_sigma: float
    length: float  # of the detector, along the tracks


def pair_inputs(hits: Collection, detector: Detector, neighbours: int) -> dict[str, Array]:
    """`PAIR_INPUTS`. A hit's first neighbour is itself, and so is the padding after its last."""
    points, (r_most, z_most) = points_of(hits, detector), extent(detector)
    (motion, least, most, length, _), source = track_model(detector), detector.description.source
    setup = _Setup(least, max(most, 1e-9), source.centre[2], source.spread[2] + _POSITION, length)
    r, z = points["r"], abs(points["z"])
    own = (r / r_most, z / z_most, points["flight"] / length, np.sin(np.arctan2(r, z)))
    rows, pairs, estimates, errors = _tables(points, hits.offsets.copy(), motion, setup, neighbours)
    inputs = np.stack(own, axis=1, dtype=np.float32), rows, as_matrix(pairs), estimates, errors
    return dict(zip(PAIR_INPUTS, inputs, strict=True))


@kernel
def _tables(
    points: Array, offsets: Array, motion: int, setup: _Setup, width: int
) -> tuple[Array, Array, Array, Array]:
    n = len(points)
    rows, features = np.empty((n, width), np.int64), np.empty((n, width), _FEATURE_ROW)
    estimates, errors = np.empty((n, width, 3), np.float32), np.empty((n, width, 3), np.float32)
    pairs, support = np.zeros(width + 1, _PAIR), np.zeros(width)
    others = pairs[1:]  # the hit itself stays first
    for event in range(len(offsets) - 1):
        for i in range(offsets[event], offsets[event + 1]):
            a = points[i]
            _join(pairs[0], i, a, a, motion, setup)
            count = 1
            for j in range(offsets[event], offsets[event + 1]):
                if j == i or not _is_near(a, points[j], motion):
                    continue
                _join(pairs[width], j, a, points[j], motion, setup)
                chi2, k = pairs[width].chi2, min(count, width - 1)
                if not chi2 < (_CUT if count < width else pairs[k].chi2):
                    continue
                k = 1 + make_room(others, others["chi2"], k - 1, chi2, RISING)
                pairs[k], count = pairs[width], min(count + 1, width)
            best = _count_support(pairs, count, support)
            for k in range(width):
                slot = k if k < count else 0
                pair, out = pairs[slot], features[i, k]
                b = points[pair.row]
                rows[i, k] = pair.row
                for p in range(3):
                    estimates[i, k, p], errors[i, k, p] = pair.estimate[p], pair.error[p]
                out.padding, out.itself, out.same_layer = k >= count, slot == 0, a.layer == b.layer
                out.flight_step = abs(a.flight - b.flight) / (a.flight + b.flight)
                out.flight = b.flight / setup.length
                out.turn = min(abs(pair.estimate[2]) / setup.most_turn, 3.0)
                out.polar_pull = min(pair.polar_pull / 2, 3.0)
                out.theta_pull = min(pair.theta_pull / 2, 3.0)
                out.likelihood, out.ambiguity = 1 / (1 + pair.chi2 / 4), pair.ambiguity
                out.support, out.share_of_support = support[slot] / 4, support[slot] / best
    return rows, features, estimates, errors


@inline
def _is_near(a: Record, b: Record, motion: int) -> bool:
    if motion == HELIX:
        return abs(wrap(a.theta - b.theta)) < 1.0 and abs(a.polar - b.polar) < 2.5
    return (a.polar - b.polar) ** 2 < _CUT * (a.sigma_polar**2 + b.sigma_polar**2)


@kernel
def _count_support(pairs: Array, count: int, support: Array) -> float:
    """How many of a hit's other pairs give the same track as each; and the greatest such number."""
    best = 1.0
    for k in range(count):
        support[k], one = 0.0, pairs[k]
        for m in range(1, count):
            other, chi2 = pairs[m], 0.0
            for p in range(3):
                gap = one.estimate[p] - other.estimate[p]
                chi2 += gap * gap / (one.error[p] ** 2 + other.error[p] ** 2)
            support[k] += (m != k) / (1 + (chi2 / 3) ** 2)
        best = max(best, support[k])
    return best


@kernel
def _join(pair: Record, row: int, a: Record, b: Record, motion: int, setup: _Setup) -> None:
    """The estimated azimuth lies on the branch of `a.theta`, so that estimates can be added."""
    pair.row, pair.ambiguity = row, 0.0
    if motion == HELIX:
        _helix(pair, a, b, setup.most_turn, setup.source_z, setup.source_sigma)
    else:
        step = b.polar - a.polar
        pair.polar_pull = _mean(pair, 0, a.polar, step, a.sigma_polar, b.sigma_polar)
        if motion == LINE:
            step = wrap(b.theta - a.theta)
            pair.theta_pull = _mean(pair, 1, a.theta, step, a.sigma_theta, b.sigma_theta)
            pair.estimate[2], pair.error[2] = 0.0, 1.0
        else:
            near, far = (a, b) if a.flight <= b.flight else (b, a)
            _spiral(pair, near, far, setup.least_turn, setup.most_turn)
    pair.chi2 = pair.polar_pull**2 + pair.theta_pull**2


@inline
def _mean(pair: Record, p: int, first: float, step: float, sigma: float, other: float) -> float:
    """Estimate parameter `p` from the measurements `first` and `first + step`. Gives their pull."""
    both = math.sqrt(sigma * sigma + other * other)
    pair.estimate[p], pair.error[p] = first + step * (sigma / both) ** 2, sigma * other / both
    return abs(step) / both


@inline
def _spiral(pair: Record, near: Record, far: Record, least: float, most: float) -> None:
    """Each number of windings to the nearer hit gives a `turn`. Take the one that suits both."""
    sigma, other = near.sigma_theta / near.flight, far.sigma_theta / far.flight
    best, second, chosen, chosen_step = np.inf, np.inf, 0.0, 0.0
    windings = int(most * near.flight / math.tau + 1)
    for winding in range(-windings, windings + 1):
        turn = (near.theta + math.tau * winding) / near.flight
        step = wrap(far.theta - turn * far.flight) / far.flight
        outside = max(1 - abs(turn) / least, abs(turn) / most - 1, 0.0) / _SOFT_EDGE
        chi2 = step * step / (sigma * sigma + other * other) + outside * outside
        chi2 += _TIE * (turn / most) ** 2
        second = min(second, max(best, chi2))
        if chi2 < best:
            best, chosen, chosen_step = chi2, turn, step
    _mean(pair, 2, chosen, chosen_step, sigma, other)
    pair.theta_pull, pair.ambiguity = math.sqrt(best), 1 / (1 + (second - best) / 4)
    pair.estimate[1], pair.error[1] = 0.0, 1.0


@inline
def _helix(pair: Record, a: Record, b: Record, usual: float, centre: float, spread: float) -> None:
    """A circle through the beam, and a line in z and arc length that starts in the luminous region.

    Two hits close in r say little of `turn`, which then shrinks to 0.
    """
    step, rise, outer = wrap(b.theta - a.theta), b.r - a.r, max(a.r, b.r)
    chord = math.sqrt(rise * rise + 4 * a.r * b.r * math.sin(step / 2) ** 2)
    variance = _SCATTER**2 + (usual * rise) ** 2
    turn = math.sin(step) * math.copysign(1 - _SCATTER**2 / variance, rise) / max(chord, 1e-9)
    turn = min(max(turn, -1 / outer), 1 / outer)
    turned_a, turned_b = math.asin(0.999 * turn * a.r), math.asin(0.999 * turn * b.r)
    error = usual * _SCATTER / math.sqrt(variance) + 0.03 * abs(turn)
    pair.estimate[1], pair.error[1] = a.theta - turned_a, _SCATTER + error * min(a.r, b.r)
    pair.estimate[2], pair.error[2] = turn, error
    pair.theta_pull = abs(step) / math.sqrt(variance)

    arc_a, arc_b = (turned_a / turn, turned_b / turn) if turn else (a.r, b.r)
    z_a, z_b = a.z - centre, b.z - centre
    steep = 1 + ((z_a + z_b) / (arc_a + arc_b)) ** 2
    z_variance = steep * (_POSITION + _SCATTER * outer) ** 2
    # The line through both hits, pulled towards the centre as far as their errors allow.
    miss = z_a * arc_b - z_b * arc_a
    room = (spread * (arc_b - arc_a)) ** 2 + z_variance * (arc_a**2 + arc_b**2)
    slope = spread**2 * (arc_b - arc_a) * (z_b - z_a) + z_variance * (arc_a * z_a + arc_b * z_b)
    pair.polar_pull = abs(miss) / math.sqrt(room)
    pair.estimate[0] = math.asinh(slope / room)
    pair.error[0] = math.sqrt(z_variance * (z_variance + 2 * spread**2) / (room * steep))
