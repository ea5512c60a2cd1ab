"""Fit vertices to chosen tracks of a reconstruction."""

import math
from collections.abc import Sequence
from numbers import Real
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from hitweave.errors import InputError
from hitweave.events.collection import Array, Collection, offsets_of
from hitweave.events.events import Events
from hitweave.events.indexing import ranges
from hitweave.execution.inputs import Input, open_inputs
from hitweave.formats.nested import as_column, as_lists
from hitweave.formats.rows import find_rows
from hitweave.physics.hypothesis import mass_and_charge
from hitweave.vertexing.daughters import fit_daughters
from hitweave.vertexing.fit import VertexFits


def fit_vertex(
    tracks: Input | Sequence[Input],
    track_id: Any,
    *,
    event_id: Any = None,
    source: str | None = None,
    masses: Sequence[str | float] | None = None,
    mass: float | None = None,
    detector: str | Path | None = None,
    calibration: str | Path | None = None,
) -> pa.Table:
    """A row for each vertex, with its tracks' momenta there and their invariant mass.

    `tracks` is a result of `reconstruct` or its file. `track_id` is a list of tracks, or a list of
    such lists. `event_id` names the event, or one for each list; it can be left out if there is
    only one, and needs a `source` if several inputs have it. `masses` names the particle that each
    track of a list is, or gives its mass in GeV; by default each has its likeliest. `mass`, in GeV,
    constrains the invariant mass. Where a fit fails, `fitted` is false and the rest NaN.
    """
    wanted = _lists(track_id, masses)
    if mass is not None and not (isinstance(mass, Real) and 0 < mass < math.inf):
        raise InputError(f"A mass constraint is a positive number of GeV, and not {mass!r}.")
    opened, n_vertices = open_inputs(tracks, detector, calibration), len(wanted.counts)
    events = None if event_id is None else _event_ids(event_id, n_vertices)
    fits, sources = VertexFits.failed(n_vertices, len(wanted)), np.full(n_vertices, None, object)
    for batch in opened.batches(None):
        if source not in (None, batch.source):
            continue
        if event_id is None and (events is not None or len(batch) > 1):
            raise InputError("There are several events, so give each vertex's `event_id`.")
        events = np.repeat(batch.event_id, n_vertices) if events is None else events
        event = find_rows(0 * events, events, 0 * batch.event_id, batch.event_id)
        if not len(here := np.flatnonzero(event >= 0)):
            continue
        if any(sources[here]):
            raise InputError("Several inputs have these event ids, so name one as the `source`.")
        sources[here], own = batch.source, ranges(wanted.offsets[here], wanted.counts[here])
        daughters = own.with_columns(**{k: v[own["row"]] for k, v in wanted.columns.items()})
        daughters = daughters.with_columns(track=_rows(batch, event[here], daughters))
        assert batch.tracks is not None
        fits.fill(here, own["row"], fit_daughters(batch.tracks, daughters, opened.detector, mass))
    if events is None or not all(sources):
        which = "" if events is None else f" {events[~sources.astype(bool)][0]}"
        raise InputError(f"There is no event{which}{f' in {source}' if source else ''}.")
    columns, lists = fits.columns()
    keys = {"source": pa.array(sources, pa.string()), "event_id": events, "fitted": fits.fitted}
    lists = {"track_id": wanted["track_id"], **lists}
    return pa.table(
        keys
        | {k: as_column(v, np.float64) for k, v in columns.items()}
        | {k: as_lists(wanted.offsets, pa.array(v)) for k, v in lists.items()}
    )


def _lists(track_id: Any, masses: Sequence[str | float] | None) -> Collection:
    """Each vertex's `track_id`s, and their `mass`: NaN for the likeliest."""
    wrong = InputError("`track_id` is a list of whole numbers, or a list of such lists.")
    try:
        lists = pa.array(track_id.tolist() if hasattr(track_id, "tolist") else track_id)
        if pa.types.is_integer(lists.type):
            lists = as_lists(np.array([0, len(lists)]), lists)
        lists = pa.chunked_array(lists).cast(pa.list_(pa.int64())).combine_chunks()
    except (TypeError, pa.ArrowException):
        raise wrong from None
    if lists.null_count or lists.flatten().null_count:
        raise wrong
    counts, ids = np.asarray(lists.value_lengths(), np.int64), np.asarray(lists.flatten())
    each = np.full(len(ids), np.nan)
    if masses is not None:
        if isinstance(masses, str | Real) or (counts != len(masses)).any():
            raise InputError("`masses` needs one entry for each track of a vertex.")
        each = np.tile([mass_and_charge(given)[0] for given in masses], len(counts))
    return Collection(offsets_of(counts), {"track_id": ids, "mass": each})


def _event_ids(event_id: Any, n_vertices: int) -> Array:
    ids = np.asarray(event_id)
    if ids.shape not in ((), (n_vertices,)) or (ids.size and ids.dtype.kind not in "iu"):
        raise InputError(f"`event_id` is a whole number, or one for each of {n_vertices} vertices.")
    return np.broadcast_to(ids, n_vertices).astype(np.int64)


def _rows(batch: Events, event: Array, daughters: Collection) -> Array:
    tracks, event = batch.tracks, event[daughters.group]
    if tracks is None:
        raise InputError(f"{batch.source} has no fitted tracks, so reconstruct it first.")
    if "px" not in tracks:
        raise InputError(f"{batch.source} is of a reduced detector, which has no track states.")
    rows = find_rows(event, daughters["track_id"], tracks.group, tracks["track_id"])
    if len(missing := np.flatnonzero(rows < 0)):
        track_id, event_id = daughters["track_id"][missing[0]], batch.event_id[event[missing[0]]]
        raise InputError(f"{batch.source}, event {event_id}: there is no track {track_id}.")
    return rows
