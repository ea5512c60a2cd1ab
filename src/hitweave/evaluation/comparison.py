"""The figures of several finders, or several kinds of particle flow, on the same events."""

from dataclasses import dataclass
from typing import Generic, Protocol, Self, TypeVar

import pyarrow as pa

from hitweave.evaluation.axes import Bin, only
from hitweave.evaluation.evaluate import Evaluation
from hitweave.evaluation.flow import FlowFigures
from hitweave.evaluation.points import PointEvaluation
from hitweave.evaluation.reportable import Reportable
from hitweave.evaluation.tallies import Rate

# What a scan can vary, as `Conditions` names it.
SCANS = {"background": "Background level", "dead_wires": "Fraction of dead wires"}


@dataclass(frozen=True)
class Conditions:
    background: float | None  # the level; None for an input's own
    dead_wires: float  # the share of all wires whose hits were removed


@dataclass(frozen=True)
class Performance:
    events: int
    efficiency: Rate
    purity: Rate
    fakes: Rate
    clones: Rate
    ms_per_event: float  # CPU time on one thread, to find and to fit
    binned_efficiency: dict[str, list[Bin[Rate]]]  # by the name of the axis

    @classmethod
    def of(cls, evaluation: Evaluation, ms_per_event: float) -> Self:
        overall = evaluation.overall
        rates = overall.efficiency, overall.purity, overall.fakes, overall.clones
        binned = {axis: only(bins, "efficiency") for axis, bins in evaluation.binned.items()}
        return cls(evaluation.events, *rates, ms_per_event, binned)


@dataclass(frozen=True)
class WireRow:
    """One finder on one set of wires and strips."""

    set: str
    finder: str
    refined: bool
    scan: str | None  # the one of `SCANS` of which this is a point
    conditions: Conditions
    figures: Performance

    @property
    def label(self) -> str:
        return f"{self.finder} --refine" if self.refined else self.finder


@dataclass(frozen=True)
class Measured:
    events: int
    score: float  # TrackML's: the mean over events
    error: float | None  # of that mean
    ms_per_event: float  # CPU time on one thread, to find and to fit


@dataclass(frozen=True)
class PointPerformance(Measured):
    efficiency: Rate  # by double majority
    fakes: Rate
    binned_efficiency: dict[str, list[Bin[Rate]]]

    @classmethod
    def of(cls, evaluation: PointEvaluation, ms_per_event: float) -> Self:
        score, overall = evaluation.score, evaluation.overall
        assert score.value is not None
        binned = {axis: only(bins, "double_majority") for axis, bins in evaluation.binned.items()}
        rates = overall.double_majority, overall.fakes
        return cls(score.total, score.value, score.error, ms_per_event, *rates, binned)


@dataclass(frozen=True)
class PointRow:
    """One finder on one set of space points."""

    set: str
    finder: str
    kind: str | None  # of a network
    alone: PointPerformance
    refined: PointPerformance | None  # with `--refine`, if it can; the time includes the finder's
    accuracies: dict[str, float]
    published: dict[str, float]  # for that kind, on the authors' set of that size


@dataclass(frozen=True)
class FlowRow:
    """One model on one set of events."""

    set: str
    model: str  # "reference" for the particles that an input came with
    figures: FlowFigures
    ms_per_event: float | None  # CPU time on one thread, from the model's inputs to the jets


class _OfSet(Protocol):
    @property
    def set(self) -> str: ...


Row = TypeVar("Row", bound=_OfSet)


@dataclass(frozen=True)
class Comparison(Reportable, Generic[Row]):
    detector: str
    matching: str  # the rule, in words
    rows: tuple[Row, ...]

    @property
    def sets(self) -> list[str]:
        return list(dict.fromkeys(row.set for row in self.rows))

    def rows_of(self, name: str, scan: str | None = None) -> list[Row]:
        """A set's rows as it stands, or those of one of its scans."""
        return [r for r in self.rows if (r.set, getattr(r, "scan", None)) == (name, scan)]

    def to_arrow(self) -> pa.Table:
        return pa.Table.from_pylist(self.to_dict()["rows"])


@dataclass(frozen=True)
class WireComparison(Comparison[WireRow]):
    published: dict[str, dict[str, float]]  # by finder: the BAT paper's, on its own sample
    sensor_radius: float | None  # mm, of the outermost


@dataclass(frozen=True)
class PointComparison(Comparison[PointRow]):
    meanings: dict[str, str]  # of each kind's accuracy


@dataclass(frozen=True)
class FlowComparison(Comparison[FlowRow]):
    inputs: str | None  # what the models started from, if not the usual
