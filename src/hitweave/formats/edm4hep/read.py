"""Read events from an EDM4hep file. An event's id is its entry number."""

import logging
from collections.abc import Iterator
from functools import lru_cache
from pathlib import Path

import numpy as np

from hitweave.detectors.detector import Detector
from hitweave.errors import InputError
from hitweave.events.collection import Array, Collection
from hitweave.events.flow import CELLS, RAW_TRUTH
from hitweave.formats.edm4hep import truth
from hitweave.formats.edm4hep.deposits import TRACKERS, calorimeter_cells, tracker_hits
from hitweave.formats.edm4hep.objects import (
    PANDORA_CLUSTERS,
    PANDORA_PARTICLES,
    TRACKS,
    read_clusters,
    read_helices,
    read_reference,
)
from hitweave.formats.edm4hep.podio import Entries, PodioFile, open_podio
from hitweave.formats.flow_source import (
    FlowSource,
    check_barrel,
    check_field,
    detector_of_barrel,
    flow_detector,
    in_batches,
    runs,
    space_points,
)
from hitweave.formats.selection import Selection, selected
from hitweave.formats.stored import StoredEvents

ROOT_MAGIC = b"root"

_NEEDED = ("ECALBarrel", "ECALEndcap", "HCALBarrel", "HCALEndcap")
_CHUNK = 32  # entries read at once: uproot costs as much for each call as for several events


class Edm4hepSource(FlowSource):
    def read(
        self, detector: Detector | None, events: Selection, batch_hits: int
    ) -> Iterator[StoredEvents]:
        file, detector = open_podio(self.path), flow_detector(self, detector)
        ids, has_truth = np.arange(file.n_entries), _has_truth(file)
        for entries in _chunks(file, ids[selected(ids, events, 0)]):
            yield from in_batches(_events(entries, detector, has_truth), batch_hits)


def edm4hep_source(path: Path) -> Edm4hepSource:
    file = open_podio(path)
    if any(name not in file for name in _NEEDED):
        missing = [name for name in (*_NEEDED, TRACKS, PANDORA_CLUSTERS) if name not in file]
        raise InputError(
            f"{path} lacks the collections {', '.join(missing)}, which particle flow takes from"
            " the full simulation of CLD or CLIC."
        )
    chunks = _chunks(file, np.arange(file.n_entries))
    barrels = (entries.read("ECALBarrel", x="position.x", y="position.y") for entries in chunks)
    radius = next((_radius(cells) for cells in barrels if len(cells)), None)
    detector = None if radius is None else detector_of_barrel(radius)
    return Edm4hepSource.of(path, detector, file.n_entries)


def _radius(cells: Collection) -> Array:
    return np.asarray(np.hypot(cells["x"], cells["y"]))


def _chunks(file: PodioFile, wanted: Array) -> Iterator[Entries]:
    return (Entries(file, start, stop) for start, stop in runs(wanted, _CHUNK))


def _has_truth(file: PodioFile) -> bool:
    if truth.SIMULATED not in file or truth.CELL_LINKS not in file:
        return False
    if truth.TRACK_LINKS not in file and _has_any(file, TRACKS, "chi2"):
        logging.getLogger("hitweave").warning(
            "%s lacks %s, so it gives no targets.", file.path, truth.TRACK_LINKS
        )
        return False
    return True


def _pandora_is_hollow(file: PodioFile) -> bool:
    """Cells without one cluster in a whole file mean that its collections are only placeholders."""
    if PANDORA_CLUSTERS not in file or _has_any(file, PANDORA_CLUSTERS, "energy"):
        return False
    return any(_has_any(file, name, "energy") for name in _NEEDED)


@lru_cache(maxsize=8)  # each share of a run asks, and a no takes reading to the end
def _has_any(file: PodioFile, collection: str, member: str) -> bool:
    chunks = _chunks(file, np.arange(file.n_entries)) if collection in file else ()
    return any(len(entries.unchecked(collection, value=member)) for entries in chunks)


def _events(entries: Entries, detector: Detector, has_truth: bool) -> StoredEvents:
    file, event_id = entries.file, np.arange(entries.start, entries.stop)
    tracker, calorimeter = tracker_hits(entries), calorimeter_cells(entries)
    check_barrel(file.path, _radius(calorimeter.parts["ECALBarrel"]), detector)
    hits, particles = space_points(file.path, event_id, tracker.rows, detector), None
    flow, cluster_id = {}, np.full(len(calorimeter.rows), -1)
    if TRACKS in file:
        flow["helices"] = read_helices(entries, float(detector.field[2]))
    if PANDORA_CLUSTERS in file and not _pandora_is_hollow(file):
        flow["clusters"], cluster_id = read_clusters(entries, calorimeter)
    if PANDORA_PARTICLES in file and not _pandora_is_hollow(file):
        flow["reference"] = read_reference(entries)
        if TRACKS in file:
            check_field(file.path, flow["reference"], flow["helices"], detector)
    flow["cells"] = calorimeter.rows.with_columns(cluster_id=cluster_id).only(list(CELLS))
    if has_truth:
        flow["generated"] = generated = truth.read_generated(entries)
        flow["lineage"] = truth.read_lineage(entries, generated)
        flow["cell_links"] = truth.read_cell_links(entries, generated, calorimeter)
        if truth.TRACK_LINKS in file:
            flow["track_links"] = truth.read_track_links(entries, generated)
        links = truth.read_hit_links(entries, generated, tracker)
        flow["hit_links"] = links.only(list(RAW_TRUTH["hit_links"]))
        if all(name in file for part in tracker.parts for name in TRACKERS[part]):
            hits, particles = truth.tracking_truth(entries, generated, links, hits)
    return StoredEvents(
        file.path.name, event_id, np.zeros(len(entries)), hits, particles, flow=flow
    )
