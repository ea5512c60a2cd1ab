"""The CSV of the CAT Finder's authors: wires from Belle II's own simulation, in centimetres."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
import pyarrow as pa

from hitweave.detectors.detector import Detector
from hitweave.events.collection import Array, Collection, offsets_of
from hitweave.events.schema import PARTICLES
from hitweave.formats.flat import event_times, hit_rows
from hitweave.formats.grouping import grouped
from hitweave.formats.hits import read_hits
from hitweave.formats.rows import Rows
from hitweave.formats.selection import Selection
from hitweave.formats.stored import StoredEvents
from hitweave.formats.table import Table

DETECTOR, CALIBRATION = "belle2", "basf2"

_MM_PER_CM = 10.0
_SPELLING = {
    "layer": "cdchit_clayer",
    "particle_id": "objidx",
    **{name: f"cdchit_{name}" for name in ("wire", "tdc", "adc", "tot")},
    **{name: f"cdchit_mc_{name}" for name in ("px", "py", "pz", "charge")},
    **{f"v{axis}": f"cdchit_mc_productionvertex_{axis}" for axis in "xyz"},
}
_KINEMATICS = ("charge", "vx", "vy", "vz", "px", "py", "pz")


def is_cat(table: Table) -> bool:
    return "evt_id" in table and any(name.startswith("cdchit_") for name in table.schema.names)


def read_cat(
    table: Table, detector: Detector, events: Selection, batch_hits: int
) -> Iterator[StoredEvents]:
    with grouped(table, "evt_id") as found:
        for rows in hit_rows(found, events, batch_hits):
            hit_id = pa.array(np.arange(len(rows)) - rows.offsets[rows.group])
            own = rows.table.select([name for name in rows.table.column_names if name != "hit_id"])
            rows = replace(rows, table=own.append_column("hit_id", hit_id), spelling=_SPELLING)
            hits = read_hits(rows, detector)
            has_truth = "particle_id" in hits and any(name in rows for name in _KINEMATICS)
            particles = _particles(rows, hits["particle_id"]) if has_truth else None
            yield StoredEvents(table.path.name, rows.event_id, event_times(rows), hits, particles)


def _particles(rows: Rows, particle_id: Array) -> Collection:
    """Every hit repeats its particle's truth. The file gives neither its kind nor its parent."""
    signal = particle_id != 0
    pairs = np.stack([rows.group[signal], particle_id[signal]], axis=1)
    pairs, first = np.unique(pairs, axis=0, return_index=True)
    first = np.flatnonzero(signal)[first]
    columns = {name: rows.numbers(name, np.float64, signal)[first] for name in _KINEMATICS}
    for name in ("vx", "vy", "vz"):
        columns[name] *= _MM_PER_CM
    columns["particle_id"] = particle_id[first]
    columns["pdg"], columns["primary"] = np.zeros(len(first), np.int64), np.ones(len(first), bool)
    offsets = offsets_of(np.bincount(pairs[:, 0], minlength=len(rows.event_id)))
    return Collection(offsets, {name: columns[name] for name in PARTICLES})
