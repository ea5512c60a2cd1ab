"""What an experiment's software adds to simulated events: clusters, targets and its particles."""

import numpy as np

from hitweave.detectors.detector import Detector
from hitweave.events.events import Events
from hitweave.pipeline.detector_kinds import kind_of


def completed(events: Events, detector: Detector, seed: int, vary: bool) -> Events:
    """With `vary`, each event's clustering has a style that depends on the seed and its number.

    Events of a detector with no calorimeter are complete as they are.
    """
    if not kind_of(detector).particle_flow:
        return events
    # Tracking starts sooner without these.
    from hitweave.flow.clustering import EXPERIMENT, varied, with_clusters
    from hitweave.flow.rules import apply_rules
    from hitweave.flow.targets import with_targets

    styles = [
        varied(EXPERIMENT, np.random.default_rng([seed, number])) if vary else EXPERIMENT
        for number in events.event_id.tolist()
    ]
    events = with_targets(with_clusters(events, detector, styles))
    return events.with_flow(reference=apply_rules(events, detector).flow["candidates"])
