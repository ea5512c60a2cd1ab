"""Hits and particles from a file's rows, checked against the detector."""

from collections.abc import Iterable

import numpy as np
import pyarrow as pa

from hitweave.detectors.detector import Detector
from hitweave.errors import InputError
from hitweave.events.collection import Array, Collection, offsets_of
from hitweave.events.indexing import pick
from hitweave.events.schema import (
    CDC,
    MEASUREMENTS,
    OPTIONAL,
    PARENTS,
    PARTICLES,
    POINT_COLUMNS,
    STRIP_COLUMNS,
    SUBDETECTORS,
    SVD,
    WIRE_COLUMNS,
)
from hitweave.events.spirals import particle_schema
from hitweave.formats.parts import KINEMATICS
from hitweave.formats.points import has_plain_points, read_points, takes_points
from hitweave.formats.rows import Rows, find_rows, order_by_id
from hitweave.formats.stored import unknown_columns

# In one event. Finding needs 7 kB a wire hit, and time as the square of a sensor's points.
MAX_HITS, MAX_WIRE_HITS, MAX_STRIP_POINTS = 200_000, 20_000, 40_000
_MOST_CHARGE = 2000.0  # thousands of electrons: 80 times what a fast particle leaves
_LATEST, _LATEST_DRIFTS = 1022.0, 1.5  # ns, and longest drift times: few wires fire after both
SENSOR_MARGIN = 5.0  # mm: room for misalignment, but not for centimetres or another sensor


def measured_by(subdetector: Array) -> dict[str, Array]:
    """Which hits have each of the measurements that not all have."""
    return {
        **dict.fromkeys(WIRE_COLUMNS, subdetector == CDC),
        **dict.fromkeys(POINT_COLUMNS, subdetector != CDC),
        **dict.fromkeys(STRIP_COLUMNS, subdetector == SVD),
    }


def read_hits(rows: Rows, detector: Detector | None, t0: Array | None = None) -> Collection:
    """`t0` has the time of each event."""
    if detector is None or takes_points(detector):
        return read_points(rows, detector)
    if has_plain_points(rows):
        raise InputError(
            f"{rows.path} holds space points, which the detector '{detector.name}' does not"
            " measure, so give their field with --field TESLA (0 for none), their detector with"
            " -d, or a model trained on it with --model."
        )
    hits = _read_wires_and_strips(rows, detector)
    _check_units(rows, hits, detector, np.zeros(len(rows)) if t0 is None else t0[rows.group])
    return hits


def unread_columns(
    rows: Rows, hits: Collection, detector: Detector | None, also_read: Iterable[str] = ()
) -> pa.Table:
    """The columns whose values `hits` does not hold, even if it has one of the same name."""
    read = {*hits.columns, *also_read} - {"track_id"}
    if takes_points(detector):
        read -= {"subdetector"} if detector and detector.reduced else {"subdetector", "layer"}
    else:
        kinds = {"wire": [*WIRE_COLUMNS], "sensor": [*POINT_COLUMNS], "cluster_u": [*STRIP_COLUMNS]}
        read -= {name for key, names in kinds.items() if key not in rows for name in names}
    return unknown_columns(rows.table, {rows.spelling.get(name, name) for name in read})


def _read_wires_and_strips(rows: Rows, detector: Detector) -> Collection:
    columns = {"hit_id": rows.ids("hit_id"), "subdetector": _subdetector(rows)}
    used = measured_by(columns["subdetector"])
    _check_count(rows, used["wire"], MAX_WIRE_HITS, "wire hits")
    _check_count(rows, used["cluster_u"], MAX_STRIP_POINTS, "strip points")
    used |= {name: _in_events_with(rows, name, used[name]) for name in OPTIONAL}
    for name, dtype in MEASUREMENTS.items():
        if name not in columns:
            columns[name] = rows.numbers(name, dtype, used.get(name))
    for name in ("adc", "tot", "cluster_u", "cluster_v"):
        rows.refuse(used[name] & (columns[name] < 0), name, "has {}, which is negative")
    if "particle_id" in rows:
        columns["particle_id"] = rows.numbers("particle_id", np.int64)
    hits = Collection(rows.offsets, columns)
    _check_wires(rows, hits, detector)
    _check_points(rows, hits, detector)
    return hits


def read_particles(rows: Rows) -> Collection:
    """In order of id. Without `pdg` the kind is 0, unknown; without `primary` all are."""
    schema = {k: dtype for k, dtype in particle_schema(rows).items() if k not in PARENTS}
    columns = {
        "particle_id": rows.ids("particle_id"),
        "pdg": rows.numbers("pdg", np.int64) if "pdg" in rows else np.zeros(len(rows), np.int64),
        "primary": rows.flags("primary") if "primary" in rows else np.ones(len(rows), bool),
    }
    columns |= {k: rows.numbers(k, dtype) for k, dtype in schema.items() if k not in columns}
    order = order_by_id(rows.group, columns["particle_id"])
    columns = {name: columns[name] for name in schema}
    if "pdg" in columns:
        columns |= _parents(rows, columns["particle_id"], columns["pdg"])
    return Collection(rows.offsets, {name: values[order] for name, values in columns.items()})


def _parents(rows: Rows, particle_id: Array, pdg: Array) -> dict[str, Array]:
    """An empty cell is no parent. Without `parent_pdg`, a listed parent gives its own."""
    parents = {}
    for name in parent_columns(rows.table.schema):
        if name in rows:
            given = rows.parse(name)[1]
            parents[name] = np.where(given, rows.numbers(name, np.int64, given), 0)
        else:
            listed = find_rows(rows.group, parents["parent_id"], rows.group, particle_id)
            parents[name] = pick(pdg, listed, 0)
    return parents


def parent_columns(schema: pa.Schema) -> dict[str, type]:
    """Those that particles get from such a table. Lists of parents are carried along unread."""
    given = {field.name: field.type for field in schema if field.name in PARENTS}
    if any(map(pa.types.is_nested, given.values())):
        return {}
    return {k: dtype for k, dtype in PARENTS.items() if k in given or "parent_id" in given}


def unread_of_particles(rows: Rows, read: Iterable[str]) -> pa.Table:
    """The other columns, in the order of `read_particles`."""
    others = unknown_columns(rows.table, {*read})
    if not others.num_columns:
        return pa.table({})
    return others.take(order_by_id(rows.group, rows.numbers("particle_id", np.int64)))


def particles_on_hits(rows: Rows, hits: Collection) -> Collection | None:
    """For tables in which every hit repeats its particle's truth, without its kind or parent."""
    if "particle_id" not in hits or not any(name in rows for name in KINEMATICS):
        return None
    particle_id, signal = hits["particle_id"], hits["particle_id"] > 0
    offsets, first = first_hits(rows, particle_id)
    columns = {name: rows.numbers(name, np.float64, signal)[first] for name in KINEMATICS}
    columns["particle_id"] = particle_id[first]
    columns["pdg"], columns["primary"] = np.zeros(len(first), np.int64), np.ones(len(first), bool)
    return Collection(offsets, {name: columns[name] for name in PARTICLES})


def first_hits(rows: Rows, particle_id: Array) -> tuple[Array, Array]:
    """The offsets of the particles that hits name, by rising id, and the first row of each."""
    order = order_by_id(rows.group, particle_id)
    is_new = np.diff(particle_id[order], prepend=0) | np.diff(rows.group[order], prepend=-1) != 0
    first = np.minimum.reduceat(order, np.flatnonzero(is_new))
    first = first[particle_id[first] > 0]
    return offsets_of(np.bincount(rows.group[first], minlength=len(rows.event_id))), first


def _subdetector(rows: Rows) -> Array:
    if "subdetector" in rows:
        return rows.choices("subdetector", {name: i for i, name in enumerate(SUBDETECTORS)})
    if "wire" in rows and "sensor" in rows:
        rows.refuse(np.ones(len(rows), bool), "subdetector", "is missing")
    return np.full(len(rows), CDC if "wire" in rows or "tdc" in rows else SVD, np.int8)


def _check_count(rows: Rows, counted: Array, limit: int, what: str) -> None:
    counts = np.bincount(rows.group[counted], minlength=len(rows.event_id))
    if counts.max(initial=0) > limit:
        problem = f"has more {what} than the limit of {limit:,}"
        rows.refuse(counts[rows.group] > limit, "hit_id", problem)


def _in_events_with(rows: Rows, name: str, used: Array) -> Array:
    """Those of the `used` hits whose event has this optional measurement. A count of -1 is none."""
    if name not in rows or not used.any():
        return np.zeros(len(rows), bool)
    values, given = rows.parse(name)
    given = used & given & (values != -1) if name in WIRE_COLUMNS else used & given
    if np.array_equal(given, used):
        return used
    has_it = np.zeros(len(rows.event_id), bool)
    has_it[rows.group[given]] = True
    return used & has_it[rows.group]


def _check_wires(rows: Rows, hits: Collection, detector: Detector) -> None:
    on_wire, layer, wire = hits["subdetector"] == CDC, hits["layer"], hits["wire"]
    no_layer = (layer < 0) | (layer >= len(detector.wire_layers))
    rows.refuse(on_wire & no_layer, "layer", "has {}, which is no wire layer of the detector")
    n_wires = np.append(detector.wire_layers["n_wires"], 0).take(layer, mode="clip")
    no_wire = (wire < 0) | (wire >= n_wires)
    problem = "has {}, a wire that does not exist in its layer (wires count from 0)"
    rows.refuse(on_wire & no_wire, "wire", problem)


def _check_units(rows: Rows, hits: Collection, detector: Detector, t0: Array) -> None:
    """In another unit, times and charges would look like background, and give no track."""
    on_wire, on_strip = hits["subdetector"] == CDC, hits["subdetector"] == SVD
    limit = max(_LATEST, _LATEST_DRIFTS * detector.calibration.drift_times[-1])
    late = np.abs(detector.wire_time(hits["tdc"], t0)) > limit
    problem = (
        f"has {{}}, which puts it and most other wires over {limit / 1e3:.2g} us from the collision"
    )
    rows.refuse_if_usual(late, on_wire, "tdc", f"{problem} (tdc is in counts, and t0 in ns)")
    for name in ("charge_u", "charge_v"):
        problem = "has {}, but charges are in thousands of electrons"
        rows.refuse_if_usual(hits[name] > _MOST_CHARGE, on_strip, name, problem)


def _check_points(rows: Rows, hits: Collection, detector: Detector) -> None:
    at = np.flatnonzero(hits["subdetector"] != CDC)
    names = ("subdetector", "layer", "ladder", "sensor")
    points = Collection(np.array([0, len(at)]), {name: hits[name][at] for name in names})

    def refuse(bad: Array, name: str, problem: str) -> None:
        if bad.any():
            rows.refuse(np.arange(len(rows)) == at[bad.argmax()], name, problem)

    sensors, index = detector.sensors, detector.sensor_index(points)
    if (index < 0).any():
        first, matching = (index < 0).argmax(), np.ones(len(sensors), bool)
        for name in names:
            matching &= sensors[name] == points[name][first]
            if not matching.any():
                refuse(index < 0, name, f"has {{}}, a {name} that does not exist in the detector")

    offset = [hits[name][at] - sensors["centre"][:, i].take(index) for i, name in enumerate("xyz")]
    width = np.maximum(sensors["width"], sensors["forward_width"])
    for axis, size in (("normal", sensors["thickness"]), ("u", width), ("v", sensors["length"])):
        along = sum(offset[i] * sensors[axis][:, i].take(index) for i in range(3))
        far = np.abs(along) > (size / 2 + SENSOR_MARGIN).take(index)
        if far.any():
            row = far.argmax()
            parts = [abs(offset[i][row] * sensors[axis][index[row], i]) for i in range(3)]
            problem = "has {}, which puts the point far from its sensor (lengths are in mm)"
            refuse(far, "xyz"[int(np.argmax(parts))], problem)
