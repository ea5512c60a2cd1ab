"""Tracks and clusters, or raw hits, in; particles, jets and missing momentum out."""

from collections.abc import Callable
from functools import cached_property
from pathlib import Path

import numpy as np

from hitweave.detectors.detector import Detector
from hitweave.detectors.requirements import calorimeter_of
from hitweave.errors import InputError
from hitweave.events.collection import Array, Collection
from hitweave.events.events import Events
from hitweave.events.flow import HELICES, OTHER
from hitweave.events.indexing import pick
from hitweave.flow.calorimeter_units import require_units
from hitweave.flow.clustering import CHAIN, FINE
from hitweave.flow.jets import without_pileup
from hitweave.flow.kinematics import missing_momentum
from hitweave.flow.learned.model import LearnedFlow
from hitweave.flow.learned.nodes import INPUTS
from hitweave.flow.rules import apply_rules
from hitweave.formats.rows import find_rows
from hitweave.models.folder import RULES, load_model, require_device
from hitweave.pipeline.flow_inputs import FlowInputs
from hitweave.pipeline.flow_refits import Refits
from hitweave.pipeline.jets import with_jets

STYLES = {"chain": CHAIN, "hits": FINE}
_SURE_CLUSTER, _SURE_TRACK = 2.0, 50  # GeV in cells, and tracker hits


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
        self.raw = "chain" if model == RULES else "hits"
        self.flow: Callable[[Events, str], Events]
        if model == RULES:
            if inputs == "hits":
                raise InputError(f"{RULES} works on tracks and clusters: use --inputs chain.")
            self.flow, self.model_hash = lambda events, _: apply_rules(events, detector), RULES
        else:
            loaded = load_model(model, [RULES], device)
            self.flow, self.model_hash = LearnedFlow(loaded, detector), loaded.hash

    @cached_property
    def chain(self) -> FlowInputs:
        return FlowInputs(self.detector, self.device)

    @cached_property
    def refits(self) -> Refits:
        return Refits(self.detector)

    def __call__(self, events: Events, groups: None = None) -> Events:
        require_units(events, calorimeter_of(self.detector))
        if self.inputs is not None or "cells" not in events.flow:
            inputs = self.inputs or "objects"
        else:
            inputs = "objects" if has_objects(events) else self.raw
        found = self._from(events, inputs)
        if self.inputs is None and inputs == "objects" and "cells" in events.flow:
            found = self._mended(found)
        # From raw hits, the network has given each cell a candidate of its own.
        return with_sums(found if inputs == "hits" else _with_cell_owners(found))

    def _from(self, events: Events, inputs: str) -> Events:
        if inputs == "objects":
            return self.flow(_with_objects(events), inputs)
        if "cells" not in events.flow:
            raise InputError(f"{events.source} has no calorimeter hits, which '{inputs}' needs.")
        found = self.flow(self.chain(events, STYLES[inputs]), inputs)
        return found if self.model_hash == RULES else self.refits(found)

    def _mended(self, events: Events) -> Events:
        """Where the file's tracking or clustering left an event out, start again from its hits."""
        if not len(left_out := np.flatnonzero(_lacks_objects(events))):
            return events
        parts = [events.flow["candidates"].slice(k, k + 1) for k in range(len(events))]
        for k in left_out.tolist():
            # As objects, which this model is known to take.
            remade = self.chain(events.slice(k, k + 1), CHAIN)
            found = self.flow(remade, "objects").flow["candidates"]
            none = np.full(len(found), -1)  # the output holds the file's objects, and not these
            parts[k] = found.with_columns(track_id=none, cluster_id=none)
        clusters = events.flow["clusters"]
        owner = np.where(np.isin(clusters.group, left_out), -1, clusters["candidate"])
        return events.with_flow(
            candidates=Collection.concatenate(parts),
            clusters=clusters.with_columns(candidate=owner),
        )


def has_objects(events: Events) -> bool:
    return "helices" in events.flow and "clusters" in events.flow


def _with_objects(events: Events) -> Events:
    """Clusters alone will do only where the tracker has no hit."""
    if "clusters" in events.flow and "helices" not in events.flow and not len(events.hits):
        return events.with_flow(helices=Collection.empty(len(events), HELICES))
    if not has_objects(events):
        advice = ", nor calorimeter hits: for tracks alone, use --model weave"
        advice = ": use --inputs hits" if "cells" in events.flow else advice
        raise InputError(f"{events.source} does not have both tracks and clusters{advice}.")
    return events


def _lacks_objects(events: Events) -> Array:
    """For each event: it has no track or no cluster, and far too many hits for that."""
    cells = events.flow["cells"]
    energy = np.bincount(
        cells.group, cells["energy"] * (cells["subdetector"] != OTHER), len(events)
    )
    return ((events.flow["clusters"].counts == 0) & (energy > _SURE_CLUSTER)) | (
        (events.flow["helices"].counts == 0) & (events.hits.counts > _SURE_TRACK)
    )


def _with_cell_owners(events: Events) -> Events:
    """A cell's `candidate` is that of its cluster."""
    if (cells := events.flow.get("cells")) is None:
        return events
    clusters = events.flow["clusters"]
    row = find_rows(cells.group, cells["cluster_id"], clusters.group, clusters["cluster_id"])
    return events.with_flow(
        cells=cells.with_columns(candidate=pick(clusters["candidate"], row, -1))
    )


def with_sums(events: Events) -> Events:
    """Jets and missing momentum leave out the candidates that are probably pile-up."""
    candidates = without_pileup(events.flow["candidates"])
    return with_jets(events).with_flow(met=missing_momentum(candidates))
