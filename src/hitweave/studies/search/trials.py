"""Train and score entrants on a ladder's levels. What a design has done is never done twice."""

import logging
import time
from collections.abc import Sequence
from copy import copy
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

from hitweave.detectors.detector import Detector
from hitweave.errors import InputError
from hitweave.evaluation.comparison import Measured
from hitweave.evaluation.search import Entrant, Visit
from hitweave.events.events import Events
from hitweave.finding.published.design import Design
from hitweave.models.folder import CARD
from hitweave.pipeline.reconstruct import Reconstruction
from hitweave.studies.measure import mean_score, measure
from hitweave.studies.search.folder import require_same, write_json
from hitweave.studies.search.halving import Choices
from hitweave.studies.search.ladder import (
    FINAL,
    FINAL_EVENTS,
    RANKING,
    TUNING,
    Level,
    level_events,
)
from hitweave.training.learned.designs import design_of
from hitweave.training.learned.samples import TrackSamples
from hitweave.training.learned.trainer import Student

_REPORTED = {"kind", "width", "depth", "learning_rate"}

_log = logging.getLogger("hitweave")


@dataclass(frozen=True)
class Rung:
    """A level with its events, which are the same for every entrant."""

    level: Level
    detector: Detector
    n_events: int
    seed: int

    def events(self, count: int, first: int) -> Events:
        return level_events(self.level, self.detector, count, first, self.seed)

    def samples(self, tuning: int) -> TrackSamples:
        """To train on, with so many events to tune thresholds on."""
        samples = copy(self._samples)
        samples.validation = self._tuning.slice(0, tuning)
        return samples

    @cached_property
    def ranking(self) -> Events:
        return self.events(self.n_events, RANKING)

    @cached_property
    def final(self) -> Events:
        return self.events(FINAL_EVENTS, FINAL)

    @cached_property
    def _tuning(self) -> Events:
        return self.events(2 * self.n_events, TUNING)

    @cached_property
    def _samples(self) -> TrackSamples:
        samples = TrackSamples(self.detector, seed=self.seed)
        samples.held_out = self.ranking  # for the card of a finalist
        return samples


class Course:
    def __init__(self, rungs: Sequence[Rung], out: Path, command: str) -> None:
        self.rungs, self.out, self.command = rungs, out, command

    def visit(self, number: int, choices: Choices, below: list[Visit], seconds: float) -> Visit:
        """Train a design on its next level, from its weights on the last, and score it."""
        rung, name = self.rungs[len(below)], _name(number, choices)
        design = _design(choices, rung.level)
        record = self._file(name, len(below), ".json")
        identity = {"design": design.model_dump()}
        if record.exists():
            return Visit(**require_same(record, identity)["visit"])
        record.parent.mkdir(parents=True, exist_ok=True)
        samples, started = rung.samples(rung.n_events // 2), time.process_time()
        try:
            student = self._student(name, design, samples, below)
            student.learn(seconds)
            score, spread = _score(student, rung)
            visit = Visit(score=score, error=spread, steps=student.steps)
        except (FloatingPointError, InputError) as error:
            visit = Visit(failure=str(error))
        else:
            weights = record.with_suffix(".npz")
            weights.unlink(missing_ok=True)  # left by a run that stopped before its record
            student.save(weights)
        visit = visit.model_copy(update={"cpu_seconds": time.process_time() - started})
        write_json(record, {**identity, "visit": visit.model_dump()})
        _log.info("%s, %s: %s", rung.level.name, name, visit.failure or f"{visit.score:.3f}")
        return visit

    def finish(self, number: int, choices: Choices, visits: list[Visit]) -> Entrant:
        """Only a design that has finished the top level is exported and timed."""
        top, name = self.rungs[-1], _name(number, choices)
        design = _design(choices, top.level)
        entrant = Entrant(
            name=name, design=design.model_dump(include=_REPORTED), visits=tuple(visits)
        )
        if len(visits) < len(self.rungs) or visits[-1].failure:
            return entrant
        model = self.out / "models" / name
        if not (model / CARD).exists():
            student = self._student(name, design, top.samples(2 * top.n_events), visits)
            try:
                student.export(model, self.command)
            except AssertionError:  # the other finalists are still worth having
                failed = visits[-1].model_copy(update={"failure": "ONNX differs from torch."})
                return entrant.model_copy(update={"visits": (*visits[:-1], failed)})
        return entrant.model_copy(update={"model": str(model), "final": self._final(model)})

    def enter(self, finder: str) -> Entrant:
        """Score a finder as it is. It must take the top level, and may refuse the others."""
        final, visits = self._final(finder), []
        for rung in self.rungs:
            try:
                measured = measure(Reconstruction(rung.detector, finder), rung.ranking)
                visits.append(Visit(score=measured.score, error=measured.error))
            except InputError as error:
                visits.append(Visit(failure=str(error)))
        return Entrant(name=finder, visits=tuple(visits), final=final)

    def _final(self, finder: str | Path) -> Measured:
        return measure(Reconstruction(self.rungs[-1].detector, finder), self.rungs[-1].final)

    def _student(
        self, name: str, design: Design, samples: TrackSamples, visits: list[Visit]
    ) -> Student:
        if not visits:
            return Student(design, samples)
        return Student(design, samples, self._file(name, len(visits) - 1, ".npz"), visits[-1].steps)

    def _file(self, name: str, level: int, suffix: str) -> Path:
        return self.out / "visits" / f"{name}-level{level + 1}{suffix}"


def _name(number: int, choices: Choices) -> str:
    return f"{choices['kind']}-{number:02d}"


def _design(choices: Choices, level: Level) -> Design:
    shipped = design_of(choices["kind"])
    return shipped.changed(
        width=shipped.heads * max(round(choices["size"] * shipped.width / shipped.heads), 1),
        depth=choices["depth"],
        learning_rate=float(f"{choices['learning_rate']:.2g}"),
        tracks=level.tracks,
    )


def _score(student: Student, rung: Rung) -> tuple[float, float | None]:
    events = rung.ranking
    hits = events.hits.with_columns(track_id=student.finder().find(events, rung.detector))
    return mean_score(replace(events, hits=hits), rung.detector)
