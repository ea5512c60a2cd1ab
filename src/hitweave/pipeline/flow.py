"""Tracks and clusters, or raw hits, in; particles, jets and missing momentum out."""

from collections.abc import Callable
from functools import cached_property
from pathlib import Path

from hitweave.detectors.detector import Detector
from hitweave.errors import InputError
from hitweave.events.collection import Collection
from hitweave.events.events import Events
from hitweave.events.flow import CLUSTERS, HELICES
from hitweave.flow.clustering import CHAIN, FINE
from hitweave.flow.jets import find_jets
from hitweave.flow.kinematics import missing_momentum
from hitweave.flow.learned.model import LearnedFlow
from hitweave.flow.learned.nodes import INPUTS
from hitweave.flow.pileup import without_pileup
from hitweave.flow.rules import apply_rules
from hitweave.flow.surfaces import calorimeter_of
from hitweave.models.folder import load_model, require_device
from hitweave.pipeline.chain import Chain
from hitweave.pipeline.kinds import RULES

STYLES = {"chain": CHAIN, "hits": FINE}


class FlowReconstruction:
    """Call it with a batch of events. Threads may share one.

    With no `inputs`, it takes the events' own tracks and clusters if they have them.
    """

    def __init__(
        self,
        detector: Detector,
        model: str | Path = "flow",
        inputs: str | None = None,
        device: str = "cpu",
    ) -> None:
        calorimeter_of(detector)
        require_device(device)
        if inputs not in (None, *INPUTS):
            raise InputError(f"--inputs is one of {', '.join(INPUTS)}, and not '{inputs}'.")
        self.detector, self.inputs, self.device = detector, inputs, device
        self.flow: Callable[[Events, str], Events]
        if model == RULES:
            if inputs == "hits":
                raise InputError(f"{RULES} works on tracks and clusters: use --inputs chain.")
            self.flow, self.model_hash = lambda events, _: apply_rules(events, detector), RULES
        else:
            loaded = load_model(model, [RULES], device)
            self.flow, self.model_hash = LearnedFlow(loaded, detector), loaded.hash

    @cached_property
    def chain(self) -> Chain:
        return Chain(self.detector, self.device)

    def __call__(self, events: Events, groups: None = None) -> Events:
        inputs = self.inputs or self._usual_inputs(events)
        if inputs == "objects":
            events = with_objects(events)
        elif "cells" not in events.flow:
            raise InputError(f"{events.source} has no calorimeter hits, which '{inputs}' needs.")
        else:
            events = self.chain(events, STYLES[inputs])
        return with_jets(self.flow(events, inputs))

    def _usual_inputs(self, events: Events) -> str:
        if has_objects(events) or "cells" not in events.flow:
            return "objects"
        return "chain" if self.model_hash == RULES else "hits"


def has_objects(events: Events) -> bool:
    """Clusters alone will do only where the tracker has no hit."""
    return "clusters" in events.flow and ("helices" in events.flow or not len(events.hits))


def with_objects(events: Events) -> Events:
    if not has_objects(events):
        advice = ": use --inputs hits" if "cells" in events.flow else ", nor calorimeter hits"
        raise InputError(f"{events.source} does not have both tracks and clusters{advice}.")
    schemas = {"helices": HELICES, "clusters": CLUSTERS}
    absent = {
        k: Collection.empty(len(events), v) for k, v in schemas.items() if k not in events.flow
    }
    return events.with_flow(**absent)


def with_jets(events: Events) -> Events:
    """Jets and missing momentum leave out the candidates that are probably pile-up."""
    candidates = without_pileup(events.flow["candidates"])
    return events.with_flow(jets=find_jets(candidates)[0], met=missing_momentum(candidates))
