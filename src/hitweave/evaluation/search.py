"""What a search reports."""

from collections.abc import Sequence
from typing import Any

import pyarrow as pa

from hitweave.detectors.settings import Settings
from hitweave.evaluation.comparison import Measured
from hitweave.evaluation.reportable import Reportable

BREAKING_FALL = 0.1  # of the score, from one level to the next


class LevelResult(Settings):
    """One trial on one level. It has a `score` or a `failure`, unless it skipped the level."""

    score: float | None = None
    error: float | None = None  # the score's standard error
    halfway: float | None = None  # the score after half of the level's training
    failure: str | None = None
    steps: int = 0  # of training, on this level and those below
    cpu_seconds: float = 0.0  # on this level, scoring included


class Trial(Settings):
    """A design, or a finder that was entered as it is."""

    name: str
    design: dict[str, str | int | float] | None = None
    visits: tuple[LevelResult, ...] = ()  # from the lowest level to the one that it reached
    model: str | None = None  # the folder of a design that finished the top level
    final: Measured | None = None  # on new events of the top level
    broken_by: str | None = None  # the first level on which it failed, or its score fell far
    on_front: bool = False  # whether no other is both as good and as fast


class Search(Settings, Reportable):
    levels: tuple[str, ...]
    entrants: tuple[Trial, ...]
    best: str  # the design with the highest score on the top level's ranking events
    ranking_events: int
    refused: dict[str, str] = {}  # noqa: RUF012 (why a kind cannot take the top level)
    cpu_seconds: float  # of the designs' results

    def to_dict(self) -> dict[str, Any]:
        return self.model_dump(mode="json")

    def to_arrow(self) -> pa.Table:
        """A row for each trial."""
        return pa.Table.from_pylist(self.to_dict()["entrants"])


def breaking_level(visits: Sequence[LevelResult]) -> int | None:
    """The first with a failure, or with a score `BREAKING_FALL` under the trial's last one."""
    before = 0.0
    for k, result in enumerate(visits):
        if result.failure or (result.score is not None and result.score < before - BREAKING_FALL):
            return k
        before = before if result.score is None else result.score
    return None


def beats(one: Measured, other: Measured) -> bool:
    no_worse = one.score >= other.score and one.ms_per_event <= other.ms_per_event
    return no_worse and (one.score, one.ms_per_event) != (other.score, other.ms_per_event)
