"""MLPF's matrices as checked events, with the same named columns whatever the version."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import chain

import numpy as np

from hitweave.detectors.detector import Detector
from hitweave.events.collection import Array, Collection
from hitweave.events.flow import CANDIDATES, CELLS, CLUSTERS, DEPOSIT, HELICES, TARGETS
from hitweave.events.indexing import pick
from hitweave.formats.flow_source import space_points
from hitweave.formats.joining import joined
from hitweave.formats.mlpf.classes import signed_class
from hitweave.formats.mlpf.records import Records, misaligned, non_finite, repeated_numbers
from hitweave.formats.rows import find_rows
from hitweave.formats.stored import StoredEvents

_SUMS = {"genjet": "gen_jets", "targetjet": "target_jets", "genmet": "gen_met"}
_MUON = dict.fromkeys(("n_muon_hits", "energy_muon"), np.float64)
_HITS = {"hit_id": np.int64, **dict.fromkeys("xyz", np.float64), **DEPOSIT}


def to_events(
    records: Records, source: str, detector: Detector | None, classes: Sequence[int]
) -> StoredEvents:
    """An element's id is its row among those of its kind. Cells do not know their clusters.

    CMS, which has no `detector`, gets one collection of `elements`.
    """
    for fault in chain(
        non_finite(records), *(misaligned(records, y) for y in ("ytarget", "ycand"))
    ):
        records.refuse(*fault)
    records = _numbered(records)
    for fault in _label_faults(records, classes):
        records.refuse(*fault)
    flow = {ours: records[theirs] for theirs, ours in _SUMS.items() if theirs in records}
    hits = Collection.empty(len(records), _HITS)
    if "X_track" in records:
        flow["helices"] = _elements(records, "track", HELICES, "track_id")
        muon = _MUON if "n_muon_hits" in records["X_cluster"] else {}
        flow["clusters"] = _elements(records, "cluster", CLUSTERS | muon, "cluster_id")
    if "X_hit_calo" in records:
        hits = _elements(records, "hit_tracker", _HITS, "hit_id")
        flow["cells"] = _elements(records, "hit_calo", CELLS, "cell_id")
    if "X_element" in records:
        names = dict.fromkeys([*records["X_element"].columns, "phi"], np.float64)
        flow["elements"] = _elements(records, "element", names | {"id": np.int64}, "id")
    if views := records.views("ytarget"):
        targets = records.particles(views[0])
        targets = targets.take(np.lexsort([targets["particle_number"], targets.group]))
        if "ytarget_hit_calo" in views[0]:  # whose rows all have a 0 there
            targets = targets.with_columns(jet=np.full(len(targets), -1))
        flow["targets"] = _typed(targets, TARGETS)
    if views := records.views("ycand"):
        flow["reference"] = _reference(records, views[0])
    hits = space_points(records.path, records.event_id, hits, detector)
    return StoredEvents(source, records.event_id, np.zeros(len(records)), hits, flow=flow)


def unknown_classes(rows: Collection, classes: Sequence[int]) -> Array:
    """The events that have one."""
    return rows.group[~np.isin(rows["pdg"], classes)]


def _label_faults(records: Records, classes: Sequence[int]) -> Iterator[tuple[Array, str]]:
    for view in (*records.views("ytarget"), *records.views("ycand")):
        particles = records.particles(view)
        yield unknown_classes(particles, classes), f"{' or '.join(view)} has an unknown class"
        if view[0].startswith("ytarget"):
            yield from repeated_numbers(particles)


def _numbered(records: Records) -> Records:
    """Older versions have no particle numbers. There, a hit's target is known by its energy."""
    views = records.views("ytarget")
    if not views or "particle_number" in records[views[0][0]]:
        return records
    fields, before = dict(records.fields), np.zeros(len(records))
    for name in views[0]:
        rows, number = records[name], np.zeros(len(records[name]))
        held = rows.take(filled := np.flatnonzero(rows["pdg"] != 0))
        number[filled] = before[held.group] + held.place + 1
        fields[name], before = rows.with_columns(particle_number=number), before + held.counts
    targets = replace(records, fields=fields).particles(views[0])
    for name in (name for view in views[1:] for name in view):
        rows = records[name]
        own, known = (part["energy"].view(np.int64) for part in (rows, targets))
        row = find_rows(rows.group, own, targets.group, known)
        fields[name] = rows.with_columns(particle_number=pick(targets["particle_number"], row, 0))
    return replace(records, fields=fields)


def _typed(rows: Collection, schema: Mapping[str, type]) -> Collection:
    """What the version does not have is -1."""
    given = {"phi": np.arctan2(rows["sin_phi"], rows["cos_phi"]), **rows.columns}
    absent = np.full(len(rows), -1)
    return Collection(rows.offsets, {k: given.get(k, absent).astype(t) for k, t in schema.items()})


def _elements(records: Records, kind: str, schema: Mapping[str, type], key: str) -> Collection:
    rows = records[f"X_{kind}"]
    elements = _typed(rows.with_columns(**{key: rows.place}), schema)
    if (name := f"ytarget_{kind}") in records:
        elements = elements.with_columns(
            particle_number=records[name]["particle_number"].astype(np.int64),
            representative=records[name]["pdg"] != 0,
        )
    return elements.take(np.flatnonzero(rows["kind"] != 0))


def _reference(records: Records, view: Sequence[str]) -> Collection:
    parts = []
    for name in view:
        rows = records[name]
        key = {"ycand_track": "track_id", "ycand_cluster": "cluster_id"}.get(name)
        rows = rows.with_columns(**{key: rows.place} if key else {})
        part = _typed(rows.take(np.flatnonzero(rows["pdg"] != 0)), CANDIDATES)
        signed = np.where(
            part["charge"] == 0, part["pdg"], signed_class(part["pdg"], part["charge"])
        )
        parts.append(part.with_columns(pdg=signed))
    return joined(parts)
