"""Train and score trials on a ladder's levels. What a design has done is never done twice."""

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
from hitweave.evaluation.search import LevelResult, Trial, breaking_level
from hitweave.events.events import Events
from hitweave.finding.published.design import Design
from hitweave.finding.published.redvid.base import LearnedFinder
from hitweave.models.folder import CARD
from hitweave.pipeline.reconstruct import Reconstruction
from hitweave.studies.measure import mean_score, measure
from hitweave.studies.search.folder import require_same, write_json
from hitweave.studies.search.halving import Choices
from hitweave.studies.search.ladder import (
    FINAL,
    RANKING,
    TUNING,
    Level,
    held_out_events,
    level_events,
)
from hitweave.training.learned.designs import design_of, shipped_design, task_class
from hitweave.training.learned.samples import TrackSamples
from hitweave.training.learned.trainer import DesignTrainer

_REPORTED = {"kind", "width", "depth", "learning_rate"}
_MOST_IN_BATCH = 600  # tracks, beyond which a step has fewer events than the preset's

_log = logging.getLogger("hitweave")


@dataclass(frozen=True)
class LevelEvents:
    """A level with its events, which are the same for every trial."""

    settings: Level
    detector: Detector
    n_events: int
    seed: int
    n_final: int = 200
    files: Sequence[Path] = ()

    def events(self, count: int, first: int) -> Events:
        if self.files:
            return held_out_events(self.settings, self._samples.aside, count, first)
        return level_events(self.settings, self.detector, count, first, self.seed)

    def samples(self, tuning: int) -> TrackSamples:
        """To train on, with so many events to tune thresholds on."""
        samples = copy(self._samples)
        samples.validation = self._tuning.slice(0, min(tuning, len(self._tuning)))
        samples.held_out = self.ranking  # for the card of a finalist
        return samples

    @cached_property
    def ranking(self) -> Events:
        return self.events(self.n_events, RANKING)

    @cached_property
    def final(self) -> Events:
        return self.events(self.n_final, FINAL)

    @cached_property
    def _tuning(self) -> Events:
        return self.events(2 * self.n_events, TUNING)

    @cached_property
    def _samples(self) -> TrackSamples:
        return TrackSamples(self.detector, self.files, None, self.seed, self.settings.tracks)

    def refusal(self, kind: str) -> str | None:
        """Why this kind of network cannot take the level's events, if it cannot."""
        try:
            for events in (self._tuning, self.ranking, self.final):
                design = shipped_design(kind, self.detector)
                task_class(kind).finder.check_size(events.hits, design)
        except InputError as error:
            return str(error)
        return None


class TrialRunner:
    def __init__(self, levels: Sequence[LevelEvents], out: Path, command: str) -> None:
        self.levels, self.out, self.command = levels, out, command

    def train(
        self, number: int, choices: Choices, below: list[LevelResult], seconds: float
    ) -> LevelResult:
        """Train a design on its next level, from its weights on the last, and score it."""
        level, name = self.levels[len(below)], _name(number, choices)
        design = _design(choices, level)
        record = self._file(name, len(below), ".json")
        identity = {"design": design.model_dump()}
        if record.exists():
            return LevelResult(**require_same(record, identity)["visit"])
        record.parent.mkdir(parents=True, exist_ok=True)
        samples, started = level.samples(level.n_events // 2), time.process_time()
        try:
            trainer = self._trainer(name, design, samples, below)
            trainer.learn(seconds)
            finder, halfway = trainer.finder(), None
            score, spread = _score(finder, level.ranking, level.detector)
            if len(below) < len(self.levels) - 1:  # the top level ranks by the score alone
                with trainer.halfway():
                    halfway = _score(finder, level.ranking, level.detector)[0]
            result = LevelResult(score=score, error=spread, halfway=halfway, steps=trainer.steps)
        except (FloatingPointError, InputError) as error:
            result = LevelResult(failure=str(error))
        else:
            weights = record.with_suffix(".npz")
            weights.unlink(missing_ok=True)  # left by a run that stopped before its record
            trainer.save(weights)
        result = result.model_copy(update={"cpu_seconds": time.process_time() - started})
        write_json(record, {**identity, "visit": result.model_dump()})
        _log.info("%s, %s: %s", level.settings.name, name, result.failure or f"{result.score:.3f}")
        return result

    def finish(self, number: int, choices: Choices, visits: list[LevelResult]) -> Trial:
        """Only a design that has finished the top level is exported and timed."""
        top, name = self.levels[-1], _name(number, choices)
        design = _design(choices, top)
        trial = Trial(name=name, design=design.model_dump(include=_REPORTED), visits=tuple(visits))
        if (broken := breaking_level(visits)) is not None:
            trial = trial.model_copy(update={"broken_by": self.levels[broken].settings.name})
        if len(visits) < len(self.levels) or visits[-1].failure:
            return trial
        model = self.out / "models" / name
        if not (model / CARD).exists():
            trainer = self._trainer(name, design, top.samples(2 * top.n_events), visits)
            try:
                trainer.export(model, self.command)
            except AssertionError:  # the other finalists are still worth having
                failed = visits[-1].model_copy(update={"failure": "ONNX differs from torch."})
                return trial.model_copy(update={"visits": (*visits[:-1], failed)})
        return trial.model_copy(update={"model": str(model), "final": self._final(model)})

    def final_score(
        self, number: int, choices: Choices, visits: list[LevelResult]
    ) -> tuple[float, float | None]:
        """A finalist's score and its error on the final events, without the cost of an export."""
        top = self.levels[-1]
        design, samples = _design(choices, top), top.samples(top.n_events // 2)
        trainer = self._trainer(_name(number, choices), design, samples, visits)
        return _score(trainer.finder(), top.final, top.detector)

    def score_finder(self, finder: str) -> Trial:
        """Score a finder as it is. It must take the top level, and may refuse the others."""
        final, visits = self._final(finder), []
        for level in self.levels:
            try:
                measured = measure(Reconstruction(level.detector, finder), level.ranking)
                visits.append(LevelResult(score=measured.score, error=measured.error))
            except InputError as error:
                visits.append(LevelResult(failure=str(error)))
        return Trial(name=str(finder), visits=tuple(visits), final=final)

    def _final(self, finder: str | Path) -> Measured:
        return measure(Reconstruction(self.levels[-1].detector, finder), self.levels[-1].final)

    def _trainer(
        self, name: str, design: Design, samples: TrackSamples, visits: list[LevelResult]
    ) -> DesignTrainer:
        scored = [k for k, result in enumerate(visits) if result.score is not None]
        if not scored:
            return DesignTrainer(design, samples)
        weights = self._file(name, scored[-1], ".npz")
        return DesignTrainer(design, samples, weights, visits[scored[-1]].steps)

    def _file(self, name: str, level: int, suffix: str) -> Path:
        return self.out / "visits" / f"{name}-level{level + 1}{suffix}"


def _name(number: int, choices: Choices) -> str:
    return f"{choices['kind']}-{number:02d}"


def _design(choices: Choices, level: LevelEvents) -> Design:
    shipped = shipped_design(choices["kind"], level.detector)
    return shipped.changed(
        width=shipped.heads * max(round(choices["size"] * shipped.width / shipped.heads), 1),
        depth=choices["depth"],
        learning_rate=float(f"{choices['learning_rate']:.2g}"),
        tracks=level.settings.tracks,
        batch=max(
            min(design_of(shipped.kind).batch, _MOST_IN_BATCH // level.settings.tracks[1]), 1
        ),
    )


def _score(finder: LearnedFinder, events: Events, detector: Detector) -> tuple[float, float | None]:
    hits = events.hits.with_columns(track_id=finder.find(events, detector))
    return mean_score(replace(events, hits=hits), detector)
