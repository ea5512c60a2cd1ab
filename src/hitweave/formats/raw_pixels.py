"""Raw pixels, which are read as their clusters: rows with a position, like those of any hit."""

from collections.abc import Container
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from hitweave.detectors.detector import Detector
from hitweave.detectors.pixel_matrix import PixelMatrices, masked_addresses, pixel_matrices
from hitweave.errors import InputError
from hitweave.events.collection import Array, Collection, offsets_of
from hitweave.events.indexing import ranges
from hitweave.formats.rows import Rows

_MOST_LINKS, _LINKS_A_PIXEL = 10**6, 32  # in a batch; more for each of its pixels


class _Pixels(NamedTuple):
    """By event and address, and then by what else tells them apart."""

    source: Array  # the row of the table
    key: Array  # the event and the address
    layer: Array
    place: Array  # column and row
    charge: Array
    time: Array


def has_raw_pixels(columns: Container[str]) -> bool:
    return "column" in columns and "row" in columns and not any(k in columns for k in "xy")


def read_addresses(rows: Rows, detector: Detector | None) -> Array:
    """Each row's pixel. One column or row too many is allowed, as some readouts count from 1."""
    if detector is None or not pixel_matrices(detector).shape.any():
        raise InputError(
            f"{rows.path} holds raw pixels, so name with -d a description whose planes have a"
            " `pitch`."
        )
    matrices, plane = pixel_matrices(detector), rows.numbers("plane", np.int64)
    order = np.argsort(matrices.plane)
    layer = order.take(np.searchsorted(matrices.plane[order], plane), mode="clip")
    known = ", ".join(map(str, matrices.plane.tolist()))
    problem = f"has {{}}, but the planes are {known}; a layer's key `plane` gives it another number"
    rows.refuse(matrices.plane[layer] != plane, "plane", problem)
    shape = matrices.shape[layer]
    rows.refuse(shape.min(axis=1) == 0, "plane", "has {}, a layer with no `pitch` along u and v")
    column, row = (rows.numbers(name, np.int64) for name in ("column", "row"))
    for name, values, count in (("column", column, shape[:, 0]), ("row", row, shape[:, 1])):
        if (beyond := (values < 0) | (values > count)).any():
            problem = f"has {{}}, but its plane's size and pitch give {count[beyond][0]} {name}s"
            rows.refuse(beyond, name, problem)
    return matrices.address(layer, column, row)


def clustered(rows: Rows, detector: Detector | None) -> Rows:
    """A row for each cluster. Other columns keep the values of its pixel with the most charge."""
    address = read_addresses(rows, detector)
    assert detector is not None
    matrices = pixel_matrices(detector)
    pixels = _sorted(rows, address, ~np.isin(address, masked_addresses(detector)), matrices)
    cluster = _clusters(rows, pixels, matrices)
    order = np.lexsort((-pixels.charge, cluster))
    pixels, counts = _Pixels(*(values[order] for values in pixels)), np.bincount(cluster)
    first = offsets_of(counts)[:-1]

    # A pixel of no charge, as where time over threshold counts from 0, was still hit.
    is_weighted = np.repeat(np.minimum.reduceat(pixels.charge, first) > 0, counts)
    weight = np.where(is_weighted, pixels.charge, 1.0)[:, None]
    place = np.add.reduceat(weight * pixels.place, first) / np.add.reduceat(weight, first)
    size = np.maximum.reduceat(pixels.place, first) - np.minimum.reduceat(pixels.place, first) + 1
    layer, seeds = pixels.layer[first], pixels.source[first]
    local, own = matrices.corner[layer] + (place + 0.5) * matrices.pitch[layer], detector.layers
    points = own["centre"][layer] + local[:, :1] * own["u"][layer] + local[:, 1:] * own["v"][layer]
    offsets = offsets_of(np.bincount(rows.group[seeds], minlength=len(rows.event_id)))
    columns = {
        **dict(zip((*"xyz", "column", "row"), (*points.T, *place.T), strict=True)),
        **{"size_u": size[:, 0], "size_v": size[:, 1], "n_pixels": counts},
        **{"charge": np.add.reduceat(pixels.charge, first)},
        **{"time": np.fmin.reduceat(pixels.time, first)},
    }
    columns = {k: v for k, v in columns.items() if k in rows or k not in ("charge", "time")}
    if "hit_id" not in rows:
        columns["hit_id"] = Collection(offsets, {}).place
    table = rows.table.drop_columns([name for name in columns if name in rows]).take(seeds)
    for name, values in columns.items():
        table = table.append_column(name, pa.array(values))
    return replace(rows, table=table, offsets=offsets)


def _sorted(rows: Rows, address: Array, is_live: Array, matrices: PixelMatrices) -> _Pixels:
    live = np.flatnonzero(is_live)
    charge, time = (
        rows.numbers(name, np.float64, rows.parse(name)[1])[live]
        if name in rows
        else np.full(len(live), np.nan)
        for name in ("charge", "time")
    )
    key = rows.group[live] * matrices.first_address[-1] + address[live]
    order = np.argsort(key)
    if not np.diff(key[order]).all():  # a pixel was hit twice
        order = np.lexsort((charge, time, key))
    layer, column, row = matrices.pixel(address[live[order]])
    place = np.column_stack([column, row])
    return _Pixels(live[order], key[order], layer, place, charge[order], time[order])


def _clusters(rows: Rows, pixels: _Pixels, matrices: PixelMatrices) -> Array:
    """Pixels join if they share an edge or a corner, within their plane's `cluster_time`."""
    from scipy.sparse import coo_array  # other inputs start sooner without it
    from scipy.sparse.csgraph import connected_components

    key, n = pixels.key, len(pixels.key)
    beside = key + matrices.stride[pixels.layer]
    starts = np.r_[np.arange(1, n + 1), np.searchsorted(key, beside - 1)]
    counts = np.searchsorted(key, np.r_[key, beside] + 1, "right") - starts
    if counts.sum() > _MOST_LINKS + _LINKS_A_PIXEL * n:
        busiest = np.arange(len(rows)) == pixels.source[counts.argmax() % n]
        rows.refuse(busiest, "column", "has {} too often in one row, so cut the events shorter")
    links = ranges(starts, counts)
    one, other = links.group % max(n, 1), links["row"]
    in_time = ~(
        abs(pixels.time[one] - pixels.time[other]) > matrices.cluster_time[pixels.layer[one]]
    )
    graph = coo_array((np.ones(in_time.sum(), bool), (one[in_time], other[in_time])), (n, n))
    return np.asarray(connected_components(graph, directed=False)[1])
