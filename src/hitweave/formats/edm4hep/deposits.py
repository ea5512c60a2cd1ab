"""The tracker's hits and the calorimeters' cells, each joined from several collections."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from hitweave.events.collection import Array, Collection
from hitweave.events.flow import DEPOSIT, ECAL, HCAL, OTHER
from hitweave.formats.edm4hep import cell_ids
from hitweave.formats.edm4hep.podio import Entries, PodioFile
from hitweave.formats.joining import joined

# Each in the order of MLPF's rows. It leaves out CLD's luminosity calorimeter, and keeps CLIC's.
CALORIMETERS = {
    **dict.fromkeys(("ECALBarrel", "ECALEndcap", "ECALOther"), ECAL),
    **dict.fromkeys(("HCALBarrel", "HCALEndcap", "HCALOther"), HCAL),
    **dict.fromkeys(("LumiCal_Hits", "MUON"), OTHER),
}
# With the links to their simulated hits, and those.
TRACKERS = {
    "ITrackerEndcapHits": ("InnerTrackerEndcapHitsRelations", "InnerTrackerEndcapCollection"),
    "ITrackerHits": ("InnerTrackerBarrelHitsRelations", "InnerTrackerBarrelCollection"),
    "OTrackerEndcapHits": ("OuterTrackerEndcapHitsRelations", "OuterTrackerEndcapCollection"),
    "OTrackerHits": ("OuterTrackerBarrelHitsRelations", "OuterTrackerBarrelCollection"),
    "VXDEndcapTrackerHits": ("VXDEndcapTrackerHitRelations", "VertexEndcapCollection"),
    "VXDTrackerHits": ("VXDTrackerHitRelations", "VertexBarrelCollection"),
}
POSITION = {axis: f"position.{axis}" for axis in "xyz"}

_FORWARD = ("LumiCal", "BeamCal")  # the truth of these may be left out with their cells
_MUON_BARREL = 13  # its `system`


@dataclass(frozen=True)
class Deposits:
    """`rows` has, in each event, those of every part in turn."""

    rows: Collection
    parts: Mapping[str, Collection]

    def places(self, entries: Entries, part: str, group: Array, index: Array) -> Array:
        """Where objects of one part stand within their events, or -1."""
        entries.rows_in(self.parts[part], group, index, f"a link to {part}")
        earlier = list(self.parts)[: list(self.parts).index(part)]
        before = sum(
            (self.parts[name].counts for name in earlier), np.zeros(len(entries), np.int64)
        )
        return np.where(index >= 0, before[group] + index, -1)

    def pointed_at(self, entries: Entries, pointers: Collection) -> Array:
        """Likewise for pointers to any part. Those to another collection give -1."""
        places, group = np.full(len(pointers), -1), pointers.group
        for part, mine in entries.by_target(pointers):
            if part in self.parts:
                places[mine] = self.places(entries, part, group[mine], pointers["index"][mine])
        return places


def is_left_out(name: str) -> bool:
    """Whether a file may lack these cells, or have them to no purpose."""
    return name in CALORIMETERS or name.startswith(_FORWARD)


def tracker_hits(entries: Entries) -> Deposits:
    names = [name for name in TRACKERS if name in entries.file]
    parts = {name: _part(entries, name, "eDep", cell_ids.TRACKER) for name in names}
    none = Collection.empty(len(entries), dict.fromkeys("xyz", np.float64) | DEPOSIT)
    rows = joined([none, *(part.only(list(none.columns)) for part in parts.values())])
    return Deposits(rows.with_columns(hit_id=rows.place), parts)


def calorimeter_cells(entries: Entries, detector: str) -> Deposits:
    parts = {}
    for name in (name for name in CALORIMETERS if name in entries.file):
        usual = cell_ids.LUMICAL if name.startswith("LumiCal") else cell_ids.CALORIMETER
        part = _part(entries, name, "energy", usual)
        if name == "MUON":
            part = part.with_columns(**_muon_fields(entries.file, part, detector))
        parts[name] = part.only([*"xyz", *DEPOSIT]).with_columns(
            subdetector=np.full(len(part), CALORIMETERS[name], np.int8),
            is_muon=np.full(len(part), name == "MUON"),
        )
    rows = joined(list(parts.values()))
    return Deposits(rows.with_columns(cell_id=rows.place), parts)


def _part(entries: Entries, name: str, energy: str, usual: str) -> Collection:
    rows = entries.read(name, **POSITION, energy=energy, time="time", type="type", id="cellID")
    encoding = entries.file.encodings.get(name, usual)
    return rows.with_columns(**cell_ids.decoded(entries.file.path, rows["id"], encoding))


def _muon_fields(file: PodioFile, cells: Collection, detector: str) -> dict[str, Array]:
    """MUON states one encoding, but its cells keep those of the barrel and of the end caps."""
    usual = cell_ids.CALORIMETER if detector == "clic" else cell_ids.CLD_MUON_BARREL
    barrel, end_caps = (
        cell_ids.decoded(
            file.path, cells["id"], file.encodings.get(name, file.encodings.get("MUON", encoding))
        )
        for name, encoding in (
            ("YokeBarrelCollection", usual),
            ("YokeEndcapCollection", cell_ids.CALORIMETER),
        )
    )
    return {k: np.where(cells["system"] == _MUON_BARREL, barrel[k], end_caps[k]) for k in barrel}
