"""Targets."""

from hitweave.detectors.detector import Detector
from hitweave.events.events import Events


def with_targets(events: Events, detector: Detector) -> Events:
    raise NotImplementedError
