"""Take an earlier reconstruction off events, so that none of it passes for the next one's."""

import numpy as np

from hitweave.events.events import Events
from hitweave.events.flow import RECONSTRUCTED
from hitweave.formats.collections import is_result


def unreconstructed(events: Events) -> Events:
    """What was measured, the truth, and what came from the experiment's own software."""
    flow = {k: rows for k, rows in events.flow.items() if k not in RECONSTRUCTED}
    flow = {k: rows for k, rows in flow.items() if not is_result(k)}
    if _has_our_objects(events):
        ours = ("helices", "clusters") if len(events.hits) else ("clusters",)  # as in `FlowInputs`
        flow = {k: rows for k, rows in flow.items() if k not in ours}
        if "cells" in flow:
            flow["cells"] = flow["cells"].with_columns(cluster_id=np.full(len(flow["cells"]), -1))
    elif "candidate" in flow.get("clusters", ()):
        none = np.full(len(flow["clusters"]), -1)
        flow["clusters"] = flow["clusters"].with_columns(candidate=none)
    if "candidate" in flow.get("cells", ()):
        flow["cells"] = flow["cells"].with_columns(candidate=np.full(len(flow["cells"]), -1))
    hits = events.hits.only([name for name in events.hits.columns if name != "track_id"])
    return Events(events.source, events.event_id, events.t0, hits, events.particles, flow=flow)


def _has_our_objects(events: Events) -> bool:
    """Only a run from raw hits makes both tracks and candidates, with helices and clusters too."""
    return events.tracks is not None and "candidates" in events.flow
