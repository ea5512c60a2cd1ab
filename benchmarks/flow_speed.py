"""Time particle flow beside MLPF's network: python benchmarks/flow_speed.py PEER.onnx

`mlpf_peer.py` makes PEER.onnx. Its time is the network's alone. Ours runs from the elements to
the jets, and so has features, neighbours and decoding too, and for hits tracking and clustering.
"""

import sys
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path
from time import process_time

import numpy as np

from hitweave.detectors.detector import Detector, load_detector
from hitweave.events.collection import Collection
from hitweave.events.events import Events
from hitweave.models.folder import open_session
from hitweave.pipeline.flow import FlowReconstruction
from hitweave.pipeline.simulated import completed
from hitweave.simulation.simulate import simulate_events

REPEATS, PEER_ELEMENTS = 5, 4000


def milliseconds(run: Callable[[], object]) -> float:
    times = []
    for _ in range(REPEATS + 1):
        start = process_time()
        run()
        times.append(process_time() - start)
    return 1e3 * float(np.median(times[1:]))


def overlaid(events: Events, elements: int) -> Events:
    """One event of so many tracks and clusters, taken from many."""
    total, flow = len(events.flow["helices"]) + len(events.flow["clusters"]), {}
    tracks = elements * len(events.flow["helices"]) // total
    for name, key, n in (
        ("helices", "track_id", tracks),
        ("clusters", "cluster_id", elements - tracks),
    ):
        columns = {k: values[:n] for k, values in events.flow[name].columns.items()}
        flow[name] = Collection(np.array([0, n]), columns | {key: np.arange(n)})
    return replace(events.slice(0, 1), flow=flow)


def at_high_energy(detector: Detector) -> Detector:
    """Overlaid events hold more energy than its collider allows."""
    description = detector.description
    calorimeter = description.calorimeter.model_copy(update={"collision_energy": 14_000.0})
    changed = description.model_copy(update={"calorimeter": calorimeter})
    return replace(detector, description=changed)


if __name__ == "__main__":
    session = open_session(Path(sys.argv[1]).read_bytes())
    inputs = {given.name: np.ones(given.shape, np.float32) for given in session.get_inputs()}
    peer = milliseconds(partial(session.run, None, inputs))
    print(f"MLPF, {PEER_ELEMENTS} elements: {peer:.0f} ms")
    cld = load_detector("cld")
    events = completed(simulate_events(cld, "jets", events=range(300), seed=5), cld, 5, False)
    sizes = events.hits.counts + events.flow["cells"].counts
    typical = int(np.abs(sizes - PEER_ELEMENTS).argmin())
    for model in ("flow", "flow-set"):
        flow = FlowReconstruction(at_high_energy(cld), model)
        for elements in (1000, PEER_ELEMENTS, 16_000):
            ours = milliseconds(partial(flow, overlaid(events, elements)))
            ratio = f", {peer / ours:.1f} times as fast" if elements == PEER_ELEMENTS else ""
            print(f"{model}, {elements} tracks and clusters: {ours:.1f} ms{ratio}")
        from_hits = FlowReconstruction(cld, model, "hits")
        ours = milliseconds(partial(from_hits, events.slice(typical, typical + 1)))
        print(f"{model}, {sizes[typical]} hits: {ours:.1f} ms, {peer / ours:.0f} times as fast")
