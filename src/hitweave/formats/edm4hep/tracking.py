"""Read the tracker hits, tracks and primary vertices of an EDM4hep file without calorimeters."""

import logging
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from hitweave.detectors.detector import Detector
from hitweave.errors import InputError
from hitweave.events.collection import Array, Collection
from hitweave.events.indexing import first_of_each, pick
from hitweave.events.schema import DIVERGED, FITTED, HIT_KINDS
from hitweave.events.vectors import vectors_of
from hitweave.formats.collections import list_name
from hitweave.formats.edm4hep.datatypes import AT_FIRST_HIT, AT_IP, AT_LAST_HIT, PRIMARY
from hitweave.formats.edm4hep.deposits import POSITION, Deposits
from hitweave.formats.edm4hep.podio import Entries, PodioFile, chunks_of, open_podio
from hitweave.formats.edm4hep.states import from_states, symmetric
from hitweave.formats.edm4hep.tracker_hits import hit_collections, read_measurements
from hitweave.formats.edm4hep.tracks import track_places
from hitweave.formats.flow_source import FlowSource, in_batches
from hitweave.formats.hits import read_hits
from hitweave.formats.joining import joined
from hitweave.formats.rows import Rows
from hitweave.formats.selection import Selection, check_size, hit_limit
from hitweave.formats.stored import StoredEvents
from hitweave.physics.units import PION_MASS

_PARAMETERS = ("D0", "phi", "omega", "Z0", "tanLambda")


@dataclass(frozen=True)
class TrackingSource(FlowSource):
    tracks: str | None  # the name of their collection

    def read(
        self, detector: Detector | None, events: Selection, batch_hits: int
    ) -> Iterator[StoredEvents]:
        file, field = open_podio(self.path), self._field(detector)
        for entries in chunks_of(file, self.wanted(events)):
            yield from in_batches(_events(entries, detector, self.tracks, field), batch_hits)

    def _field(self, detector: Detector | None) -> float:
        """That which turns curvatures into momenta, or 0."""
        if self.tesla is not None or self.tracks is None:
            return self.tesla or 0.0
        if detector is None or not detector.description.field_known:
            logging.getLogger("hitweave").warning(
                "%s states no field, so its tracks get no momenta without --field or -d.", self.path
            )
            return 0.0
        if detector.field[:2].any():
            raise InputError(f"{self.path}: EDM4hep's tracks need a field along the z axis.")
        return float(detector.field[2])


def _events(
    entries: Entries, detector: Detector | None, name: str | None, field: float
) -> StoredEvents:
    file, event_id = entries.file, np.arange(entries.start, entries.stop)
    parts = {part: read_measurements(entries, part) for part in hit_collections(file)}
    given = Deposits(joined([*parts.values()] or [Collection.empty(len(entries), {})]), parts)
    hits = _hits(entries, given.rows, detector)
    if name is None:
        return StoredEvents(file.path.name, event_id, np.zeros(len(entries)), hits)
    tracks = _tracks(entries, name, field)
    listed, track_id = _track_hits(entries, name, given, tracks)
    return StoredEvents(
        *(file.path.name, event_id, np.zeros(len(entries))),
        *(hits.with_columns(track_id=track_id), None, tracks, listed),
        flow=_primary_vertices(entries, name, tracks) if _vertex_collection(file) else {},
    )


def _hits(entries: Entries, given: Collection, detector: Detector | None) -> Collection:
    path, event_id = entries.file.path, np.arange(entries.start, entries.stop)
    check_size(path, event_id, given.counts, hit_limit(detector), "hits")
    columns = {"hit_id": given.place, **given.columns}
    if "kind" in given:
        columns["kind"] = pa.array(HIT_KINDS).take(given["kind"])
    return read_hits(Rows(path, pa.table(columns), event_id, given.offsets), detector)


def _tracks(entries: Entries, name: str, field: float) -> Collection:
    """A track without a state at its first hit starts from the first state that it has."""
    tracks = entries.unchecked(name, chi2="chi2", ndf="ndf")
    stored = entries.file.first_of(f"_{name}_trackStates", f"{name}_1")
    members = {k: k for k in ("location", *_PARAMETERS)} | {k: f"referencePoint.{k}" for k in "xyz"}
    members["covMatrix"] = entries.spelling(stored, "covMatrix.values") or "covMatrix"
    states = entries.unchecked(stored, **members)
    ours = from_states({**states.columns, "referencePoint": vectors_of(states)}, field)
    used = entries.spans(name, "trackStates", states)
    location = states["location"][used["row"]]

    def at(wanted: int, or_first: bool = False) -> dict[str, Array]:
        best = first_of_each(used["owner"], len(tracks), location != wanted)
        found = (best >= 0) if or_first else pick(location, best, -1) == wanted
        rows = np.where(found, pick(used["row"], best, -1), -1)
        return {k: np.insert(v, len(v), np.nan, axis=0)[rows] for k, v in ours.items()}

    first, last, perigee = at(AT_FIRST_HIT, True), at(AT_LAST_HIT), at(AT_IP)
    columns = {k: perigee[k] for k in ("d0", "z0", "phi0", "tan_lambda", "q_over_pt")}
    vectors = {"perigee_p": perigee["momentum"], "reference_": perigee["reference"]}
    for end, state in (("", first), ("last_", last)):
        vectors |= {end: state["position"], f"{end}p": state["momentum"]}
        vectors |= {f"{end}direction_": state["direction"]}
        columns[f"{end}covariance"] = state["covariance"]
    columns |= {
        k + axis: v[:, i].copy() for k, v in vectors.items() for i, axis in enumerate("xyz")
    }
    has_state = np.isfinite(first["position"] + first["direction"]).all(axis=1)
    return tracks.with_columns(
        **columns,
        perigee_covariance=perigee["covariance"],
        track_id=tracks.place,
        charge=(first["q_over_pt"] > 0).astype(np.int8) - (first["q_over_pt"] < 0),
        mass=np.full(len(tracks), PION_MASS),
        ndf=tracks["ndf"].astype(np.float64),
        status=np.where(has_state, FITTED, DIVERGED).astype(np.int8),
    )


def _track_hits(
    entries: Entries, name: str, hits: Deposits, tracks: Collection
) -> tuple[Collection, Array]:
    """Each track's hits, as far as the file holds them, and each hit's first track."""
    pointers = entries.pointers(name, "trackerHits")
    used = entries.spans(name, "trackerHits", pointers)
    used = used.with_columns(hit_id=hits.pointed_at(entries, pointers)[used["row"]])
    used = used.take(np.flatnonzero(used["hit_id"] >= 0))
    first = first_of_each(hits.rows.offsets[used.group] + used["hit_id"], len(hits.rows))
    columns = {"hit_id": used["hit_id"], "weight": np.ones(len(used))}
    columns |= {"side": np.zeros(len(used), np.int8)}
    columns |= {k: np.full(len(used), np.nan) for k in ("residual", "residual_error", "drift_time")}
    listed = Collection(np.searchsorted(used["owner"], np.arange(len(tracks) + 1)), columns)
    return listed, pick(tracks.place[used["owner"]], first, -1)


def _vertex_collection(file: PodioFile) -> str | None:
    names = file.with_members("algorithmType", "position.x")
    return (
        "PrimaryVertices" if "PrimaryVertices" in names else names[0] if len(names) == 1 else None
    )


def _primary_vertices(entries: Entries, name: str, tracks: Collection) -> dict[str, Collection]:
    """A vertex points at particles, and they point at tracks."""
    own = str(_vertex_collection(entries.file))
    flag = entries.spelling(own, "primary") or "type"
    covariance = entries.spelling(own, "covMatrix.values") or "covMatrix"
    members = {"flag": flag, "chi2": "chi2", "covariance": covariance, **POSITION}
    rows = entries.unchecked(own, **members, **({"ndf": "ndf"} if flag == "type" else {}))
    owner, track = _vertex_tracks(entries, own, name, tracks)
    squares = (tracks["px"] ** 2 + tracks["py"] ** 2)[track]
    at_perigee = (tracks["perigee_px"] ** 2 + tracks["perigee_py"] ** 2)[track]
    sum_pt2 = np.bincount(owner, np.where(np.isnan(at_perigee), squares, at_perigee), len(rows))
    none, kept = np.full(len(rows), np.nan), rows["flag"] & (PRIMARY if flag == "type" else 1) != 0
    order = np.lexsort([-sum_pt2, rows.group])
    order = order[kept[order]]
    vertices = rows.with_columns(
        covariance=symmetric(rows["covariance"], 3).reshape(-1, 9),
        ndf=rows.columns.get("ndf", none).astype(np.float64),
        **{"sum_pt2": sum_pt2.astype(np.float64), "time": none, "sigma_t": none},
    ).take(order)
    new_row = np.full(len(rows), -1)
    new_row[order] = np.arange(len(order))
    items = np.flatnonzero(kept[owner])
    items = items[np.argsort(new_row[owner[items]], kind="stable")]
    owner = new_row[owner[items]]
    offsets, place = np.searchsorted(owner, vertices.offsets), {"row": vertices.place[owner]}
    values = {"track_id": tracks.place[track[items]], "track_weight": np.ones(len(items))}
    lists = {k: Collection(offsets, place | {"value": v}) for k, v in values.items()}
    return {"vertices": vertices, **{list_name("vertices", k): v for k, v in lists.items()}}


def _vertex_tracks(
    entries: Entries, vertices: str, name: str, tracks: Collection
) -> tuple[Array, Array]:
    """Pairs of a vertex's row and a track's."""
    if not entries.file.has_relation(vertices, "particles"):  # as before EDM4hep 0.99
        return np.zeros(0, np.int64), np.zeros(0, np.int64)
    pointers = entries.pointers(vertices, "particles")
    track = np.full(len(pointers), -1)
    for particles, mine in entries.by_target(pointers):
        if particles in entries.file:
            places = track_places(entries, particles, "tracks", name)
            used, rows = (
                entries.spans(particles, "tracks", places),
                entries.unchecked(particles, q="charge"),
            )
            index = pick(places["index"][used["row"]], first_of_each(used["owner"], len(rows)), -1)
            group = pointers.group[mine]
            own = index[entries.rows_in(rows, group, pointers["index"][mine], vertices)]
            track[mine] = entries.rows_in(tracks, group, own, particles)
    used = entries.spans(vertices, "particles", pointers)
    found = track[used["row"]] >= 0
    return used["owner"][found], track[used["row"]][found]
