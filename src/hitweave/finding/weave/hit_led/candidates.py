"""Trace seed after seed, surest first, and let the best candidate keep each contested hit."""

import numpy as np

from hitweave.events.collection import Array
from hitweave.finding.weave.hit_led.branches import BRANCH, Scratch, make_scratch
from hitweave.finding.weave.hit_led.ckf import MOST_STEPS
from hitweave.finding.weave.hit_led.passes import trace
from hitweave.finding.weave.hit_led.road import make_pool, sorted_order
from hitweave.finding.weave.hit_led.seeding import (
    LONGEST_CHAIN,
    best_links,
    grow_chain,
    on_circle,
    seed_order,
)
from hitweave.finding.weave.hit_led.settings import Rules
from hitweave.fitting.medium import Medium
from hitweave.fitting.paths import STEP, distance2, helix_of, keep_helix
from hitweave.kernel import Record, inline, inner, kernel
from hitweave.physics.helix import curvature

CANDIDATE = np.dtype(
    [
        *[(name, "i8") for name in ("event", "start", "stop")],  # the latter are rows of the steps
        ("score", "f8"),
        ("arc", "f8"),
        ("contested", "f8"),  # the score that it lost to better candidates
        ("taker", "i8"),  # the candidate that has most of those hits, or -1
        ("first", "f8", 7),
        ("last", "f8", 7),
        ("variance", "f8", 5),  # at the end where its last walk stopped
    ]
)
_FEWEST_HITS = 3
_GOOD_CHAIN = 2.5  # the sum of links that earns a seed on wires a second attempt
_FAIR_PIECE = 0.25  # of the best piece's score: a piece with less is too poor to lead the fit
_CURLER_TURN, _CURLER_SCORE = 2.5, 100.0


@kernel
def find_candidates(
    hits: Array,
    offsets: Array,
    belief: Array,
    first: Array,
    second: Array,
    score: Array,
    link_offsets: Array,
    medium: Medium,
    rules: Rules,
) -> tuple[Array, Array]:
    """The candidates of every event, best first, and their steps. No hit is on two of them.

    `belief` is the log of each hit's signal probability. Links join `first` to `second`.
    """
    scratch, n_kept = make_scratch(), 0
    kept, kept_steps = np.empty(len(hits), CANDIDATE), np.empty(len(hits), STEP)
    chain, ends = np.empty(LONGEST_CHAIN, np.int64), np.zeros(2, BRANCH)
    path = np.empty(MOST_STEPS, STEP)
    for event in range(len(offsets) - 1):
        low, high = offsets[event], offsets[event + 1]
        own, linked = hits[low:high], slice(link_offsets[event], link_offsets[event + 1])
        pool = make_pool(own, belief[low:high])
        links = best_links(pool, own, low, first[linked], second[linked], score[linked])
        seeds = seed_order(links, pool, own, medium.field, rules.weakest_link)
        traced, steps = np.empty(len(pool), CANDIDATE), np.empty(4 * len(pool) + MOST_STEPS, STEP)
        n = _trace_seeds(
            seeds, links, pool, own, medium, rules, scratch, chain, ends, path, traced, steps
        )
        losses = np.empty(n)
        for i in range(n):
            losses[i], traced[i].event = -traced[i].score, event
        order = sorted_order(losses)
        n_kept = _share_out(order, traced, steps, pool, low, rules, kept, kept_steps, n_kept)
    return kept[:n_kept], kept_steps[: kept[n_kept - 1].stop if n_kept else 0]


@inner
def _trace_seeds(
    seeds: Array,
    links: Array,
    pool: Array,
    hits: Array,
    medium: Medium,
    rules: Rules,
    scratch: Scratch,
    room: Array,
    ends: Array,
    path: Array,
    traced: Array,
    steps: Array,
) -> int:
    """Fill `traced` and `steps`, and give the number of candidates. They may share hits."""
    n = used = n_points = 0
    while n_points < len(pool) and not hits[pool[n_points].hit].on_wire:
        n_points += 1
    for start in seeds:
        if pool[start].owner >= 0 or pool[start].tried:
            continue
        size, strength = grow_chain(start, links, pool, hits, rules.weakest_link, room)
        chain, untried = room[:size], 0
        for member in chain:
            untried += not pool[member].tried
        if strength < rules.weakest_chain or 2 * untried < size:
            continue
        if _on_a_curler(chain, pool, hits, traced[:n], medium.field, rules.ring):
            continue
        if used + MOST_STEPS > len(steps):  # the average hit is on four candidates by now
            break

        best, on_wire = rules.enough, hits[pool[start].hit].on_wire
        for attempt, doubts in enumerate(rules.attempts):
            # A soft track's wide road leads it onto others, so it gets a try without the wires.
            reach = pool[:n_points] if attempt and start < n_points else pool
            length = trace(chain, doubts, reach, hits, medium, rules, scratch, ends, path)
            worth = _fresh_score(path[:length], pool)
            if worth > best:
                best = worth
                _describe(traced[n], path[:length], steps, used, ends)
            sure = length >= rules.sure and ends[1].covariance[1, 1] < 30.0**2
            if (on_wire and strength < _GOOD_CHAIN) or (sure and worth > rules.enough):
                break

        pool[start].tried = True
        if best > rules.enough:
            for i in range(used, traced[n].stop):
                if pool[steps[i].hit].owner < 0:
                    pool[steps[i].hit].owner = n
            n, used = n + 1, traced[n].stop
        else:
            for member in chain:
                pool[member].tried = True
    return n


@inline
def _on_a_curler(
    chain: Array, pool: Array, hits: Array, traced: Array, field: float, ring: float
) -> bool:
    """Whether a seed runs along the circle of a known curler, whose later turn it then is."""
    first, last = hits[pool[chain[0]].hit], hits[pool[chain[len(chain) - 1]].hit]
    for i in range(len(traced) if first.on_wire else 0):
        for end in range(2):
            helix = helix_of(traced[i].last if end else traced[i].first)
            curls = abs(curvature(helix, field)) * traced[i].arc > _CURLER_TURN
            if (
                curls
                and traced[i].score > _CURLER_SCORE
                and on_circle(first, last, helix, field, ring)
            ):
                return True
    return False


@inline
def _fresh_score(path: Array, pool: Array) -> float:
    """What a path adds to the candidates so far."""
    fresh = total = 0.0
    for i in range(len(path)):
        total += path[i].gain
        fresh += path[i].gain if pool[path[i].hit].owner < 0 else 0.0
    return min(fresh, total) if len(path) >= _FEWEST_HITS else -np.inf


@inline
def _describe(candidate: Record, path: Array, steps: Array, start: int, ends: Array) -> None:
    candidate.start, candidate.stop, candidate.score = start, start + len(path), 0.0
    candidate.arc = path[len(path) - 1].arc - path[0].arc
    for i in range(len(path)):
        steps[start + i] = path[i]
        candidate.score += path[i].gain
    keep_helix(candidate.first, helix_of(ends[0].helix))
    keep_helix(candidate.last, helix_of(ends[1].helix))
    for k in range(5):
        candidate.variance[k] = min(ends[0].covariance[k, k], ends[1].covariance[k, k])


@inner
def _share_out(
    order: Array,
    traced: Array,
    steps: Array,
    pool: Array,
    first_row: int,
    rules: Rules,
    kept: Array,
    kept_steps: Array,
    n_kept: int,
) -> int:
    """Append the candidates, each with the hits that no better one has, while enough remain."""
    for i in range(len(pool)):
        pool[i].owner = -1
    for index in order:
        path = steps[traced[index].start : traced[index].stop]
        score, free = 0.0, 0
        for i in range(len(path)):
            if pool[path[i].hit].owner < 0:
                score, free = score + path[i].gain, free + 1
        if free < _FEWEST_HITS or score < rules.enough:
            continue
        start = kept[n_kept - 1].stop if n_kept else 0
        kept[n_kept] = traced[index]
        candidate = kept[n_kept]
        candidate.start = candidate.stop = start
        candidate.score, candidate.contested = score, candidate.score - score
        candidate.taker, lead = -1, 0
        for i in range(len(path)):
            member = pool[path[i].hit]
            if 0 <= member.owner < n_kept:  # a running majority vote
                candidate.taker = candidate.taker if lead else member.owner
                lead += 1 if member.owner == candidate.taker else -1
            elif member.owner < 0:
                member.owner = n_kept
                kept_steps[candidate.stop] = path[i]
                kept_steps[candidate.stop].hit = first_row + member.hit
                candidate.stop += 1
        n_kept += 1
    return n_kept


@inline
def leads(piece: Record, leader: Record, best: Record, steps: Array) -> bool:
    """Whether a piece of a track should be fitted in place of `leader`: it is fair, and earlier."""
    earlier = distance2(steps[piece.start].helix) < distance2(steps[leader.start].helix)
    return earlier and piece.score > _FAIR_PIECE * best.score
