"""Line planes up by the correlation of their hits, which needs no tracks.

Places across the beam are complex numbers. Within an event, those on two planes agree up to a
shift, a turn and a magnification, and those of different events do not.
"""

from typing import NamedTuple

import numpy as np
from scipy.ndimage import uniform_filter
from scipy.spatial import KDTree

from hitweave.calibration.linear_fit import centre_and_width
from hitweave.events.collection import Array
from hitweave.events.indexing import ranges
from hitweave.finding.stack.geometry import Stack

_MOST_PAIRS, _BINS = 200_000, 128
_APART = 1e7  # mm between events, in a tree of hits
_MOST_FAILURES = 5  # of matches, after which a stack seems to hold no beam and the search is brief
_TURNS = (0.0, 0.03, -0.03, 0.06, -0.06, 0.1, -0.1, 0.15, -0.15)  # radians
_SURE, _SHARP = 5.0, 15.0  # standard deviations of a peak that counts, and that ends a search
_PARALLEL = 0.995  # the cosine between the strips of two planes
_PARTNERS = 3  # earlier planes to try: the one before may be another half of the same station
_COARSE = 0.02  # a plane whose hits spread by less than this of the other way has strips


class Places(NamedTuple):
    event: Array  # rising
    at: Array


class Match(NamedTuple):
    """`after = factor * before + shift`."""

    significance: float
    factor: complex
    shift: complex
    width: float = 0.0  # of the residuals, roughly

    @property
    def is_sure(self) -> bool:
        return self.significance > _SURE


class Lineup(NamedTuple):
    """For each plane of a stack: where one ray of the beam meets it, and how it is turned."""

    ray: Array
    turn: Array
    magnification: Array  # since the first plane


def line_up(stack: Stack, hits: Array) -> Lineup:
    """A plane that matches no earlier one is taken to lie like the one before."""
    n = len(stack.planes)
    own = [hits[hits["plane"] == p] for p in range(n)]
    sides = [measured_direction(some) for some in own]
    points = hits[np.array([side is None for side in sides])[hits["plane"]]]
    ray = np.full(
        n, complex(*np.median((points if len(points) else hits)["origin"][:, :2], axis=0))
    )
    if len(points):
        ray[:] = complex(*np.median(own[points["plane"].min()]["origin"][:, :2], axis=0))
    factor, failures = np.ones(n, complex), 0
    for p in range(1, n):
        ray[p], factor[p], side = ray[p - 1], factor[p - 1], sides[p]
        partners = [k for k in range(p) if len(own[k]) and _measures(sides[k], side)][::-1]
        best = _SURE
        for k in partners[: (_PARTNERS if failures < _MOST_FAILURES else 1) if len(own[p]) else 0]:
            before, after = (
                Places(own[i]["event"], across(own[i]["origin"], side)) for i in (k, p)
            )
            found = match(before, after, magnifies=True, turns=failures < _MOST_FAILURES)
            failures += not found.is_sure
            if found.significance > best:
                best, factor[p] = found.significance, factor[k] * found.factor
                if side is None:
                    ray[p] = found.factor * ray[k] + found.shift
                else:
                    there = found.factor * (ray[k] / side).real + found.shift
                    ray[p] = side * complex(there.real, (ray[p - 1] / side).imag)
            if best > _SHARP:
                break
    return Lineup(ray, np.angle(factor), abs(factor))


def measured_direction(hits: Array) -> complex | None:
    """Across the strips, for strips, or points that lie on a line as their middles do."""
    if not len(hits):
        return None
    if np.median(hits["n_rows"]) < 2:
        normal, u = hits[len(hits) // 2]["normal"], hits[len(hits) // 2]["u"]
        side = complex(*(u - normal * u[2] / normal[2])[:2])
        return side / abs(side)
    sizes, axes = np.linalg.eigh(np.cov(hits["origin"][:, :2].T, ddof=0))
    return complex(*axes[:, 1]) if sizes[0] < _COARSE**2 * sizes[1] and len(hits) > 2 else None


def _measures(side: complex | None, wanted: complex | None) -> bool:
    return side is None or (wanted is not None and abs((side / wanted).real) > _PARALLEL)


def across(points: Array, side: complex | None) -> Array:
    """Places across the beam, or only their part along `side`."""
    places = points[:, 0] + 1j * points[:, 1]
    return places if side is None else (places / side).real + 0j


def match(before: Places, after: Places, magnifies: bool, turns: bool = True) -> Match:
    """The map that most pairs of the same event agree with."""
    (middle, width), (far_middle, far_width) = (_spread(some.at) for some in (before, after))
    x, y = _pairs(before, after, 0, middle)
    if before.event[-1] > before.event[0]:
        chance = _pairs(before, after, 1, middle)
    else:  # a single event is compared with its mirror image
        chance = x, 2 * far_middle - y
    best = Match(0.0, 1, 0j)
    if not (len(x) and len(chance[0])):
        return best
    ratio = far_width / width
    scales = (
        [1.0, ratio, ratio * 0.96, ratio * 1.04] if magnifies and abs(ratio - 1) > 0.02 else [1.0]
    )
    for turn in _TURNS if turns and x.imag.any() else _TURNS[:1]:
        for scale in scales:
            start = scale * np.exp(1j * turn)
            found = _refined(
                (x, y), chance, start, far_middle - start * middle, far_width, magnifies
            )
            best = max(best, found, key=lambda one: one.significance)
        if best.significance > _SHARP:
            break
    if best.is_sure and len(x) > _MOST_PAIRS // 2:  # these were only of the middle of the beam
        tree = KDTree(np.c_[after.at.real, after.at.imag, after.event * _APART])
        x = before.at[: _MOST_PAIRS // 10]
        there = best.factor * x + best.shift
        sought = np.c_[there.real, there.imag, before.event[: len(x)] * _APART]
        distance, near = tree.query(sought, 10, distance_upper_bound=12 * best.width)
        row, slot = np.nonzero(np.isfinite(distance))
        return _fitted(x[row], after.at[near[row, slot]], best, magnifies)
    return best


def _spread(places: Array) -> tuple[complex, float]:
    middle, width = centre_and_width(np.column_stack([places.real, places.imag]))
    return complex(*middle), float(np.hypot(*width)) + 1e-3


def _pairs(before: Places, after: Places, lag: int, middle: complex) -> tuple[Array, Array]:
    """Each hit with those of the same event or, with a `lag`, of the next one that has any."""
    events, first, counts = np.unique(after.event, return_index=True, return_counts=True)
    rows = np.flatnonzero(np.isin(before.event, events))
    which = (np.searchsorted(events, before.event[rows]) + lag) % len(events)
    # Crowded events give the most chance pairs for each true one.
    order = np.lexsort((abs(before.at[rows] - middle), np.log2(counts[which]) // 2))
    order = order[np.cumsum(counts[which][order]) <= _MOST_PAIRS]
    rows, which = rows[order], which[order]
    return np.repeat(before.at[rows], counts[which]), after.at[
        ranges(first[which], counts[which])["row"]
    ]


def _refined(
    pairs: tuple[Array, Array],
    chance: tuple[Array, Array],
    factor: complex,
    shift: complex,
    width: float,
    magnifies: bool,
) -> Match:
    """Find the peak of the residuals, fit the map to the pairs in it, and repeat as it narrows."""
    (x, y), best, reach = pairs, Match(0.0, factor, shift), 2 * width
    for round_ in range(5):
        own, other = (b - best.factor * a - best.shift for a, b in (pairs, chance))
        height, where, size = _peak(own, other, reach)
        if height < (1.05 * best.significance if round_ > 1 else _SURE - 1):
            break
        near = abs(own - where) < 4 * size
        best = _fitted(
            x[near], y[near], Match(height, best.factor, best.shift + where, size / 3), magnifies
        )
        reach = min(reach, 10 * size)
    return best if 0.2 < abs(best.factor) < 5 else Match(0.0, 1, 0j)


def _fitted(x: Array, y: Array, start: Match, magnifies: bool) -> Match:
    """Least squares, in which a pair's weight falls with its residual."""
    factor, shift, size = start.factor, start.shift, 3 * start.width
    for _ in range(20 if len(x) else 0):
        residual = y - factor * x - shift
        weight = np.exp(-2 * abs(residual / size) ** 2) + 1e-12
        middle = weight @ x / weight.sum()
        lever = weight * (x - middle).conj()
        change = lever @ residual / ((lever @ (x - middle)).real + 30 * size**2)
        change = change if magnifies else 1j * change.imag
        factor += change
        shift += weight @ residual / weight.sum() - change * middle
    return start._replace(factor=factor, shift=shift)


def _peak(residuals: Array, chance: Array, reach: float) -> tuple[float, complex, float]:
    """The significance, place and size of the square that holds the greatest excess."""
    step, counts = 2 * reach / _BINS, []
    for values in (residuals, chance):
        i, j = (np.floor((part + reach) / step + 0.5) for part in (values.real, values.imag))
        inside = (np.minimum(i, j) >= 0) & (np.maximum(i, j) < _BINS)
        cells = (i * _BINS + j)[inside].astype(np.int64)
        counts.append(np.bincount(cells, minlength=_BINS**2).reshape(_BINS, _BINS))
    both, best, group = np.array(counts, float), (0.0, 0j, step), 1
    scale, on_line = len(residuals) / len(chance), not residuals.imag.any()
    while both.shape[1] >= 8:
        strips = both[:, 1:] + both[:, :-1]
        own, other = squares = strips[:, :, 1:] + strips[:, :, :-1]
        # Chance is smooth, but for the pairs of two hot pixels. On a line, it has one row.
        smooth = uniform_filter(other, (5, 1 if on_line else 5)).clip(0)
        other = np.where(other > smooth + 3 * np.sqrt(smooth) + 2, other, smooth)
        height = (
            2
            * (np.sqrt(own) - np.sqrt(scale * other + 0.5))
            / np.sqrt(1 + scale / (3 if on_line else 8))
        )
        i, j = np.unravel_index(height.argmax(), height.shape)
        if height[i, j] > best[0]:
            where = complex((i + 1) * group - 0.5, (j + 1) * group - 0.5) * step - reach * (1 + 1j)
            best = (
                height[i, j],
                complex(where.real, 0 if on_line else where.imag),
                2 * group * step,
            )
        both, group = squares[:, ::2, ::2], 2 * group
    return best
