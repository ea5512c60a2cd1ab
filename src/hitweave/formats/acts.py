"""The CSV files that ACTS writes. Its measurements are our hits; its own `hits` are truth."""

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path

import numpy as np
import pyarrow as pa

from hitweave.detectors.detector import Detector
from hitweave.events.collection import Array, Collection
from hitweave.formats.acts_surfaces import LOCAL, as_measurement_table
from hitweave.formats.hits import read_hits, read_particles
from hitweave.formats.parts import KINEMATICS, POINTS, read_part, with_sizes, with_truth
from hitweave.formats.rows import Rows
from hitweave.formats.text import column_names, read_text

_SPELLING = {
    "hit_id": "measurement_id",
    "crossing": "hit_id",
    **{axis: f"global_{axis}" for axis in "xyz"},
    **{"ch0": "channel0", "ch1": "channel1", "charge": "q", "pdg": "particle_type"},
}
_MAP = "measurement-simhit-map"
_PARTICLE_FILES = ("particles_simulated", "particles_initial", "particles", "particles_selected")
_MEASURED = ("local0", "local1", "phi", "theta", "time")
_STANDARD = {
    *("measurement_id", "geometry_id", "local_key", "global_x", "global_y", "global_z"),
    *(start + name for name in _MEASURED for start in ("", "var_")),
}
# The five numbers of a barcode, and the bits that each gets in an id. The sign's bit stays clear.
_BITS = {"pv": 11, "sv": 12, "part": 16, "gen": 8, "subpart": 16}
_BARCODE = {f"particle_id_{part}": np.int64 for part in _BITS}
_WHOLE_BARCODE = {"particle_id": np.int64}  # before version 44, with the same bits
_GENERATION = (1 << _BITS["gen"]) - 1 << _BITS["subpart"]


def is_acts_truth(path: Path) -> bool:
    """ACTS and TrackML both have a `-hits` file."""
    return "geometry_id" in (names := column_names(path, ["hit_id", "tx"])) and "tx" in names


def own_columns(path: Path) -> pa.Table:
    """Those that a user has added to a `-measurements` file."""
    return read_text(path, "measurement_id", _STANDARD)


def read_acts_event(
    files: Mapping[str, Path], event_id: int, detector: Detector | None
) -> tuple[Collection, Collection | None]:
    measured = read_part(files["measurements"], event_id, POINTS | LOCAL, _SPELLING)
    has_modules = detector is not None and detector.modules_file is not None
    hits = read_hits(as_measurement_table(measured, has_modules), detector)
    if "cells" in files:
        # Early versions call a cell's measurement its hit.
        is_early = "hit_id" in column_names(files["cells"], ["channel0"])
        spelling = _SPELLING | {"hit_id": "hit_id"} if is_early else _SPELLING
        hits = with_sizes(hits, files["cells"], event_id, spelling)
    if _MAP in files and "hits" in files:
        hits = _with_labels(hits, files, event_id)
    path = next((files[name] for name in _PARTICLE_FILES if name in files), None)
    if path is None:
        return hits, None
    rows = read_part(path, event_id, {**_barcode(path), "pdg": np.int64, **KINEMATICS}, _SPELLING)
    if "particle_id" not in rows:
        ids = pa.array(_particle_ids(rows))
        rows = replace(rows, table=rows.table.append_column("particle_id", ids))
    particles = read_particles(rows)
    return hits, particles.with_columns(primary=particles["particle_id"] & _GENERATION == 0)


def _barcode(path: Path) -> Mapping[str, type]:
    """The columns that name a particle in this file."""
    return _WHOLE_BARCODE if "particle_id" in column_names(path, ["particle_id"]) else _BARCODE


def _with_labels(hits: Collection, files: Mapping[str, Path], event_id: int) -> Collection:
    """A measurement of several crossings is the first one's; one of none is noise."""
    particle_id = _particle_ids(read_part(files["hits"], event_id, _barcode(files["hits"]), {}))
    rows = read_part(files[_MAP], event_id, {"hit_id": np.int64, "crossing": np.int64}, _SPELLING)
    ids, crossing = rows.numbers("hit_id", np.int64), rows.numbers("crossing", np.int64)
    stray = (crossing < 0) | (crossing >= len(particle_id))
    rows.refuse(stray, "crossing", "has {}, which is no row of the event's hits file")
    order = np.lexsort([crossing, ids])
    first = order[np.unique(ids[order], return_index=True)[1]]
    rows = replace(rows, table=rows.table.take(first), offsets=np.array([0, len(first)]))
    hits = with_truth(hits, rows, ids[first], {"particle_id": particle_id[crossing[first]]})
    return hits.with_columns(particle_id=hits["particle_id"].clip(min=0))


def _particle_ids(rows: Rows) -> Array:
    if "particle_id" in rows:
        return rows.numbers("particle_id", np.int64)
    ids = np.zeros(len(rows), np.int64)
    for name, bits in zip(_BARCODE, _BITS.values(), strict=True):
        values = rows.numbers(name, np.int64)
        rows.refuse(values >> bits != 0, name, f"has {{}}, which is not from 0 to {2**bits - 1}")
        ids = ids << bits | values
    return ids
