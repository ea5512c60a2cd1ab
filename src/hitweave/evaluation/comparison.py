"""The figures of several finders on the same events of wires and strips."""

from dataclasses import asdict, dataclass
from typing import Any, Self

import pyarrow as pa

from hitweave.evaluation.axes import Bin
from hitweave.evaluation.evaluate import Evaluation
from hitweave.evaluation.tallies import Rate

# What a scan can vary, as `Conditions` names it.
SCANS = {"background": "Background level", "dead_wires": "Share of dead wires"}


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
        binned = {
            axis: [Bin(cell.low, cell.high, cell.figures.efficiency) for cell in bins]
            for axis, bins in evaluation.binned.items()
        }
        return cls(evaluation.events, *rates, ms_per_event, binned)


@dataclass(frozen=True)
class WireRow:
    """One finder on one set of events."""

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
class WireComparison:
    detector: str
    matching: str  # the rule, in words
    rows: tuple[WireRow, ...]
    published: dict[str, dict[str, float]]  # by finder: the BAT paper's, on its own sample

    @property
    def sets(self) -> list[str]:
        return list(dict.fromkeys(row.set for row in self.rows))

    def rows_of(self, name: str, scan: str | None = None) -> list[WireRow]:
        """A set's rows as it stands, or those of one of its scans."""
        return [row for row in self.rows if (row.set, row.scan) == (name, scan)]

    def to_dict(self) -> dict[str, Any]:
        return {**asdict(self), "rows": [asdict(row) for row in self.rows]}

    def to_arrow(self) -> pa.Table:
        return pa.Table.from_pylist(self.to_dict()["rows"])
