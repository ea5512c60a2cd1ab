"""REDVID's CSV: a row for each hit, in cylindrical coordinates, with its track's truth."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from hitweave.detectors.detector import Detector
from hitweave.detectors.reduced import LINEAR, SUB_DETECTORS, Reduced
from hitweave.detectors.requirements import reduced_of
from hitweave.events.collection import Array, Collection, offsets_of
from hitweave.events.spirals import COEFFS, CONSTS
from hitweave.formats.atomic import atomic_output
from hitweave.formats.grouping import grouped
from hitweave.formats.hits import first_hits
from hitweave.formats.points import coordinate, point_columns
from hitweave.formats.reduced_geometry_check import check_reduced, check_track_type
from hitweave.formats.rows import Rows, find_rows
from hitweave.formats.selection import Selection, hit_limit
from hitweave.formats.stored import StoredEvents, unknown_columns
from hitweave.formats.table import Table
from hitweave.formats.text import open_bytes

DETECTOR, DELIMITER = "redvid", ";"

_POSITION = ("hit_r", "hit_theta", "hit_z")
_REQUIRED = ("event_id", "sub_detector_id", "sub_detector_type", "hit_id", *_POSITION)
_LINE = ("r_0", "theta_0", "z_0", "r_d", "theta_d", "z_d")
_KNOWN = {*_REQUIRED, *_LINE, *CONSTS, *COEFFS, "track_id"}
_MOST_RADIANS = 45.0  # a helix whose angle is not wrapped turns less than this
_DECIMALS = 6  # as REDVID writes them
_TYPES = {name.replace("_", gap): k for k, name in enumerate(SUB_DETECTORS) for gap in "_-"}


def is_redvid(table: Table) -> bool:
    return "x" not in table and any(name in table for name in ("hit_r", "hit_theta"))


def read_redvid(
    table: Table, detector: Detector | None, events: Selection, batch_hits: int
) -> Iterator[StoredEvents]:
    table.require(*_REQUIRED)
    refusal = f"{table.path} holds REDVID's hits, which need a reduced detector such as -d redvid."
    reduced = reduced_of(detector, refusal)
    assert detector is not None
    if "track_type" in table:  # nothing needs it, and text is slow to read
        table = replace(table, schema=table.schema.remove(table.schema.names.index("track_type")))
    with grouped(table, "event_id", hit_limit(detector)) as found:
        for rows in found.rows(batch_hits, events):
            r, theta, z = (coordinate(rows, name) for name in _POSITION)
            in_degrees = (np.abs(theta) > _MOST_RADIANS) & (np.abs(theta).max() <= 361)
            problem = "has {}, but angles are in radians"
            rows.refuse_if_usual(in_degrees, theta != 0, "hit_theta", problem)
            columns = point_columns(rows, r * np.cos(theta), r * np.sin(theta), z)
            columns["layer"] = _layers(rows, reduced, detector.name)
            if "track_id" in rows:
                track_id = rows.numbers("track_id", np.int64)
                rows.refuse(track_id == np.iinfo(np.int64).max, "track_id", "has {}, too large")
                columns["particle_id"] = np.maximum(track_id, -1) + 1
            hits = Collection(rows.offsets, columns)
            check_reduced(replace(rows, spelling={"x": "hit_r", "z": "hit_z"}), hits, detector)
            check_track_type(rows, hits, detector)
            yield StoredEvents(
                source=table.path.name,
                event_id=rows.event_id,
                t0=np.zeros(len(rows.event_id)),
                hits=hits,
                particles=_particles(rows, hits),
                unknown={"hits": unknown_columns(rows.table, _KNOWN)},
            )


def _layers(rows: Rows, reduced: Reduced, name: str) -> Array:
    kind = rows.choices("sub_detector_type", _TYPES)
    number = rows.numbers("sub_detector_id", np.int64)
    kinds = [_TYPES[shell.sub_detector] for shell in reduced.shells]
    counts = np.bincount(kinds, minlength=len(SUB_DETECTORS))
    lacking = f"has {{}}, which the detector '{name}' does not have"
    rows.refuse(counts[kind] == 0, "sub_detector_type", lacking)
    rows.refuse((number < 0) | (number >= counts[kind]), "sub_detector_id", lacking)
    return (offsets_of(counts)[kind] + number).astype(np.int32)


def _particles(rows: Rows, hits: Collection) -> Collection | None:
    """Every hit repeats the parameters of its track."""
    helical = (*CONSTS, *COEFFS)
    names = next((names for names in (helical, _LINE) if all(k in rows for k in names)), None)
    if names is None or "particle_id" not in hits:
        return None
    offsets, first = first_hits(rows, particle_id := hits["particle_id"])
    own = replace(rows, table=rows.table.select(names).take(first), offsets=offsets)
    values = [own.numbers(name, np.float64) for name in names]
    if names == _LINE:  # its azimuth is theta_0 + theta_d all along
        values[1], values[4] = values[1] + values[4], np.zeros(len(first))
    truth = dict(zip(helical, values, strict=True))
    return Collection(own.offsets, {"particle_id": particle_id[first], **truth})


def write_redvid(reduced: Reduced, path: Path, tables: Iterable[pa.Table], *_: Any) -> None:
    """Simulated events, as `to_arrow` gives them. Noise is on track -1, which has no parameters."""
    with atomic_output(path, ()) as partial, open_bytes(partial, "wb") as stream:
        options = pyarrow.csv.WriteOptions(
            include_header=False, delimiter=DELIMITER, quoting_style="none"
        )
        for number, table in enumerate(tables):
            flat = _flat(table, reduced)
            if number == 0:  # pyarrow 18 would quote the names
                stream.write(f"{DELIMITER.join(flat.column_names)}\n".encode())
            pyarrow.csv.write_csv(flat, stream, options)


def _flat(table: pa.Table, reduced: Reduced) -> pa.Table:
    (event, hits), (particle_event, particles) = (_items(table, k) for k in ("hits", "particles"))
    own = find_rows(event, hits["particle_id"], particle_event, particles["particle_id"])
    names, values = (*CONSTS, *COEFFS), [particles[k].round(_DECIMALS) for k in (*CONSTS, *COEFFS)]
    if reduced.track_type == LINEAR:
        names, values[1], values[4] = _LINE, values[4], values[1]
    shells, layer, row = reduced.shells, hits["layer"], pa.array(own, mask=own < 0)
    columns = {
        "event_id": table["event_id"].take(event),
        "sub_detector_id": pa.array([shell.number for shell in shells]).take(layer),
        "sub_detector_type": pa.array([shell.sub_detector for shell in shells]).take(layer),
        "track_id": hits["particle_id"] - 1,
        "track_type": pa.repeat(reduced.track_type, len(event)),
        **{name: pa.array(column).take(row) for name, column in zip(names, values, strict=True)},
        "hit_id": hits["hit_id"],
        "hit_r": np.hypot(hits["x"], hits["y"]).round(_DECIMALS),
        "hit_theta": (np.arctan2(hits["y"], hits["x"]) % (2 * np.pi)).round(_DECIMALS),
        "hit_z": hits["z"].round(_DECIMALS),
    }
    return pa.table(columns)


def _items(table: pa.Table, name: str) -> tuple[Array, dict[str, Array]]:
    """The row of each item in a column of lists of structs, and the items' fields."""
    lists = table[name].combine_chunks()
    items = lists.flatten()
    fields = {field.name: np.asarray(items.field(field.name)) for field in items.type}
    return pc.list_parent_indices(lists).to_numpy(), fields
