"""What a track finder is."""

from dataclasses import dataclass
from typing import Protocol, runtime_checkable

import numpy as np

from hitweave.detectors.detector import Detector
from hitweave.events.collection import Array
from hitweave.events.events import Events


@dataclass(frozen=True)
class Found:
    """A finder's tracks as paths, which spares the fit from ordering their hits."""

    offsets: Array  # by event, into the tracks
    track_id: Array
    step_offsets: Array  # by track, into `steps`
    steps: Array  # STEP records

    def labels(self, n_hits: int) -> Array:
        """Each hit's track, or -1. A shared hit gets the first, which is the best."""
        labels = np.full(n_hits, -1)
        track_id = np.repeat(self.track_id, np.diff(self.step_offsets))
        labels[self.steps["hit"][::-1]] = track_id[::-1]
        return labels


class Finder(Protocol):
    """One class with one method. It sees measurements only: no truth, ids or input order."""

    def find(self, events: Events, detector: Detector) -> Array | Found:
        """Give each hit a track number, unique within its event, or -1 for none.

        The package's own finders may give paths instead.
        """
        ...


@runtime_checkable
class Refiner(Protocol):
    def refine(self, events: Events, detector: Detector, labels: Array) -> Array | Found:
        """Like `find`, with seeds from these groups alone. Their tracks may take any hit."""
        ...
