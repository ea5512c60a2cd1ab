"""What an experiment's software adds to simulated events: clusters, targets and its particles."""

import numpy as np

from hitweave.detectors.detector import Detector
from hitweave.events.events import Events
from hitweave.flow.clustering import EXPERIMENT, varied, with_clusters
from hitweave.flow.rules import apply_rules
from hitweave.flow.targets import with_targets


def completed(events: Events, detector: Detector, seed: int, vary: bool) -> Events:
    """With `vary`, each event's clustering has a style that depends on the seed and its number."""
    styles = [
        varied(EXPERIMENT, np.random.default_rng([seed, number])) if vary else EXPERIMENT
        for number in events.event_id.tolist()
    ]
    events = with_targets(with_clusters(events, detector, styles))
    return events.with_flow(reference=apply_rules(events, detector).flow["candidates"])
