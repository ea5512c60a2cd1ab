"""A hit that stands twice in an event, under two ids, is one measurement."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from hitweave.detectors.detector import Detector
from hitweave.events.collection import Array, Collection, offsets_of
from hitweave.events.events import Events
from hitweave.events.hit_kinds import is_line
from hitweave.events.schema import CDC, SHAPE_COLUMNS
from hitweave.formats.rows import find_rows
from hitweave.jit.kernel import kernel

_SAME_PLACE = 1e-3  # mm: no sensor tells two hits this close apart
_ROUNDED, _MANY_COPIES = 0.011, 0.3  # mm, in an event with this fraction of such copies
_MOST_COPIES = 1000  # more are a fault of the input, which the finders' limits refuse
_LOOK_BACK = 16  # rows; a plane that faces x has all its hits at one x


def without_duplicates(
    reconstruct: Callable[[Events, Array | None], Events],
    events: Events,
    groups: Array | None,
    detector: Detector,
) -> Events:
    """Reconstruct from one of each set of equal hits. The others join its track, unfitted.

    Hits must be in measured order. Given `groups` may put equal hits on different tracks.
    """
    hits = events.hits
    label = np.zeros(len(hits), np.int64) if groups is None else groups.astype(np.int64)
    x, y, z = _places(hits)
    within = partial(_originals, x, y, z, label, hits.offsets)
    original = within(0.0) if detector.reduced else _rounded_or_equal(within, hits)  # no units
    for name in filter(hits.__contains__, SHAPE_COLUMNS):  # two lines may share their middle
        differs = ~np.isclose(hits[name], hits[name][original], equal_nan=True) & is_line(hits)
        original[differs] = np.flatnonzero(differs)
    if (is_original := original == np.arange(len(hits))).all():
        return reconstruct(events, groups)
    if np.bincount(original).max() > _MOST_COPIES:
        return reconstruct(events, groups)
    distinct = replace(events, hits=hits.take(np.flatnonzero(is_original)))
    done = reconstruct(distinct, None if groups is None else groups[is_original])
    track_id = done.hits["track_id"][(np.cumsum(is_original) - 1)[original]]
    hits = hits.with_columns(track_id=track_id)
    return replace(done, hits=hits, track_hits=_with_copies(done, hits, original))


def _rounded_or_equal(within: Callable[[float], Array], hits: Collection) -> Array:
    """Two true hits can lie as close as a rounded copy does, but not so many of one event."""
    original = within(_ROUNDED)
    if not len(copies := np.flatnonzero(original != np.arange(len(hits)))):
        return original
    n_copies = np.diff(np.searchsorted(copies, hits.offsets))
    has_copies = np.repeat(n_copies >= _MANY_COPIES * hits.counts, hits.counts)
    return np.where(has_copies, original, within(_SAME_PLACE))


def _places(hits: Collection) -> list[Array]:
    """A wire hit has no position, so its wire and its time stand for one."""
    if "wire" not in hits:
        return [hits[axis] for axis in "xyz"]
    on_wire, names = hits["subdetector"] == CDC, {"x": "wire", "y": "layer", "z": "tdc"}
    return [np.where(on_wire, hits[name], hits[axis]) for axis, name in names.items()]


@kernel
def _originals(x: Array, y: Array, z: Array, label: Array, offsets: Array, limit: float) -> Array:
    """For each point, the first row that is in the same place. Rows rise in x on each layer."""
    original = np.arange(len(x))
    for event in range(len(offsets) - 1):
        for i in range(offsets[event], offsets[event + 1]):
            for j in range(i - 1, max(i - _LOOK_BACK, offsets[event]) - 1, -1):
                if abs(x[i] - x[j]) > limit:
                    break
                if max(abs(y[i] - y[j]), abs(z[i] - z[j])) <= limit and label[i] == label[j]:
                    original[i] = original[j]
                    break
    return original


def _with_copies(events: Events, hits: Collection, original: Array) -> Collection:
    """The tracks' hits, with each copy last on every track that has its original."""
    tracks, listed = events.tracks, events.track_hits
    assert tracks is not None and listed is not None
    copies = np.flatnonzero(original != np.arange(len(hits)))
    copies = copies[np.argsort(original[copies], kind="stable")]
    rows = find_rows(tracks.group[listed.group], listed["hit_id"], hits.group, hits["hit_id"])
    first, stop = (np.searchsorted(original[copies], rows, side) for side in ("left", "right"))
    counts = stop - first
    added = copies[np.repeat(first - offsets_of(counts)[:-1], counts) + np.arange(counts.sum())]
    track = np.repeat(listed.group, counts)
    places = listed.offsets[track + 1]
    values: dict[str, Any] = {"hit_id": hits["hit_id"][added], "weight": 0, "side": 0}
    values["gain_group"] = 0
    return Collection(
        offsets_of(listed.counts + np.bincount(track, minlength=len(tracks))),
        {k: np.insert(v, places, values.get(k, np.nan)) for k, v in listed.columns.items()},
    )
