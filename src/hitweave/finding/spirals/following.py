"""Seed a track from one hit and the origin, and follow it through the layers.

A track runs along an axis s, which is |z| if it was seeded on a disc and r if on a cylinder. The
other of the two, and theta, are each a straight line in s. So its filter splits in two.
"""

import math
from typing import NamedTuple, TypeAlias

import numpy as np

from hitweave.events.collection import Array
from hitweave.finding.spirals.index import FREE, Prior
from hitweave.fitting.spiral import misses
from hitweave.jit.kernel import Record, inline, inner
from hitweave.propagation.matrices import Vector, store, vector

Line: TypeAlias = Vector  # the value at s = 0, the slope, and their covariance (00, 01, 11)

TRACK = np.dtype(
    [
        ("side", "f8"),  # the sign of z, or 0 if the axis is r
        ("across", "f8", 5),
        ("azimuth", "f8", 5),
        ("score", "f8"),  # the log of the odds against hits that lie there by chance
        ("n_hits", "i8"),
        ("n_holes", "i8"),
    ]
)
# A track's hit on one layer, kept so that its update can be undone.
MEASUREMENT = np.dtype(
    [("point", "i8"), *[(k, "f8") for k in ("s", "u", "var_u", "theta", "var_theta")]]
)
NONE, ANY_GROUP = -1, -1

_WIDE = 1e3  # a free parameter's variance, over that which one hit leaves it
_GIVE_UP = -5.0  # the score at which a seed is dropped
_EDGE_CHI2, _INSIDE_CHI2 = 9, 4  # a track may reach a layer within 3 sigma, and must within 2
_TURN_SLACK = 0.2  # rad, on the described range of turns
_IN_GROUP = 0.15  # of a hole's cost: a group may be any part of its track
_BEYOND, _ODD_TURN = 2.0, 3.0  # turns are tried to twice the described limit, at this cost
_MOST_TURNS = 32


class Prediction(NamedTuple):
    """Where a track expects a hit on a layer."""

    s: float  # not positive if it misses the layer
    t: float
    theta: float
    per_t: float  # inverse variances of the residuals
    per_theta: float
    stretch: float  # dt by the change in the track's `across`
    var_theta: float  # of a hit, with what the error of s adds
    peak: float  # the gain of a hit at the very spot
    hole: float  # the cost of no hit


@inline
def _at(line: Line, s: float) -> tuple[float, float]:
    return line[0] + line[1] * s, line[2] + s * (2 * line[3] + s * line[4])


@inline
def _updated(line: Line, s: float, value: float, variance: float) -> Line:
    """The Kalman update. With the variance negated, it undoes itself."""
    a, b = line[2] + s * line[3], line[3] + s * line[4]
    per = 1 / (a + s * b + variance)
    step = (value - line[0] - line[1] * s) * per
    spread = line[2] - a * a * per, line[3] - a * b * per, line[4] - b * b * per
    return line[0] + a * step, line[1] + b * step, spread[0], spread[1], spread[2]


@inline
def update_track(track: Record, hit: Record, sign: int) -> None:
    """Add a measurement, or with -1 remove it."""
    store(track.across, _updated(vector(track.across), hit.s, hit.u, sign * hit.var_u))
    store(track.azimuth, _updated(vector(track.azimuth), hit.s, hit.theta, sign * hit.var_theta))
    track.n_hits += sign


@inline
def predict_hit(track: Record, shell: Record) -> Prediction:
    across, way = vector(track.across), track.side if track.side else 1.0
    if shell.is_disc == (track.side != 0):
        s = shell.place * way
        t, variance = _at(across, s)
        stretch, var_theta = 1.0, shell.var_theta
    else:
        s, stretch = (shell.place - across[0]) / across[1], -way / across[1]
        t, variance = s * way, _at(across, s)[1] * stretch**2
        var_theta = shell.var_theta + track.azimuth[1] ** 2 * variance
    beyond, short = abs(t) - shell.reach, shell.extent - abs(t)
    if not (s > 0 and (beyond < 0 or beyond**2 < _EDGE_CHI2 * min(variance, shell.reach**2))):
        return Prediction(0.0, 0.0, 0.0, 0.0, 0.0, 0.0, 0.0, 0.0, 0.0)
    theta, theta_variance = _at(vector(track.azimuth), s)
    per_t, per_theta = 1 / (variance + shell.var_t), 1 / (theta_variance + var_theta)
    peak = 0.5 * math.log(per_t * per_theta * shell.odds**2)
    hole = shell.hole if short > 0 and short**2 > _INSIDE_CHI2 * variance else 0.0
    return Prediction(s, t, theta, per_t, per_theta, stretch, var_theta, peak, hole)


@inline
def window(at: Prediction, shell: Record, points: Array) -> tuple[int, float]:
    """The first point that could be better than a hole, and the largest key that could."""
    room = 2 * max(at.peak + at.hole, 0.0)
    if shell.is_circle:
        key, width = math.cos(at.theta), math.sqrt(room / at.per_theta)
    else:
        key, width = abs(at.t) if shell.is_disc else at.t, math.sqrt(room / at.per_t)
    low, n = shell.start, shell.stop - shell.start
    while n > 1:  # with no branch, which would be mispredicted every other time
        half = n >> 1
        low += half * (points[low + half - 1].key < key - width)
        n -= half
    return low, key + width


@inline
def gain_of(at: Prediction, point: Record) -> float:
    return at.peak - 0.5 * misses(point, at.t, at.theta, at.per_t, at.per_theta)[2]


@inline
def add_hit(
    track: Record, hit: Record, at: Prediction, shell: Record, points: Array, i: int
) -> None:
    along, round_, _ = misses(points[i], at.t, at.theta, at.per_t, at.per_theta)
    hit.point, hit.s = i, at.s
    hit.u = track.across[0] + track.across[1] * at.s + along / at.stretch
    hit.var_u = shell.var_t / at.stretch**2
    hit.theta, hit.var_theta = at.theta + round_, at.var_theta
    update_track(track, hit, 1)


@inner
def follow_track(
    track: Record, hits: Array, shells: Array, points: Array, first: int, group: int
) -> None:
    """Take the best free hit of `group` on each empty layer: inward from `first`, then outward."""
    for step in range(len(shells)):
        k = first + step if first + step < len(shells) else len(shells) - 1 - step
        if hits[k].point != NONE:
            continue
        shell = shells[k]
        at = predict_hit(track, shell)
        if at.s <= 0:
            continue
        best, most = NONE, -at.hole
        i, last = window(at, shell, points)
        while i < shell.stop and points[i].key <= last:
            if points[i].owner == FREE and (group == ANY_GROUP or points[i].group == group):
                gain = gain_of(at, points[i])
                if gain > most:
                    best, most = i, gain
            i += 1
        if best != NONE:
            add_hit(track, hits[k], at, shell, points, best)
            track.score += most
        else:
            track.n_holes += at.hole > 0
            track.score -= at.hole * (1.0 if group == ANY_GROUP else _IN_GROUP)
            if track.score < _GIVE_UP:
                return


@inline
def _begin(track: Record, hit: Record, shell: Record, t: float, theta: float, prior: Prior) -> None:
    """A track from the origin through one hit, whose `theta` counts whole turns too."""
    s = abs(shell.place)
    slope, turn = 0.0 if prior.is_uniform else t / s, 0.0 if prior.is_line else theta / s
    var_s, var_u = (prior.var_z, prior.var_r) if shell.is_disc else (prior.var_r, prior.var_z)
    var_u, var_theta = var_u + slope**2 * var_s, prior.var_theta + turn**2 * var_s
    wide_u, wide_theta = _WIDE * (var_u + shell.var_t), _WIDE * (var_theta + shell.var_theta)
    if prior.is_uniform:
        store(track.across, (t, 0.0, wide_u, 0.0, 0.0))
    else:
        store(track.across, (0.0, slope, var_u, 0.0, 0.0 if shell.is_circle else wide_u / s**2))
    if prior.is_line:
        store(track.azimuth, (theta, 0.0, wide_theta, 0.0, 0.0))
    else:
        store(track.azimuth, (0.0, turn, var_theta, 0.0, wide_theta / s**2))
    track.side = math.copysign(1.0, shell.place) if shell.is_disc else 0.0
    track.score, track.n_hits, track.n_holes = 0.0, 0, 0
    hit.s, hit.u, hit.var_u = s, t, shell.var_t
    hit.theta, hit.var_theta = theta, shell.var_theta
    update_track(track, hit, 1)


@inline
def _is_whole(track: Record) -> bool:
    return bool(track.n_hits > 3 and track.n_holes == 0)


@inner
def seed_track(
    tracks: Array,
    hits: Array,
    n: int,
    shells: Array,
    points: Array,
    k: int,
    i: int,
    group: int,
    prior: Prior,
) -> None:
    """Make track `n` the best through point `i` of shell `k`. Track `n + 1` holds the trials.

    A hit does not say how many turns led to it, so each number is tried, the described ones first.
    """
    shell, point, trial = shells[k], points[i], tracks[n + 1]
    lever = abs(shell.place if shell.is_disc or shell.is_circle else point.t)
    least, most = prior.least_turn * lever - _TURN_SLACK, prior.most_turn * lever + _TURN_SLACK
    turns = 0 if prior.is_line else min(int(_BEYOND * most / math.tau + 0.5), _MOST_TURNS)
    tracks[n].score, tracks[n].n_hits = -np.inf, 0
    for odd in range(2):
        for whole in range(-turns, turns + 1):
            theta = point.theta + math.tau * whole
            if (prior.is_line or least <= abs(theta) <= most) == odd:
                continue
            for j in range(len(shells)):
                hits[n + 1, j].point = NONE
            hits[n + 1, k].point = i
            _begin(trial, hits[n + 1, k], shell, point.t, theta, prior)
            follow_track(trial, hits[n + 1], shells, points, k, group)
            trial.score -= odd * _ODD_TURN
            if trial.score > tracks[n].score:
                tracks[n] = trial
                for j in range(len(shells)):
                    hits[n, j] = hits[n + 1, j]
            if group != ANY_GROUP and _is_whole(tracks[n]):  # a group has no rival to offer
                return
        if _is_whole(tracks[n]):
            return
