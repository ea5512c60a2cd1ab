"""Trace seed after seed, best first, and let the best candidate keep each contested hit."""

import math

import numpy as np

from hitweave.events.collection import Array
from hitweave.finding.follow import BRANCH, MOST_STEPS, Scratch, make_scratch
from hitweave.finding.road import make_pool, sorted_order
from hitweave.finding.rules import Rules
from hitweave.finding.seeds import LONGEST_CHAIN, best_links, grow_chain
from hitweave.finding.trace import trace
from hitweave.fitting.measurements import position_at
from hitweave.fitting.medium import Medium
from hitweave.fitting.paths import STEP, helix_of, keep_helix
from hitweave.kernel import Record, inner, kernel
from hitweave.physics.helix import curvature

CANDIDATE = np.dtype(
    [
        *[(name, "i8") for name in ("event", "start", "stop")],  # rows of the steps
        ("score", "f8"),
        ("arc", "f8"),
        ("contested", "f8"),  # the score that it lost to better candidates
        ("taker", "i8"),  # the candidate that has most of those hits, or -1
        ("first", "f8", 7),
        ("last", "f8", 7),
        ("variance", "f8", 5),  # at the end where its last walk stopped
    ]
)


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
    """The candidates of every event, best first, and their steps. No hit is on two of them."""
    scratch = make_scratch()
    kept, kept_steps = np.empty(len(hits) // 2 + 1, CANDIDATE), np.empty(len(hits), STEP)
    n_kept = 0
    for event in range(len(offsets) - 1):
        low, high = offsets[event], offsets[event + 1]
        own, linked = hits[low:high], slice(link_offsets[event], link_offsets[event + 1])
        pool = make_pool(own, belief[low:high])
        links = best_links(pool, own, low, first[linked], second[linked], score[linked])
        traced, steps = np.empty(len(pool), CANDIDATE), np.empty(3 * len(pool) + MOST_STEPS, STEP)
        n = _trace_seeds(pool, links, own, medium, rules, scratch, traced, steps)
        losses = np.empty(n)
        for i in range(n):
            losses[i], traced[i].event = -traced[i].score, event
        order = sorted_order(losses)
        n_kept = _share_out(order, traced, steps, pool, low, rules, kept, kept_steps, n_kept)
    return kept[:n_kept], kept_steps[: kept[n_kept - 1].stop if n_kept else 0]


@kernel
def _trace_seeds(
    pool: Array,
    links: Array,
    hits: Array,
    medium: Medium,
    rules: Rules,
    scratch: Scratch,
    traced: Array,
    steps: Array,
) -> int:
    chain, ends = np.empty(LONGEST_CHAIN, np.int64), np.zeros(2, BRANCH)
    delay, path = np.empty(len(pool)), np.empty(MOST_STEPS, STEP)
    for i in range(len(pool)):
        hit = hits[pool[i].hit]
        size, total = grow_chain(i, links, pool, hits, rules.weakest_link, chain)
        # Axial wires give the surest start, and outer layers are the least crowded.
        axial = hit.on_wire and abs(hit.u[0]) + abs(hit.u[1]) < 1e-3
        delay[i] = size - 2 * total - rules.axial_first * axial - rules.outer_first * pool[i].radius + rules.strips_last * (not hit.on_wire)
        delay[i] += 3.0 * (size < 4) - 0.5 * pool[i].belief

    n = used = 0
    for start in sorted_order(delay):
        if pool[start].owner >= 0 or pool[start].tried:
            continue
        size, total = grow_chain(start, links, pool, hits, rules.weakest_link, chain)
        fresh = 0
        for member in chain[:size]:
            fresh += pool[member].tried == 0
        if total < rules.weakest_chain or 2 * fresh < size:
            continue
        if _on_a_ring(chain[:size], pool, hits, traced[:n], medium.field, rules):
            continue
        if used + MOST_STEPS > len(steps) or n == len(traced):
            break
        best = rules.enough
        for doubts in rules.attempts:
            length = trace(chain[:size], doubts, pool, hits, medium, rules, scratch, ends, path)
            worth = _fresh_score(path[:length], pool)
            if worth > best:
                best = worth
                _describe(traced[n], path[:length], steps, used, ends)
            if total < 2.5 or (length >= rules.sure and ends[1].covariance[1, 1] < 30.0**2):
                break
        if best > rules.enough:
            for i in range(used, traced[n].stop):
                if pool[steps[i].hit].owner < 0:
                    pool[steps[i].hit].owner = n
            n, used = n + 1, traced[n].stop
        for member in chain[:size]:
            pool[member].tried += 1
    return n


@inner
def _on_a_ring(chain: Array, pool: Array, hits: Array, traced: Array, field: float, rules: Rules) -> bool:
    """Whether a seed runs along the circle of a known curler, whose later turn it then is."""
    first, last = hits[pool[chain[0]].hit], hits[pool[chain[len(chain) - 1]].hit]
    for i in range(len(traced)):
        for end in range(2):
            helix = helix_of(traced[i].last if end else traced[i].first)
            bend = curvature(helix, field)
            if abs(bend) * (traced[i].arc) < 2.5 or traced[i].score < 100.0:
                continue
            x, y = helix.x - helix.sin_phi / bend, helix.y + helix.cos_phi / bend
            (x0, y0), (x1, y1) = position_at(first, helix.z), position_at(last, helix.z)
            off0, off1 = math.hypot(x0 - x, y0 - y) - 1 / abs(bend), math.hypot(x1 - x, y1 - y) - 1 / abs(bend)
            if first.on_wire and abs(off0 + off1 + rules.ring) < 2 * rules.ring and abs(off0 - off1) < 0.4 * math.hypot(x1 - x0, y1 - y0) + 10:
                return True
    return False


@inner
def _fresh_score(path: Array, pool: Array) -> float:
    """What a path adds to the candidates so far."""
    fresh = total = 0.0
    for i in range(len(path)):
        total += path[i].gain
        fresh += path[i].gain if pool[path[i].hit].owner < 0 else 0.0
    return min(fresh, total) if len(path) >= 3 else -np.inf


@inner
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
    for i in range(len(pool)):
        pool[i].owner = -1
    for index in order:
        path = steps[traced[index].start : traced[index].stop]
        score, free = 0.0, 0
        for i in range(len(path)):
            if pool[path[i].hit].owner < 0:
                score, free = score + path[i].gain, free + 1
        if free < 3 or score < rules.enough or n_kept == len(kept):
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
