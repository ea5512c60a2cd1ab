"""Grow the tracks that arrive from sensors, and each seed that is still free, into candidates."""

import math
from typing import NamedTuple

import numpy as np

from hitweave.events.collection import Array
from hitweave.finding.sorting import sorted_order
from hitweave.finding.weave.wire_seeds.chamber import Chamber
from hitweave.finding.weave.wire_seeds.filtering import WIRE_STEP, is_from_source, refilter
from hitweave.finding.weave.wire_seeds.following import (
    Beam,
    add_node,
    beam_for,
    enlist,
    follow,
    trace,
    trace_states,
)
from hitweave.finding.weave.wire_seeds.grid import Grid, grid_of
from hitweave.finding.weave.wire_seeds.neighbours import feet_of, guess_chances, link_neighbours
from hitweave.finding.weave.wire_seeds.seeding import (
    Triplet,
    list_places,
    plant_anywhere,
    plant_arrival,
    plant_at,
)
from hitweave.finding.weave.wire_seeds.triplets import best_triplet
from hitweave.fitting.paths import helix_of, is_sane, keep_helix
from hitweave.jit.kernel import inner, kernel
from hitweave.physics.helix import advance, curvature, turned_round

_LEAST_SEED = -2.0
_FIRST_HITS = 20  # after which a seed's state is good enough to look for the track's ends
_SOME_SWITCHES, _MOST_SWITCHES = 0.25, 0.45
_LEAST_START, _LEAST_PLACED, _LEAST_SCORE = 1.0, 8.0, 4.0
_PATIENCE_IF_PLACED, _PATIENCE_OF_ARRIVAL = 20, 60  # see `follow`
_FEW_WIRES = 300
_TRIED_ENOUGH = 2
_LOOSE = 3.0  # cells
SURE_SCORE = 15.0
_REUSE = 8.0  # on the covariance, as a pass takes the hits of the pass before it again
# Stretches without a new track, after which the worse seeds are left; and those that each unit of a
# new track's score earns.
_FRUITLESS, _EARNED = 14_000.0, 10.0
_LEAST_EFFORT = 0.1  # of the former
_CURLING = 60.0  # off the score of a track that turns by a radian in each cell
_STEPS_A_WIRE, _SPARE_STEPS = 4, 1000
_ALL = 1 << 30


class WireCandidates(NamedTuple):
    """They may share hits."""

    offsets: Array
    steps: Array
    origins: Array  # the arrival that each one grew from, or -1


@kernel
def find_candidates(wires: Array, arrivals: Array, chamber: Chamber) -> WireCandidates:
    """One event's. `arrivals` are the `END`s with which tracks leave the sensors before it."""
    grid, beam, n = grid_of(wires, chamber.cell), beam_for(len(wires)), 0
    feet = feet_of(wires, chamber.cell)
    if len(arrivals):
        guess_chances(wires, feet, chamber.cell, beam.near)
    steps = np.empty(_STEPS_A_WIRE * len(wires) + _SPARE_STEPS, WIRE_STEP)
    offsets, origins = np.full(len(steps) // 4, 0), np.full(len(steps) // 4, -1)
    for k in range(len(arrivals)):
        plant_arrival(arrivals[k], chamber, beam)
        best = follow(wires, grid, chamber, 0.0, _ALL, _PATIENCE_OF_ARRIVAL, beam)
        end = beam.nodes[best]
        if end.score > _LEAST_SCORE and _has_room(steps, offsets[n], wires):
            own = steps[offsets[n] : offsets[n] + min(end.n_hits - 1, len(wires))]
            trace_states(best, wires, chamber.field, beam, own)
            origins[n] = k
            n = _keep(own, end.score, wires, chamber, offsets, n)
            origins[n] = -1

    neighbours = link_neighbours(wires, feet, chamber.cell, beam.near)
    worth, tried = np.full(len(wires), np.inf), np.zeros(len(wires), np.int32)
    n_free = 0
    for row in range(len(wires)):
        if wires[row].owner < 0:
            n_free += 1
            worth[row] = -best_triplet(wires, row, neighbours[row], np.inf, chamber)[2]
    # The more of an event the tracks from sensors have explained, the less is left to find.
    effort = _FRUITLESS * max((n_free / len(wires)) ** 3, _LEAST_EFFORT)
    order, below, rivals = sorted_order(worth), np.full(len(wires), np.inf), np.zeros(len(wires))
    # With two directions of wires, one track's hits in the first and another's in the second also
    # make a helix. It misses the source, so the tracks from there take their hits first.
    has_source = math.isfinite(chamber.source_length) and len(arrivals) == 0
    first_sweep = 0 if chamber.switches > _SOME_SWITCHES and has_source else 1
    # Where layers are few, a wire's best triplet is often wrong, so later sweeps try the next best.
    for sweep in range(first_sweep, 1 + chamber.effort.sweeps):
        tried[:], budget = 0, beam.counts[3] + effort
        for row in order:
            if -worth[row] < _LEAST_SEED or beam.counts[3] > budget:
                break
            if wires[row].owner >= 0 or (tried[row] >= _TRIED_ENOUGH and sweep < 2):
                continue
            first, last, score = best_triplet(wires, row, neighbours[row], below[row], chamber)
            if score < _LEAST_SEED or not _has_room(steps, offsets[n], wires):
                continue
            tried[first], tried[last] = tried[first] + 1, tried[last] + 1
            below[row] = score if sweep else np.inf
            seed, own, fresh, is_new = (first, int(row), last), steps[offsets[n] :], 0.0, False
            length, score = _best_path(seed, sweep == 0, wires, grid, chamber, beam, own)
            for step in own[:length]:
                tried[step.hit] += 1
                fresh += step.gain if wires[step.hit].owner < 0 else min(step.gain, 0.0)
                is_new |= score > rivals[step.hit] + 0.1
                rivals[step.hit] = max(rivals[step.hit], score)
            if fresh > SURE_SCORE and is_new:
                budget = max(budget, beam.counts[3] + min(_EARNED * fresh, effort))
            n = _keep(own[:length], score * is_new, wires, chamber, offsets, n)
    return WireCandidates(offsets[: n + 1], steps[: offsets[n]], origins[:n])


@inner
def _has_room(steps: Array, used: int, wires: Array) -> bool:
    return used + len(wires) + _FIRST_HITS <= len(steps)


@inner
def _keep(path: Array, score: float, wires: Array, chamber: Chamber, offsets: Array, n: int) -> int:
    """Count a path that is good enough, and let a sure one own its hits."""
    if not score > _LEAST_SCORE or n + 2 > len(offsets):
        return n
    for i in range(len(path) * (score > chamber.effort.sure_score)):
        if path[i].side:
            wires[path[i].hit].owner = n
    offsets[n + 1] = offsets[n] + len(path)
    return n + 1


@inner
def _best_path(
    seed: Triplet,
    prompt: bool,
    wires: Array,
    grid: Grid,
    chamber: Chamber,
    beam: Beam,
    steps: Array,
) -> tuple[int, float]:
    """Try a seed at each likely place, and then anywhere, until it gives a long track."""
    n_places, length, score = 0, 0, 0.0
    if chamber.switches > _SOME_SWITCHES and chamber.stereo:
        n_places = list_places(seed, prompt, wires, grid, chamber, beam)
    # Where all layers alternate, a place is always found, unless the hits are few.
    anywhere = chamber.switches < _MOST_SWITCHES or len(wires) < _FEW_WIRES
    for k in range(n_places + (anywhere and not prompt)):
        spread, patience, least = 0.0, _PATIENCE_IF_PLACED // 2, _LEAST_PLACED
        if k < n_places:
            plant_at(seed, beam.places[k], wires, chamber, beam)
        else:
            spread = plant_anywhere(seed, wires, chamber, beam)
            patience, least = chamber.effort.patience, _LEAST_START
        if beam.counts[1] == 0:
            continue
        best = follow(wires, grid, chamber, spread, _FIRST_HITS, patience, beam)
        end, work = beam.nodes[best], beam.work[0]
        helix = helix_of(end.helix)
        if end.score < least:
            continue
        if prompt and not is_from_source(helix, end.errors, chamber, work, beam.predicted):
            continue
        n, new = _grow(best, spread, wires, grid, chamber, beam, steps[length:])
        if new > score:
            for i in range(n):
                steps[i] = steps[length + i]
            length, score = n, new
        if length >= _FIRST_HITS:
            break
    return length, score


@inner
def _grow(
    best: int, spread: float, wires: Array, grid: Grid, chamber: Chamber, beam: Beam, steps: Array
) -> tuple[int, float]:
    """From this node go back to one end, and then to the other. Gives the hits and the score."""
    patience = chamber.effort.patience if spread else _PATIENCE_IF_PLACED
    for _ in range(2):
        loose = beam.nodes[best].errors[1, 1] > (_LOOSE * chamber.cell) ** 2
        _turn_round(best, chamber.field, beam)
        best = follow(wires, grid, chamber, spread * loose, _ALL, patience, beam)
        if beam.nodes[best].score < _LEAST_SCORE:
            return 0, 0.0
    n = min(beam.nodes[best].n_hits, len(wires))
    helix, errors = trace(best, beam, steps[:n]), beam.predicted
    spread = wires[steps[0].hit].half_length
    helix, score = refilter(helix, steps[:n], wires, spread, chamber, beam.work[0], errors)
    # The tighter a curl, the more easily it is threaded through a patch of noise.
    doubt = _CURLING * chamber.cell * abs(curvature(helix_of(steps[n // 2].helix), chamber.field))
    steps[0].gain -= doubt
    return n, score - doubt if is_sane(helix) else 0.0


@inner
def _turn_round(index: int, field: float, beam: Beam) -> None:
    """Leave one branch, which starts from this node's hit and goes the other way."""
    end, errors = beam.nodes[index], beam.predicted
    helix = turned_round(advance(helix_of(end.helix), end.rest, field))
    for i in range(5):
        for j in range(5):  # turning round changes the sign of u, tan(lambda) and q/pT
            errors[i, j] = end.errors[i, j] * (-_REUSE if (0 < i < 3) != (0 < j < 3) else _REUSE)
    beam.counts[0] = beam.counts[1] = 0
    root = add_node(beam, -1, end.hit, -end.side, 0.0, 0.0)
    keep_helix(root.helix, helix)
    for i in range(5):
        for j in range(5):
            root.errors[i, j] = errors[i, j]
    enlist(beam)
