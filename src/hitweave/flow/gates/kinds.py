"""Three kinds of gate. Each sees batch after batch, then gives its verdict."""

import math
from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple, TypeAlias

import numpy as np
from scipy.special import bdtr

from hitweave.events.collection import Array
from hitweave.formats.mlpf.records import Records

Faults: TypeAlias = Iterable[tuple[Array, str]]  # events of a batch, and what is wrong with them

PASSED, FAILED, NOT_JUDGED = "passed", "failed", "not judged"

_ABSENT = "the input has nothing for it"
_CHANCE = 0.01  # below which a miss in a small sample is no accident
_KEPT = 100_000  # values, for the median that is shown. Verdicts count all.


@dataclass(frozen=True)
class Verdict:
    gate: str
    rule: str
    status: str
    observed: str


@dataclass
class Flawless:
    """No event may have a fault. `find` gives None if the batch lacks what it looks at."""

    gate: str
    rule: str
    find: Callable[[Records], Faults | None]
    n_events: int = 0
    n_faulty: int = 0
    first: str = ""

    @np.errstate(all="ignore")  # values that are not finite have a gate of their own
    def add(self, records: Records) -> None:
        if (found := self.find(records)) is None:
            return
        faulty = np.zeros(len(records), bool)
        for events, problem in found:
            faulty[events] = True
            if len(events) and not self.first:
                self.first = (
                    f"{records.path.name}, event {records.event_id[events.min()]}: {problem}"
                )
        self.n_events += len(records)
        self.n_faulty += int(faulty.sum())

    def verdict(self) -> Verdict:
        if not self.n_events:
            return Verdict(self.gate, self.rule, NOT_JUDGED, _ABSENT)
        observed = f"{self.n_faulty:,} of {self.n_events:,} events at fault"
        if self.n_faulty:
            return Verdict(self.gate, self.rule, FAILED, f"{observed}, as in {self.first}")
        return Verdict(self.gate, self.rule, PASSED, observed)


@dataclass
class Occurring:
    """Each thing must occur. In fewer than `enough` events it may be missing by chance."""

    gate: str
    rule: str
    count: Callable[[Records], Mapping[str, int]]
    enough: int = 10
    n_events: int = 0
    counts: Counter[str] = field(default_factory=Counter)

    def add(self, records: Records) -> None:
        if counts := self.count(records):
            self.counts.update(counts)
            self.n_events += len(records)

    def verdict(self) -> Verdict:
        observed = ", ".join(f"{name} {n:,}" for name, n in self.counts.items())
        if not self.counts:
            return Verdict(self.gate, self.rule, NOT_JUDGED, _ABSENT)
        if all(self.counts.values()):
            return Verdict(self.gate, self.rule, PASSED, observed)
        if self.n_events < self.enough:
            return Verdict(self.gate, self.rule, NOT_JUDGED, f"{observed}; too few events")
        return Verdict(self.gate, self.rule, FAILED, observed)


class Interval(NamedTuple):
    """At least this fraction of the values must lie from `low` to `high`."""

    least: float
    low: float = -math.inf
    high: float = math.inf


def median_within(low: float, high: float) -> list[Interval]:
    return [Interval(0.5, low=low), Interval(0.5, high=high)]


@dataclass
class Distributed:
    """With fewer than `enough` values, a miss fails only if chance cannot explain it."""

    gate: str
    rule: str
    measure: Callable[[Records], Array | None]
    intervals: Sequence[Interval]
    enough: int = 100
    n_values: int = 0
    within: Counter[Interval] = field(default_factory=Counter)
    kept: list[Array] = field(default_factory=list)

    @np.errstate(all="ignore")  # a NaN lies in no range, and so counts against the gate
    def add(self, records: Records) -> None:
        if (values := self.measure(records)) is None:
            return
        if self.n_values < _KEPT and len(values):
            self.kept.append(values)
        self.n_values += len(values)
        for interval in self.intervals:
            self.within[interval] += int(
                ((values >= interval.low) & (values <= interval.high)).sum()
            )

    def verdict(self) -> Verdict:
        if not (n := self.n_values):
            return Verdict(self.gate, self.rule, NOT_JUDGED, _ABSENT)
        missed = [
            interval for interval in self.intervals if self.within[interval] < interval.least * n
        ]
        shown = (
            interval for interval in self.intervals if interval.least != 0.5 or interval in missed
        )
        parts = [f"{self.within[interval] / n:.1%} {_range(interval)}" for interval in shown]
        median = np.sort(kept := np.concatenate(self.kept))[len(kept) // 2]
        observed = ", ".join([f"median {median:.4g} of {n:,}", *parts])
        if not missed:
            return Verdict(self.gate, self.rule, PASSED, observed)
        if n < self.enough and all(bdtr(self.within[s], n, s.least) > _CHANCE for s in missed):
            return Verdict(self.gate, self.rule, NOT_JUDGED, f"{observed}; too few to tell")
        return Verdict(self.gate, self.rule, FAILED, observed)


Gate: TypeAlias = Flawless | Occurring | Distributed


def _range(interval: Interval) -> str:
    if math.isinf(interval.low):
        return f"up to {interval.high:g}"
    return f"from {interval.low:g}" + (
        "" if math.isinf(interval.high) else f" to {interval.high:g}"
    )
