"""A row for each track, hit, vertex and so on, from the table of an event file.

Nothing here lists a collection's columns, so whatever an event file gains appears by itself.
"""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from hitweave.errors import InputError
from hitweave.events.collection import Array
from hitweave.events.hypotheses import LIKELIEST
from hitweave.events.indexing import first_of_each, pick
from hitweave.formats.arrow import beside
from hitweave.formats.nested import flat_fields, is_list, lengths_of
from hitweave.formats.rows import find_rows

EVENTS = "events"
_KEYS = ("source", "event_id")
_IDENTITY = ("pdg", "parent_id", "parent_pdg")  # what a hit is told of its particle
_MOMENTA = (f"{LIKELIEST}_perigee_p", "perigee_p", "p")  # the first that a table has counts
_VERTEX = ("vx", "vy", "vz")


class _Flat(NamedTuple):
    event: Array  # each row's, as a row of the event file
    columns: dict[str, pa.Array]

    def numbers(self, name: str) -> Array:
        return np.asarray(self.columns[name].to_numpy(zero_copy_only=False))

    def has(self, *names: str) -> bool:
        return all(name in self.columns for name in names)

    def rows_of(self, key: str, event: Array, ids: Array) -> Array:
        return find_rows(event, ids, self.event, self.numbers(key))

    def gaining(self, columns: dict[str, pa.Array | Array]) -> "_Flat":
        """An input's own column of such a name, perhaps from an earlier table, gets a prefix."""
        new = {k: pa.array(values) for k, values in columns.items()}
        kept = {k: column for k, column in self.columns.items() if k not in new}
        theirs = {k: column for k, column in self.columns.items() if k in new}
        return self._replace(columns=beside(kept | new, theirs))


def needed_for(name: str, available: Iterable[str]) -> list[str]:
    """The columns of an event file that a table is made from. Its hits are most of a file."""
    return [k for k in available if k != "hits" or name in ("hits", "particles", EVENTS)]


def flat_table(events: pa.Table, name: str) -> pa.Table:
    """One collection with the keys of its events, and with the truth that its rows match."""
    if name == EVENTS:
        return _events(events)
    if name not in (collections := _collections(events.schema)):
        names = ", ".join(dict.fromkeys([EVENTS, "hits", *collections]))
        raise InputError(f"These events have no table '{name}', but they have: {names}.")
    rows = _with_truth(name, _rows(events, name), events)
    keys = {key: events[key].take(rows.event) for key in _KEYS}
    return pa.table(beside(keys, rows.columns))


def _collections(schema: pa.Schema) -> list[str]:
    items = {f.name: f.type.value_type if is_list(f.type) else f.type for f in schema}
    return [name for name, kind in items.items() if pa.types.is_struct(kind)]


def _events(events: pa.Table) -> pa.Table:
    columns, collections = {}, _collections(events.schema)
    for name in events.schema.names:
        if name not in collections:
            columns[name] = events[name]
        elif is_list(events[name].type):
            columns[f"n_{name}"] = lengths_of(events[name].combine_chunks())
    return pa.table(columns)


def _rows(events: pa.Table, name: str) -> _Flat:
    """With a count of each list of ids, the usual kinematics, and a number if it has no id."""
    column = events[name].combine_chunks()
    if not is_list(column.type):
        return _Flat(np.arange(len(column)), flat_fields(column))
    event = np.arange(len(column)).repeat(lengths_of(column))
    rows = _Flat(event, flat_fields(column.flatten()))
    if name == "hits":
        return rows
    if name not in ("tracks", "particles"):
        number = np.arange(len(event)) - np.searchsorted(event, event)
        rows = rows._replace(columns={"number": pa.array(number)} | rows.columns)
    ids = {k: v for k, v in rows.columns.items() if k.endswith("_id") and is_list(v.type)}
    rows = rows.gaining({f"n_{k.removesuffix('_id')}s": lengths_of(v) for k, v in ids.items()})
    return rows.gaining(_kinematics(rows)) if rows.has("px", "py", "pz") else rows


def _kinematics(rows: _Flat) -> dict[str, Array]:
    """A track's are those of its likeliest fit at the perigee, where it is compared with truth."""
    stem = next(stem for stem in _MOMENTA if rows.has(*(stem + axis for axis in "xyz")))
    px, py, pz = (rows.numbers(stem + axis) for axis in "xyz")
    pt = np.hypot(px, py)
    with np.errstate(divide="ignore", invalid="ignore"):
        eta = np.arcsinh(pz / pt)
    return {"p": np.hypot(pt, pz), "pt": pt, "eta": eta, "phi": np.arctan2(py, px)}


def _with_truth(name: str, rows: _Flat, events: pa.Table) -> _Flat:
    collections = _collections(events.schema)
    if "particles" not in collections:
        return rows
    if name == "particles":
        return _with_reconstruction(rows, events)
    if rows.has("particle_id"):
        particles = _rows(events, "particles")
        names = _IDENTITY if name == "hits" else particles.columns.keys() - {"particle_id"}
        found = particles.rows_of("particle_id", rows.event, rows.numbers("particle_id"))
        truth = {k: v for k, v in particles.columns.items() if k in names}
        return rows.gaining({f"true_{k}": _taken(v, found) for k, v in truth.items()})
    if rows.has("track_id", *"xyz") and is_list(rows.columns["track_id"].type):
        tracks = _with_truth("tracks", _rows(events, "tracks"), events)
        if tracks.has(*(f"true_{k}" for k in _VERTEX)):
            return rows.gaining(_true_vertices(rows, tracks))
    return rows


def _with_reconstruction(particles: _Flat, events: pa.Table) -> _Flat:
    """Each particle's number of hits, and its matched track or -1."""
    n, hits = len(particles.event), _rows(events, "hits")
    if hits.has("particle_id"):
        own = particles.rows_of("particle_id", hits.event, hits.numbers("particle_id"))
        particles = particles.gaining({"n_hits": np.bincount(own[own >= 0], minlength=n)})
    if "tracks" in events.schema.names and (tracks := _rows(events, "tracks")).has("particle_id"):
        track = tracks.rows_of("particle_id", particles.event, particles.numbers("particle_id"))
        particles = particles.gaining({"track_id": pick(tracks.numbers("track_id"), track, -1)})
    return particles


def _true_vertices(vertices: _Flat, tracks: _Flat) -> dict[str, pa.Array | Array]:
    """Where most of each vertex's tracks were truly made, and their parent if all have the same."""
    lists, n = vertices.columns["track_id"], len(vertices.event)
    vertex = np.arange(n).repeat(lengths_of(lists))
    track = tracks.rows_of("track_id", vertices.event[vertex], lists.flatten().to_numpy())
    places = np.stack([pick(tracks.numbers(f"true_{k}"), track, np.nan) for k in _VERTEX])
    known = ~np.isnan(places[0])
    vertex, track, places = vertex[known], track[known], places[:, known]
    member, count = _commonest(vertex, n, places)
    truth: dict[str, pa.Array | Array] = {"n_true_tracks": count}
    for axis, values in zip("xyz", places, strict=True):
        truth[f"true_{axis}"] = _taken(pa.array(values), member)
    if tracks.has("true_parent_id", "true_parent_pdg"):
        parent = tracks.columns["true_parent_id"].take(track).to_numpy()
        member, count = _commonest(vertex, n, parent[None])
        shared = (count == lengths_of(lists)) & (pick(parent, member, 0) > 0)
        daughter = np.where(shared, pick(track, member, -1), -1)
        for ours, theirs in (("particle_id", "true_parent_id"), ("true_pdg", "true_parent_pdg")):
            truth[ours] = _taken(tracks.columns[theirs], daughter).fill_null(0)
    return truth


def _commonest(group: Array, n_groups: int, keys: Array) -> tuple[Array, Array]:
    """For each group, a row that has its commonest keys, or -1; and how many rows have them."""
    order = np.lexsort([*keys, group])
    is_new = np.ones(len(order), bool)
    is_new[1:] = (np.diff(group[order]) != 0) | (np.diff(keys[:, order]) != 0).any(axis=0)
    first, count = order[is_new], np.diff(np.flatnonzero(is_new), append=len(order))
    best = first_of_each(group[first], n_groups, -count)
    return pick(first, best, -1), pick(count, best, 0)


def _taken(column: pa.Array, rows: Array) -> pa.Array:
    """Null where a row is -1."""
    return column.take(pa.array(rows, mask=rows < 0))
