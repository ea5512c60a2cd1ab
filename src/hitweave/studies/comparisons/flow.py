"""Compare kinds of particle flow."""

import logging
from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from importlib.util import find_spec

from hitweave.detectors.detector import Detector
from hitweave.errors import InputError
from hitweave.evaluation.comparison import FlowComparison, FlowRow
from hitweave.evaluation.flow import SIDES, FlowTally
from hitweave.evaluation.pairing import RULE
from hitweave.events.events import Events
from hitweave.models.folder import FLOW_KINDS, RULES
from hitweave.pipeline.flow import FlowReconstruction
from hitweave.studies.comparisons.sets import Batches, Simulated, first_batch
from hitweave.studies.measure import Comparison, Entry, timed

_log = logging.getLogger("hitweave")


def compare_flow(
    detector: Detector,
    sets: Mapping[str, Batches],
    models: Mapping[str, str],
    inputs: str | None,
) -> FlowComparison:
    came_with = {}
    for name, batches in sets.items():
        flow = first_batch(name, batches).flow
        if "targets" not in flow:
            raise InputError(f"{name} has no truth to compare with: it needs targets.")
        came_with[name] = "reference" in flow and not isinstance(batches, Simulated)
    entries: dict[str, Entry] = {}
    for label, model in (models or {kind: kind for kind in (*FLOW_KINDS, RULES)}).items():
        # The rules need tracks and clusters, so from raw hits they take our own.
        own = "chain" if (model, inputs) == (RULES, "hits") else inputs
        entries[label] = partial(_reconstructed, FlowReconstruction(detector, model, own))
    rows = []
    for name, batches in sets.items():
        entered = entries | ({"reference": _reference} if came_with[name] else {})
        results = Comparison(entered, FlowTally, detector).run(batches())
        rows += [
            FlowRow(name, model, evaluation.candidates, ms if model in entries else None)
            for model, ((evaluation, ms),) in results.items()
        ]
        _log.info("Measured the set '%s'.", name)
    return FlowComparison(detector.name, RULE, tuple(rows), inputs)


def usual_generators() -> list[str]:
    if find_spec("pythia8mc"):
        return ["ttbar", "z"]
    _log.warning("A jet gun stands in for Pythia, which comes with pip install '.[generate]'.")
    return ["jets"]


def _reconstructed(reconstruction: FlowReconstruction, batch: Events) -> list[tuple[Events, float]]:
    return [timed(reconstruction, _without_particles(batch))]


def _reference(batch: Events) -> list[tuple[Events, float]]:
    if "reference" not in batch.flow:
        raise InputError(f"{batch.source} has no reference particles, though earlier events do.")
    return [(_without_particles(batch).with_flow(candidates=batch.flow["reference"]), 0.0)]


def _without_particles(batch: Events) -> Events:
    return replace(batch, flow={k: rows for k, rows in batch.flow.items() if k not in SIDES})
