"""Trace a whole track from a seed: out to one end, back to the other, and out again."""

from hitweave.events.collection import Array
from hitweave.finding.weave.hit_led.branches import Scratch, move
from hitweave.finding.weave.hit_led.ckf import follow
from hitweave.finding.weave.hit_led.seeding import guess_track
from hitweave.finding.weave.hit_led.settings import Doubts, Rules
from hitweave.fitting.kalman import update
from hitweave.fitting.medium import Medium
from hitweave.fitting.paths import distance2, helix_of, keep_helix, reverse
from hitweave.kernel import Record, inner
from hitweave.physics.helix import turned_round
from hitweave.propagation.timing import arrival_time
from hitweave.propagation.timing import time_per_arc as slowness

_MOST_WALKS = 5
_FORGET = 12.0  # a walk back meets the same hits, so it must not be too sure of them
MIRROR = (-1.0, 1.0, 1.0, -1.0, -1.0)  # of the five parameters, when a track turns round


@inner
def trace(
    chain: Array,
    doubts: Doubts,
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
    back = guess_track(chain, pool, hits, medium.field, doubts, tip[0])
    move(tip[0], -back, 1.0, medium, scratch.legs)
    _start_clock(tip[0], tip[0], 0.0, medium)
    ends[0] = tip[0]
    sense, n, before, end_is_sure = 1.0, 0, 0, False
    for walk in range(_MOST_WALKS):
        if walk > 0:
            # Tracks fly away from the origin, but need not start anywhere near it.
            sense = -1.0 if distance2(tip[0].helix) > distance2(ends[0].helix) else 1.0
            length = tip[0].arc
            _turn_round(tip[0], doubts)
            _start_clock(tip[0], ends[0] if sense < 0 else tip[0], length * (sense < 0), medium)
            ends[0] = tip[0]
        n = follow(tip, sense, pool, hits, medium, rules, scratch, path)
        if n < 2 or (walk == 1 and tip[0].score < rules.hopeless):
            return 0
        # Walk again only if the other end was left by a filter that knew much less than this one.
        if walk > 0 and (n <= before + 1 or end_is_sure):
            break
        before, end_is_sure = n, n >= rules.sure and tip[0].covariance[1, 1] < 15.0**2
    if distance2(tip[0].helix) < distance2(ends[0].helix):
        _reverse(path, n, ends, scratch)
    return n


@inner
def _start_clock(branch: Record, origin: Record, arc: float, medium: Medium) -> None:
    """Set the time of a branch that lies `arc` along a track that starts at `origin`."""
    helix = helix_of(origin.helix)
    flight = arc * slowness(helix, medium.mass)
    branch.time = arrival_time(helix, medium) + flight
    branch.time_variance = 9.0 + (0.2 * flight) ** 2


@inner
def _turn_round(branch: Record, doubts: Doubts) -> None:
    keep_helix(branch.helix, turned_round(helix_of(branch.helix)))
    for i in range(5):
        for j in range(5):
            branch.covariance[i, j] *= _FORGET * MIRROR[i] * MIRROR[j]
    # What was never measured stays as unsure as it was, and no more.
    update(branch.covariance, (0.0, 1.0, 0.0, 0.0, 0.0), (1.3 * doubts.z) ** 2)
    update(branch.covariance, (0.0, 0.0, 0.0, 1.0, 0.0), (1.3 * doubts.dip) ** 2)
    update(branch.covariance, (0.0, 0.0, 0.0, 0.0, 1.0), doubts.q_over_pt**2)


@inner
def _reverse(path: Array, n: int, ends: Array, scratch: Scratch) -> None:
    reverse(path[:n], scratch.steps)
    scratch.branches[0] = ends[0]
    ends[0] = ends[1]
    ends[1] = scratch.branches[0]
    for k in range(2):
        keep_helix(ends[k].helix, turned_round(helix_of(ends[k].helix)))
