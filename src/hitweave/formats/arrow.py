"""Events as an Arrow table in the layout of the event file."""

import numpy as np
import pyarrow as pa

from hitweave.events.collection import Collection
from hitweave.events.events import Events
from hitweave.events.flow import DEPOSIT, LABELS, STORED
from hitweave.events.hit_kinds import is_line
from hitweave.events.schema import (
    FIT_STATUSES,
    HIT_KINDS,
    HITS,
    MEASUREMENTS,
    OPTIONAL,
    OWN_COLUMNS,
    PARTICLES,
    SIZE_COLUMNS,
    STRIP_COLUMNS,
    SUBDETECTORS,
    TRACK_HIT_EXTRAS,
    TRACK_HITS,
    TRACKS,
    TRUE_STATE,
)
from hitweave.events.spirals import particle_schema, track_schemas
from hitweave.formats.collections import collection_columns, further_track_columns
from hitweave.formats.event_file import TRACK_HIT_LISTS
from hitweave.formats.flow_columns import flow_column
from hitweave.formats.hits import measured_by
from hitweave.formats.nested import as_array, as_column, as_lists, as_structs
from hitweave.formats.rows import find_rows
from hitweave.formats.stored import StoredEvents


def to_arrow(events: Events, origin: StoredEvents | None = None) -> pa.Table:
    """A row for each event. `origin` is the same batch as it was read, with its unknown columns."""
    hits = beside(_hits(events.hits), _unknown(events, origin, "hits", "hit_id"))
    columns = {
        "source": pa.repeat(events.source, len(events)),
        "event_id": pa.array(events.event_id, pa.int64()),
        "t0": pa.array(events.t0, pa.float64()),
        "hits": as_structs(events.hits.offsets, hits),
    }
    if (fitted_t0 := events.fitted_t0) is not None:
        columns["fitted_t0"] = as_array(fitted_t0, np.float64, ~np.isnan(fitted_t0))
    if events.tracks is not None and events.track_hits is not None:
        tracks = _tracks(events.tracks, events.track_hits)
        if origin is not None and events.tracks is origin.tracks:  # not made anew
            tracks = beside(tracks, _unknown(events, origin, "tracks", "track_id"))
        columns["tracks"] = as_structs(events.tracks.offsets, tracks)
    if (particles := events.particles) is not None:
        known = {k: as_array(particles[k], t) for k, t in particle_schema(particles).items()}
        others = _unknown(events, origin, "particles", "particle_id")
        columns["particles"] = as_structs(particles.offsets, beside(known, others))
    unknown = {} if origin is None else origin.unknown
    columns |= {k: flow_column(k, events.flow, unknown.get(k)) for k in STORED if k in events.flow}
    columns |= collection_columns(events.flow)
    if "events" in unknown:
        own = unknown["events"]
        columns = beside(columns, {name: own[name] for name in own.column_names})
    return pa.table(columns)


def beside(ours: dict[str, pa.Array], theirs: dict[str, pa.Array]) -> dict[str, pa.Array]:
    """Both sets of columns. An input's column whose name is taken gets a prefix."""
    columns = dict(ours)
    for name, column in theirs.items():
        free = name
        while free in columns or (free != name and free in theirs):
            free = f"input_{free}"
        columns[free] = column
    return columns


def no_events() -> pa.Table:
    """The columns of reconstructed events, with no rows."""
    hits, particles, tracks, track_hits = (
        Collection.empty(0, columns)
        for columns in (HITS, PARTICLES, TRACKS, TRACK_HITS | TRACK_HIT_EXTRAS)
    )
    hits = hits.only(["hit_id", "track_id", *MEASUREMENTS, "particle_id"])
    tracks = tracks.with_columns(covariance=np.zeros((0, 25)))
    return to_arrow(
        Events("", np.zeros(0, np.int64), np.zeros(0), hits, particles, tracks, track_hits)
    )


def _hits(hits: Collection) -> dict[str, pa.Array]:
    used = measured_by(hits["subdetector"]) if "wire" in hits else {}
    used |= {name: hits[name] >= 0 for name in ("adc", "tot", *SIZE_COLUMNS) if name in hits}
    used |= {k: ~np.isnan(hits[k]) for k in OPTIONAL if k in STRIP_COLUMNS and k in hits}
    given = {"track_id": np.full(len(hits), -1), **hits.columns}
    columns = {k: as_array(given[k], t, used.get(k)) for k, t in HITS.items() if k in given}
    for name in (name for name in TRUE_STATE if name in hits):
        columns[name] = as_array(hits[name], np.float64, ~np.isnan(hits[name]))
    columns |= {k: as_array(hits[k], t) for k, t in (DEPOSIT | LABELS).items() if k in hits}
    for name, dtype in OWN_COLUMNS.items():
        if name in hits:
            is_given = ~np.isnan(hits[name]) if dtype is np.float64 else hits[name] != -1
            columns[name] = as_array(hits[name], dtype, is_given)
    if "kind" in hits:
        columns["kind"] = pa.array(HIT_KINDS).take(columns["kind"])
        columns["subdetector"] = as_array(hits["subdetector"], np.int8, ~is_line(hits))
    return columns | {"subdetector": pa.array(SUBDETECTORS).take(columns["subdetector"])}


def _tracks(tracks: Collection, track_hits: Collection) -> dict[str, pa.Array]:
    schema, hit_schema = track_schemas(tracks)
    columns = {name: as_column(tracks[name], dtype) for name, dtype in schema.items()}
    columns |= {
        k: as_column(tracks[k], t) for k, t in further_track_columns(tracks.columns).items()
    }
    columns["status"] = pa.array(FIT_STATUSES).take(columns["status"])
    extras = {name: dtype for name, dtype in TRACK_HIT_EXTRAS.items() if name in track_hits}
    for name, dtype in {**hit_schema, **extras}.items():
        columns[TRACK_HIT_LISTS[name]] = as_lists(
            track_hits.offsets, as_array(track_hits[name], dtype)
        )
    return columns


def _unknown(
    events: Events, origin: StoredEvents | None, name: str, key: str
) -> dict[str, pa.Array]:
    """Unknown columns follow their rows by id, since the stages reorder them."""
    if origin is None or name not in origin.unknown or not origin.unknown[name].num_columns:
        return {}
    now, before = getattr(events, name), getattr(origin, name)
    table = origin.unknown[name].take(find_rows(now.group, now[key], before.group, before[key]))
    return {column: table[column].combine_chunks() for column in table.column_names}
