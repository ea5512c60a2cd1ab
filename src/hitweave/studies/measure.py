"""Time and grade reconstructions, alone or side by side, without reading or writing."""

import time
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping
from copy import copy
from pathlib import Path
from typing import Any, TypeAlias, TypeVar

from threadpoolctl import threadpool_limits

from hitweave.detectors.detector import Detector
from hitweave.evaluation.comparison import Measured
from hitweave.evaluation.majority import match_majorities
from hitweave.evaluation.score import event_scores
from hitweave.events.collection import Array
from hitweave.events.events import Events
from hitweave.finding.finder import Found, Refiner
from hitweave.pipeline.finders import load_refiner
from hitweave.pipeline.reconstruct import Reconstruction
from hitweave.pipeline.users_finders import UsersFinder

Done = TypeVar("Done")
# Gives each of its results, with the CPU seconds that it took.
Entry: TypeAlias = Callable[[Events], list[tuple[Events, float]]]


def timed(work: Callable[..., Done], *arguments: Any) -> tuple[Done, float]:
    """Its result, and the CPU seconds that it took."""
    started = time.process_time()
    return work(*arguments), time.process_time() - started


def measure(reconstruction: Reconstruction, events: Events) -> Measured:
    with threadpool_limits(1):
        reconstruction(events.slice(0, 2))  # loads the kernels
        found, seconds = timed(reconstruction, events)
    score, error = mean_score(found, reconstruction.detector)
    return Measured(len(events), score, error, 1e3 * seconds / len(events))


def mean_score(found: Events, detector: Detector) -> tuple[float, float | None]:
    """TrackML's, with its standard error."""
    scores = event_scores(found, match_majorities(found), detector)[0]
    error = float(scores.std(ddof=1) / len(scores) ** 0.5) if len(scores) > 1 else None
    return float(scores.mean()), error


class FinderEntry:
    """A finder alone and then, if asked, refined. It finds once, and that time counts for both."""

    def __init__(
        self, detector: Detector, model: str | Path, refine: bool, refiner: str | None = None
    ) -> None:
        """A weave model refines its own tracks, and `refiner`, if named, those of any other."""
        last = Reconstruction(detector, model)
        if refine:
            own = last.finder
            last.refiner = own if isinstance(own, Refiner) else load_refiner(refiner, detector)
        assert last.finder is not None
        # A user's finder stays behind its checks, which also let it take strips and wires.
        holder: Any = last.finder if isinstance(last.finder, UsersFinder) else last
        self.finder, holder.finder = holder.finder, self
        alone = copy(last)
        alone.refiner = None
        self._reconstructions = [alone, *[last] * refine]
        self._found: dict[tuple[bytes, ...], tuple[Array | Found, float]] = {}
        self._reused = 0.0  # seconds

    def find(self, events: Events, detector: Detector) -> Array | Found:
        """An event of wires whose time is in doubt comes again, alone and with another `t0`."""
        key: tuple[bytes, ...] = (events.t0.tobytes(), events.hits.offsets.tobytes())
        if len(events) == 1:
            key += tuple(values.tobytes() for values in events.hits.columns.values())
        if key in self._found:
            self._reused += self._found[key][1]
        else:
            self._found[key] = timed(self.finder.find, events, detector)
        return self._found[key][0]

    def __call__(self, batch: Events) -> list[tuple[Events, float]]:
        self._found, results = {}, []
        for run in self._reconstructions:
            self._reused = 0.0
            events, seconds = timed(run, batch)
            results.append((events, seconds + self._reused))
        return results


class Comparison:
    """Runs every entry on each batch, so that a set of events is made only once."""

    def __init__(
        self, entries: Mapping[str, Entry], new_tally: Callable[[], Any], detector: Detector
    ) -> None:
        self.entries, self.new_tally, self.detector = entries, new_tally, detector
        self._warm = False

    def run(self, batches: Iterable[Events]) -> dict[str, list[tuple[Any, float]]]:
        """For each entry, the evaluation of each of its results and its CPU ms an event."""
        tallies: defaultdict[tuple[str, int], Any] = defaultdict(self.new_tally)
        spent: defaultdict[tuple[str, int], float] = defaultdict(float)
        with threadpool_limits(1):
            for batch in filter(len, batches):
                for name, entry in self.entries.items():
                    if not self._warm:
                        entry(batch.slice(0, 2))  # loads the kernels
                    for number, (found, seconds) in enumerate(entry(batch)):
                        tallies[name, number].add(found, self.detector)
                        spent[name, number] += seconds
                self._warm = True
        results = defaultdict(list)
        for key, tally in tallies.items():
            evaluation = tally.evaluation(self.detector)
            results[key[0]].append((evaluation, 1e3 * spent[key] / evaluation.events))
        return results
