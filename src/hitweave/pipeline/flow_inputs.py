"""Raw hits and cells in; weave's tracks, their helices and our clusters out."""

from dataclasses import replace

import numpy as np

from hitweave.detectors.detector import Detector
from hitweave.events.events import Events
from hitweave.events.flow import RECONSTRUCTED
from hitweave.flow.clustering import CHAIN, Style, with_clusters
from hitweave.flow.helices import helices_of
from hitweave.flow.track_quality import omega_error
from hitweave.pipeline.reconstruct import Reconstruction

_FOREIGN = ("helices", "clusters", "track_links", *RECONSTRUCTED)


class FlowInputs:
    """Call it with a batch of events. Threads may share one."""

    def __init__(self, detector: Detector, device: str = "cpu") -> None:
        self.detector, self.tracking = detector, Reconstruction(detector, device=device)

    def __call__(self, events: Events, style: Style = CHAIN) -> Events:
        return with_clusters(self.tracked(events), self.detector, style)

    def tracked(self, events: Events) -> Events:
        given, events = events.flow.get("helices"), self.tracking(_without_objects(events))
        assert events.tracks is not None
        helices = helices_of(events.tracks, self.detector)
        if given is not None and not len(events.hits):  # a slimmed file has only its own tracks
            given = given.with_columns(omega_error=omega_error(given, self.detector))
            helices = given.only(list(helices.columns))
        return events.with_flow(helices=helices)


def _without_objects(events: Events) -> Events:
    """Forget another reconstruction's tracks and clusters, whose ids ours will use anew."""
    flow = {name: rows for name, rows in events.flow.items() if name not in _FOREIGN}
    if "reference" in flow:
        none = np.full(len(flow["reference"]), -1)
        flow["reference"] = flow["reference"].with_columns(track_id=none, cluster_id=none)
    return replace(events, flow=flow)
