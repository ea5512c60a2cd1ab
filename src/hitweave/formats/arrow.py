"""Events as an Arrow table in the layout of the event file."""

from collections.abc import Mapping

import numpy as np
import pyarrow as pa

from hitweave.events.collection import Array, Collection, offsets_of
from hitweave.events.events import Events
from hitweave.events.flow import DEPOSIT, LABELS, SINGLE, STORED
from hitweave.events.schema import (
    FIT_STATUSES,
    HITS,
    MEASUREMENTS,
    PARTICLES,
    SIZE_COLUMNS,
    SUBDETECTORS,
    TRACK_EXTRAS,
    TRACK_HITS,
    TRACKS,
    TRUE_STATE,
)
from hitweave.events.spirals import particle_schema, track_schemas
from hitweave.formats.event_file import TRACK_HIT_LISTS
from hitweave.formats.hits import measured_by
from hitweave.formats.rows import find_rows
from hitweave.formats.stored import StoredEvents


def to_arrow(events: Events, origin: StoredEvents | None = None) -> pa.Table:
    """A row for each event. `origin` is the same batch as it was read, with its unknown columns."""
    hits = _hits(events.hits) | _unknown(events, origin, "hits", "hit_id")
    columns = {
        "source": pa.repeat(events.source, len(events)),
        "event_id": pa.array(events.event_id, pa.int64()),
        "t0": pa.array(events.t0, pa.float64()),
        "hits": _structs(events.hits.offsets, hits),
    }
    if events.tracks is not None and events.track_hits is not None:
        tracks = _tracks(events.tracks, events.track_hits)
        columns["tracks"] = _structs(events.tracks.offsets, tracks)
    if (particles := events.particles) is not None:
        known = {k: _array(particles[k], t) for k, t in particle_schema(particles).items()}
        others = _unknown(events, origin, "particles", "particle_id")
        columns["particles"] = _structs(particles.offsets, known | others)
    columns |= {name: _flow(name, events.flow) for name in STORED if name in events.flow}
    if origin is not None and "events" in origin.unknown:
        others = origin.unknown["events"]
        columns |= {name: others[name] for name in others.column_names}
    return pa.table(columns)


def no_events() -> pa.Table:
    """The columns of reconstructed events, with no rows."""
    hits, particles, tracks, track_hits = (
        Collection(np.zeros(1, np.int64), {name: np.zeros(0, t) for name, t in columns.items()})
        for columns in (HITS, PARTICLES, TRACKS, TRACK_HITS)
    )
    hits = hits.only(["hit_id", "track_id", *MEASUREMENTS, "particle_id"])
    return to_arrow(
        Events("", np.zeros(0, np.int64), np.zeros(0), hits, particles, tracks, track_hits)
    )


def _hits(hits: Collection) -> dict[str, pa.Array]:
    used = measured_by(hits["subdetector"]) if "wire" in hits else {}
    used |= {name: hits[name] >= 0 for name in ("tot", *SIZE_COLUMNS) if name in hits}
    given = {"track_id": np.full(len(hits), -1), **hits.columns}
    columns = {k: _array(given[k], t, used.get(k)) for k, t in HITS.items() if k in given}
    for name in (name for name in TRUE_STATE if name in hits):
        columns[name] = _array(hits[name], np.float64, ~np.isnan(hits[name]))
    columns |= {k: _array(hits[k], t) for k, t in (DEPOSIT | LABELS).items() if k in hits}
    return columns | {"subdetector": pa.array(SUBDETECTORS).take(columns["subdetector"])}


def _tracks(tracks: Collection, track_hits: Collection) -> dict[str, pa.Array]:
    schema, hit_schema = track_schemas(tracks)
    columns = {name: _array(tracks[name].ravel(), dtype) for name, dtype in schema.items()}
    columns |= {name: _array(tracks[name], np.float64) for name in TRACK_EXTRAS if name in tracks}
    columns["covariance"] = _lists(25 * np.arange(len(tracks) + 1), columns["covariance"])
    columns["status"] = pa.array(FIT_STATUSES).take(columns["status"])
    for name, dtype in hit_schema.items():
        columns[TRACK_HIT_LISTS[name]] = _lists(track_hits.offsets, _array(track_hits[name], dtype))
    return columns


def _flow(name: str, flow: Mapping[str, Collection]) -> pa.Array:
    rows, schema = flow[name], STORED[name] | LABELS
    columns = {k: _array(v, schema.get(k, v.dtype.type)) for k, v in rows.columns.items()}
    if name == "candidates":
        columns["cluster_ids"] = _clusters_behind(rows, flow["clusters"])
    structs = _structs(rows.offsets, columns)
    return structs.flatten() if name in SINGLE else structs


def _clusters_behind(candidates: Collection, clusters: Collection) -> pa.Array:
    owned = np.flatnonzero(clusters["candidate"] >= 0)
    owner = (candidates.offsets[clusters.group] + clusters["candidate"])[owned]
    ids = clusters["cluster_id"][owned[np.argsort(owner, kind="stable")]]
    return _lists(offsets_of(np.bincount(owner, minlength=len(candidates))), _array(ids, np.int64))


def _unknown(
    events: Events, origin: StoredEvents | None, name: str, key: str
) -> dict[str, pa.Array]:
    """Unknown columns follow their rows by id, since the stages reorder them."""
    if origin is None or name not in origin.unknown or not origin.unknown[name].num_columns:
        return {}
    now, before = getattr(events, name), getattr(origin, name)
    table = origin.unknown[name].take(find_rows(now.group, now[key], before.group, before[key]))
    return {column: table[column].combine_chunks() for column in table.column_names}


def _array(values: Array, dtype: type, valid: Array | None = None) -> pa.Array:
    values = np.ascontiguousarray(values, dtype)
    if valid is None:
        return pa.array(values)
    # `pa.array(mask=...)` sets the bits one by one, at several times the cost.
    buffers = [pa.py_buffer(np.packbits(valid, bitorder="little")), pa.py_buffer(values)]
    return pa.Array.from_buffers(pa.from_numpy_dtype(dtype), len(values), buffers)


def _lists(offsets: Array, items: pa.Array) -> pa.Array:
    return pa.ListArray.from_arrays(pa.array(offsets, pa.int32()), items)


def _structs(offsets: Array, columns: Mapping[str, pa.Array]) -> pa.Array:
    return _lists(offsets, pa.StructArray.from_arrays(list(columns.values()), list(columns)))
