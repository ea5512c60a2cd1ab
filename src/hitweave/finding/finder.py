"""What a track finder is."""

from dataclasses import dataclass
from typing import Protocol

from hitweave.detectors.detector import Detector
from hitweave.events.collection import Array
from hitweave.events.events import Events


@dataclass(frozen=True)
class Found:
    """A finder's tracks with a head start for the fit: hits in order of flight, and seeds."""

    offsets: Array  # by event, into the tracks
    track_id: Array
    seeds: Array  # SEED records
    hit_offsets: Array  # by track, into `hits`
    hits: Array  # STEP records, whose `hit` is a row of the batch's hits


class Finder(Protocol):
    """One class with one method. It sees measurements only: no truth, ids or input order."""

    def find(self, events: Events, detector: Detector) -> Array | Found:
        """Give each hit a track number, unique within its event, or -1 for none."""
        ...
