"""The planes that hits lie on, from their positions alone."""

from typing import Any

import numpy as np
from scipy.spatial import KDTree

from hitweave.detectors.description import Layer, plane_axes
from hitweave.events.collection import Array, Collection
from hitweave.events.hit_kinds import is_line
from hitweave.finding.stack.geometry import LEAST_FACING
from hitweave.physics.angles import unit

_MOST_POINTS, _SEEDS, _NEIGHBOURS = 20_000, 600, (6, 24, 200)
_FLAT = 0.08  # a patch's thickness over its width
_THIN = 0.002  # mm: more than the rounding of a position
_FEWEST, _MOST_PLANES = 8, 200  # points on a plane; planes
_CONTRAST = 4.0  # of a plane's points over those just beside it
_ON_PLANES = 0.5  # the least fraction of the points
# Fractions of the hits nearest the axis. A quarter of them would lie within half their reach.
_NEAREST, _IN_PIPE = (0.03, 0.1), 0.05
_SURROUNDING, _ROUND = 10, 1.15  # of those in each quadrant; the ratio of two widths
_SAME_ANGLE = 0.004  # radians between strips of one layer


def find_planes(hits: Collection) -> tuple[list[Layer], Array] | None:
    """Layers in order along a rough axis of the beam, and that axis. Their errors are not known.

    None unless most hits lie on three or more planes, one behind the other.
    """
    points = np.column_stack([hits[axis] for axis in "xyz"])
    flats = _flats(points, _own_normals(hits))
    if flats is None:
        return None
    normals, offsets, reaches = flats
    which, least = np.full(len(points), -1), np.full(len(points), np.inf)
    for k in range(len(normals)):
        height = abs(points @ normals[k] - offsets[k])
        nearer = (height <= reaches[k]) & (height < least)
        which[nearer], least[nearer] = k, height[nearer]
    members = [np.flatnonzero(which == k) for k in range(len(normals))]
    kept = [k for k, rows in enumerate(members) if len(rows) >= _FEWEST]
    if len(kept) < 3 or (which >= 0).mean() < _ON_PLANES:
        return None
    middles = np.array([np.median(points[members[k]], axis=0) for k in kept])
    axis = _beam_axis(middles)
    if (abs(normals[kept] @ axis) < LEAST_FACING).any():
        return None
    layers = []
    for k in np.array(kept)[np.argsort(middles @ axis, kind="stable")]:
        normal = normals[k] * np.sign(normals[k] @ axis)
        reach = float(reaches[k]) - _THIN
        layers += _layers(hits.take(members[k]), points[members[k]], normal, reach)
    return _with_lengths(layers), axis


def surround_a_beam_pipe(hits: Collection, axis: Array, only_if_round: bool) -> bool:
    """Whether hits crowd round an empty axis, as those of collisions do.

    A dipole behind a target would spread them more one way than the other.
    """
    points = np.column_stack([hits[k] for k in "xyz"])[:: len(hits) // _MOST_POINTS + 1]
    places = np.unique(points, axis=0) @ np.array(plane_axes(tuple(axis))[:2]).T
    places -= np.median(places, axis=0)
    widths = np.quantile(abs(places), 0.8, axis=0)
    if only_if_round and widths.max() > _ROUND * widths.min():
        return False
    return empty_radius(places) < np.inf


def empty_radius(places: Array) -> float:
    """How near the nearest points come, if they surround an empty origin, or else infinity."""
    radius = np.hypot(*places.T)
    for reach in np.quantile(radius, _NEAREST):
        quadrants = np.bincount((places[radius <= reach] > 0) @ (1, 2), minlength=4)
        is_empty = np.count_nonzero(radius < reach / 2) < _IN_PIPE * quadrants.sum()
        if is_empty and quadrants.min() > _SURROUNDING:
            return float(reach)
    return np.inf


def _own_normals(hits: Collection) -> Array:
    if not all(axis + k in hits for axis in "uv" for k in "xyz"):
        return np.full((len(hits), 3), np.nan)
    u, v = (np.column_stack([hits[axis + k] for k in "xyz"]) for axis in "uv")
    return unit(np.cross(u, v))


def _flats(points: Array, own: Array) -> tuple[Array, Array, Array] | None:
    """The normal, the offset and the half thickness of each plane, grown from a flat patch."""
    step = len(points) // _MOST_POINTS + 1
    points, first = np.unique(points[::step], axis=0, return_index=True)
    if len(points) < 3 * _FEWEST:
        return None
    own, free, found = own[::step][first], np.ones(len(points), bool), []
    for _ in range(2):  # planes with few hits stand out once the others are gone
        rows = np.flatnonzero(free)
        if len(rows) < _FEWEST:
            break
        for seed, normal, thickness in zip(*_patches(points[rows], own[rows]), strict=True):
            seed = rows[seed]
            given = bool(np.isfinite(own[seed, 0]))
            if free[seed] and (
                flat := _grown(points[free], points[seed], normal, thickness, given)
            ):
                found.append(flat)
                free &= abs(points @ flat[0] - flat[1]) > flat[2]
                if len(found) > _MOST_PLANES:
                    return None
    if not found or 1 - free.mean() < _ON_PLANES:
        return None
    found += _rows_of_strips(points[free], np.array([flat[0] for flat in found]))
    normals, offsets, reaches = map(np.array, zip(*found, strict=True))
    return normals, offsets, reaches


def _patches(points: Array, own: Array) -> tuple[Array, Array, Array]:
    """Seeds that lie in a flat patch, the flattest first, with its normal and thickness."""
    seeds = np.arange(0, len(points), len(points) // _SEEDS + 1)
    near = KDTree(points).query(points[seeds], min(_NEIGHBOURS[-1], len(points)))[1]
    normal, thickness = own[seeds].copy(), np.zeros(len(seeds))
    given = np.isfinite(normal[:, 0])
    best = np.where(given, 0.0, np.inf)
    for count in _NEIGHBOURS:
        patch = points[near[:, :count]]
        patch = patch - patch.mean(axis=1, keepdims=True)
        variances, axes = np.linalg.eigh(patch.mT @ patch / patch.shape[1])
        sizes = np.sqrt(variances.clip(0))
        flatness = (sizes[:, 0] + 0.1 * _THIN) / (sizes[:, 1] + 1e-9)
        better = flatness < best
        best[better], normal[better] = flatness[better], axes[better, :, 0]
        thickness[better] = sizes[better, 0]
    order = np.argsort(best, kind="stable")[: np.count_nonzero(best < _FLAT)]
    return seeds[order], normal[order], thickness[order]


def _grown(
    points: Array, seed: Array, normal: Array, thickness: float, given: bool
) -> tuple[Array, float, float] | None:
    """A `given` normal stays. None if the points do not stand out from those beside them."""
    middle, reach = seed, 4 * thickness + _THIN
    for _ in range(6):
        on = points[abs((points - middle) @ normal) <= reach]
        if len(on) < _FEWEST:
            return None
        middle = on.mean(axis=0)
        if not given:
            normal = np.linalg.eigh(np.cov(on.T))[1][:, 0]
        reach = 6 * float(np.median(abs((on - middle) @ normal))) + _THIN
    nearest = np.eye(3)[abs(normal).argmax()]
    if np.std(on @ nearest) < 1.05 * np.std(on @ normal) + 1e-9:
        normal = nearest
    heights = abs((points - middle) @ normal)
    beside = np.count_nonzero((heights > reach) & (heights < 3 * reach))
    width = np.sqrt(np.linalg.eigvalsh(np.cov(on.T))[2 if given else 1].clip(0))
    if len(on) < _CONTRAST * beside or reach > 4 * _FLAT * width + _THIN:
        return None
    return normal, float(middle @ normal), reach


def _rows_of_strips(points: Array, normals: Array) -> list[tuple[Array, float, float]]:
    """Strips that are given as points lie on a line. Their plane is taken to face like most."""
    normal = normals[abs(normals @ normals.T).sum(axis=1).argmax()]
    levels, counts = np.unique((points @ normal / _THIN).round(), return_counts=True)
    return [(normal, level * _THIN, _THIN) for level in levels[counts >= 3 * _FEWEST].tolist()]


def _beam_axis(middles: Array) -> Array:
    axis = np.linalg.eigh(np.cov(middles.T))[1][:, -1]
    nearest = np.eye(3)[abs(axis).argmax()]
    return nearest if abs(axis @ nearest) > 0.995 else axis * np.sign(axis @ nearest)


def _layers(hits: Collection, points: Array, normal: Array, reach: float) -> list[Layer]:
    """One, or one for each side of a sensor with strips on both."""
    axes, strips = np.array(plane_axes(tuple(normal))), np.flatnonzero(is_line(hits))
    local, sides = points @ axes.T, list[dict[str, Any]]([{}])
    ends = local[:, :2]
    if len(strips):
        along = unit(np.column_stack([hits["v" + k][strips] for k in "xyz"])) @ axes[:2].T
        half = hits.columns.get("half_length", np.full(len(hits), np.nan))[strips]
        # The box round slanted strips would be far larger than their sensor.
        reaching = along * np.nan_to_num(half)[:, None] * (abs(along) > 0.9)
        ends = np.concatenate([ends, ends[strips] + reaching, ends[strips] - reaching])
        length = round(float(2 * np.nanmax([*half, 0.0]) or np.ptp(ends) + 1), 3)
        sides = [{"kind": "strip", "stereo": a, "length": length} for a in _stereo_angles(along)]
    low, high = ends.min(axis=0), ends.max(axis=0)
    shape = {
        "centre": (np.r_[(low + high) / 2, local[:, 2].mean()] @ axes).round(4).tolist(),
        "size": ((high - low) * (1 + 4 / len(points)) + 0.02).round(3).tolist(),
        "normal": (normal.round(8) + 0.0).tolist(),
        "depth": round(2 * reach, 3),
    }
    return [Layer(**shape, **side, resolution=(1, 1), radiation_lengths=0) for side in sides]


def _stereo_angles(along: Array) -> list[float]:
    """One or two, from v towards u. Strips that fan out count as one side."""
    doubled = (along[:, 1] + 1j * along[:, 0]) ** 2  # a strip has no sense
    middle = doubled[len(doubled) // 2] * np.exp(0.5j)
    angles = np.sort(np.angle(doubled / middle))
    gaps = np.diff(angles)
    split = gaps.max(initial=0) > max(2 * _SAME_ANGLE, 0.5 * np.ptp(angles))
    sides = np.split(angles, [gaps.argmax() + 1]) if split else [angles]
    return [round(float(np.angle(middle * np.exp(1j * np.median(a)))) / 2, 5) + 0.0 for a in sides]


def _with_lengths(layers: list[Layer]) -> list[Layer]:
    """A row of strips shows no length of its own, and gets that of the other planes."""
    sizes = np.array([layer.size for layer in layers])
    usual = np.where(sizes.max(axis=0) > 0.03, sizes.max(axis=0), sizes.max())
    return [
        layer.model_copy(
            update={"size": tuple(np.where(own < 0.01 * own.max(), usual, own).tolist())}
        )
        for layer, own in zip(layers, sizes, strict=True)
    ]
