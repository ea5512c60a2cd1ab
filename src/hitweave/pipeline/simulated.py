"""Simulated."""

from hitweave.detectors.detector import Detector
from hitweave.events.events import Events


def completed(events: Events, detector: Detector, seed: int, vary: bool) -> Events:
    raise NotImplementedError
