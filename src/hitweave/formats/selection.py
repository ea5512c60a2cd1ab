"""Which events of a file to read."""

from pathlib import Path
from typing import TypeAlias

import numpy as np

from hitweave.detectors.detector import Detector
from hitweave.errors import InputError
from hitweave.events.collection import Array
from hitweave.formats.hits import MAX_HITS
from hitweave.formats.points import MAX_POINTS, takes_points

Selection: TypeAlias = int | range | None  # the first N, those with these ids, or all


def selected(event_id: Array, events: Selection, n_before: int) -> Array:
    """Whether each of these events is wanted. They follow `n_before` others in their file."""
    if events is None:
        return np.ones(len(event_id), bool)
    if isinstance(events, range):
        rising = events if events.step > 0 else events[::-1]
        within = (event_id >= rising.start) & (event_id < rising.stop)
        return within & (event_id % rising.step == rising.start % rising.step)
    if events < 0:
        raise InputError(f"The number of events cannot be {events}.")
    return np.arange(len(event_id)) < events - n_before


def hit_limit(detector: Detector | None) -> int:
    return MAX_POINTS if takes_points(detector) else MAX_HITS


def check_size(path: Path, event_id: Array, counts: Array, limit: int, what: str = "rows") -> None:
    if counts.max(initial=0) > limit:
        raise InputError(
            f"{path}, event {event_id[counts.argmax()]}: it has more {what} than the limit of"
            f" {limit:,}."
        )
