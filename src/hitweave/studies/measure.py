"""The score and the speed of a reconstruction, without reading or writing."""

import time
from collections.abc import Callable
from typing import Any, TypeVar

from threadpoolctl import threadpool_limits

from hitweave.detectors.detector import Detector
from hitweave.evaluation.comparison import Measured
from hitweave.evaluation.majority import match_majorities
from hitweave.evaluation.score import event_scores
from hitweave.events.events import Events
from hitweave.pipeline.reconstruct import Reconstruction

Done = TypeVar("Done")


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
