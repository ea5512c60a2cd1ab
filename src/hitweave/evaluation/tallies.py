"""Statistics that are gathered batch by batch, in bins, in a fixed amount of memory.

Each tally's `add` takes `slots`, a row of bin numbers for each sample, so one sample fills the
overall figure and a bin of every axis at once. A figure without samples is None, never NaN or 0.
All sums are of integers, so no figure depends on how the events were shared out.
"""

import math
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from hitweave.events.collection import Array

PULL_WINDOW = 5.0
# 200 steps a decade, so a quantile is rounded up by 1.2% at most. Powers of ten are among them.
_SIZES = np.concatenate([[0.0], 10.0 ** (np.arange(-7 * 200, 4 * 200 + 1) / 200), [np.inf]])
_UNIT = 2**36  # a mean's values are summed in steps of one over this


@dataclass(frozen=True)
class Rate:
    """`count` out of `total`, with its binomial error."""

    value: float | None
    error: float | None
    count: int
    total: int

    @classmethod
    def of(cls, count: int, total: int) -> "Rate":
        if total == 0:
            return cls(None, None, 0, 0)
        value = count / total
        return cls(value, math.sqrt(value * (1 - value) / total), count, total)

    @classmethod
    def of_flags(cls, passed: Array) -> "Rate":
        return cls.of(int(passed.sum()), len(passed))


@dataclass(frozen=True)
class Score:
    value: float | None
    error: float | None


@dataclass(frozen=True)
class Mean:
    """The mean of `total` values, with its standard error, and their standard deviation."""

    value: float | None
    error: float | None
    deviation: float | None
    total: int


@dataclass(frozen=True)
class Pull:
    """Mean and standard deviation within the window, and the share of tracks outside it."""

    mean: float | None
    mean_error: float | None
    width: float | None
    width_error: float | None
    outside: Rate


@dataclass(frozen=True)
class Resolution:
    """68% of `total` errors are no larger than `value`, which is None if it is infinite."""

    value: float | None
    failed: int  # how many are infinite
    total: int
    # The quantiles one binomial error below and above; None if the sample does not reach them.
    interval: list[float] | None = None


class Tally:
    """Its attributes are counts, arrays of samples, sets, other tallies, or dicts of these."""

    def merge(self, other: Self) -> Self:
        """Take in the tally of other events."""
        _merged(vars(self), vars(other))
        return self


def _merged(ours: Any, theirs: Any) -> Any:
    if isinstance(ours, Tally):
        return ours.merge(theirs)
    if isinstance(ours, dict):
        for name, value in theirs.items():
            ours[name] = _merged(ours[name], value) if name in ours else value
    elif isinstance(ours, set):
        ours |= theirs
    else:
        ours += theirs
    return ours


class RateTally(Tally):
    def __init__(self, n_slots: int) -> None:
        self._counts = np.zeros((n_slots, 2), np.int64)

    def add(self, slots: Array, passed: Array) -> None:
        np.add.at(self._counts, (slots, passed[:, None].astype(np.intp)), 1)

    def figure(self, slot: int) -> Rate:
        failed, passed = self._counts[slot].tolist()
        return Rate.of(passed, passed + failed)


class MeanTally(Tally):
    """For values of order one, whose plain sums of squares lose no precision that matters."""

    def __init__(self, n_slots: int) -> None:
        self._sums = np.zeros((n_slots, 3), object)  # Python's integers never overflow

    def add(self, slots: Array, values: Array) -> None:
        powers = np.rint(_UNIT * np.vander(values, 3, increasing=True)).astype(np.int64)
        sums = np.zeros(self._sums.shape, np.int64)
        np.add.at(sums, slots, powers[:, None])
        self._sums += sums.astype(object)

    def figure(self, slot: int) -> Mean:
        n, first, second = (total / _UNIT for total in self._sums[slot])
        if n < 2:
            return Mean(first if n else None, None, None, int(n))
        deviation = math.sqrt(max(second - first**2 / n, 0.0) / (n - 1))
        return Mean(first / n, deviation / math.sqrt(n), deviation, int(n))


class PullTally(Tally):
    def __init__(self, n_slots: int) -> None:
        self._core, self._outside = MeanTally(n_slots), RateTally(n_slots)

    def add(self, slots: Array, pulls: Array) -> None:
        within = np.abs(pulls) < PULL_WINDOW  # so NaN is outside
        self._core.add(slots[within], pulls[within])
        self._outside.add(slots, ~within)

    def figure(self, slot: int) -> Pull:
        core = self._core.figure(slot)
        width = core.deviation
        width_error = None if width is None else width / math.sqrt(2 * (core.total - 1))
        return Pull(core.value, core.error, width, width_error, self._outside.figure(slot))


class ResolutionTally(Tally):
    def __init__(self, n_slots: int) -> None:
        self._counts = np.zeros((n_slots, len(_SIZES)), np.int64)

    def add(self, slots: Array, errors: Array) -> None:
        """NaN, as from a failed fit, counts as infinite."""
        size = np.minimum(np.searchsorted(_SIZES, np.abs(errors)), len(_SIZES) - 1)
        np.add.at(self._counts, (slots, size[:, None]), 1)

    def figure(self, slot: int) -> Resolution:
        below = np.cumsum(self._counts[slot])
        total = int(below[-1])
        ranks = 68 * total + math.sqrt(68 * 32 * total) * np.array([-1, 0, 1])
        low, value, high = _SIZES.take(np.searchsorted(100 * below, ranks), mode="clip").tolist()
        failed = int(self._counts[slot, -1])
        if not total or math.isinf(value):
            return Resolution(None, failed, total)
        return Resolution(value, failed, total, [low, high] if high < math.inf else None)
