"""Sort labelled hits into thin sheets: barrels, discs or planes."""

from dataclasses import dataclass

import numpy as np
from scipy.spatial import KDTree

from hitweave.calibration.linear_fit import dot
from hitweave.calibration.survey.true_tracks import TrueTracks
from hitweave.errors import InputError
from hitweave.events.collection import Array
from hitweave.physics.angles import unit

Z_AXIS = np.eye(3)[2]
_MANY_SHEETS, _HITS_A_FACET = 150, 50
_FEWEST = 5  # hits on a sheet
# Fractions of the step in height from a sheet to its tracks' next hits.
_STAGGER = 0.3  # parts further apart than this are different layers
_THICKEST = 0.7
_SAME_NORMAL = np.cos(0.03)
_MOST_PLANES = 150


@dataclass(frozen=True)
class Sheet:
    rows: Array
    normal: Array | None  # none for a barrel
    polar: bool

    def height(self, points: Array) -> Array:
        return np.hypot(*points.T[:2]) if self.normal is None else points @ self.normal

    def along(self, points: Array) -> Array:
        """z on a barrel, and the radius on a disc."""
        return points[:, 2] if self.normal is None else np.hypot(*points.T[:2])


def find_sheets(true_tracks: TrueTracks) -> list[Sheet]:
    """Barrels and discs if there are barrels, else planes."""
    n_hits = len(true_tracks.track)
    sheets = _round_sheets(true_tracks)
    barrels = [sheet for sheet in sheets if sheet.normal is None]
    rings = [sheet for sheet in barrels if _goes_round(true_tracks.points[sheet.rows])]
    sure = _count(rings) > max(0.01 * n_hits, 0.7 * _count(barrels))
    if not sure or _count(sheets) < 0.9 * n_hits:
        flat = _flat_sheets(true_tracks)
        # A wedge of a barrel does not go round, but is thinner than planes through it.
        if _thickness(flat, true_tracks.points) < _thickness(sheets, true_tracks.points) + (
            not sure
        ):
            sheets = flat
    if _count(sheets) < 0.6 * n_hits or len(sheets) < 3:
        raise InputError(
            "The hits lie on no surfaces: it takes three or more barrels round the z axis, discs"
            " or planes, and most hits of tracks on them."
        )
    # Enough small planes cover any curved surface, but teach nothing of the way between them.
    if len(sheets) > _MANY_SHEETS and _count(sheets) < _HITS_A_FACET * len(sheets):
        raise InputError(
            f"The hits lie on no surfaces but {len(sheets)} small facets, as those of cones,"
            " spheres or barrels round another axis than z do."
        )
    return sheets


def core_range(values: Array) -> tuple[float, float]:
    """From the least to the greatest, without the few that lie far from the rest."""
    low, high = np.quantile(values, (0.02, 0.98))
    near = values[abs(values - (low + high) / 2) <= high - low + 1e-6]
    return float(near.min()), float(near.max())


def _count(sheets: list[Sheet]) -> int:
    return sum(len(sheet.rows) for sheet in sheets)


def _thickness(sheets: list[Sheet], points: Array) -> float:
    """The hits' mean logarithm of their sheet's depth. Those on none have the detector's."""
    depth = np.full(len(points), np.ptp(points, axis=0).max())
    for sheet in sheets:
        depth[sheet.rows] = np.ptp(core_range(sheet.height(points[sheet.rows])))
    return float(np.log(depth + 0.1).mean())


def _goes_round(points: Array) -> bool:
    sector = np.floor(np.arctan2(points[:, 1], points[:, 0]) * 12 / np.pi)
    return len(np.unique(sector)) > 6


def _round_sheets(true_tracks: TrueTracks) -> list[Sheet]:
    points = true_tracks.points
    on_barrel = _lies_along_z(np.column_stack([np.hypot(*points.T[:2]), points[:, 2]]))
    for _ in range(2):
        sheets = [
            *_split(true_tracks, Sheet(np.flatnonzero(on_barrel), None, True)),
            *_split(true_tracks, Sheet(np.flatnonzero(~on_barrel), Z_AXIS, True)),
        ]
        # Where a barrel's line meets a disc, hits were taken for the wrong kind. Larger sheets
        # claim theirs first, and one that is left with few was made of such hits.
        free = np.ones(len(points), bool)
        for sheet in sorted(sheets, key=lambda sheet: -len(sheet.rows)):
            if free[sheet.rows].mean() > 0.5:
                inside = free & _within(sheet, points)
                on_barrel[inside], free[inside] = sheet.normal is None, False
    return [
        *_split(true_tracks, Sheet(np.flatnonzero(on_barrel), None, True)),
        *_split(true_tracks, Sheet(np.flatnonzero(~on_barrel), Z_AXIS, True)),
    ]


def _within(sheet: Sheet, points: Array) -> Array:
    height, along = sheet.height(points), sheet.along(points)
    (low, high), own = core_range(height[sheet.rows]), along[sheet.rows]
    margin = 0.02 * np.ptp(own)
    inside = (own.min() - margin <= along) & (along <= own.max() + margin)
    return inside & (low - 1e-3 <= height) & (height <= high + 1e-3)


def _lies_along_z(places: Array, stretch: float = 20.0, neighbours: int = 6) -> Array:
    """Whether a hit's neighbours in (r, z) are nearer in a box that is long in z than in r.

    A deep layer looks thin only from afar, so thinner and thinner samples vote too.
    """
    vote, sample = np.zeros(len(places)), np.unique(places, axis=0)
    while len(sample) > neighbours:
        reach = [
            KDTree(sample * scale).query(places * scale, [neighbours])[0][:, 0] + 1e-9
            for scale in ((1, stretch), (stretch, 1))
        ]
        vote += np.log(reach[0] / reach[1]) ** 3
        sample = sample[::4] if len(sample) > 2000 else sample[:0]
    return vote > 0


def _split(true_tracks: TrueTracks, whole: Sheet) -> list[Sheet]:
    """Cut at gaps until each part is one layer, and keep the parts that are thin."""
    height, along = whole.height(true_tracks.points), whole.along(true_tracks.points)
    before, after = true_tracks.neighbours
    sheets, parts = [], [whole.rows]
    while parts:
        rows = parts.pop()
        if len(rows) < _FEWEST:
            continue
        rows = rows[np.argsort(height[rows], kind="stable")]
        inside = np.zeros(len(height), bool)
        inside[rows] = True
        steps = np.concatenate(
            [abs(height[rows] - height[n[rows]])[~inside[n[rows]]] for n in (before, after)]
        )
        step = float(np.median(steps)) if len(steps) else 0.0
        cut = _cut_in_height(height[rows], true_tracks.track[rows], step)
        if not cut and whole.polar:
            rows = rows[np.argsort(along[rows], kind="stable")]
            cut = _cut_along(along[rows])
        if cut:
            parts += [rows[:cut], rows[cut:]]
            continue
        low, high = core_range(height[rows])
        broad = not whole.polar or np.ptp(along[rows]) > high - low
        if high - low < _THICKEST * step and broad:
            sheets.append(Sheet(rows, whole.normal, whole.polar))
    return sheets


def _cut_in_height(height: Array, track: Array, step: float) -> int:
    """Where to cut sorted heights, or 0."""
    gaps = np.diff(height)
    if gaps.max() > _STAGGER * step > 0:
        return int(gaps.argmax()) + 1
    # Two surfaces that most tracks both cross are two layers, however close they are.
    n = len(height)
    first = np.unique(track, return_index=True)[1]
    last = n - 1 - np.unique(track[::-1], return_index=True)[1]
    spanning = np.cumsum(np.bincount(first, minlength=n) - np.bincount(last, minlength=n))[:-1]
    both = spanning > 0.65 * len(first)
    if both.any():
        # The emptiest place, judged over a few hits, as strays may lie in a gap.
        reach, index = n // 200, np.arange(n - 1)
        room = height[(index + 1 + reach).clip(max=n - 1)] - height[(index - reach).clip(0)]
        cut = int(np.argmax(both * (room + gaps)))
        if room[cut] * n / (2 * reach + 1) > 3 * np.ptp(height):
            return cut + 1
    wide = np.ptp(core_range(height)) > _THICKEST * step or n > 1.85 * len(first)
    clear = gaps.max() * n > 3 * np.log(n) * np.ptp(height)
    return int(gaps.argmax()) + 1 if wide and clear else 0


def _cut_along(along: Array, side: int = 20) -> int:
    """A gap in which the hits on either side would have left 13 more, or 0."""
    if len(along) <= 2 * side + 1:
        return 0
    gaps, spans = np.diff(along)[side:-side], along[side:] - along[:-side]
    spacing = np.maximum(spans[: -side - 1], spans[side + 1 :]) / side
    clear = (gaps > 13 * spacing) & (gaps > 0.03 * np.ptp(along))
    return int(np.argmax(gaps * clear)) + side + 1 if clear.any() else 0


def _flat_sheets(true_tracks: TrueTracks) -> list[Sheet]:
    points, (before, after) = true_tracks.points, true_tracks.neighbours
    stride = (points[after] - points[before]) / (after - before)[:, None]
    normals = _normals(points, stride)
    if not normals:
        return []
    crowding = np.array([_room(points @ n) / abs(stride @ n).clip(1e-9) for n in normals])
    family = crowding.argmin(axis=0)
    sheets = [
        sheet
        for k, normal in enumerate(normals)
        for sheet in _split(true_tracks, Sheet(np.flatnonzero(family == k), normal, False))
    ]
    # Hits where two planes cross may have gone to the wrong one, and do not make a third.
    widths = [np.linalg.svd(points[s.rows] - points[s.rows].mean(0), False, False) for s in sheets]
    return [
        Sheet(sheet.rows, _own_normal(points[sheet.rows], sheet.normal), False)
        for sheet, width in zip(sheets, widths, strict=True)
        if width[1] > 3 * width[2]
    ]


def _room(height: Array, side: int = 8) -> Array:
    """The least range of heights that holds each hit and some more."""
    order = np.argsort(height)
    padded = np.pad(height[order], side, constant_values=(-np.inf, np.inf))
    room = np.empty(len(height))
    room[order] = np.minimum(
        height[order] - padded[: -2 * side], padded[2 * side :] - height[order]
    )
    return room + 1e-9


def _normals(points: Array, stride: Array, trials: int = 150) -> list[Array]:
    """The directions that planes face, from planes through three hits that hold many more."""
    rng, normals = np.random.default_rng(0), list[Array]()
    keep = rng.permutation(len(points))[:5000]
    points, stride, fewest = points[keep], stride[keep], max(2 * _FEWEST, len(keep) // 500)
    for _ in range(_MOST_PLANES):
        if len(points) < 2 * fewest:
            break
        seeds = points[rng.integers(len(points), size=trials)]
        near = KDTree(points).query(seeds, min(40, len(points)))[1]
        picks = rng.integers(1, near.shape[1], (2, trials))
        a, b = points[near[np.arange(trials), picks]] - seeds
        tried = np.r_[unit(np.cross(a, b)), np.resize([*np.eye(3), *normals], (trials // 3, 3))]
        heights = points @ tried.T - dot(np.resize(seeds, tried.shape), tried)
        # Distances count along the track, or a plane that holds a narrow beam would win.
        distance = (abs(heights) + 1e-9) / abs(stride @ tried.T).clip(1e-9)
        best = ((distance < 0.002).sum(axis=0) + 0.2 * (distance < 0.01).sum(axis=0)).argmax()
        on, normal = distance[:, best] < 0.01, tried[best]
        if on.sum() < fewest:
            break
        normal = _own_normal(points[on], normal)
        on |= abs((points - points[on].mean(axis=0)) @ normal) < 0.01 * abs(stride @ normal)
        if all(abs(normal @ known) < _SAME_NORMAL for known in normals):
            normals.append(normal)
        points, stride = points[~on], stride[~on]
    return normals


def _own_normal(points: Array, guess: Array | None) -> Array:
    """A coordinate axis, the guess or a fitted normal: the first in which the hits are as thin.

    Thinness is the spacing of heights, which staggered parts do not spoil as they do a fit.
    """
    assert guess is not None
    centred = points - points.mean(axis=0)
    fitted = np.linalg.eigh(centred.T @ centred)[1][:, 0]
    tried = [np.eye(3)[np.abs(guess).argmax()], guess, fitted]
    side = max(2, len(points) // 10)
    room = np.array([np.log(_room(centred @ n, side) + 1e-4).mean() for n in tried])
    normal = tried[int(np.argmax(room < room.min() + 0.2))]
    return normal * np.sign(normal[np.abs(normal).argmax()])
