"""Join the pieces of one particle's way through a chamber, such as the turns of a looper.

The piece that leads is the one that is fitted. The hits of the others follow it, unreached.
"""

import math

import numpy as np

from hitweave.events.collection import Array
from hitweave.finding.points import from_source
from hitweave.finding.sorting import sorted_order
from hitweave.fitting.measurements import gap_to_wire
from hitweave.fitting.paths import helix_of
from hitweave.jit.kernel import Record, inline, inner, kernel
from hitweave.physics.helix import Helix, advance, arc_to_point, circle, curvature
from hitweave.physics.vectors import Vector

DROPPED = -1
_APART, _DOUBTFUL, _SAME = range(3)
_PIECE = np.dtype(
    [
        *[
            (name, "i8")
            for name in ("start", "stop", "wires", "prompt", "curls", "returns", "weak", "group")
        ],
        ("score", "f8"),
    ]
)
_END = 4  # hits: a piece continues a track only if it leaves it this near an end
_WEAK_HITS = 26  # below which a piece's own helix is not trusted
_SAMPLES = 4  # of a piece's hits, that stand for it
_LEAST_TURN = 0.7  # radians, of a piece that is known to curl
_WIDEST_CURL = 0.65  # of the detector's radius
_SURE_TURN = 2.0  # radians: a track that ends sooner, and outward bound, has likely decayed
_OFF_CIRCLE, _OFF_TANGENT = 0.18, 0.45  # of the radius, and radians, from one turn to another
_RADIUS_CHANGE = 0.08  # of the radius: a decay in flight mostly changes it by more
_ROUGH_HITS = 9  # that leave a curvature wholly unsure
_DIP_CHANGE, _RELATIVE_DIP_CHANGE = 0.2, 0.3  # of tan(lambda)
_PROMPT = 10.0  # mm from the source
_LEADING_SHARE = 0.2  # of the best piece's score, which the leader must have


@kernel
def leaders_of(
    offsets: Array,
    steps: Array,
    scores: Array,
    continues: Array,
    hits: Array,
    source: Vector,
    field: float,
    cell: float,
) -> Array:
    """For each track, the one that leads its group. `continues` is as in `WireTracks`.

    A piece that may be a looper's later turn, or else its decay's, is `DROPPED`.
    """
    n, size, place = len(scores), 0.0, np.full(len(hits), -1)
    pieces: Array = np.zeros(n, _PIECE)
    starts, dropped = np.zeros(n), np.zeros(n, np.bool_)
    for i in range(len(steps)):
        place[steps[i].hit] = i
        size = max(size, math.hypot(steps[i].helix[0] - source[0], steps[i].helix[1] - source[1]))
    for k in range(n):
        piece, path = pieces[k], steps[offsets[k] : offsets[k + 1]]
        piece.start, piece.stop, piece.score, piece.group = offsets[k], offsets[k + 1], scores[k], k
        _describe(piece, path, hits, source, field, size)
        starts[k] = from_source(path[0].helix, source)
    for k in range(n):
        piece, best, partner = pieces[k], _APART, k
        link = place[continues[k]] if continues[k] >= 0 else -1
        for j in range(n):
            other, relation = pieces[j], _APART
            # A weak piece goes with a better one, and any other with an earlier one.
            if other.score > piece.score if piece.weak else starts[j] < starts[k]:
                relation = _relation(piece, other, steps, hits, field, cell)
            if other.start <= link < other.stop and _continues(piece, other, link, steps, field):
                relation = _SAME + 1
            if relation > best:
                best, partner = relation, j
        dropped[k] = best == _DOUBTFUL
        if best >= _SAME:
            old, new = piece.group, pieces[partner].group
            for other in pieces:
                other.group = new if other.group == old else other.group

    most, leaders = np.zeros(n), np.full(n, -1)
    for piece in pieces:
        most[piece.group] = max(most[piece.group], piece.score * (piece.wires > 0))
    for k in sorted_order(starts):
        piece, rival = pieces[k], most[pieces[k].group]
        leads = piece.score >= _LEADING_SHARE * rival or piece.prompt
        if leaders[piece.group] < 0 and leads and (piece.wires or not rival):
            leaders[piece.group] = k
    result = np.full(n, DROPPED)
    for k in range(n):
        if not dropped[leaders[pieces[k].group]]:
            result[k] = leaders[pieces[k].group]
    return result


@inner
def _describe(
    piece: Record, path: Array, hits: Array, source: Vector, field: float, size: float
) -> None:
    for step in path:
        piece.wires += hits[step.hit].on_wire
    first = helix_of(path[0].helix)
    bend = abs(curvature(helix_of(path[len(path) // 2].helix), field))
    piece.weak = piece.wires < _WEAK_HITS
    turn, last = bend * (path[-1].arc - path[0].arc), helix_of(path[-1].helix)
    piece.returns = turn > _SURE_TURN or _outward(first, source) > 0 > _outward(last, source)
    piece.curls = bend * size * _WIDEST_CURL > 1 and turn > _LEAST_TURN
    near = advance(first, arc_to_point(first, source[0], source[1], field), field)
    across = math.hypot(near.x - source[0], near.y - source[1])
    piece.prompt = math.hypot(across, near.z - source[2]) < _PROMPT


@inline
def _outward(helix: Helix, source: Vector) -> float:
    return (helix.x - source[0]) * helix.cos_phi + (helix.y - source[1]) * helix.sin_phi


@inline
def _sample(piece: Record, k: int, steps: Array) -> Record:
    return steps[piece.start + k * (piece.stop - piece.start - 1) // (_SAMPLES - 1)]


@inner
def _continues(piece: Record, other: Record, link: int, steps: Array, field: float) -> bool:
    """Whether a piece whose candidate ran along this step of another is the same particle's."""
    if piece.wires == 0:  # two tracks from the source have their own sensors
        return not piece.prompt or (other.prompt and other.wires == other.stop - other.start)
    if min(other.stop - link, link - other.start + 1) > _END:
        return False
    own = helix_of(steps[link].helix)
    ends = helix_of(steps[piece.start].helix), helix_of(steps[piece.stop - 1].helix)
    is_unsure = not field or 3 * piece.wires < other.wires < 6 * _WEAK_HITS or other.weak
    n = min(piece.wires, other.wires)
    return is_unsure or _agree(own, ends[0], n) or _agree(own, ends[1], n)


@inline
def _agree(first: Helix, second: Helix, n_hits: int) -> bool:
    """In curvature, which the shorter of two pieces has from so many hits."""
    change = abs(abs(first.q_over_pt / second.q_over_pt) - 1)
    return change < _RADIUS_CHANGE + (_ROUGH_HITS / max(n_hits, _WEAK_HITS)) ** 2 * (n_hits > 0)


@inner
def _relation(
    piece: Record, other: Record, steps: Array, hits: Array, field: float, cell: float
) -> int:
    if piece.prompt and piece.wires:
        return _APART
    if piece.weak and piece.wires and _lies_beyond(piece, other, steps, hits, field, cell):
        return _SAME
    if not other.curls or (piece.prompt and not other.prompt):
        return _APART
    relation = _APART
    for k in range(_SAMPLES):
        helix = helix_of(_sample(other, k, steps).helix)
        if not _lies_on_circle(piece, helix, steps, field, cell):
            continue
        if piece.weak and piece.wires:
            relation = _DOUBTFUL
        for end in (piece.start, piece.stop - 1):
            own = helix_of(steps[end].helix)
            # Whichever way a helix is flown, it climbs alike for each turn to the left.
            climb = math.copysign(1, helix.q_over_pt) * helix.tan_lambda
            change = climb - math.copysign(1, own.q_over_pt) * own.tan_lambda
            if abs(change) < _DIP_CHANGE + _RELATIVE_DIP_CHANGE * abs(climb):
                if _agree(own, helix, min(piece.wires, other.wires)) and other.returns:
                    return _SAME
                may_yield = not piece.prompt and (other.prompt or piece.score < 2 * other.score)
                relation = _DOUBTFUL if may_yield else _APART
    return relation


@inline
def _lies_on_circle(piece: Record, helix: Helix, steps: Array, field: float, cell: float) -> bool:
    x, y, radius = circle(helix, field)
    worst_angle = 0.0
    for k in range(_SAMPLES):
        own = helix_of(_sample(piece, k, steps).helix)
        distance = math.hypot(own.x - x, own.y - y)
        if not abs(distance - radius) < _OFF_CIRCLE * radius + cell:
            return False
        outward = (own.x - x) * own.cos_phi + (own.y - y) * own.sin_phi
        worst_angle = max(worst_angle, abs(outward) / distance)
    return worst_angle < _OFF_TANGENT


@inline
def _lies_beyond(
    piece: Record, other: Record, steps: Array, hits: Array, field: float, cell: float
) -> bool:
    """Whether the other, carried on from one of its ends, crosses the cells of this piece."""
    for is_last in range(2 * (not other.weak)):
        helix, n = helix_of(steps[other.stop - 1 if is_last else other.start].helix), 0
        for k in range(_SAMPLES):
            step = _sample(piece, k, steps)
            arc = arc_to_point(helix, step.helix[0], step.helix[1], field)
            miss = gap_to_wire(advance(helix, arc, field), hits[step.hit])[1]
            is_near = abs(miss) < 0.6 * cell + 0.02 * abs(arc) or not hits[step.hit].on_wire
            n += is_near and (2 * is_last - 1) * arc > -cell
        if n == _SAMPLES:
            return True
    return False
