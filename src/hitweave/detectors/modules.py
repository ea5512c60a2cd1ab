"""Flat modules, rotated in any way and rectangular or trapezoidal, as TrackML lists them."""

from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.csv

from hitweave.errors import InputError
from hitweave.events.collection import Array

_SIZES = {
    "half_thickness": "module_t",
    "low_half_width": "module_minhu",  # along u, at the lower end of v
    "high_half_width": "module_maxhu",
    "half_length": "module_hv",
    "pitch_u": "pitch_u",
    "pitch_v": "pitch_v",
}
_VECTORS = {"centre": "c{}", "u": "rot_{}u", "v": "rot_{}v"}
MODULE = np.dtype([*[(name, "f8", 3) for name in _VECTORS], *[(name, "f8") for name in _SIZES]])
_SLACK = 0.2  # mm by which a hit may lie outside its module, besides a pitch within the plane
_NEIGHBOURS = (3, 48)  # modules to try for a hit, by the distance of their centres
_ROUNDING = 1e-3  # of a rotation's elements


class Modules:
    def __init__(self, path: Path) -> None:
        from scipy.spatial import KDTree  # a run without modules starts sooner without it

        self.records = _read(path)
        self._tree = KDTree(self.records["centre"])

    def holding(self, points: Array) -> Array:
        """The module that each of these rows of x, y and z lies in, or -1."""
        found = np.full(len(points), -1)
        for count in _NEIGHBOURS:
            rows = np.flatnonzero(found < 0)
            ranks = range(1, min(count, len(self.records)) + 1)
            near = self._tree.query(points[rows], list(ranks))[1]
            heights = np.array([_height(self.records[k], points[rows]) for k in near.T])
            best = near[np.arange(len(rows)), heights.argmin(axis=0)]
            found[rows] = np.where(np.isfinite(heights.min(axis=0)), best, -1)
        return found


def _height(modules: Array, points: Array) -> Array:
    """How far each point is from the middle plane of its module; infinity if it is outside."""
    offset = points - modules["centre"]
    u, v = np.vecdot(offset, modules["u"]), np.vecdot(offset, modules["v"])
    height = np.abs(np.vecdot(offset, np.cross(modules["u"], modules["v"])))
    low, high, length = (modules[k] for k in ("low_half_width", "high_half_width", "half_length"))
    half_width = low + (high - low) * (v + length) / (2 * length)
    inside = height <= modules["half_thickness"] + _SLACK
    inside &= np.abs(u) <= half_width + modules["pitch_u"] + _SLACK
    inside &= np.abs(v) <= length + modules["pitch_v"] + _SLACK
    return np.where(inside, height, np.inf)


def _read(path: Path) -> Array:
    names = [*(form.format(k) for form in _VECTORS.values() for k in "xyz"), *_SIZES.values()]
    options = pyarrow.csv.ConvertOptions(
        include_columns=names, column_types=dict.fromkeys(names, pa.float64())
    )
    try:
        table = pyarrow.csv.read_csv(path, convert_options=options)
    except (OSError, pa.ArrowException) as error:
        raise InputError(
            f"The table of modules {path.name} cannot be read, so name with -d a description that"
            f" has it ({str(error).rstrip('.')})."
        ) from None
    values = np.column_stack([table[name].to_numpy() for name in names])
    modules = np.ascontiguousarray(values).view(MODULE)[:, 0]
    axes = np.stack([modules["u"], modules["v"]], 1)
    is_rotation = np.abs(axes @ axes.mT - np.eye(2)) < _ROUNDING
    sizes = [modules[name] for name in ("high_half_width", "half_length", "pitch_u", "pitch_v")]
    if not (len(modules) and np.isfinite(values).all() and is_rotation.all() and np.min(sizes) > 0):
        raise InputError(
            f"{path}: every module needs a centre, perpendicular unit axes, and positive sizes and"
            " pitches."
        )
    return modules
