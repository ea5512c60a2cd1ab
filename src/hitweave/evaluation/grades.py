"""Grade each batch by the rules that suit it, and merge the batches."""

from typing import TypeAlias

import numpy as np

from hitweave.detectors.detector import Detector
from hitweave.errors import InputError
from hitweave.evaluation.evaluate import Evaluation, WireTally
from hitweave.evaluation.flow import FlowEvaluation, FlowTally
from hitweave.evaluation.points import PointEvaluation, PointTally
from hitweave.evaluation.tallies import Tally
from hitweave.events.events import Events

AnyEvaluation: TypeAlias = Evaluation | PointEvaluation | FlowEvaluation
_AnyTally: TypeAlias = WireTally | PointTally | FlowTally


class Grades(Tally):
    def __init__(self) -> None:
        self.tallies: dict[type[_AnyTally], _AnyTally] = {}
        self.events = self.trackless = 0  # the second counts events with no hit on a track

    @classmethod
    def of(cls, events: Events, detector: Detector | None) -> "Grades":
        """Particles are graded where there are any, unless only tracks were reconstructed."""
        grades, hits = cls(), events.hits
        tracked = "track_id" in hits and "candidates" not in events.flow
        flow = not tracked and any(k in events.flow for k in ("candidates", "reference", "targets"))
        kind = FlowTally if flow else _of_tracks(detector)
        grades.tallies[kind], grades.events = kind(), len(events)
        grades.tallies[kind].add(events, detector)  # type: ignore[arg-type]
        if tracked:
            grades.trackless = len(events) - len(np.unique(hits.group[hits["track_id"] >= 0]))
        return grades

    def evaluation(self, detector: Detector | None) -> AnyEvaluation:
        if len(self.tallies) > 1:
            raise InputError("Some inputs hold tracks and others particles: evaluate them apart.")
        tally = next(iter(self.tallies.values()), None) or _of_tracks(detector)()
        return tally.evaluation(detector)  # type: ignore[arg-type]


def _of_tracks(detector: Detector | None) -> type[WireTally | PointTally]:
    return PointTally if detector is None or len(detector.layers) else WireTally
