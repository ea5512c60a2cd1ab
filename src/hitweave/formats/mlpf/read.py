"""Read events from MLPF's data sets. An event's id is its entry number."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import TypeAlias

import numpy as np

from hitweave.detectors.detector import Detector, load_detector
from hitweave.errors import InputError
from hitweave.events.collection import Array
from hitweave.events.flow import CLASSES, ECAL
from hitweave.formats.flow_source import (
    SHIPPED,
    FlowSource,
    check_barrel,
    check_tesla,
    detector_of_barrel,
    flow_detector,
    in_batches,
    is_field_of,
    runs,
    tesla_of,
)
from hitweave.formats.mlpf.layouts import READ_ONLY
from hitweave.formats.mlpf.parquet import read_parquet
from hitweave.formats.mlpf.records import Records
from hitweave.formats.mlpf.tfds import open_dataset
from hitweave.formats.mlpf.to_events import to_events
from hitweave.formats.selection import Selection
from hitweave.formats.stored import StoredEvents
from hitweave.formats.table import Table

Pieces: TypeAlias = Callable[[Array], Iterator[Records]]  # of the events with these entry numbers

_AT_ONCE = 16  # events
_CENTRAL = 2000.0  # mm along z, within which all of either detector's ECAL is barrel


@dataclass(frozen=True)
class MlpfSource(FlowSource):
    name: str
    pieces: Pieces
    classes: tuple[int, ...] = CLASSES
    stated: bool = False  # whether the file itself names its detector

    def records(self, detector: Detector | None, events: Selection) -> Iterator[Records]:
        """The matrices, with no check but that they are this detector's."""
        if detector and self.stated and detector.name in SHIPPED and detector.name != self.detector:
            raise InputError(f"{self.path} holds data of {self.detector}, not of {detector.name}.")
        for records in self.pieces(self.wanted(events)):
            if detector is not None:
                check_barrel(self.path, _barrel(records), detector)
                if (tesla := _tesla(records)) is not None:
                    check_tesla(self.path, tesla, detector)
            yield records

    def read(
        self, detector: Detector | None, events: Selection, batch_hits: int
    ) -> Iterator[StoredEvents]:
        if self.detector not in READ_ONLY:
            detector = flow_detector(self, detector)
        elif detector is not None:
            raise InputError(f"{self.path} holds data of {self.detector}, not of {detector.name}.")
        for records in self.records(detector, events):
            yield from in_batches(to_events(records, self.name, detector, self.classes), batch_hits)


def tfds_source(path: Path) -> MlpfSource:
    dataset = open_dataset(path)
    known = (dataset.path, dataset.layout.detector, len(dataset), dataset.name)
    return MlpfSource.of(*known, dataset.records, dataset.layout.classes, True)


def parquet_source(table: Table) -> MlpfSource:
    has_objects = "X_track" in table or "X_cluster" in table
    telling = ("X_track", "X_cluster") if has_objects else ("X_hit_tracker", "X_hit_calo")
    table.require(*telling)
    if "X_hit_tracker" in table or "X_hit_calo" in table:
        table.require("X_hit_tracker", "X_hit_calo")
    records = read_parquet(table, telling)
    if len(radius := _barrel(records)):
        detector = detector_of_barrel(radius)
    else:
        tesla = _tesla(records) or np.inf
        detector = next((k for k in SHIPPED if is_field_of(tesla, load_detector(k))), None)
    return MlpfSource.of(
        table.path, detector, len(records), table.path.name, partial(_pieces, table)
    )


def _pieces(table: Table, wanted: Array) -> Iterator[Records]:
    if len(wanted):
        whole = read_parquet(table)
        for start, stop in runs(wanted, _AT_ONCE):
            fields = {name: rows.slice(start, stop) for name, rows in whole.fields.items()}
            yield Records(whole.path, np.arange(start, stop), fields)


def _barrel(records: Records) -> Array:
    """The distances from the axis of what lies in the ECAL's barrel."""
    if (rows := records.fields.get("X_hit_calo")) is not None:
        in_ecal = rows["subdetector"] == ECAL
    elif (rows := records.fields.get("X_cluster")) is not None:
        in_ecal = rows["energy_ecal"] > 10 * rows["energy_hcal"]
    else:
        return np.zeros(0)
    radius = np.hypot(rows["x"], rows["y"])[in_ecal & (np.abs(rows["z"]) < _CENTRAL)]
    return np.asarray(radius[np.isfinite(radius)])


def _tesla(records: Records) -> float | None:
    return tesla_of(records["X_track"]) if "X_track" in records else None
