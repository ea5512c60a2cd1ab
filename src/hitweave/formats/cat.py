"""The CSV of the CAT Finder's authors: wires from Belle II's own simulation, in centimetres."""

from collections.abc import Iterator
from dataclasses import replace

from hitweave.detectors.detector import Detector
from hitweave.formats.flat import read_numbered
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


def is_cat(table: Table) -> bool:
    return "evt_id" in table and any(name.startswith("cdchit_") for name in table.schema.names)


def read_cat(
    table: Table, detector: Detector | None, events: Selection, batch_hits: int
) -> Iterator[StoredEvents]:
    for batch in read_numbered(table, "evt_id", _SPELLING, detector, events, batch_hits):
        if (particles := batch.particles) is not None:
            vertex = {name: particles[name] * _MM_PER_CM for name in ("vx", "vy", "vz")}
            batch = replace(batch, particles=particles.with_columns(**vertex))
        yield batch
