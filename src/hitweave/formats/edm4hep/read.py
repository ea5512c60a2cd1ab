"""Read events from an EDM4hep file. An event's id is its entry number."""

import logging
from collections.abc import Iterator
from dataclasses import replace
from functools import lru_cache
from pathlib import Path

import numpy as np

from hitweave.detectors.detector import Detector
from hitweave.errors import InputError
from hitweave.events.collection import Array, Collection
from hitweave.events.flow import CELLS, RAW_TRUTH
from hitweave.formats.edm4hep import truth
from hitweave.formats.edm4hep.datatypes import AUTHOR, FIELD
from hitweave.formats.edm4hep.deposits import TRACKERS, calorimeter_cells, tracker_hits
from hitweave.formats.edm4hep.objects import (
    PANDORA_CLUSTERS,
    PANDORA_PARTICLES,
    read_clusters,
    read_helices,
    read_reference,
)
from hitweave.formats.edm4hep.podio import Entries, PodioFile, chunks_of, open_podio
from hitweave.formats.edm4hep.tracker_hits import hit_collections
from hitweave.formats.edm4hep.tracking import TrackingSource
from hitweave.formats.edm4hep.tracks import track_collections
from hitweave.formats.flow_source import (
    UNDESCRIBED,
    FlowSource,
    check_barrel,
    check_field,
    detector_of_barrel,
    flow_detector,
    in_batches,
    space_points,
)
from hitweave.formats.selection import Selection
from hitweave.formats.stored import StoredEvents

ROOT_MAGIC = b"root"

_NEEDED = ("ECALBarrel", "ECALEndcap", "HCALBarrel", "HCALEndcap")
_TRACKS = ("SiTracks_Refitted", "SiTracks")  # the best first


class Edm4hepSource(FlowSource):
    def read(
        self, detector: Detector | None, events: Selection, batch_hits: int
    ) -> Iterator[StoredEvents]:
        file, detector = open_podio(self.path), flow_detector(self, detector)
        has_truth = _has_truth(file, tracks := _tracks_of(file))
        for entries in chunks_of(file, self.wanted(events)):
            yield from in_batches(_events(entries, detector, tracks, has_truth), batch_hits)


def edm4hep_source(path: Path) -> FlowSource:
    file = open_podio(path)
    if _is_of_tracker(file):
        source = TrackingSource.of(path, UNDESCRIBED, file.n_entries, _tracks_of(file))
        return replace(source, tesla=float(t) if (t := file.parameters.get(FIELD)) else None)
    if any(name not in file for name in _NEEDED):
        missing = [name for name in (*_NEEDED, _TRACKS[0], PANDORA_CLUSTERS) if name not in file]
        raise InputError(
            f"{path} lacks the collections {', '.join(missing)}, which particle flow takes from"
            " the full simulation of CLD or CLIC."
        )
    chunks = chunks_of(file, np.arange(file.n_entries))
    barrels = (part.unchecked("ECALBarrel", x="position.x", y="position.y") for part in chunks)
    radius = next(filter(len, map(_radius, barrels)), None)
    detector = None if radius is None else detector_of_barrel(radius)
    return Edm4hepSource.of(path, detector, file.n_entries)


def _is_of_tracker(file: PodioFile) -> bool:
    """Another program's calorimeter hits or clusters are there for particle flow."""
    has_calorimeter = file.with_members("energy", "position.x") and AUTHOR not in file.parameters
    return bool(track_collections(file) or hit_collections(file)) and not has_calorimeter


def _radius(cells: Collection) -> Array:
    radius = np.hypot(cells["x"], cells["y"])
    return np.asarray(radius[np.isfinite(radius)])


@lru_cache(maxsize=2)
def _tracks_of(file: PodioFile) -> str | None:
    """The collection that gives the helices. An empty one counts only if all are empty."""
    names = track_collections(file)
    usual = [name for name in _TRACKS if name in names]
    chosen = next((name for name in usual if _has_any(file, name, "chi2")), None)
    if chosen is None:
        filled = [name for name in names if _has_any(file, name, "chi2")]
        if len(filled) > 1:
            filled = [name for name in filled if name in _referred_to(file)] or filled
        if len(filled) > 1:
            raise InputError(
                f"{file.path} has no {_TRACKS[0]}, and nothing tells which of {', '.join(filled)}"
                " are its final tracks."
            )
        chosen = next(iter(filled + usual + names), None)
    if chosen not in (None, _TRACKS[0]) and not (len(names) == 1 and _is_of_tracker(file)):
        logging.getLogger("hitweave").info("%s: the tracks are those of %s.", file.path, chosen)
    return chosen


def _referred_to(file: PodioFile) -> set[str]:
    """The tracks that Pandora's particles are made of, or else those that the truth is for."""
    for relation in ((PANDORA_PARTICLES, "tracks"), (truth.TRACK_LINKS, "from")):
        chunks = chunks_of(file, np.arange(file.n_entries)) if file.has_relation(*relation) else ()
        for entries in chunks:
            if names := {name for name, _ in entries.by_target(entries.pointers(*relation))}:
                return names
    return set()


@lru_cache(maxsize=2)
def _has_truth(file: PodioFile, tracks: str | None) -> bool:
    if truth.SIMULATED not in file or truth.CELL_LINKS not in file:
        return False
    if tracks and not truth.track_links_of(file, tracks) and _has_any(file, tracks, "chi2"):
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


@lru_cache(maxsize=16)  # each share of a run asks, and a no takes reading to the end
def _has_any(file: PodioFile, collection: str, member: str) -> bool:
    chunks = chunks_of(file, np.arange(file.n_entries)) if collection in file else ()
    return any(len(entries.unchecked(collection, value=member)) for entries in chunks)


def _events(
    entries: Entries, detector: Detector, tracks: str | None, has_truth: bool
) -> StoredEvents:
    file, event_id = entries.file, np.arange(entries.start, entries.stop)
    tracker, calorimeter = tracker_hits(entries), calorimeter_cells(entries, detector.name)
    check_barrel(file.path, _radius(calorimeter.parts["ECALBarrel"]), detector)
    hits, particles = space_points(file.path, event_id, tracker.rows, detector), None
    flow, cluster_id = {}, np.full(len(calorimeter.rows), -1)
    if tracks is not None:
        flow["helices"] = read_helices(entries, tracks, float(detector.field[2]))
    if PANDORA_CLUSTERS in file and not _pandora_is_hollow(file):
        flow["clusters"], cluster_id = read_clusters(entries, calorimeter)
    if PANDORA_PARTICLES in file and not _pandora_is_hollow(file):
        flow["reference"] = read_reference(entries, tracks)
        if tracks is not None:
            check_field(file.path, flow["reference"], flow["helices"], detector)
    flow["cells"] = calorimeter.rows.with_columns(cluster_id=cluster_id).only(list(CELLS))
    if has_truth:
        flow["generated"] = generated = truth.read_generated(entries)
        flow["lineage"] = truth.read_lineage(entries, generated)
        flow["cell_links"] = truth.read_cell_links(entries, generated, calorimeter)
        if tracks is not None and (name := truth.track_links_of(file, tracks)):
            flow["track_links"] = truth.read_track_links(entries, name, generated, tracks)
        links = truth.read_hit_links(entries, generated, tracker)
        flow["hit_links"] = links.only(list(RAW_TRUTH["hit_links"]))
        if all(name in file for part in tracker.parts for name in TRACKERS[part]):
            hits, particles = truth.tracking_truth(entries, generated, flow["lineage"], links, hits)
    return StoredEvents(
        file.path.name, event_id, np.zeros(len(entries)), hits, particles, flow=flow
    )
