"""One round's track candidates: seeds followed outward, and inward if that went well."""

import math
from typing import NamedTuple

import numpy as np

from hitweave.events.collection import Array
from hitweave.events.records import with_room
from hitweave.finding.network_io import feature_fields
from hitweave.finding.weave.layer_led.ckf import (
    MAX_STATES,
    Context,
    Pass,
    Tracker,
    make_context,
    make_pass,
    run_ckf,
)
from hitweave.finding.weave.layer_led.index import Index
from hitweave.finding.weave.layer_led.quadruplets import Seeds
from hitweave.finding.weave.layer_led.seeding import MAX_COMPARISONS, make_seeder, seed_at
from hitweave.fitting.paths import STEP, helix_of, keep_helix
from hitweave.fitting.triplet import through_points
from hitweave.jit.kernel import Record, inline, inner, kernel
from hitweave.physics.helix import Helix, turned_round
from hitweave.physics.units import BENDING
from hitweave.propagation.helical import mean_field
from hitweave.propagation.parameters import Q

# The numbers in their formulas bring each within a few units of 0. A trained model depends on them.
# `ahead` is of the outward pass, and `behind` of the inward one.
FEATURES = (
    *("score", "ahead", "behind", "rival_ahead", "rival_behind", "seed_gain", "seed_chi2"),
    *("layers", "three_layers", "four_layers", "overlaps", "holes", "holes_ahead", "holes_behind"),
    *("mean_chi2", "worst_chi2", "weakest_gain", "first_gain", "last_gain"),
    *("pointing", "impact", "impact_pull", "along_pull", "curvature", "pseudorapidity"),
    *("first_distance", "last_distance", "first_density", "mean_density", "from_source"),
)
N_FEATURES, _FEATURE_ROW = len(FEATURES), np.dtype(feature_fields(*FEATURES))
CANDIDATE = np.dtype([("start", "i8"), ("stop", "i8"), ("score", "f8")])
_SEED_WORK = 1000  # comparisons that take as long as following a seed
_HOPELESS = 4.0  # how far below what it needs an outward pass may fall; most that do are fakes
_SURE = 30.0  # a score after which other seeds of the same middle point are not tried
_SEED_HITS = 3
_BLIND = 0.1  # of the nominal field: where it is weaker, a seed's curvature means nothing
_WIDE_PLACE, _WIDE_ANGLE = 100.0, 0.1  # mm2, rad2: the outward pass starts from almost no knowledge
# The inward pass uses the seed's points again, so its prior is wider than the outward result.
_PLACE_INFLATION, _Q_INFLATION = 4, 1.5  # on variances
_MIN_ANGLE, _MIN_Q_FRACTION = 1e-4, 0.01  # rad2; of q/pT


class Candidates(NamedTuple):
    table: Array
    steps: Array  # a step's `hit` is its row in the event
    features: Array
    comparisons: float


@kernel
def find_candidates(
    index: Index, windows: Array, round_: Record, tracker: Tracker, given: Seeds, middles: Array
) -> Candidates:
    """Seed from the points `middles`. It gives up after `MAX_COMPARISONS`.

    A round of quadruplets is `given` its seeds.
    """
    points, ckf = index.points, make_context(tracker, index)
    seeder = make_seeder(index, windows, round_, tracker.source, tracker.medium.field)
    outward, inward = make_pass(), make_pass()
    room = len(middles) + 1024
    table, steps = np.empty(room, CANDIDATE), np.empty(room, STEP)
    features = np.empty(room, _FEATURE_ROW)
    owner = np.full(len(points), -1, np.int32)  # the best candidate so far that has the point
    n, n_steps, comparisons = 0, 0, 0.0
    for b in middles:
        if owner[b] >= 0 and table[owner[b]].score > _SURE:
            continue
        if round_.quadruplets:
            seeds = given.seeds[given.starts[b] : given.starts[b + 1]]
        else:
            n_seeds, compared = seed_at(points[b], round_, seeder)
            seeds, comparisons = seeder.seeds[:n_seeds], comparisons + compared
        for k in range(len(seeds)):
            a, c = seeds[k].inner, seeds[k].outer
            if owner[b] >= 0 and (
                owner[a] == owner[b] == owner[c] or table[owner[b]].score > _SURE
            ):
                continue
            comparisons += _SEED_WORK
            if n == len(table):
                break
            steps = with_room(steps, n_steps, 2 * MAX_STATES)
            if _follow_seed((a, b, c), round_, ckf, outward, inward):
                found = table[n]
                found.score = outward.branch[0].score + inward.branch[0].score
                found.start = n_steps
                found.stop = n_steps + _join(outward, inward, tracker.radiates, steps[n_steps:])
                path = steps[found.start : found.stop]
                _describe(outward, inward, points, path, round_, features[n])
                for i in range(found.start, found.stop):
                    point = steps[i].hit
                    if owner[point] < 0 or table[owner[point]].score < found.score:
                        owner[point] = n
                    steps[i].hit = points[point].row
                n, n_steps = n + 1, found.stop
        if comparisons > MAX_COMPARISONS:
            break
    return Candidates(table[:n], steps[:n_steps], features[:n], comparisons)


@inner
def _follow_seed(
    seed: tuple[int, int, int], round_: Record, ckf: Context, outward: Pass, inward: Pass
) -> bool:
    """Fill both passes, and say whether they make a candidate."""
    tracker, points = ckf.tracker, ckf.binned.points
    a, b, c = points[seed[0]], points[seed[1]], points[seed[2]]
    medium, span = tracker.medium, math.sqrt((c.x - a.x) ** 2 + (c.y - a.y) ** 2)
    field = medium.field
    if len(medium.profile):
        chord = Helix(
            a.x, a.y, a.z, (c.x - a.x) / span, (c.y - a.y) / span, (c.z - a.z) / span, 0.0
        )
        field = mean_field(chord, span, medium)[0]
    blind = abs(field) < _BLIND * abs(medium.field)
    helix = through_points(
        (a.x, a.y, a.z), (b.x, b.y, b.z), (c.x, c.y, c.z), 0.0 if blind else field
    )
    dip2 = 1 + helix.tan_lambda**2
    q_variance = (round_.softest / (BENDING * medium.field)) ** 2 if medium.field else 0.0
    prior = (_WIDE_PLACE, _WIDE_PLACE * dip2, _WIDE_ANGLE, _WIDE_ANGLE * dip2**2, q_variance)
    floor = round_.least_ahead - _HOPELESS
    run_ckf(helix, prior, seed, True, blind, floor, ckf, outward)
    ahead = outward.branch[0]
    if not ahead.score > round_.least_ahead:
        return False

    # Back from the seed's last point, with the momentum that the whole outward pass measured.
    x, y, z, cos_phi, sin_phi, dip, own_q = helix_of(outward.states[_SEED_HITS - 1].helix)
    q, layer = helix_of(ahead.helix).q_over_pt, tracker.layers[c.layer]
    place = _PLACE_INFLATION * (layer.sigma_u**2 + layer.sigma_v**2)
    q_variance = _Q_INFLATION * ahead.covariance[Q, Q]
    q_variance += (_MIN_Q_FRACTION * q * (medium.field != 0)) ** 2
    if tracker.radiates:  # the later points say little of an electron's momentum here
        q, q_variance = own_q, own_q**2
    helix = turned_round(Helix(x, y, z, cos_phi, sin_phi, dip, q))
    angle = _MIN_ANGLE + place / span**2
    prior = (place, place * dip2, angle, angle * dip2**2, q_variance)
    run_ckf(helix, prior, seed[::-1], False, blind, -np.inf, ckf, inward)
    behind = inward.branch[0]
    long_enough = ahead.n_layers + behind.n_layers >= 2 * _SEED_HITS
    return long_enough and ahead.score + behind.score > round_.least_score


@inner
def _join(outward: Pass, inward: Pass, radiates: bool, steps: Array) -> int:
    """The inward states turned round, then the outward ones beyond the seed. Gives their number."""
    n_in, n_out = inward.branch[0].n_states, outward.branch[0].n_states - _SEED_HITS
    q = helix_of(outward.branch[0].helix).q_over_pt  # the whole pass's spares most fits a round
    for i in range(n_in + n_out):
        step = steps[i]
        if i < n_in:
            state = inward.states[n_in - 1 - i]
            keep_helix(step.helix, turned_round(helix_of(state.helix)))
            step.arc = outward.states[_SEED_HITS - 1].arc - state.arc
        else:
            state = outward.states[i - n_in + _SEED_HITS]
            x, y, z, cos_phi, sin_phi, dip, own_q = helix_of(state.helix)
            keep_helix(step.helix, Helix(x, y, z, cos_phi, sin_phi, dip, own_q if radiates else q))
            step.arc = state.arc
        step.hit, step.side, step.trusted, step.reached = state.point, 0, True, True
        step.gain = state.gain
    return n_in + n_out


@inline
def _squeezed(value: float) -> float:
    return math.copysign(math.log(1 + 0.25 * abs(value)), value)


@inner
def _describe(
    outward: Pass, inward: Pass, points: Array, steps: Array, round_: Record, out: Record
) -> None:
    ahead, behind, third = outward.branch[0], inward.branch[0], outward.states[_SEED_HITS - 1]
    holes, chi2, worst, weakest, density = 0, 0.0, 0.0, 20.0, 0.0
    for own in (outward, inward):
        for i in range(own.branch[0].n_states):
            state = own.states[i]
            holes, chi2, worst = holes + state.holes, chi2 + state.chi2, max(worst, state.chi2)
            weakest = min(weakest, state.gain) if state.chi2 > 0 else weakest
    for i in range(len(steps)):
        density += math.log(points[steps[i].hit].density) / len(steps)
    first, last = steps[0], steps[len(steps) - 1]
    n_layers, start = ahead.n_layers + behind.n_layers - _SEED_HITS, helix_of(first.helix)
    out.score = _squeezed(ahead.score + behind.score)
    out.ahead, out.behind = _squeezed(ahead.score), _squeezed(behind.score)
    out.rival_ahead = min(ahead.score - ahead.rival, 8.0) / 4
    out.rival_behind = min(behind.score - behind.rival, 8.0) / 4
    out.seed_gain, out.seed_chi2 = third.gain / 4, _squeezed(third.chi2)
    out.layers, out.overlaps = math.log(n_layers / 5), 0.5 * (len(steps) - n_layers)
    out.three_layers, out.four_layers = n_layers == 3, n_layers == 4
    out.holes, out.holes_ahead, out.holes_behind = holes, ahead.hole_cost / 4, behind.hole_cost / 4
    out.mean_chi2, out.worst_chi2 = _squeezed(2 * chi2 / (len(steps) - 2)), _squeezed(worst)
    out.weakest_gain, out.first_gain, out.last_gain = weakest / 4, first.gain / 4, last.gain / 4
    out.pointing, out.along_pull = _squeezed(behind.pointing), _squeezed(behind.z_chi2)
    out.impact = 0.5 * math.log(0.01 + abs(behind.impact))
    out.impact_pull = _squeezed(behind.impact**2 / behind.impact_variance) / 2
    out.curvature = 0.5 * math.log(0.05 + start.q_over_pt**2)
    out.pseudorapidity = 0.5 * math.asinh(abs(start.tan_lambda))
    out.first_distance = math.log(points[first.hit].nearness) + 5
    out.last_distance = math.log(points[last.hit].nearness) + 5
    out.first_density = 0.5 * math.log(points[first.hit].density) + 3
    out.mean_density, out.from_source = 0.5 * density + 3, round_.pointing
