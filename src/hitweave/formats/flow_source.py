"""Files of particle flow that are no tables, and the checks that they are this detector's."""

import math
import sys
from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Self

import numpy as np
import pyarrow as pa

from hitweave.detectors.detector import Detector, load_detector
from hitweave.detectors.requirements import calorimeter_of
from hitweave.errors import InputError
from hitweave.events.collection import Array, Collection
from hitweave.events.flow import DEPOSIT, ECAL, LABELS
from hitweave.formats.bad_event import BadEvent
from hitweave.formats.grouping import batches
from hitweave.formats.points import read_points
from hitweave.formats.rows import Rows, find_rows
from hitweave.formats.selection import Selection, check_size, hit_limit, selected
from hitweave.formats.stored import StoredEvents
from hitweave.formats.table import Table

SHIPPED = ("cld", "clic")
UNDESCRIBED = "undescribed"  # the shipped detector that leaves everything to the hits
BENDING = 3e-4  # GeV for each tesla and mm of radius, rounded as in MLPF's data sets

_FIELD_TOLERANCE = 0.05
_FEWEST_TRACKS = 3


@dataclass(frozen=True)
class FlowSource(Table, ABC):
    """It has no columns. Its events' ids are their entry numbers."""

    detector: str | None  # where the file leaves no doubt
    n_entries: int
    skipped: Sequence[int] = field(default=(), kw_only=True)  # as if the file did not have them
    tesla: float | None = field(default=None, kw_only=True)  # a field that the file states

    @classmethod
    def of(cls, path: Path, *fields: Any) -> Self:
        def refuse(names: object) -> Iterator[pa.Table]:
            raise InputError(f"{path} holds events of particle flow, not a table.")

        return cls(path, pa.schema([]), refuse, *fields)

    @abstractmethod
    def read(
        self, detector: Detector | None, events: Selection, batch_hits: int
    ) -> Iterator[StoredEvents]: ...

    def wanted(self, events: Selection) -> Array:
        ids = np.delete(np.arange(self.n_entries), list(self.skipped))
        return np.asarray(ids[selected(ids, events, 0)])

    def bad_events(self, detector: Detector, events: Selection) -> tuple[dict[int, str], int]:
        """The fault of each wanted event that has one, and how many are sound."""
        faults: dict[int, str] = {}
        sound: list[int] = []
        while True:
            rest = replace(self, skipped=[*faults, *sound])
            left = events - len(sound) if isinstance(events, int) else events
            try:
                for batch in rest.read(detector, left, sys.maxsize // 2):
                    sound += batch.event_id.tolist()
            except BadEvent as error:
                faults[error.event_id] = error.problem
            else:
                return dict(sorted(faults.items())), len(sound)


def flow_detector(source: FlowSource, given: Detector | None) -> Detector:
    if given is None and source.detector is not None:
        return load_detector(source.detector)
    if given is None or given.calorimeter is None:
        names = " or ".join(f"-d {k}" for k in ([source.detector] if source.detector else SHIPPED))
        raise InputError(f"{source.path} is of a detector with calorimeters, so it needs {names}.")
    return given


def runs(entries: Array, longest: int) -> Iterator[tuple[int, int]]:
    """Rising entry numbers as ranges without gaps."""
    for run in np.split(entries, np.flatnonzero(np.diff(entries) != 1) + 1):
        for start in run[::longest].tolist():
            yield start, min(start + longest, int(run[-1]) + 1)


def detector_of_barrel(radius: Array) -> str | None:
    """From the distances of cells in the ECAL's barrel to the axis."""
    return next((name for name in SHIPPED if _in_barrel(radius, load_detector(name))), None)


def _in_barrel(radius: Array, detector: Detector) -> bool:
    inner, outer = calorimeter_of(detector).ecal.radius
    return bool(0.97 * inner <= np.median(radius) <= 1.05 * outer)


def check_barrel(path: Path, radius: Array, detector: Detector) -> None:
    if len(radius) and not _in_barrel(radius, detector):
        other = detector_of_barrel(radius)
        raise InputError(
            f"{path}: its ECAL barrel, about {np.median(radius):.0f} mm from the axis, is not that"
            f" of the detector '{detector.name}'"
            + (f", so use -d {other}." if other else "; positions must be in mm.")
        )


def check_field(path: Path, particles: Collection, helices: Collection, detector: Detector) -> None:
    """Particles on tracks know their momenta, whatever field the tracks were read with."""
    rows = find_rows(particles.group, particles["track_id"], helices.group, helices["track_id"])
    if (rows >= 0).sum() >= _FEWEST_TRACKS:
        bending = particles["pt"][rows >= 0] * np.abs(helices["omega"][rows[rows >= 0]])
        check_tesla(path, float(np.median(bending)) / BENDING, detector)


def tesla_of(helices: Collection) -> float | None:
    """The field that tracks were fitted in."""
    bending = np.abs(helices["pt"] * helices["omega"])
    return float(np.median(bending[bending > 0])) / BENDING if (bending > 0).any() else None


def check_stored(path: Path, flow: Mapping[str, Collection], detector: Detector, own: bool) -> None:
    """An event file's field and, unless it names this detector as its `own`, its ECAL."""
    if detector.calorimeter is None:
        return
    if not own and (cells := flow.get("cells")) is not None:
        ecal = detector.calorimeter.ecal
        central = (cells["subdetector"] == ECAL) & (np.abs(cells["z"]) < 0.9 * ecal.half_length)
        check_barrel(path, np.hypot(cells["x"], cells["y"])[central], detector)
    if "helices" in flow and (tesla := tesla_of(flow["helices"])) is not None:
        check_tesla(path, tesla, detector)


def is_field_of(tesla: float, detector: Detector) -> bool:
    return math.isclose(tesla, abs(detector.field[2]), rel_tol=_FIELD_TOLERANCE)


def check_tesla(path: Path, tesla: float, detector: Detector) -> None:
    if not is_field_of(tesla, detector):
        raise InputError(
            f"{path}: its tracks were fitted in {tesla:.2g} T, and the detector '{detector.name}'"
            f" has {abs(detector.field[2]):.2g} T, so name its own with -d or --field."
        )


def space_points(
    path: Path, event_id: Array, hits: Collection, detector: Detector | None
) -> Collection:
    """Tracker hits on the detector's layers, with their deposits and any labels."""
    check_size(path, event_id, hits.counts, hit_limit(detector), "hits")
    table = pa.table({name: hits[name] for name in ("hit_id", *"xyz")})
    points = read_points(Rows(path, table, event_id, hits.offsets), detector)
    return points.with_columns(**hits.only([*DEPOSIT, *LABELS]).columns)


def in_batches(events: StoredEvents, batch_hits: int) -> Iterator[StoredEvents]:
    """Cells count as hits here."""
    sizes = events.hits.counts + (events.flow["cells"].counts if "cells" in events.flow else 0)
    return (events.slice(part.start, part.stop) for part in batches(sizes, batch_hits))
