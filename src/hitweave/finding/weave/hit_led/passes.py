"""A whole track from a seed, in passes of the CKF: out to one end, back to the other, and again."""

from typing import NamedTuple

from hitweave.events.collection import Array
from hitweave.finding.weave.hit_led.branches import Context, Workspace, propagate_branch
from hitweave.finding.weave.hit_led.ckf import run_ckf
from hitweave.finding.weave.hit_led.seeding import estimate_state
from hitweave.finding.weave.hit_led.settings import SeedSigmas
from hitweave.fitting.kalman import update
from hitweave.fitting.paths import distance2, helix_of, keep_helix, reverse
from hitweave.jit.kernel import Record, inner
from hitweave.physics.helix import turned_round
from hitweave.propagation.medium import Medium
from hitweave.propagation.parameters import Z
from hitweave.propagation.timing import arrival_time, time_per_arc

REVERSAL = (-1.0, 1.0, 1.0, -1.0, -1.0)  # the signs of the five parameters when a track turns round
_MAX_PASSES = 5
_INFLATION = 12.0  # of the covariance between passes, since the next one uses the same hits
_PRIOR_SLACK = 1.3  # times the seed's sigmas, to which the inflated ones are limited
_CONVERGED_Z = 15.0  # mm: the sigma of z with which a pass finds the track's true end
_TIME_SIGMA, _FLIGHT_FRACTION = 3.0, 0.2  # ns; of the time of flight along the track


class Track(NamedTuple):
    first: Array  # one branch, at the first hit
    last: Array  # and one at the last
    path: Array  # room for the steps


@inner
def follow_seed(chain: Array, sigmas: SeedSigmas, ckf: Context, track: Track) -> int:
    """Fill `track` in order of flight, and give the number of its steps."""
    pool, hits, medium, settings, work = ckf
    start, tip = track.first[0], track.last[0]
    back = estimate_state(chain, pool, hits, medium.field, sigmas, tip)
    propagate_branch(tip, -back, 1.0, medium, work.transport)
    _set_time(tip, tip, 0.0, medium)
    sense, n, before, start_is_sure = 1.0, 0, 0, False
    for number in range(_MAX_PASSES):
        if number > 0:
            # Tracks fly away from the origin, but need not start anywhere near it.
            sense = -1.0 if distance2(tip.helix) > distance2(start.helix) else 1.0
            _turn_round(tip, sigmas)
            _set_time(tip, start if sense < 0 else tip, tip.arc * (sense < 0), medium)
        track.first[0] = tip
        n = run_ckf(track.last, sense, ckf, track.path)
        if n < 2 or (number == 1 and tip.score < settings.min_pass_score):
            return 0
        # Go back again only if the other end was found by a filter that knew much less.
        if number > 0 and (n <= before + 1 or start_is_sure):
            break
        before = n
        start_is_sure = n >= settings.converged_hits and tip.covariance[Z, Z] < _CONVERGED_Z**2
    if distance2(tip.helix) < distance2(start.helix):
        _reverse(track, n, work)
    return n


@inner
def _set_time(branch: Record, origin: Record, arc: float, medium: Medium) -> None:
    """Set the time of a branch that lies `arc` along a track that starts at `origin`."""
    helix = helix_of(origin.helix)
    flight = arc * time_per_arc(helix, medium.mass)
    branch.time = arrival_time(helix, medium) + flight
    branch.time_variance = _TIME_SIGMA**2 + (_FLIGHT_FRACTION * flight) ** 2


@inner
def _turn_round(branch: Record, sigmas: SeedSigmas) -> None:
    keep_helix(branch.helix, turned_round(helix_of(branch.helix)))
    for i in range(5):
        for j in range(5):
            branch.covariance[i, j] *= _INFLATION * REVERSAL[i] * REVERSAL[j]
    # What was never measured stays as uncertain as it was, and no more.
    update(branch.covariance, (0.0, 1.0, 0.0, 0.0, 0.0), (_PRIOR_SLACK * sigmas.z) ** 2)
    update(branch.covariance, (0.0, 0.0, 0.0, 1.0, 0.0), (_PRIOR_SLACK * sigmas.tan_lambda) ** 2)
    update(branch.covariance, (0.0, 0.0, 0.0, 0.0, 1.0), sigmas.q_over_pt**2)


@inner
def _reverse(track: Track, n: int, work: Workspace) -> None:
    reverse(track.path[:n], work.nodes)
    work.predicted[0] = track.first[0]
    track.first[0] = track.last[0]
    track.last[0] = work.predicted[0]
    for end in (track.first[0], track.last[0]):
        keep_helix(end.helix, turned_round(helix_of(end.helix)))
