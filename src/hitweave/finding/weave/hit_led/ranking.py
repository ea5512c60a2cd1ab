"""What the ranker is told of each candidate, and of its relation to those near it."""

import math
from typing import NamedTuple

import numpy as np

from hitweave.events.collection import Array
from hitweave.finding.weave.hit_led.links import Links
from hitweave.fitting.measurements import is_stereo
from hitweave.fitting.paths import helix_of
from hitweave.kernel import Record, inline, inner, kernel
from hitweave.physics.helix import Helix, advance, arc_to_point, circle, curvature

RIVALS = 6
_END = ("radius", "z", "to_forward_end", "to_backward_end", "pt", "dip", "outward", "away")
CANDIDATE_FEATURES = (
    *("score", "contested", "hits", "trusted", "strips", "axial", "stereo", "superlayers"),
    *("score_a_hit", "worst_step", "bad_steps", "holes", "longest_gap", "arc", "turn"),
    *("signal", "weak_signal", "adc", "adc_spread", "d0", "z0", "charge_significance"),
    *("own_links", "own_links_across", "links_to_others", "links_to_none"),
    *("z_error", "dip_error", "curvature_error", "first_gain", "last_gain", "left_right"),
    *(f"{end}_{name}" for end in ("first", "last") for name in _END),
)
PAIR_FEATURES = (
    *("present", "better", "link_sum", "link_best", "lost_to", "took_from", "nearest"),
    *("off_first_circle", "off_last_circle", "worst_off_circle", "off_own_circle", "along_circle"),
    *("centres_apart", "radius_ratio", "dips_apart", "same_charge"),
    *(f"{ends}_{name}" for ends in ("ff", "fl", "lf", "ll") for name in ("apart", "dz", "cosine")),
)
_SAMPLES = 12  # hits of a candidate that stand for it in a distance
_MOST_COMPARED = 200  # the best candidates of an event, among which rivals are sought


class Evidence(NamedTuple):
    candidates: Array  # [candidate, feature]
    pairs: Array  # [candidate, rival, feature]
    rivals: Array  # [candidate, rival]: counted within the event; itself where it has too few


def gather_evidence(
    candidates: Array, steps: Array, hits: Array, adc: Array, links: Links, field: float
) -> Evidence:
    return Evidence(*_gather(candidates, steps, hits, adc, *links, field))


@kernel
def _gather(
    candidates: Array,
    steps: Array,
    hits: Array,
    adc: Array,
    signal: Array,
    first: Array,
    second: Array,
    score: Array,
    field: float,
) -> tuple[Array, Array, Array]:
    n = len(candidates)
    own = np.zeros((n, len(CANDIDATE_FEATURES)), np.float32)
    pairs = np.zeros((n, RIVALS, len(PAIR_FEATURES)), np.float32)
    rivals, owner = np.empty((n, RIVALS), np.int64), np.full(len(hits), -1)
    base, samples = np.empty(n, np.int64), np.empty((n, _SAMPLES, 2))
    for i in range(n):
        path = steps[candidates[i].start : candidates[i].stop]
        base[i] = base[i - 1] if i and candidates[i - 1].event == candidates[i].event else i
        for k in range(len(path)):
            owner[path[k].hit] = i
        for k in range(_SAMPLES):
            helix = path[k * (len(path) - 1) // (_SAMPLES - 1)].helix
            samples[i, k, 0], samples[i, k, 1] = helix[0], helix[1]

    nearest = np.empty(RIVALS)
    for i in range(n):
        for k in range(RIVALS):
            rivals[i, k], nearest[k] = i - base[i], np.inf
        for j in range(base[i], min(n, base[i] + _MOST_COMPARED)):
            if base[j] != base[i]:
                break
            if j != i:
                place, apart = RIVALS - 1, _remoteness(candidates, samples, i, j, field)
                if apart < nearest[place]:
                    while place > 0 and nearest[place - 1] > apart:
                        rivals[i, place], nearest[place] = rivals[i, place - 1], nearest[place - 1]
                        place -= 1
                    rivals[i, place], nearest[place] = j - base[i], apart

    mass, shared = np.zeros((n, 4)), np.zeros((n, RIVALS, 2))
    for k in range(len(score)):
        across = hits[first[k]].superlayer != hits[second[k]].superlayer
        for a, b in ((owner[first[k]], owner[second[k]]), (owner[second[k]], owner[first[k]])):
            if a >= 0:
                mass[a, int(across) if a == b else 2 + int(b < 0)] += score[k]
                for slot in range(RIVALS if a != b else 0):
                    if base[a] + rivals[a, slot] == b:
                        shared[a, slot, 0] += score[k]
                        shared[a, slot, 1] = max(shared[a, slot, 1], score[k])

    for i in range(n):
        path = steps[candidates[i].start : candidates[i].stop]
        _describe(candidates[i], path, hits, adc, signal, mass[i], field, own[i])
        for slot in range(RIVALS):
            rival = base[i] + rivals[i, slot]
            if rival != i:
                _compare(candidates, samples, i, rival, shared[i, slot], field, pairs[i, slot])
    return own, pairs, rivals


@inline
def _put(row: Array, at: int, values: tuple[float, ...]) -> int:
    for k in range(len(values)):
        row[at + k] = values[k]
    return at + len(values)


@inner
def _soft(value: float, scale: float) -> float:
    """Linear up to `scale` and logarithmic beyond, to keep every feature near 1."""
    return 0.5 * math.asinh(value / scale)


@inner
def _off_circle(helix: Helix, x: float, y: float, field: float) -> float:
    near = advance(helix, arc_to_point(helix, x, y, field), field)
    return math.sqrt((near.x - x) ** 2 + (near.y - y) ** 2)


@inner
def _nearest(a: Array, b: Array) -> float:
    least = np.inf
    for i in range(_SAMPLES):
        for j in range(_SAMPLES):
            least = min(least, (a[i, 0] - b[j, 0]) ** 2 + (a[i, 1] - b[j, 1]) ** 2)
    return math.sqrt(least)


@inner
def _remoteness(candidates: Array, samples: Array, i: int, j: int, field: float) -> float:
    """Small for a candidate that is close by, or on whose circle this one lies."""
    if candidates[i].taker == j:
        return 0.0
    circle, off = helix_of(candidates[j].last), 0.0
    for k in (0, _SAMPLES // 2, _SAMPLES - 1):
        off += _off_circle(circle, samples[i, k, 0], samples[i, k, 1], field) / 3
    apart = _nearest(samples[i], samples[j])
    return min(apart + 0.2 * off, off + 0.1 * apart) + 30.0 * (j > i)


@inner
def _describe(
    candidate: Record,
    path: Array,
    hits: Array,
    adc: Array,
    signal: Array,
    links: Array,
    field: float,
    row: Array,
) -> None:
    trusted = strips = axial = stereo = superlayers = worst = bad = holes = gap = 0.0
    belief = weak = pulse = pulse2 = balance = 0.0
    for k in range(len(path)):
        step, hit, before = path[k], hits[path[k].hit], path[max(k - 1, 0)]
        slanted = is_stereo(hit)
        trusted, strips = trusted + step.trusted, strips + (not hit.on_wire)
        axial, stereo = axial + (hit.on_wire and not slanted), stereo + slanted
        superlayers += hit.superlayer != hits[before.hit].superlayer
        worst, bad = min(worst, step.gain), bad + (step.gain < 1.0)
        holes += max(abs(hit.depth - hits[before.hit].depth) - 1, 0)
        gap, balance = max(gap, step.arc - before.arc), balance + step.side
        belief, weak = belief + signal[step.hit], weak + (signal[step.hit] < 0.7)
        height = math.log(1.0 + max(adc[step.hit], 0)) - 4.0 if hit.on_wire else 0.0
        pulse, pulse2 = pulse + height, pulse2 + height * height

    n, start = float(len(path)), helix_of(candidate.first)
    perigee = advance(start, arc_to_point(start, 0.0, 0.0, field), field)
    turn, errors = candidate.arc * abs(curvature(start, field)), candidate.variance
    at = _put(
        row, 0, (_soft(candidate.score, 10.0), _soft(candidate.contested, 5.0), _soft(n, 4.0))
    )
    at = _put(row, at, (trusted / n, 0.3 * strips, _soft(axial, 3.0), _soft(stereo, 3.0)))
    at = _put(
        row, at, (_soft(superlayers, 0.7), _soft(candidate.score / n - 2.5, 0.5), 0.2 * worst)
    )
    at = _put(
        row, at, (2 * bad / n, _soft(holes, 2.0), _soft(gap, 30.0), _soft(candidate.arc, 100.0))
    )
    at = _put(row, at, (_soft(turn, 0.3), _soft(1 - belief / n, 0.02), 2 * weak / n, pulse / n))
    at = _put(
        row, at, (pulse2 / n - (pulse / n) ** 2, _soft(math.hypot(perigee.x, perigee.y), 5.0))
    )
    at = _put(
        row,
        at,
        (_soft(abs(perigee.z), 10.0), _soft(abs(start.q_over_pt) / math.sqrt(errors[4]), 2.0)),
    )
    at = _put(row, at, (0.25 * links[0] / n, _soft(links[1] / (1 + superlayers), 1.0)))
    at = _put(
        row,
        at,
        (_soft(links[2] / n, 0.1), _soft(links[3] / n, 0.1), _soft(math.sqrt(errors[1]), 5.0)),
    )
    at = _put(row, at, (_soft(math.sqrt(errors[3]), 0.02), _soft(math.sqrt(errors[4]), 0.05)))
    at = _put(row, at, (0.3 * path[0].gain, 0.3 * path[len(path) - 1].gain, abs(balance) / n))
    at = _describe_end(start, hits[path[0].hit], row, at)
    _describe_end(helix_of(candidate.last), hits[path[len(path) - 1].hit], row, at)


@inner
def _describe_end(helix: Helix, hit: Record, row: Array, at: int) -> int:
    radius = max(math.hypot(helix.x, helix.y), 1.0)
    outward = helix.x * helix.cos_phi + helix.y * helix.sin_phi
    away = (outward + helix.z * helix.tan_lambda) / math.hypot(radius, helix.z)
    forward = _soft(hit.z_high - helix.z, 50.0) if hit.on_wire else 2.0
    backward = _soft(helix.z - hit.z_low, 50.0) if hit.on_wire else 2.0
    at = _put(
        row,
        at,
        (radius / 500 - 1, helix.z / 600, forward, backward, _soft(abs(helix.q_over_pt), 0.5)),
    )
    return _put(
        row,
        at,
        (_soft(helix.tan_lambda, 0.3), outward / radius, away / math.hypot(1, helix.tan_lambda)),
    )


@inner
def _compare(
    candidates: Array, samples: Array, i: int, j: int, links: Array, field: float, row: Array
) -> None:
    own, rival = candidates[i], candidates[j]
    mine, theirs = helix_of(own.first), helix_of(rival.last)
    off_first = off_last = worst = off_own = 0.0
    for k in range(0, _SAMPLES, 3):
        x, y = samples[i, k, 0], samples[i, k, 1]
        a, b = _off_circle(helix_of(rival.first), x, y, field), _off_circle(theirs, x, y, field)
        off_first, off_last, worst = off_first + a / 4, off_last + b / 4, max(worst, min(a, b))
        off_own += _off_circle(mine, samples[j, k, 0], samples[j, k, 1], field) / 4
    near = advance(theirs, arc_to_point(theirs, mine.x, mine.y, field), field)
    (x, y, radius), (x2, y2, radius2) = circle(mine, field), circle(theirs, field)

    at = _put(row, 0, (1.0, 1.0 * (j < i), _soft(links[0], 0.3), links[1]))
    at = _put(row, at, (1.0 * (own.taker == j), 1.0 * (rival.taker == i)))
    at = _put(row, at, (_soft(_nearest(samples[i], samples[j]), 15.0), _soft(off_first, 5.0)))
    at = _put(row, at, (_soft(off_last, 5.0), _soft(worst, 5.0), _soft(off_own, 5.0)))
    at = _put(row, at, (near.cos_phi * mine.cos_phi + near.sin_phi * mine.sin_phi,))
    at = _put(
        row,
        at,
        (_soft(math.hypot(x - x2, y - y2) / radius2, 0.05), _soft(math.log(radius / radius2), 0.1)),
    )
    at = _put(row, at, (_soft(abs(mine.tan_lambda) - abs(theirs.tan_lambda), 0.1),))
    at = _put(row, at, (math.copysign(1.0, mine.q_over_pt * theirs.q_over_pt),))
    for ends in range(4):
        p = helix_of(own.last if ends & 2 else own.first)
        q = helix_of(rival.last if ends & 1 else rival.first)
        cosine = p.cos_phi * q.cos_phi + p.sin_phi * q.sin_phi
        at = _put(
            row,
            at,
            (_soft(math.hypot(p.x - q.x, p.y - q.y), 20.0), _soft(abs(p.z - q.z), 30.0), cosine),
        )
