"""Complete events for EDM4hep, whose hits and tracks have to stand without a description."""

import sys
from dataclasses import replace
from functools import partial

import numpy as np
import pyarrow as pa

from hitweave.detectors.alignment import aligned
from hitweave.detectors.detector import Detector
from hitweave.errors import InputError
from hitweave.events.collection import Array, Collection
from hitweave.events.events import Events
from hitweave.events.schema import STRIP, WIRE
from hitweave.fitting.measurements import measurements_of
from hitweave.fitting.medium import field_frame
from hitweave.formats.edm4hep.export import collections_of
from hitweave.formats.edm4hep.rntuple import Objects
from hitweave.formats.edm4hep.write import Export
from hitweave.formats.event_file import file_metadata, read_event_file
from hitweave.formats.rows import find_rows
from hitweave.formats.table import memory_table
from hitweave.pipeline.analysis import with_missing_perigees


def export_for(detector: Detector) -> Export:
    if detector.reduced or not np.allclose(field_frame(detector), np.eye(3)):
        raise InputError(
            f"EDM4hep describes tracks that leave the z axis in a field along it, and those of"
            f" '{detector.name}' do not, so name the output .parquet or plain .root."
        )
    return Export(partial(_collections, detector), float(detector.field[2]))


def _collections(detector: Detector, table: pa.Table) -> dict[str, Objects]:
    stamped = memory_table(table.replace_schema_metadata(file_metadata({})))
    if not (batches := [*read_event_file(stamped, detector, None, sys.maxsize // 2)]):
        return {}
    events = with_missing_perigees(Events.concatenate(batches), detector)
    return collections_of(events, _shapes(events, detector), float(detector.field[2]))


def _shapes(events: Events, detector: Detector) -> Collection:
    """Each hit as the fit sees it. A strip or a wire lies at its middle."""
    hits = aligned(events.hits, detector)
    own = measurements_of(replace(events, hits=hits), detector)
    on_wire, is_line = own["on_wire"], own["n_rows"] == 1
    along = np.where(on_wire[:, None], own["u"], own["v"])
    stretch = np.linalg.norm(along, axis=1)  # a described wire's `u` has a z of 1
    middle, length = (own["z_high"] + own["z_low"]) / 2, (own["z_high"] - own["z_low"]) * stretch
    distance, sigma_u = _drift(events, own, detector)
    is_known = own["n_rows"] > 0
    element = hits["module"] if "module" in hits else own["element"]
    return hits.only(("layer", "time", "energy")).with_columns(
        kind=np.select([on_wire, is_line], [WIRE, STRIP]),
        element=np.where(on_wire, hits.columns.get("wire", element), element),
        position=own["origin"] + (is_line * middle)[:, None] * along,
        u=np.where(is_known[:, None], own["u"], np.nan),
        v=np.where(is_known[:, None], along, np.nan),
        sigma_u=np.where(is_known, sigma_u, np.nan),
        sigma_v=np.select([is_line, is_known], [length / np.sqrt(12), own["sigma_v"]], np.nan),
        drift_distance=distance,
    )


def _drift(events: Events, measurements: Array, detector: Detector) -> tuple[Array, Array]:
    """Each wire's distance, and each hit's error. Only a track gives the time of flight."""
    hits, time = events.hits, measurements["time"].copy()
    if events.tracks is not None and (listed := events.track_hits) is not None:
        event = events.tracks.group[listed.group]
        rows = find_rows(event, listed["hit_id"], hits.group, hits["hit_id"])
        timed = np.isfinite(listed["drift_time"])
        time[rows[timed]] = listed["drift_time"][timed]
    distance, sigma = measurements["radius"].copy(), measurements["sigma_u"].copy()
    for number, relation in enumerate(detector.calibration.drift):
        own = (measurements["superlayer"] >= 0) & (measurements["relation"] == number)
        distance[own] = np.interp(time[own], relation.time, relation.distance)
        sigma[own] = np.interp(time[own], relation.time, relation.resolution)
    return distance, sigma
