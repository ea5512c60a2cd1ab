"""A magnetic field on a grid, read from text in ACTS's layout."""

import dataclasses
import logging
import re
from functools import cache
from pathlib import Path

import numpy as np

from hitweave.detectors.description import Description, FieldMapFormat, FieldProfile, Vector
from hitweave.detectors.extent import Extent
from hitweave.errors import InputError
from hitweave.events.collection import Array
from hitweave.physics.field import GRID, HIGHEST_FIELD

_REMARK = re.compile(r"\s*([%#]|[^\W\d]|$)")  # a comment, a heading or an empty line
_UNEVEN = 0.01  # of the spacing: how far rounding in a file may put a node from its place
_MOST_ASTRAY = 0.3  # of the field's rms: what may point elsewhere if the field is to have an axis
_STRONG = 0.2  # of the peak: a field that should not simply end inside the tracker
_SMALLEST = 0.15  # of the tracker's width: a map that is smaller in every direction is not in mm
_SAMPLES = (16, 16, 128)  # along x, y and z
# How the components of a solenoid's field change sign in the mirror across x, y and z.
_MIRROR_SIGNS = np.array([(-1, 1, 1), (1, -1, 1), (-1, -1, 1)])


@dataclasses.dataclass(frozen=True, eq=False)
class FieldMap:
    text: bytes = dataclasses.field(repr=False)  # the file, for a model's folder
    grid: Array  # one GRID
    values: Array  # tesla, a row for each node
    axis: Array  # the unit vector that the field in the tracker is nearest to
    has_axis: bool  # whether it is near enough for tracks to be close to helices round that
    peak: float  # tesla, in the tracker


def read_field_map(path: Path, source: FieldMapFormat, extent: Extent, nominal: Vector) -> FieldMap:
    """`nominal` gives the field's axis unless it is zero, when the nearest of x, y and z does."""
    try:
        axes, values = _on_grid(_rows(text := path.read_bytes()), source)
        if source.mirror:
            axes, values = _mirrored(axes, values)
        grid = _grid_of(axes, values)
        _check_reach(path, axes, values, extent)
        inside = _nearest(grid[0], values, _samples(axes, extent))
        if not inside.any():
            raise ValueError("it has no field in the tracker, so check length_unit")
    except (OSError, ValueError) as error:
        raise InputError(f"The field map {path} cannot be used: {error}.") from None
    axis = np.array(nominal) if any(nominal) else np.eye(3)[(inside**2).sum(axis=0).argmax()]
    axis = axis / np.linalg.norm(axis) * np.copysign(1, (inside @ axis).sum())
    astray = inside - np.outer((inside @ axis).clip(0), axis)
    has_axis = bool(np.linalg.norm(astray) < _MOST_ASTRAY * np.linalg.norm(inside))
    peak = float(np.linalg.norm(inside, axis=1).max())
    return FieldMap(text, grid, values.reshape(-1, 3).copy(), axis + 0.0, has_axis, peak)


def with_nominal_field(description: Description, field: FieldMap, extent: Extent) -> Description:
    """`field` and `field_profile` as the finders need them: the map along the tracker's middle.

    A field with no axis gets its peak along z, which only sets the axes of track parameters.
    """
    nominal, profile = np.array([0.0, 0.0, field.peak]), FieldProfile()
    if field.has_axis:
        grid, (x, y, _) = field.grid[0], 0.5 * (extent.low + extent.high)
        z = grid["low"][2] + np.arange(-1, grid["nodes"][2] + 1) / grid["per_mm"][2]
        middle = np.column_stack(np.broadcast_arrays(x, y, z))
        along = _nearest(grid, field.values, middle) @ field.axis
        if along.max() < _STRONG * field.peak:  # the magnet lies off the middle
            along = np.full(len(z), field.peak)
        nominal = along.max() * field.axis
        profile = FieldProfile(z=z.tolist(), scale=(along / along.max()).tolist())
    update = {"field": tuple(nominal.tolist()), "field_profile": profile}
    return description.model_copy(update=update)


def _rows(content: bytes) -> Array:
    text = content.decode("utf-8-sig", "replace").replace(",", " ").replace(";", " ")
    lines = [line for line in text.replace('"', " ").splitlines() if not _REMARK.match(line)]
    try:
        rows = np.loadtxt(lines, comments=("#", "%"), ndmin=2) if lines else np.zeros((0, 0))
    except ValueError:
        rows = np.zeros((0, 0))
    if rows.shape[1] not in (4, 6) or not np.isfinite(rows).all():
        raise ValueError("every row needs the finite numbers r z Br Bz, or else x y z Bx By Bz")
    return rows


def _on_grid(rows: Array, source: FieldMapFormat) -> tuple[list[Array], Array]:
    """The nodes along each of three axes, and the field at each. Rows may come in any order."""
    if rows.shape[1] == 4:
        rows = np.insert(rows, [1, 3], 0.0, axis=1)
    elif np.ptp(rows[:, 1]) == 0:
        raise ValueError("it needs two nodes or more along each axis")
    places = [np.unique(column, return_inverse=True) for column in rows.T[:3]]
    axes, shape = [nodes * source.length_unit for nodes, _ in places], [len(n) for n, _ in places]
    node = np.ravel_multi_index([place for _, place in places], shape)
    if min(shape[0], shape[2]) < 2:
        raise ValueError("it needs two nodes or more along each axis")
    if not len(np.unique(node)) == len(rows) == np.prod(shape):
        raise ValueError(f"its {len(rows)} rows are not one for each node of a rectangular grid")
    values = rows[np.argsort(node), 3:].reshape(*shape, 3) * source.field_unit
    if (peak := np.abs(values).max()) > HIGHEST_FIELD:
        raise ValueError(f"it reaches {peak:.3g} T, so set field_unit (0.0001 for gauss)")
    if shape[1] == 1 and axes[0][0] < 0:
        raise ValueError("its first column is a radius, which cannot be negative")
    return axes, values


def _mirrored(axes: list[Array], values: Array) -> tuple[list[Array], Array]:
    axes = list(axes)
    for k in (0, 1, 2) if len(axes[1]) > 1 else (2,):
        if axes[k][0] >= 0:
            others = np.flatnonzero(axes[k] > 0)[::-1]
            values = np.concatenate([values.take(others, k) * _MIRROR_SIGNS[k], values], k)
            axes[k] = np.r_[-axes[k][others], axes[k]]
    return axes, values


def _grid_of(axes: list[Array], values: Array) -> Array:
    grid, steepest = np.zeros(1, GRID), 1e-12
    for k, nodes in enumerate(axes):
        even, spacing = np.linspace(nodes[0], nodes[-1], len(nodes), retstep=True)
        grid["nodes"][0, k], grid["low"][0, k] = len(nodes), nodes[0]
        if len(nodes) > 1:
            if np.abs(nodes - even).max() > _UNEVEN * spacing:
                raise ValueError("its nodes are not evenly spaced")
            grid["per_mm"][0, k] = 1 / spacing
            steepest = max(steepest, np.abs(np.diff(values, axis=k)).max() / spacing)
    grid["cylindrical"], grid["scale"] = len(axes[1]) == 1, 1.0
    # A step must not jump a map that is thin, either.
    thinnest = min(np.ptp(nodes) for nodes in axes if len(nodes) > 1)
    grid["feature_size"] = min(np.abs(values).max() / steepest, thinnest)
    return grid


def _check_reach(path: Path, axes: list[Array], values: Array, extent: Extent) -> None:
    """Outside a map there is no field, so a map that is too small gives wrong momenta."""
    if not extent.radius:
        return
    if max(np.ptp(nodes) for nodes in axes) < _SMALLEST * (extent.high - extent.low)[:2].min():
        raise ValueError("it is far smaller than the tracker, so set length_unit (10 for cm)")
    cylindrical, strong = len(axes[1]) == 1, _STRONG * np.abs(values).max()
    low, high = extent.low, extent.high
    if cylindrical:
        low, high = np.r_[0, 0, low[2]], np.r_[extent.radius, 0, high[2]]
    for k, nodes in enumerate(axes):
        for end, short in ((0, nodes[0] > low[k]), (-1, nodes[-1] < high[k])):
            if short and np.abs(values.take(end, k)).max() > strong:
                if k == 2 and nodes[0] == 0 and low[2] < -0.1 * high[2]:
                    raise ValueError("it holds only positive z, so set mirror = true")
                _say_it_ends(path)


@cache  # a run loads its detector several times
def _say_it_ends(path: Path) -> None:
    logging.getLogger("hitweave").warning(
        "The field map %s ends inside the tracker while the field is still strong."
        " There is no field beyond it.",
        path,
    )


def _samples(axes: list[Array], extent: Extent) -> Array:
    """Points spread evenly over the space that the tracker and the map have in common."""
    low, high = np.array([(nodes[0], nodes[-1]) for nodes in axes]).T
    if len(axes[1]) == 1:
        low[:2], high[:2] = -high[0], high[0]
    if not extent.radius:  # the hits describe themselves, and may lie anywhere
        extent = Extent(low, high, float(np.hypot(*np.maximum(-low, high)[:2])))
    ranges = np.maximum(low, extent.low), np.minimum(high, extent.high)
    if (ranges[0] > ranges[1]).any():
        return np.zeros((0, 3))
    points = np.stack(np.meshgrid(*map(np.linspace, *ranges, _SAMPLES)), axis=-1).reshape(-1, 3)
    return np.asarray(points[np.hypot(*points.T[:2]) <= extent.radius])


def _nearest(grid: Array, values: Array, points: Array) -> Array:
    """The field at the node nearest to each point, which is good enough to judge a map by."""
    r = np.hypot(*points.T[:2])
    own = np.c_[r, 0 * r, points[:, 2]] if grid["cylindrical"] else points
    node = np.rint((own - grid["low"]) * grid["per_mm"]).astype(int)
    field = values.reshape(-1, 3)[np.ravel_multi_index(node.T, grid["nodes"], mode="clip")]
    field *= ((node >= 0) & (node < grid["nodes"])).all(axis=1)[:, None]
    if grid["cylindrical"]:
        field[:, :2] = field[:, :1] * points[:, :2] / r.clip(1e-9)[:, None]
    return np.asarray(field)
