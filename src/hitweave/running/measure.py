"""The score and the speed of a reconstruction, without reading or writing."""

import time
from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
from threadpoolctl import threadpool_limits

from hitweave.detectors.detector import Detector
from hitweave.errors import InputError
from hitweave.evaluation.majority import match_majorities
from hitweave.evaluation.score import event_scores
from hitweave.events.events import Events
from hitweave.pipeline.reconstruct import Reconstruction


@dataclass(frozen=True)
class Measured:
    events: int
    score: float  # TrackML's: the mean over events
    error: float | None  # of that mean
    ms_per_event: float  # CPU time on one thread, to find and to fit


@dataclass
class Timed:
    """A reconstruction that counts its own CPU time."""

    reconstruction: Reconstruction
    events: int = 0
    seconds: float = 0.0

    def __call__(self, batch: Events) -> Events:
        if not self.events:
            self.reconstruction(batch.slice(0, 2))  # loads the kernels
        started = time.process_time()
        found = self.reconstruction(batch)
        self.seconds += time.process_time() - started
        self.events += len(batch)
        return found

    @property
    def ms_per_event(self) -> float:
        return 1e3 * self.seconds / self.events


def measure(reconstruction: Reconstruction, batches: Iterable[Events]) -> Measured:
    timed, detector = Timed(reconstruction), reconstruction.detector
    with threadpool_limits(1):
        scores = [score for batch in batches for score in scores_of(timed(batch), detector)]
    if not (n := len(scores)):
        raise InputError("There is no event to measure on.")
    error = float(np.std(scores, ddof=1) / n**0.5) if n > 1 else None
    return Measured(n, float(np.mean(scores)), error, timed.ms_per_event)


def scores_of(found: Events, detector: Detector) -> list[float]:
    return event_scores(found, match_majorities(found), detector)[0].tolist()
