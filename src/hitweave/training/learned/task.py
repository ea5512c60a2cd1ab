"""What the tasks of the learned finders share: events, tuning and held-out figures."""

from abc import abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any, ClassVar

import torch

from hitweave.evaluation.score import Grade, grade
from hitweave.events.events import Events
from hitweave.finding.published.design import DESIGN, Design
from hitweave.finding.published.redvid.base import LearnedFinder, Thresholds
from hitweave.models.description import carried
from hitweave.models.folder import Model
from hitweave.training.check import PUBLISHED, Outcome, track_outcomes
from hitweave.training.learned.samples import TrackSamples
from hitweave.training.task import CURVE_SECONDS, Task

_MOST_TRACKS = 1600  # in memory at once


class LearnedTask(Task):
    """A kind gives `build`, `prepare`, `losses` and `example`.

    Whatever a network knows of the detector must be in a buffer or in a layer's shape: its graph
    is traced once for all detectors, and on another one only its other weights carry over.
    """

    finder: ClassVar[type[LearnedFinder]]
    presets: ClassVar[Mapping[str, Design]]
    in_solenoid: ClassVar[Mapping[str, object]] = {}  # changes to the shipped preset there
    trials: Mapping[str, Sequence[float]] = {}  # of each threshold; tuning starts in the middle
    curve_seconds = CURVE_SECONDS
    portable = True
    least_steps = 300
    curve = ("score", "accuracy")

    def __init__(self, design: Design, samples: TrackSamples) -> None:
        self.design, self.samples, self.detector = design, samples, samples.detector
        for events in (samples.validation, samples.held_out):  # now, and not after the training
            self.finder.check_size(events.hits, design)
        self.kind, self.features = design.kind, self.finder.features(design)
        self.learning_rate, self.optimiser = design.learning_rate, design.optimiser
        if design.published:
            self.limits, self.save_seconds = PUBLISHED, self.curve_seconds
        self.parts = -(-self.events_in_step() // self.most_events())
        self.files = {DESIGN: design.model_dump_json().encode(), **carried(self.detector)}
        self.architecture = design.model_dump_json(exclude={"learning_rate", "batch", "tracks"})
        torch.manual_seed(samples.seed)
        self.networks = torch.nn.ModuleDict(self.build())
        self.main = next(iter(self.features))
        self.thresholds = {self.main: {k: v[len(v) // 2] for k, v in self.trials.items()}}

    @classmethod
    def sized(cls, design: Design) -> Design:
        """A preset, as it suits the number of tracks that it is to start training on."""
        return design

    @abstractmethod
    def build(self) -> dict[str, torch.nn.Module]:
        """The networks of `self.design`, by the names in the finder's `features`."""

    @abstractmethod
    def prepare(self, events: Events) -> Any:
        """The batch for `losses`."""

    def accuracies(self, finder: Any, events: Events, inferred: list[Any]) -> dict[str, float]:
        """The kind's own figures. `inferred` is the finder's, for each of the events."""
        return {}

    def most_events(self) -> int:
        """In memory at once. A larger batch is taken in parts."""
        return max(_MOST_TRACKS // self.design.tracks[1], 1)

    def events_in_step(self) -> int:
        return self.design.batch

    def batches(self, first_step: int) -> Iterator[Any]:
        size = -(-self.events_in_step() // self.parts)
        return map(self.prepare, self.samples.stream(first_step, size, self.design.tracks))

    def tuned(self, model: Model) -> Mapping[str, dict[str, float]]:
        """One threshold after another, for the best score on the validation events."""
        if all(len(values) == 1 for values in self.trials.values()):
            return self.thresholds
        finder, events = self.finder(model, self.samples.known), self.samples.validation
        inferred, best = list(finder.each(events.hits, self.detector)), finder.thresholds
        for name, values in self.trials.items():
            tried = [best | {name: value} for value in values]
            best = max(tried, key=lambda cuts: self._grade(finder, events, inferred, cuts).score)
        return {self.main: best}

    def check(self, model: Model) -> dict[str, Outcome]:
        return track_outcomes(model, self.detector, {"fitted": self.samples.held_out})

    def figures(self, model: Model) -> dict[str, dict[str, float]]:
        finder, events = self.finder(model, self.samples.known), self.samples.held_out
        inferred = list(finder.each(events.hits, self.detector))
        figures = {
            "events": len(events),
            "score": self._grade(finder, events, inferred, finder.thresholds).score,
            **self.accuracies(finder, events, inferred),
        }
        return {self.main: {name: float(f"{value:.4g}") for name, value in figures.items()}}

    def _grade(
        self, finder: LearnedFinder, events: Events, inferred: list[Any], thresholds: Thresholds
    ) -> Grade:
        hits = events.hits.with_columns(track_id=finder.labels(inferred, thresholds))
        return grade(replace(events, hits=hits), self.detector)
