"""Grade each batch by the rules that suit it, and merge the batches."""

from dataclasses import replace
from typing import Any, TypeAlias

import numpy as np

from hitweave.detectors.detector import Detector
from hitweave.errors import InputError
from hitweave.evaluation.evaluate import Evaluation, WireTally
from hitweave.evaluation.flow import FlowEvaluation, FlowTally
from hitweave.evaluation.points import PointEvaluation, PointTally
from hitweave.evaluation.tallies import Tally
from hitweave.evaluation.vertices import VertexTally
from hitweave.events.collection import Array
from hitweave.events.events import Events

AnyEvaluation: TypeAlias = Evaluation | PointEvaluation | FlowEvaluation
TALLIES: dict[str, type[WireTally | PointTally]] = {
    "belle2": WireTally,
    "double-majority": PointTally,
}


class Grades(Tally):
    def __init__(self) -> None:
        self.tallies: dict[type, Any] = {}
        self.vertices = VertexTally()
        self.events = self.trackless = 0  # the second counts events with no hit on a track

    @classmethod
    def of(cls, events: Events, detector: Detector | None, rule: str | None = None) -> "Grades":
        if rule and has_particles(events):
            raise InputError(f"{events.source} holds particle flow, and --matching is for tracks.")
        grades = cls()
        usual = WireTally if "wire" in events.hits else PointTally
        kind = FlowTally if has_particles(events) else TALLIES[rule] if rule else usual
        grades.tallies[kind], grades.events = kind(), len(events)
        grades.tallies[kind].add(events, detector)
        grades.vertices = VertexTally(events)
        grades.trackless = len(events) - len(events_with_tracks(events))
        return grades

    def evaluation(self, detector: Detector | None, rule: str = "double-majority") -> AnyEvaluation:
        """`rule` counts only if there were no events."""
        if len(self.tallies) > 1:
            raise InputError("Some inputs hold tracks and others particles: evaluate them apart.")
        tallies = [*self.tallies.values()] or [TALLIES[rule]()]
        evaluation: AnyEvaluation = tallies[0].evaluation(detector)
        return replace(evaluation, vertexing=self.vertices.figures())


def has_particles(events: Events) -> bool:
    """Whether it is particle flow that is graded: not where only tracks were reconstructed."""
    flow = events.flow
    return "candidates" in flow or (
        events.tracks is None and bool({"reference", "targets"} & {*flow})
    )


def events_with_tracks(events: Events) -> Array:
    hits = events.hits
    if "track_id" not in hits:
        return np.zeros(0, np.int64)
    return np.flatnonzero(np.bincount(hits.group[hits["track_id"] >= 0]))
