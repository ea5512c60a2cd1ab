"""The TrackML challenge's files, and the reduced tables that were made from them."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from pathlib import Path

import numpy as np
import pyarrow as pa

from hitweave.detectors.detector import Detector
from hitweave.errors import InputError
from hitweave.events.collection import Collection
from hitweave.formats.flat import read_numbered
from hitweave.formats.hits import read_hits, read_particles
from hitweave.formats.parts import KINEMATICS, POINTS, read_part, with_sizes, with_truth
from hitweave.formats.points import has_plain_points, read_truth
from hitweave.formats.selection import Selection
from hitweave.formats.stored import StoredEvents
from hitweave.formats.table import Table
from hitweave.formats.text import read_text

DETECTOR = "trackml"

_SPELLING = {"charge": "q", "pdg": "particle_type"}
_TRUTH = {"hit_id": np.int64, "particle_id": np.int64, "weight": np.float64}
_PARTICLES = {"particle_id": np.int64, "pdg": np.int64, **KINEMATICS}
_GENERATION = 0xFFF << 24  # the bits of a particle's id that count its ancestors


def own_columns(path: Path) -> pa.Table:
    """Those that a user has added to a `-hits` file."""
    return read_text(path, "hit_id", {*POINTS, "volume_id", "layer_id", "module_id"})


def read_trackml_event(
    files: Mapping[str, Path], event_id: int, detector: Detector | None
) -> tuple[Collection, Collection | None]:
    hits = read_hits(read_part(files["hits"], event_id, POINTS, {}), detector)
    if "cells" in files:
        hits = with_sizes(hits, files["cells"], event_id, {})
    if path := files.get("truth") or files.get("labels"):
        rows = read_part(path, event_id, _TRUTH, {})
        rows.require("particle_id")
        hits = with_truth(hits, rows, rows.ids("hit_id"), read_truth(rows))
        if "truth" in files and len(rows) < len(hits):
            raise InputError(
                f"{path} has {len(rows):,} rows for {len(hits):,} hits, so it may have been cut"
                " short; the truth of only some hits belongs in a -labels file."
            )
    if "particles" not in files:
        return hits, None
    rows = read_part(files["particles"], event_id, _PARTICLES, _SPELLING)
    return hits, _with_primary(read_particles(rows))


def is_reduced(table: Table) -> bool:
    has_marks = "volume_id" in table or "q" in table
    return has_marks and "hit_id" not in table and has_plain_points(table)


def read_reduced(
    table: Table, detector: Detector | None, events: Selection, batch_hits: int
) -> Iterator[StoredEvents]:
    for batch in read_numbered(table, "event_id", _SPELLING, detector, events, batch_hits):
        own = batch.particles
        yield replace(batch, particles=None if own is None else _with_primary(own))


def _with_primary(particles: Collection) -> Collection:
    return particles.with_columns(primary=particles["particle_id"] & _GENERATION == 0)
