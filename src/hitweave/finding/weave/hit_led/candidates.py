"""Track candidates: follow seed after seed, surest first, and then resolve their shared hits."""

import math

import numpy as np

from hitweave.events.collection import Array
from hitweave.finding.ambiguity import Selection, resolve_ambiguities
from hitweave.finding.sorting import sorted_order
from hitweave.finding.weave.hit_led.branches import BRANCH, Context, make_workspace
from hitweave.finding.weave.hit_led.ckf import MAX_STEPS
from hitweave.finding.weave.hit_led.passes import Track, follow_seed
from hitweave.finding.weave.hit_led.road import make_pool
from hitweave.finding.weave.hit_led.seeding import MAX_SEED_WIRES, best_links, grow_seed, seed_order
from hitweave.finding.weave.hit_led.settings import CkfSettings
from hitweave.fitting.measurements import position_at
from hitweave.fitting.paths import STEP, distance2, helix_of, keep_helix
from hitweave.jit.kernel import Record, inline, inner, kernel
from hitweave.physics.helix import Helix, circle, curvature
from hitweave.propagation.medium import Medium
from hitweave.propagation.parameters import Z

CANDIDATE = np.dtype(
    [
        *[(name, "i8") for name in ("event", "start", "stop")],  # the latter are rows of the steps
        ("score", "f8"),
        ("arc", "f8"),
        ("contested", "f8"),  # the score that it lost to better candidates
        ("taker", "i8"),  # the candidate that has most of those hits, or -1
        ("first", "f8", 7),  # the helices at its ends
        ("last", "f8", 7),
        ("variance", "f8", 5),  # at the end where its last pass stopped
    ]
)
_MIN_HITS, _MAX_USES = 3, 4  # of a candidate; the candidates that the average hit may be on
_GOOD_SEED = 2.5  # the sum of links that earns a seed on wires a second attempt
_MEASURED_Z = 30.0  # mm: the sigma of z of a candidate that needs no second attempt
_FAIR_PIECE = 0.25  # of the best piece's score: a piece with less is too poor to lead the fit
_CURLER_TURN, _CURLER_SCORE = 2.5, 100.0  # rad: the least of a curler whose circle is trusted
_PARALLEL_SINE, _PARALLEL_SLACK = 0.4, 10.0  # mm: of a seed that runs along that circle
_SHRINKING = 3  # times `curler_width` on the inside, as a curler loses energy


def ckf_medium(medium: Medium) -> Medium:
    """The CKF must allow for a wrong mass."""
    return medium._replace(scattering=2.0, loss_sigma=0.7)


@kernel
def find_candidates(
    hits: Array,
    offsets: Array,
    log_signal: Array,
    first: Array,
    second: Array,
    score: Array,
    link_offsets: Array,
    medium: Medium,
    settings: CkfSettings,
) -> tuple[Array, Array]:
    """The candidates of every event, best first, and their steps. No hit is on two of them.

    `log_signal` is the log of each hit's signal probability. Links join `first` to `second`.
    """
    work, n_kept = make_workspace(), 0
    kept, kept_steps = np.empty(len(hits), CANDIDATE), np.empty(len(hits), STEP)
    chain = np.empty(MAX_SEED_WIRES, np.int64)
    track = Track(np.zeros(1, BRANCH), np.zeros(1, BRANCH), np.empty(MAX_STEPS, STEP))
    for event in range(len(offsets) - 1):
        low, high = offsets[event], offsets[event + 1]
        own, linked = hits[low:high], slice(link_offsets[event], link_offsets[event + 1])
        pool = make_pool(own, log_signal[low:high])
        links = best_links(pool, own, low, first[linked], second[linked], score[linked])
        seeds = seed_order(links, pool, own, medium.field, settings.min_link)
        found = np.empty(len(pool), CANDIDATE)
        steps = np.empty(_MAX_USES * len(pool) + MAX_STEPS, STEP)
        ckf = Context(pool, own, medium, settings, work)
        n = _follow_seeds(seeds, links, ckf, chain, track, found, steps)
        for i in range(n):
            found[i].event = event
        n_kept = _resolve(found[:n], steps, pool, low, settings.min_score, kept, kept_steps, n_kept)
    return kept[:n_kept], kept_steps[: kept[n_kept - 1].stop if n_kept else 0]


@inner
def _follow_seeds(
    seeds: Array, links: Array, ckf: Context, room: Array, track: Track, found: Array, steps: Array
) -> int:
    """Fill `found` and `steps`, and give the number of candidates. They may share hits."""
    pool, hits, medium, settings, work = ckf
    n = used = n_points = 0
    while n_points < len(pool) and not hits[pool[n_points].hit].on_wire:
        n_points += 1
    for start in seeds:
        if pool[start].owner >= 0 or pool[start].seeded:
            continue
        size, strength = grow_seed(start, links, pool, hits, settings.min_link, room)
        chain, untried = room[:size], 0
        for member in chain:
            untried += not pool[member].seeded
        if strength < settings.min_seed or 2 * untried < size or _on_curler(chain, found[:n], ckf):
            continue
        if used + MAX_STEPS > len(steps):
            break

        best, on_wire = settings.min_score, hits[pool[start].hit].on_wire
        for attempt, sigmas in enumerate(settings.seed_sigmas):
            # A soft track's wide road leads it onto others, so it gets a try without the wires.
            offered = pool[:n_points] if attempt and start < n_points else pool
            n_hits = follow_seed(
                chain, sigmas, Context(offered, hits, medium, settings, work), track
            )
            score = _new_score(track.path[:n_hits], pool)
            if score > best:
                best = score
                _store(found[n], track, n_hits, steps, used)
            sure = n_hits >= settings.converged_hits and score > settings.min_score
            sure = sure and track.last[0].covariance[Z, Z] < _MEASURED_Z**2
            if sure or (on_wire and strength < _GOOD_SEED):
                break

        pool[start].seeded = True
        if best > settings.min_score:
            for i in range(used, found[n].stop):
                if pool[steps[i].hit].owner < 0:
                    pool[steps[i].hit].owner = n
            n, used = n + 1, found[n].stop
        else:
            for member in chain:
                pool[member].seeded = True
    return n


@inline
def _on_curler(chain: Array, found: Array, ckf: Context) -> bool:
    """Whether a seed runs along the circle of a known curler, whose later turn it then is."""
    pool, field, width = ckf.pool, ckf.medium.field, ckf.settings.curler_width
    first, last = ckf.hits[pool[chain[0]].hit], ckf.hits[pool[chain[len(chain) - 1]].hit]
    for i in range(len(found) if first.on_wire else 0):
        for end in range(2 if found[i].score > _CURLER_SCORE else 0):
            helix = helix_of(found[i].last if end else found[i].first)
            curls = abs(curvature(helix, field)) * found[i].arc > _CURLER_TURN
            if curls and _on_circle(first, last, helix, field, width):
                return True
    return False


@inner
def _on_circle(first: Record, last: Record, helix: Helix, field: float, width: float) -> bool:
    """Whether a seed with these ends runs along a helix's circle, or a little inside it."""
    x, y, radius = circle(helix, field)
    (x0, y0), (x1, y1) = position_at(first, helix.z), position_at(last, helix.z)
    off0, off1 = math.hypot(x0 - x, y0 - y) - radius, math.hypot(x1 - x, y1 - y) - radius
    parallel = abs(off0 - off1) < _PARALLEL_SINE * math.hypot(x1 - x0, y1 - y0) + _PARALLEL_SLACK
    return parallel and -_SHRINKING * width < off0 + off1 < width


@inline
def _new_score(path: Array, pool: Array) -> float:
    """What a path adds to the candidates so far."""
    new = total = 0.0
    for i in range(len(path)):
        total += path[i].gain
        new += path[i].gain if pool[path[i].hit].owner < 0 else 0.0
    return min(new, total) if len(path) >= _MIN_HITS else -np.inf


@inline
def _store(candidate: Record, track: Track, n_hits: int, steps: Array, start: int) -> None:
    first, last, path = track.first[0], track.last[0], track.path
    candidate.start, candidate.stop, candidate.score = start, start + n_hits, 0.0
    candidate.arc = path[n_hits - 1].arc - path[0].arc
    for i in range(n_hits):
        steps[start + i] = path[i]
        candidate.score += path[i].gain
    keep_helix(candidate.first, helix_of(first.helix))
    keep_helix(candidate.last, helix_of(last.helix))
    for k in range(5):
        candidate.variance[k] = min(first.covariance[k, k], last.covariance[k, k])


@kernel
def _resolve(
    found: Array,
    steps: Array,
    pool: Array,
    first_row: int,
    min_score: float,
    kept: Array,
    kept_steps: Array,
    n_kept: int,
) -> int:
    """Append the candidates that survive to `kept`, each with a note of what it lost to whom."""
    offsets, costs = np.zeros(len(found) + 1, np.int64), np.empty(len(found))
    for i in range(len(found)):
        offsets[i + 1], costs[i] = found[i].stop, -found[i].score
    owner, selection = np.full(len(pool), -1), Selection(1.0, _MIN_HITS, min_score)
    resolved = resolve_ambiguities(sorted_order(costs), offsets, steps, owner, selection)
    start = kept[n_kept - 1].stop if n_kept else 0
    for i in range(len(resolved.steps)):
        kept_steps[start + i] = resolved.steps[i]
        kept_steps[start + i].hit = first_row + pool[resolved.steps[i].hit].hit
    for k in range(len(resolved.accepted)):
        kept[n_kept + k] = found[resolved.accepted[k]]
        candidate, score, votes = kept[n_kept + k], 0.0, 0
        candidate.taker = -1
        for i in range(candidate.start, candidate.stop):
            if owner[steps[i].hit] == k:
                score += steps[i].gain
            else:  # a running majority vote
                taker = n_kept + owner[steps[i].hit]
                candidate.taker = candidate.taker if votes else taker
                votes += 1 if taker == candidate.taker else -1
        candidate.score, candidate.contested = score, candidate.score - score
        candidate.start, candidate.stop = start, start + resolved.n_hits[k]
        start = candidate.stop
    return n_kept + len(resolved.accepted)


@inline
def leads(piece: Record, leader: Record, best: Record, steps: Array) -> bool:
    """Whether a piece of a track should be fitted in place of `leader`: it is fair, and earlier."""
    earlier = distance2(steps[piece.start].helix) < distance2(steps[leader.start].helix)
    return earlier and piece.score > _FAIR_PIECE * best.score
