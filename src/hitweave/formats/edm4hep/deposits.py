"""The tracker's hits and the calorimeters' cells, each joined from several collections."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from hitweave.errors import InputError
from hitweave.events.collection import Array, Collection
from hitweave.events.flow import DEPOSIT, ECAL, HCAL, OTHER
from hitweave.formats.edm4hep.podio import Entries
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

# The first bit and the width of system, side and layer in a cellID. A negative width is signed.
_TRACKER_BITS = ((0, 5), (5, -2), (7, 6))
_CALORIMETER_BITS = ((0, 5), (5, 2), (19, 9))
_LUMICAL_BITS = ((0, 8), (8, 3), (11, 8))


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
        """Likewise for pointers to any part."""
        places, group = np.full(len(pointers), -1), pointers.group
        for part in (name for name, rows in self.parts.items() if len(rows) and len(pointers)):
            if part not in entries.file.ids:
                raise InputError(f"{entries.file.path}: its podio metadata has no id for {part}.")
            mine = pointers["id"] == entries.file.ids[part]
            places[mine] = self.places(entries, part, group[mine], pointers["index"][mine])
        return places


def tracker_hits(entries: Entries) -> Deposits:
    names = [name for name in TRACKERS if name in entries.file]
    parts = {name: _part(entries, name, "eDep", _TRACKER_BITS) for name in names}
    none = Collection.empty(len(entries), dict.fromkeys("xyz", np.float64) | DEPOSIT)
    rows = joined([none, *parts.values()])
    return Deposits(rows.with_columns(hit_id=rows.place), parts)


def calorimeter_cells(entries: Entries) -> Deposits:
    parts = {}
    for name in (name for name in CALORIMETERS if name in entries.file):
        bits = _LUMICAL_BITS if name.startswith("LumiCal") else _CALORIMETER_BITS
        part = _part(entries, name, "energy", bits)
        parts[name] = part.with_columns(
            subdetector=np.full(len(part), CALORIMETERS[name], np.int8),
            is_muon=np.full(len(part), name == "MUON"),
        )
    rows = joined(list(parts.values()))
    return Deposits(rows.with_columns(cell_id=rows.place), parts)


def _part(
    entries: Entries, name: str, energy: str, bits: tuple[tuple[int, int], ...]
) -> Collection:
    rows = entries.read(name, **POSITION, energy=energy, time="time", type="type", id="cellID")
    fields = zip(("system", "side", "readout_layer"), bits, strict=True)
    rows = rows.with_columns(**{field: _bit_field(rows["id"], *at) for field, at in fields})
    return rows.only([*"xyz", *DEPOSIT])


def _bit_field(ids: Array, first: int, width: int) -> Array:
    values = (ids >> first) & ((1 << abs(width)) - 1)
    return values if width > 0 else values - ((values >> (-width - 1)) << -width)
