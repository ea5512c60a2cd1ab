"""Seed a track from one hit and the origin, and follow it through the layers.

A track runs along an axis s, which is |z| if it was seeded on a disc and r if on a cylinder. The
other of the two, and theta, are each a straight line in s. So its filter splits in two.
"""

import math
from typing import NamedTuple, TypeAlias

import numpy as np

from hitweave.events.collection import Array
from hitweave.finding.spirals.index import FREE, Tracks
from hitweave.fitting.kalman import Vector, store, vector
from hitweave.fitting.spiral import misses
from hitweave.kernel import Record, inline, inner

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
# What a track took in on one layer, so that it can be taken out again.
MARK = np.dtype([("point", "i8"), *[(k, "f8") for k in ("s", "u", "var_u", "theta", "var_theta")]])
NONE, ANY_GROUP = -1, -1

_WIDE = 1e3  # a free parameter's variance, over that which one hit leaves it
_GIVE_UP = -5.0
_IN_GROUP = 0.15  # of a hole's cost: a group may be any part of its track
_BEYOND, _ODD_TURN = 2.0, 3.0  # turns are tried to twice the described limit, at this cost
_MOST_TURNS = 32


class Aim(NamedTuple):
    """Where a track expects a hit on a layer."""

    s: float  # not positive if it misses the layer
    t: float
    theta: float
    per_t: float  # inverse variances of the residuals
    per_theta: float
    stretch: float  # dt by the change in the track's `across`
    var_theta: float  # of a hit, with what the doubt in s adds
    peak: float  # the gain of a hit at the very spot
    hole: float  # the cost of no hit


@inline
def _at(line: Line, s: float) -> tuple[float, float]:
    return line[0] + line[1] * s, line[2] + s * (2 * line[3] + s * line[4])


@inline
def _taken(line: Line, s: float, value: float, variance: float) -> Line:
    """The Kalman update. With the variance negated, it undoes itself."""
    a, b = line[2] + s * line[3], line[3] + s * line[4]
    per = 1 / (a + s * b + variance)
    pull = (value - line[0] - line[1] * s) * per
    spread = line[2] - a * a * per, line[3] - a * b * per, line[4] - b * b * per
    return line[0] + a * pull, line[1] + b * pull, spread[0], spread[1], spread[2]


@inline
def apply(track: Record, mark: Record, sign: int) -> None:
    """Take a mark in, or with -1 out."""
    store(track.across, _taken(vector(track.across), mark.s, mark.u, sign * mark.var_u))
    store(track.azimuth, _taken(vector(track.azimuth), mark.s, mark.theta, sign * mark.var_theta))
    track.n_hits += sign


@inline
def aim_at(track: Record, shell: Record) -> Aim:
    across, way = vector(track.across), track.side if track.side else 1.0
    if shell.is_disc == (track.side != 0):
        s = shell.place * way
        t, doubt = _at(across, s)
        stretch, var_theta = 1.0, shell.var_theta
    else:
        s, stretch = (shell.place - across[0]) / across[1], -way / across[1]
        t, doubt = s * way, _at(across, s)[1] * stretch**2
        var_theta = shell.var_theta + track.azimuth[1] ** 2 * doubt
    beyond, short = abs(t) - shell.reach, shell.extent - abs(t)
    if not (s > 0 and (beyond < 0 or beyond**2 < 9 * min(doubt, shell.reach**2))):
        return Aim(0.0, 0.0, 0.0, 0.0, 0.0, 0.0, 0.0, 0.0, 0.0)
    theta, doubt_theta = _at(vector(track.azimuth), s)
    per_t, per_theta = 1 / (doubt + shell.var_t), 1 / (doubt_theta + var_theta)
    peak = 0.5 * math.log(per_t * per_theta * shell.odds**2)
    hole = shell.hole if short > 0 and short**2 > 4 * doubt else 0.0
    return Aim(s, t, theta, per_t, per_theta, stretch, var_theta, peak, hole)


@inline
def window(aim: Aim, shell: Record, points: Array) -> tuple[int, float]:
    """The first point that could be better than a hole, and the largest key that could."""
    room = 2 * max(aim.peak + aim.hole, 0.0)
    if shell.is_circle:
        key, width = math.cos(aim.theta), math.sqrt(room / aim.per_theta)
    else:
        key, width = abs(aim.t) if shell.is_disc else aim.t, math.sqrt(room / aim.per_t)
    low, n = shell.start, shell.stop - shell.start
    while n > 1:  # with no branch, which would be mispredicted every other time
        half = n >> 1
        low += half * (points[low + half - 1].key < key - width)
        n -= half
    return low, key + width


@inline
def gain_of(aim: Aim, point: Record) -> float:
    return aim.peak - 0.5 * misses(point, aim.t, aim.theta, aim.per_t, aim.per_theta)[2]


@inline
def take(track: Record, mark: Record, aim: Aim, shell: Record, points: Array, i: int) -> None:
    along, round_, _ = misses(points[i], aim.t, aim.theta, aim.per_t, aim.per_theta)
    mark.point, mark.s = i, aim.s
    mark.u = track.across[0] + track.across[1] * aim.s + along / aim.stretch
    mark.var_u = shell.var_t / aim.stretch**2
    mark.theta, mark.var_theta = aim.theta + round_, aim.var_theta
    apply(track, mark, 1)


@inner
def follow(
    track: Record, marks: Array, shells: Array, points: Array, first: int, group: int
) -> None:
    """Take the best free hit of `group` on each empty layer: inward from `first`, then outward."""
    for step in range(len(shells)):
        k = first + step if first + step < len(shells) else len(shells) - 1 - step
        if marks[k].point != NONE:
            continue
        shell = shells[k]
        aim = aim_at(track, shell)
        if aim.s <= 0:
            continue
        best, most = NONE, -aim.hole
        i, last = window(aim, shell, points)
        while i < shell.stop and points[i].key <= last:
            if points[i].owner == FREE and (group == ANY_GROUP or points[i].group == group):
                gain = gain_of(aim, points[i])
                if gain > most:
                    best, most = i, gain
            i += 1
        if best != NONE:
            take(track, marks[k], aim, shell, points, best)
            track.score += most
        else:
            track.n_holes += aim.hole > 0
            track.score -= aim.hole * (1.0 if group == ANY_GROUP else _IN_GROUP)
            if track.score < _GIVE_UP:
                return


@inline
def _begin(
    track: Record, mark: Record, shell: Record, t: float, theta: float, kind: Tracks
) -> None:
    """A track from the origin through one hit, whose `theta` counts whole turns too."""
    s = abs(shell.place)
    slope, turn = 0.0 if kind.is_uniform else t / s, 0.0 if kind.is_line else theta / s
    var_s, var_u = (kind.var_z, kind.var_r) if shell.is_disc else (kind.var_r, kind.var_z)
    var_u, var_theta = var_u + slope**2 * var_s, kind.var_theta + turn**2 * var_s
    wide_u, wide_theta = _WIDE * (var_u + shell.var_t), _WIDE * (var_theta + shell.var_theta)
    if kind.is_uniform:
        store(track.across, (t, 0.0, wide_u, 0.0, 0.0))
    else:
        store(track.across, (0.0, slope, var_u, 0.0, 0.0 if shell.is_circle else wide_u / s**2))
    if kind.is_line:
        store(track.azimuth, (theta, 0.0, wide_theta, 0.0, 0.0))
    else:
        store(track.azimuth, (0.0, turn, var_theta, 0.0, wide_theta / s**2))
    track.side = math.copysign(1.0, shell.place) if shell.is_disc else 0.0
    track.score, track.n_hits, track.n_holes = 0.0, 0, 0
    mark.s, mark.u, mark.var_u, mark.theta, mark.var_theta = (
        s,
        t,
        shell.var_t,
        theta,
        shell.var_theta,
    )
    apply(track, mark, 1)


@inline
def _is_whole(track: Record) -> bool:
    return bool(track.n_hits > 3 and track.n_holes == 0)


@inner
def seed(
    tracks: Array,
    marks: Array,
    n: int,
    shells: Array,
    points: Array,
    k: int,
    i: int,
    group: int,
    kind: Tracks,
) -> None:
    """Make track `n` the best through point `i` of shell `k`. Track `n + 1` is scratch.

    A hit does not say how many turns led to it, so each number is tried, the described ones first.
    """
    shell, point, trial = shells[k], points[i], tracks[n + 1]
    lever = abs(shell.place if shell.is_disc or shell.is_circle else point.t)
    least, most = kind.least_turn * lever - 0.2, kind.most_turn * lever + 0.2
    turns = 0 if kind.is_line else min(int(_BEYOND * most / math.tau + 0.5), _MOST_TURNS)
    tracks[n].score, tracks[n].n_hits = -np.inf, 0
    for odd in range(2):
        for whole in range(-turns, turns + 1):
            theta = point.theta + math.tau * whole
            if (kind.is_line or least <= abs(theta) <= most) == odd:
                continue
            for j in range(len(shells)):
                marks[n + 1, j].point = NONE
            marks[n + 1, k].point = i
            _begin(trial, marks[n + 1, k], shell, point.t, theta, kind)
            follow(trial, marks[n + 1], shells, points, k, group)
            trial.score -= odd * _ODD_TURN
            if trial.score > tracks[n].score:
                tracks[n] = trial
                for j in range(len(shells)):
                    marks[n, j] = marks[n + 1, j]
            if group != ANY_GROUP and _is_whole(tracks[n]):  # a group has no rival to offer
                return
        if _is_whole(tracks[n]):
            return
