"""From seeds to track candidates, each with its odds against being a chance pattern of hits.

A seed is followed outwards, filtered back, and followed inwards through its own hits and beyond.
"""

import math
from typing import NamedTuple

import numpy as np

from hitweave.events.collection import Array
from hitweave.finding.weave.general.branches import (
    Workspace,
    add_hit,
    arc_through_layer,
    begin,
    log_chance,
    workspace,
)
from hitweave.finding.weave.general.ckf import follow
from hitweave.finding.weave.general.source import Source, log_per_eta_phi, log_prior, perigee_of
from hitweave.finding.weave.general.surroundings import EventHits
from hitweave.finding.weave.general.update import (
    go_to_hit,
    particle_at,
    scatter,
    start_at,
    take,
    take_time,
    time_gain,
    weigh,
)
from hitweave.fitting.kalman import update
from hitweave.fitting.paths import STEP, helix_of, is_sane, keep_helix
from hitweave.jit.kernel import Record, inner, kernel
from hitweave.physics.helix import curvature, turned_round
from hitweave.propagation.helical import helix_jacobian
from hitweave.propagation.matrices import row_of
from hitweave.propagation.medium import Medium

FIRM_SCORE = 20.0  # from which a track's hits are no longer offered to others
_RESTART = 4.0  # times the sigmas at the far end, to start the filter back with
_FIRST_DROP, _INWARD_DROP = 3.5, 6.0  # of the score, before a search has gained anything
_LEAST_SEED_GAIN = -9.0  # of one hit
# A round ends when its seeds, likeliest first, have led to so many hits and to no good track.
_PATIENCE, _PATIENCE_A_HIT, _FRUITFUL = 200_000, 25, 12.0
_FEWEST_LAYERS = 3
_USUAL_CROWDING = 2.0  # the logarithm of the density of hits, over that of an even spread
_MOST_BACK, _TURN_BACK = 30, 0.6  # hits and radians, after which the way back starts
_TRIED_ENOUGH = 3  # candidates with a hit, after which it starts no more


class Seeds(NamedTuple):
    """Short paths, likeliest first. Only a path's first step needs a helix, which may be rough."""

    offsets: Array
    steps: Array
    # The sigma in mm of the impact parameter, if the helix rests on it; else infinite.
    impact: float
    least_gain: float  # that following outwards must bring


class Candidates(NamedTuple):
    offsets: Array
    steps: Array  # in order of flight; `gain` is what the score loses without the hit
    scores: Array  # the logarithm of the odds


@kernel
def candidates_of(
    seeds: Seeds, event: EventHits, taken: Array, source: Source, medium: Medium
) -> Candidates:
    """`taken` marks the hits that are firmly on other tracks."""
    n_seeds, work = len(seeds.offsets) - 1, workspace(len(event.hits))
    offsets, scores = np.zeros(n_seeds + 1, np.int64), np.empty(n_seeds)
    steps, outward = (
        np.empty(2 * len(event.hits) + 2 * len(work.trail), STEP),
        np.empty_like(work.trail),
    )
    best, tried = np.full(len(event.hits), -1), np.zeros(len(event.hits), np.int64)
    log_tracks, n = math.log(expected_tracks(event.hits)), 0
    fruitful, patience = 0, _PATIENCE + _PATIENCE_A_HIT * len(event.hits)
    for k in range(n_seeds):
        seed = seeds.steps[seeds.offsets[k] : seeds.offsets[k + 1]]
        if work.scratch[0].effort > fruitful + patience:
            break
        if _is_known(seed, best, tried, scores):
            continue
        last, n_outer, score = _trace(seed, seeds, event, taken, source, medium, outward, work)
        score += _log_crowding(last, work.trail, event, source, log_tracks)
        if not (score + log_tracks > 0 and _crosses_layers(last, work.trail, event)):
            continue
        if offsets[n] + 2 * len(work.trail) > len(steps):
            steps = np.concatenate((steps, steps))
        scores[n], stop = score + log_tracks, _write(last, work.trail, steps, offsets[n])
        for i in range(n_outer - 1, -1, -1):
            steps[stop], step = outward[i].step, steps[stop]
            step.arc = steps[stop - 1].arc + step.arc - outward[i + 1].step.arc
            step.gain, stop = max(step.gain, 1.0) + 1, stop + 1
        if scores[n] > _FRUITFUL:
            fruitful = work.scratch[0].effort
        for step in steps[offsets[n] : stop]:
            tried[step.hit] += 1
            if best[step.hit] < 0 or scores[best[step.hit]] < scores[n]:
                best[step.hit] = n
        n += 1
        offsets[n] = stop
    return Candidates(offsets[: n + 1], steps[: offsets[n]], scores[:n])


@kernel
def expected_tracks(hits: Array) -> float:
    tracks = 0.3
    for hit in hits:
        tracks += 0.01 if hit.on_wire else 0.04 * hit.n_rows
    return tracks


@inner
def _log_crowding(
    entry: int, trail: Array, event: EventHits, source: Source, log_tracks: float
) -> float:
    """How much likelier a track is in this direction, if all its points lie in a jet."""
    least = np.inf
    while entry >= 0:
        row, entry = trail[entry].step.hit, trail[entry].parent
        if event.hits[row].n_rows == 2:
            least = min(least, log_per_eta_phi(event.hits[row], event.surroundings[row], source))
    excess = least - log_tracks - _USUAL_CROWDING
    return excess if 0 < excess < np.inf and math.isfinite(source.width) else 0.0


@inner
def _crosses_layers(entry: int, trail: Array, event: EventHits) -> bool:
    """Whether a path has hits in three layers, as those where sensors overlap show little."""
    n, clear = 0, np.inf
    while entry >= 0 and n < _FEWEST_LAYERS:
        step = trail[entry].step
        if step.arc < clear:
            hit, around = event.hits[step.hit], event.surroundings[step.hit]
            n, clear = n + 1, step.arc - 0.5 * arc_through_layer(helix_of(step.helix), hit, around)
        entry = trail[entry].parent
    return n == _FEWEST_LAYERS


@inner
def _is_known(seed: Array, best: Array, tried: Array, scores: Array) -> bool:
    """Whether following it would most likely give a track that has been found."""
    on_one, on_firm, often = 0, 0, 0
    for step in seed:
        track = best[step.hit]
        on_one += track >= 0 and track == best[seed[len(seed) // 2].hit]
        on_firm += track >= 0 and scores[track] > FIRM_SCORE
        often += tried[step.hit] >= _TRIED_ENOUGH
    return on_one == len(seed) or 2 * on_firm > len(seed) or 2 * often > len(seed)


@inner
def _trace(
    seed: Array,
    seeds: Seeds,
    event: EventHits,
    taken: Array,
    source: Source,
    medium: Medium,
    outward: Array,
    work: Workspace,
) -> tuple[int, int, float]:
    """Gives the innermost hit's place in the trail, how many of `outward` lie beyond the trail's
    outermost hit, and the score for one expected track.
    """
    branch = begin(work, event)
    if not _filter_seed(seed, seeds.impact, branch, event, source, medium, work):
        return -1, 0, -np.inf
    seed_end, seed_score = branch.last, branch.score
    entry, outer_cost = follow(event, taken, medium, 1.0, np.inf, _FIRST_DROP, work)
    if work.trail[entry].score - outer_cost - seed_score < seeds.least_gain:
        return -1, 0, -np.inf
    n = 0
    while entry >= 0:
        outward[n], entry, n = work.trail[entry], work.trail[entry].parent, n + 1

    # The way back starts early, so that chance hits at the far end cannot spoil it.
    pivot, first = max(n - seed_end - 2, 0), outward[n - 1].step
    longest = _TURN_BACK / (
        abs(curvature(helix_of(outward[pivot].step.helix), medium.field)) + 1e-9
    )
    while pivot and n - pivot < _MOST_BACK and outward[pivot - 1].step.arc - first.arc < longest:
        pivot -= 1
    beyond = outward[0].score - outward[pivot].score - outer_cost
    # The seed's hits are sought anew, which replaces a wrong one.
    branch = begin(work, event)
    log_start = _filter_back(outward[pivot : n - seed_end], branch, event, medium, work)
    if not math.isfinite(branch.score):
        return -1, 0, -np.inf
    known = turned_round(helix_of(branch.state.helix))
    perigee, limit = perigee_of(known, source, medium.field), np.inf
    # Two tracks from the source can be back to back.
    near = 5 * source.width - 3 * perigee.arc * math.sqrt(branch.state.covariance[2, 2])
    if abs(perigee.d0) < near < np.inf and abs(perigee.z0) < 4 * source.length + near:
        limit = branch.state.arc - perigee.arc
    entry, inner_cost = follow(event, taken, medium, -1.0, limit, _INWARD_DROP, work)
    end, bounds = work.trail[entry], event.tree.nodes[0]
    size = max(bounds.high[0] - bounds.low[0], bounds.high[1] - bounds.low[1], 10.0)
    first = turned_round(helix_of(end.step.helix))
    prior = log_prior(end.variances, first, source, size, medium.field, medium.mass)
    return entry, pivot, end.score + beyond - inner_cost - log_start + prior


@inner
def _filter_seed(
    seed: Array,
    impact: float,
    branch: Record,
    event: EventHits,
    source: Source,
    medium: Medium,
    work: Workspace,
) -> bool:
    state, helix, step = branch.state, helix_of(seed[0].helix), work.scratch[0].step
    secant = math.sqrt(1 + helix.tan_lambda**2)
    sigmas = (3.0, 30.0 * secant, 0.1 * secant, 0.2 * secant**2, 1.0 + 0.5 * abs(helix.q_over_pt))
    start_at(state, helix, sigmas, medium.field)
    if math.isfinite(impact) and medium.field:
        helix_jacobian(
            helix, perigee_of(helix, source, medium.field).arc, medium.field, step.transport
        )
        update(state.covariance, row_of(step.transport, 0), impact**2)
    for i in range(len(seed)):
        guess = seed[i].arc - seed[max(i - 1, 0)].arc
        if not _take_next(branch, seed[i], guess, 1.0, event, medium, work) > _LEAST_SEED_GAIN:
            return False
    return True


@inner
def _filter_back(
    path: Array, branch: Record, event: EventHits, medium: Medium, work: Workspace
) -> float:
    """Take these hits, outermost first. Gives the log density of the start, which is no prior."""
    variances, log_start = path[0].variances, 0.0
    for k in range(5 if medium.field else 4):
        log_start -= 0.5 * math.log(2 * math.pi * _RESTART**2 * variances[k])
    sigmas = (
        _RESTART * math.sqrt(variances[0]),
        _RESTART * math.sqrt(variances[1]),
        _RESTART * math.sqrt(variances[2]),
        _RESTART * math.sqrt(variances[3]),
        _RESTART * math.sqrt(variances[4]),
    )
    start_at(branch.state, turned_round(helix_of(path[0].step.helix)), sigmas, medium.field)
    for i in range(len(path)):
        step, outer = path[i].step, path[max(i - 1, 0)]
        branch.score -= outer.holes * (i > 0)
        _take_next(branch, step, outer.step.arc - step.arc, -1.0, event, medium, work)
        added = work.trail[branch.last].step
        added.gain = max(added.gain, step.gain)
    return log_start


@inner
def _take_next(
    branch: Record,
    step: Record,
    guess: float,
    sense: float,
    event: EventHits,
    medium: Medium,
    work: Workspace,
) -> float:
    state, hit, around = branch.state, event.hits[step.hit], event.surroundings[step.hit]
    particle = particle_at(state, medium)
    go_to_hit(state, guess, hit, around, particle, work.scratch[0].step)
    chance = log_chance(step.hit, state.arc, branch, event, work.trail)
    gain, side, _ = weigh(state, hit, chance, particle.field)
    gain += time_gain(state, around, particle.mass)
    gain -= math.log(branch.spacing) if hit.on_wire else 0.0
    side = int(sense) * step.side if step.side else side
    take(state, hit, side, particle.field)
    take_time(state, around)
    scatter(state, hit, sense, medium, work.scratch[0].step)
    gain = max(gain, _LEAST_SEED_GAIN) if is_sane(helix_of(state.helix)) else -np.inf
    add_hit(branch, step.hit, side, gain, event, work)
    return gain


@inner
def _write(entry: int, trail: Array, steps: Array, n: int) -> int:
    """Add the path that was followed inwards to `steps`, the right way round, and count them."""
    first_arc = trail[entry].step.arc
    while entry >= 0:
        steps[n], step = trail[entry].step, steps[n]
        step.arc, step.side, step.gain = first_arc - step.arc, -step.side, max(step.gain, 1.0) + 1
        keep_helix(step.helix, turned_round(helix_of(step.helix)))
        entry, n = trail[entry].parent, n + 1
    return n
