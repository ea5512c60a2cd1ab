"""Trace a whole track from a seed: out to one end, back to the other, and out again."""

from hitweave.events.collection import Array
from hitweave.finding.follow import Scratch, follow, move
from hitweave.finding.rules import Rules
from hitweave.finding.seeds import guess_track
from hitweave.fitting.kalman import update
from hitweave.fitting.medium import Medium
from hitweave.fitting.paths import helix_of, keep_helix
from hitweave.fitting.transport import arrival_time, slowness
from hitweave.kernel import Record, inline, inner
from hitweave.physics.helix import turned_round

_FORGET = 12.0  # a walk back meets the same hits, so it must not be too sure of them
_MIRROR = (-1.0, 1.0, 1.0, -1.0, -1.0)  # of the five parameters, when a track turns round


@inner
def trace(
    chain: Array,
    q_doubt: float,
    pool: Array,
    hits: Array,
    medium: Medium,
    rules: Rules,
    scratch: Scratch,
    ends: Array,
    path: Array,
) -> int:
    """Fill `path` in order of flight, and `ends` with the branches at its first and last hit."""
    tip = ends[1:]
    back = guess_track(chain, pool, hits, medium.field, q_doubt, tip[0])
    move(tip[0], -back, 1.0, medium, scratch.legs)
    _start_clock(tip[0], tip[0], 0.0, medium)
    sense, n = 1.0, 0
    for walk in range(3):
        if walk > 0:
            # Tracks fly away from the origin, but need not start anywhere near it.
            flying_out = walk == 1 or _distance2(tip[0]) > _distance2(ends[0])
            sense = -1.0 if flying_out else 1.0
            _turn_round(tip[0], q_doubt)
            if walk == 2:
                _start_clock(tip[0], ends[0] if flying_out else tip[0], flying_out * tip[0].arc, medium)
            tip[0].time_variance = max(tip[0].time_variance, 4.0)
            ends[0] = tip[0]
        n = follow(tip, sense, pool, hits, medium, rules, scratch, path)
        if n < 2 or (walk == 1 and tip[0].score < rules.hopeless):
            return 0
    if sense < 0:
        _reverse(path, n, ends, scratch)
    return n


@inline
def _distance2(branch: Record) -> float:
    return branch.helix[0] ** 2 + branch.helix[1] ** 2 + branch.helix[2] ** 2


@inner
def _start_clock(branch: Record, origin: Record, arc: float, medium: Medium) -> None:
    """Set the time of a branch that lies `arc` along a track that starts at `origin`."""
    helix = helix_of(origin.helix)
    flight = arc * slowness(helix, medium.mass)
    branch.time = arrival_time(helix, medium.mass) + flight
    branch.time_variance = 9.0 + (0.2 * flight) ** 2


@inner
def _turn_round(branch: Record, q_doubt: float) -> None:
    keep_helix(branch.helix, turned_round(helix_of(branch.helix)))
    for i in range(5):
        for j in range(5):
            branch.covariance[i, j] *= _FORGET * _MIRROR[i] * _MIRROR[j]
    # What was never measured stays as unsure as it was, and no more.
    update(branch.covariance, (0.0, 1.0, 0.0, 0.0, 0.0), 450.0**2)
    update(branch.covariance, (0.0, 0.0, 0.0, 1.0, 0.0), 1.0)
    update(branch.covariance, (0.0, 0.0, 0.0, 0.0, 1.0), q_doubt**2)


@inner
def _reverse(path: Array, n: int, ends: Array, scratch: Scratch) -> None:
    for i in range(n // 2):
        scratch.steps[0] = path[i]
        path[i] = path[n - 1 - i]
        path[n - 1 - i] = scratch.steps[0]
    for i in range(n):
        step = path[i]
        step.arc, step.side = -step.arc, -step.side
        keep_helix(step.helix, turned_round(helix_of(step.helix)))
    scratch.branches[0] = ends[0]
    ends[0] = ends[1]
    ends[1] = scratch.branches[0]
    for k in range(2):
        keep_helix(ends[k].helix, turned_round(helix_of(ends[k].helix)))
