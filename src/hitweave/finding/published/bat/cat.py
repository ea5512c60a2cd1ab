"""The CAT Finder: the network groups wires, and the staged chain adds the strips."""

from hitweave.detectors.detector import Detector
from hitweave.events.collection import Array
from hitweave.events.events import Events
from hitweave.finding.published.baseline.strips import add_strips
from hitweave.finding.published.bat.finder import Bat


class Cat(Bat):
    def find(self, events: Events, detector: Detector) -> Array:
        return add_strips(super().find(events, detector), events, detector)
