"""The ranker: a network that judges each candidate, and its relation to its nearest rivals.

The numbers in the features' formulas bring each near unit size. A trained model depends on them.
"""

import math
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from hitweave.events.collection import Array
from hitweave.finding.network_io import as_matrix, expit, feature_fields, feature_names
from hitweave.finding.sorting import RISING, make_room
from hitweave.finding.weave.hit_led.links import Links
from hitweave.fitting.measurements import is_stereo
from hitweave.fitting.paths import helix_of
from hitweave.jit.kernel import Record, inner, kernel
from hitweave.models.card import Features
from hitweave.models.folder import Model
from hitweave.physics.helix import Helix, advance, arc_to_point, circle, curvature
from hitweave.propagation.parameters import DIP, Q, Z

RIVALS = 6
# An end's `pt` holds q/pT, and `signal` the mean probability of background.
_END = ("radius", "z", "to_forward_end", "to_backward_end", "pt", "dip", "outward", "away")
_OWN = (
    *("score", "contested", "hits", "trusted", "strips", "axial", "stereo", "superlayers"),
    *("score_a_hit", "worst_step", "bad_steps", "holes", "longest_gap", "arc", "turn"),
    *("signal", "weak_signal", "adc", "adc_spread", "d0", "z0", "charge_significance"),
    *("own_links", "own_links_across", "links_to_others", "links_to_none"),
    *("z_error", "dip_error", "curvature_error", "first_gain", "last_gain", "left_right"),
)
_RELATION = (
    *("present", "better", "link_sum", "link_best", "lost_to", "took_from", "nearest"),
    *("off_first_circle", "off_last_circle", "worst_off_circle", "off_own_circle", "along_circle"),
    *("centres_apart", "radius_ratio", "dips_apart", "same_charge"),
)
_ENDS = [(end, feature_fields(*_END)) for end in ("first", "last")]
_END_PAIRS = [(ends, feature_fields("apart", "dz", "cosine")) for ends in ("ff", "fl", "lf", "ll")]
_CANDIDATE = np.dtype(feature_fields(*_OWN) + _ENDS)
_PAIR = np.dtype(feature_fields(*_RELATION) + _END_PAIRS)
CANDIDATE_FEATURES, PAIR_FEATURES = feature_names(_CANDIDATE), feature_names(_PAIR)
FEATURES = {
    "ranker": Features(version=1, names={"candidates": CANDIDATE_FEATURES, "pairs": PAIR_FEATURES})
}
# Link probabilities: summed over a candidate's hits, and between it and one rival.
_LINK_SUMS = np.dtype([(name, "f8") for name in ("own", "own_across", "to_others", "to_none")])
_RIVAL_LINKS = np.dtype([("total", "f8"), ("best", "f8")])
_WORSE_RIVAL = 200.0  # mm added to its distance, as only a better rival can take a candidate over
_SAMPLES = 12  # hits of a candidate that stand for it in a distance
_MAX_COMPARED = 200  # the best candidates of an event, among which rivals are sought


class RankerInputs(NamedTuple):
    candidates: Array  # [candidate, feature]
    pairs: Array  # [candidate, rival, feature]
    rivals: Array  # [candidate, rival]: counted within the event; itself where it has too few


class Ranking(NamedTuple):
    """Probabilities, by candidate."""

    keep: Array  # it is a particle's, and no better candidate is that particle's too
    backwards: Array
    same: Array  # by rival too: one particle made both


def rank(inputs: RankerInputs, offsets: Array, model: Model) -> Ranking:
    logits = np.empty((offsets[-1], 2 + RIVALS), np.float32)
    # One event a call, so that rounding cannot depend on the batch.
    for start, stop in pairwise(offsets):
        if stop > start:
            own = {name: values[start:stop] for name, values in inputs._asdict().items()}
            (logits[start:stop],) = model.run("ranker", **own)
    probability = expit(logits)
    return Ranking(probability[:, 0], probability[:, 1], probability[:, 2:])


def ranker_inputs(
    candidates: Array, steps: Array, hits: Array, adc: Array, links: Links, field: float
) -> RankerInputs:
    own, pairs, rivals = _gather(candidates, steps, hits, adc, links, field)
    return RankerInputs(as_matrix(own), as_matrix(pairs), rivals)


@kernel
def _gather(
    candidates: Array, steps: Array, hits: Array, adc: Array, links: Links, field: float
) -> tuple[Array, Array, Array]:
    (signal, first, second, score), n = links, len(candidates)
    own, pairs = np.zeros(n, _CANDIDATE), np.zeros((n, RIVALS), _PAIR)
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
        for j in range(base[i], min(n, base[i] + _MAX_COMPARED)):
            if base[j] != base[i]:
                break
            apart = _remoteness(candidates, samples, i, j, field) if j != i else np.inf
            if apart < nearest[-1]:
                place = make_room(rivals[i], nearest, RIVALS - 1, apart, RISING)
                rivals[i, place], nearest[place] = j - base[i], apart

    sums, shared = np.zeros(n, _LINK_SUMS), np.zeros((n, RIVALS), _RIVAL_LINKS)
    for k in range(len(score)):
        across = hits[first[k]].superlayer != hits[second[k]].superlayer
        for a, b in ((owner[first[k]], owner[second[k]]), (owner[second[k]], owner[first[k]])):
            if a >= 0:
                sums[a].own += score[k] * (a == b and not across)
                sums[a].own_across += score[k] * (a == b and across)
                sums[a].to_others += score[k] * (a != b and b >= 0)
                sums[a].to_none += score[k] * (b < 0)
                for slot in range(RIVALS if a != b else 0):
                    if base[a] + rivals[a, slot] == b:
                        shared[a, slot].total += score[k]
                        shared[a, slot].best = max(shared[a, slot].best, score[k])

    for i in range(n):
        path = steps[candidates[i].start : candidates[i].stop]
        _describe(candidates[i], path, hits, adc, signal, sums[i], field, own[i])
        for slot in range(RIVALS):
            rival = base[i] + rivals[i, slot]
            if rival != i:
                _compare(candidates, samples, i, rival, shared[i, slot], field, pairs[i, slot])
    return own, pairs, rivals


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
    return min(apart + 0.2 * off, off + 0.1 * apart) + _WORSE_RIVAL * (j > i)


@inner
def _describe(
    candidate: Record,
    path: Array,
    hits: Array,
    adc: Array,
    signal: Array,
    links: Record,
    field: float,
    out: Record,
) -> None:
    trusted = strips = axial = stereo = superlayers = worst = bad = holes = gap = 0.0
    probability = weak = pulse = pulse2 = balance = 0.0
    for k in range(len(path)):
        step, hit, before = path[k], hits[path[k].hit], path[max(k - 1, 0)]
        slanted = is_stereo(hit)
        trusted, strips = trusted + step.trusted, strips + (not hit.on_wire)
        axial, stereo = axial + (hit.on_wire and not slanted), stereo + slanted
        superlayers += hit.superlayer != hits[before.hit].superlayer
        worst, bad = min(worst, step.gain), bad + (step.gain < 1.0)
        holes += max(abs(hit.depth - hits[before.hit].depth) - 1, 0)
        gap, balance = max(gap, step.arc - before.arc), balance + step.side
        probability, weak = probability + signal[step.hit], weak + (signal[step.hit] < 0.7)
        height = math.log(1.0 + max(adc[step.hit], 0)) - 4.0 if hit.on_wire else 0.0
        pulse, pulse2 = pulse + height, pulse2 + height * height

    n, start = float(len(path)), helix_of(candidate.first)
    perigee = advance(start, arc_to_point(start, 0.0, 0.0, field), field)
    turn, variance = candidate.arc * abs(curvature(start, field)), candidate.variance
    out.score, out.contested = _soft(candidate.score, 10.0), _soft(candidate.contested, 5.0)
    out.hits, out.trusted, out.strips = _soft(n, 4.0), trusted / n, 0.3 * strips
    out.axial, out.stereo = _soft(axial, 3.0), _soft(stereo, 3.0)
    out.superlayers, out.holes = _soft(superlayers, 0.7), _soft(holes, 2.0)
    out.score_a_hit = _soft(candidate.score / n - 2.5, 0.5)
    out.worst_step, out.bad_steps, out.longest_gap = 0.2 * worst, 2 * bad / n, _soft(gap, 30.0)
    out.arc, out.turn = _soft(candidate.arc, 100.0), _soft(turn, 0.3)
    out.signal, out.weak_signal = _soft(1 - probability / n, 0.02), 2 * weak / n
    out.adc, out.adc_spread = pulse / n, pulse2 / n - (pulse / n) ** 2
    out.d0, out.z0 = _soft(math.hypot(perigee.x, perigee.y), 5.0), _soft(abs(perigee.z), 10.0)
    out.charge_significance = _soft(abs(start.q_over_pt) / math.sqrt(variance[Q]), 2.0)
    out.own_links, out.links_to_others = 0.25 * links.own / n, _soft(links.to_others / n, 0.1)
    out.own_links_across = _soft(links.own_across / (1 + superlayers), 1.0)
    out.links_to_none = _soft(links.to_none / n, 0.1)
    out.z_error = _soft(math.sqrt(variance[Z]), 5.0)
    out.dip_error = _soft(math.sqrt(variance[DIP]), 0.02)
    out.curvature_error = _soft(math.sqrt(variance[Q]), 0.05)
    out.first_gain, out.last_gain = 0.3 * path[0].gain, 0.3 * path[len(path) - 1].gain
    out.left_right = abs(balance) / n
    _describe_end(start, hits[path[0].hit], out.first)
    _describe_end(helix_of(candidate.last), hits[path[len(path) - 1].hit], out.last)


@inner
def _describe_end(helix: Helix, hit: Record, out: Record) -> None:
    radius = max(math.hypot(helix.x, helix.y), 1.0)
    outward = helix.x * helix.cos_phi + helix.y * helix.sin_phi
    away = (outward + helix.z * helix.tan_lambda) / math.hypot(radius, helix.z)
    out.radius, out.z = radius / 500 - 1, helix.z / 600
    out.to_forward_end = _soft(hit.z_high - helix.z, 50.0) if hit.on_wire else 2.0
    out.to_backward_end = _soft(helix.z - hit.z_low, 50.0) if hit.on_wire else 2.0
    out.pt, out.dip = _soft(abs(helix.q_over_pt), 0.5), _soft(helix.tan_lambda, 0.3)
    out.outward, out.away = outward / radius, away / math.hypot(1, helix.tan_lambda)


@inner
def _compare(
    candidates: Array, samples: Array, i: int, j: int, links: Record, field: float, out: Record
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

    out.present, out.better = 1.0, j < i
    out.link_sum, out.link_best = _soft(links.total, 0.3), links.best
    out.lost_to, out.took_from = own.taker == j, rival.taker == i
    out.nearest = _soft(_nearest(samples[i], samples[j]), 15.0)
    out.off_first_circle, out.off_last_circle = _soft(off_first, 5.0), _soft(off_last, 5.0)
    out.worst_off_circle, out.off_own_circle = _soft(worst, 5.0), _soft(off_own, 5.0)
    out.along_circle = near.cos_phi * mine.cos_phi + near.sin_phi * mine.sin_phi
    out.centres_apart = _soft(math.hypot(x - x2, y - y2) / radius2, 0.05)
    out.radius_ratio = _soft(math.log(radius / radius2), 0.1)
    out.dips_apart = _soft(abs(mine.tan_lambda) - abs(theirs.tan_lambda), 0.1)
    out.same_charge = math.copysign(1.0, mine.q_over_pt * theirs.q_over_pt)
    _compare_ends(helix_of(own.first), helix_of(rival.first), out.ff)
    _compare_ends(helix_of(own.first), helix_of(rival.last), out.fl)
    _compare_ends(helix_of(own.last), helix_of(rival.first), out.lf)
    _compare_ends(helix_of(own.last), helix_of(rival.last), out.ll)


@inner
def _compare_ends(p: Helix, q: Helix, out: Record) -> None:
    out.apart, out.dz = _soft(math.hypot(p.x - q.x, p.y - q.y), 20.0), _soft(abs(p.z - q.z), 30.0)
    out.cosine = p.cos_phi * q.cos_phi + p.sin_phi * q.sin_phi
