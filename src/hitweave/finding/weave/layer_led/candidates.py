"""One round's track candidates: seeds walked outward, and inward if that went well."""

import math
from typing import NamedTuple

import numpy as np

from hitweave.events.collection import Array
from hitweave.events.records import with_room
from hitweave.finding.weave.layer_led.ckf import MOST_MARKS, Scratch, World, new_scratch, walk
from hitweave.finding.weave.layer_led.index import Index
from hitweave.finding.weave.layer_led.seeding import MOST_PAIRS, SEED, best_seeds, gather_pairs
from hitweave.fitting.paths import STEP, helix_of, keep_helix
from hitweave.fitting.triplet import through_points
from hitweave.kernel import Record, inline, inner, kernel
from hitweave.physics.helix import Helix, turned_round
from hitweave.physics.units import BENDING
from hitweave.propagation.helical import mean_field as field_on_leg

# All lie roughly within a few units of 0.
FEATURES = (
    *("score", "ahead", "behind", "rival_ahead", "rival_behind", "seed_gain", "seed_chi2"),
    *("layers", "three_layers", "four_layers", "overlaps", "holes", "holes_ahead", "holes_behind"),
    *("mean_chi2", "worst_chi2", "weakest_gain", "first_gain", "last_gain"),
    *("pointing", "impact", "impact_pull", "along_pull", "curvature", "pseudorapidity"),
    *("first_distance", "last_distance", "first_density", "mean_density", "from_source"),
)
N_FEATURES = len(FEATURES)
CANDIDATE = np.dtype([("start", "i8"), ("stop", "i8"), ("score", "f8")])
MOST_WORK = 4e9  # comparisons in a round, which is some seconds: far beyond pile-up 400
_WALK_WORK = 1000
_HOPELESS = 4.0  # how far below what it needs an outward walk may fall; most that do are fakes
_SURE = 30.0  # a score after which other seeds of the same middle point are not tried


class Candidates(NamedTuple):
    table: Array
    steps: Array  # a step's `hit` is its row in the event
    features: Array
    work: float


@kernel
def find_candidates(
    index: Index, windows: Array, round_: Record, world: World, stride: int
) -> Candidates:
    """Seed from every `stride`th point. It gives up once its work passes `MOST_WORK`."""
    points, scratch, seeds = index.points, new_scratch(), np.zeros(round_.tries, SEED)
    rows = np.zeros((2, MOST_PAIRS + 1), np.int32)
    values = np.zeros((2, 4, MOST_PAIRS + 16), np.float32)
    room = len(points) // stride + 1024
    table, steps = np.empty(room, CANDIDATE), np.empty(room, STEP)
    features = np.empty((len(table), N_FEATURES), np.float32)
    owner = np.full(len(points), -1, np.int32)  # the best candidate so far that has the point
    n = n_steps = low = high = 0
    work, bending = 0.0, round_.pointing == 0 and world.medium.field != 0
    for b in range(0, len(points), stride):
        middle = points[b]
        while low < len(windows) and windows[low].layer < middle.layer:
            low += 1
        while high < len(windows) and windows[high].layer <= middle.layer:
            high += 1
        if low == high or middle.group < 0 or (owner[b] >= 0 and table[owner[b]].score > _SURE):
            continue
        n_inner = n_outer = 0
        for side in range(2):
            n_inner, own = n_outer, windows[low:high]
            n_outer, looked_at = gather_pairs(
                middle, side == 1, own, round_, index, world.source, rows[side], values[side]
            )
            work += looked_at + n_inner * n_outer / 8
            if n_outer == 0:
                break
        for k in range(best_seeds(rows, values, n_inner, n_outer, bending, seeds)):
            a, c = seeds[k].inner, seeds[k].outer
            if owner[b] >= 0 and (
                owner[a] == owner[b] == owner[c] or table[owner[b]].score > _SURE
            ):
                continue
            work += _WALK_WORK
            if n == len(table):
                break
            steps = with_room(steps, n_steps, 2 * MOST_MARKS)
            if _follow((a, b, c), round_, world, index, scratch):
                found = table[n]
                found.score = scratch.walkers[1].score + scratch.walkers[2].score
                found.start, found.stop = n_steps, n_steps + _lay(scratch, steps[n_steps:])
                _describe(scratch, points, steps[found.start : found.stop], round_, features[n])
                for i in range(found.start, found.stop):
                    point = steps[i].hit
                    if owner[point] < 0 or table[owner[point]].score < found.score:
                        owner[point] = n
                    steps[i].hit = points[point].row
                n, n_steps = n + 1, found.stop
        if work > MOST_WORK:
            break
    return Candidates(table[:n], steps[:n_steps], features[:n], work)


@inner
def _follow(
    seed: tuple[int, int, int], round_: Record, world: World, index: Index, scratch: Scratch
) -> bool:
    a, b, c = index.points[seed[0]], index.points[seed[1]], index.points[seed[2]]
    medium, span = world.medium, math.sqrt((c.x - a.x) ** 2 + (c.y - a.y) ** 2)
    field = medium.field
    if len(medium.profile):
        chord = Helix(
            a.x, a.y, a.z, (c.x - a.x) / span, (c.y - a.y) / span, (c.z - a.z) / span, 0.0
        )
        field = field_on_leg(chord, span, medium)[0]
    blind = abs(field) < 0.1 * abs(medium.field)
    helix = through_points(
        (a.x, a.y, a.z), (b.x, b.y, b.z), (c.x, c.y, c.z), 0.0 if blind else field
    )
    dip2 = 1 + helix.tan_lambda**2
    prior = (
        100.0,
        100.0 * dip2,
        0.1,
        0.1 * dip2**2,
        (round_.softest / (BENDING * medium.field)) ** 2 if medium.field else 0.0,
    )
    walk(helix, prior, seed, True, blind, round_.least_ahead - _HOPELESS, world, index, scratch)
    ahead = scratch.walkers[1]
    if not ahead.score > round_.least_ahead:
        return False

    # Back from the seed's last point, with the momentum that the whole outward walk measured.
    x, y, z, cos_phi, sin_phi, dip, _ = helix_of(scratch.marks[1, 2].helix)
    helix = turned_round(Helix(x, y, z, cos_phi, sin_phi, dip, ahead.helix[6]))
    layer = world.layers[c.layer]
    place = 4 * (layer.sigma_u**2 + layer.sigma_v**2)
    q_variance = 1.5 * ahead.covariance[4, 4] + (0.01 * ahead.helix[6] * (medium.field != 0)) ** 2
    angle = 1e-4 + place / span**2
    prior = (place, place * dip2, angle, angle * dip2**2, q_variance)
    walk(helix, prior, (seed[2], seed[1], seed[0]), False, blind, -np.inf, world, index, scratch)
    behind = scratch.walkers[2]
    return ahead.n_layers + behind.n_layers >= 6 and ahead.score + behind.score > round_.least_score


@inner
def _lay(scratch: Scratch, steps: Array) -> int:
    """The inward marks turned round, then the outward ones beyond the seed."""
    n_in, n_out = scratch.walkers[2].n_marks, scratch.walkers[1].n_marks
    for i in range(n_in + n_out - 3):
        step = steps[i]
        mark = scratch.marks[2, n_in - 1 - i] if i < n_in else scratch.marks[1, i - n_in + 3]
        helix = helix_of(mark.helix)
        keep_helix(step.helix, turned_round(helix) if i < n_in else helix)
        if i >= n_in:  # the whole walk's curvature spares most fits a round
            step.helix[6] = scratch.walkers[1].helix[6]
        step.arc = scratch.marks[1, 2].arc - mark.arc if i < n_in else mark.arc
        step.hit, step.side, step.trusted, step.reached = mark.point, 0, True, True
        step.gain = mark.gain
    return n_in + n_out - 3


@inline
def _squeezed(value: float) -> float:
    return math.copysign(math.log(1 + 0.25 * abs(value)), value)


@inner
def _describe(scratch: Scratch, points: Array, steps: Array, round_: Record, row: Array) -> None:
    ahead, behind, third = scratch.walkers[1], scratch.walkers[2], scratch.marks[1, 2]
    holes, chi2, worst, weakest, density = 0, 0.0, 0.0, 20.0, 0.0
    for place in (1, 2):
        for i in range(scratch.walkers[place].n_marks):
            mark = scratch.marks[place, i]
            holes, chi2, worst = holes + mark.holes, chi2 + mark.chi2, max(worst, mark.chi2)
            weakest = min(weakest, mark.gain) if mark.chi2 > 0 else weakest
    for i in range(len(steps)):
        density += math.log(points[steps[i].hit].density) / len(steps)
    first, last = steps[0], steps[len(steps) - 1]
    n_layers, start = ahead.n_layers + behind.n_layers - 3, helix_of(first.helix)
    values = (
        _squeezed(ahead.score + behind.score),
        _squeezed(ahead.score),
        _squeezed(behind.score),
        min(ahead.score - ahead.rival, 8.0) / 4,
        min(behind.score - behind.rival, 8.0) / 4,
        third.gain / 4,
        _squeezed(third.chi2),
        math.log(n_layers / 5),
        1.0 * (n_layers == 3),
        1.0 * (n_layers == 4),
        0.5 * (len(steps) - n_layers),
        1.0 * holes,
        ahead.hole_cost / 4,
        behind.hole_cost / 4,
        _squeezed(2 * chi2 / (len(steps) - 2)),
        _squeezed(worst),
        weakest / 4,
        first.gain / 4,
        last.gain / 4,
        _squeezed(behind.pointing),
        0.5 * math.log(0.01 + abs(behind.impact)),
        _squeezed(behind.impact**2 / behind.impact_variance) / 2,
        _squeezed(behind.along),
        0.5 * math.log(0.05 + start.q_over_pt**2),
        0.5 * math.asinh(abs(start.tan_lambda)),
        math.log(points[first.hit].nearness) + 5,
        math.log(points[last.hit].nearness) + 5,
        0.5 * math.log(points[first.hit].density) + 3,
        0.5 * density + 3,
        1.0 * round_.pointing,
    )
    for i in range(N_FEATURES):
        row[i] = max(min(values[i], 10.0), -10.0)
