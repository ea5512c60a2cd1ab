"""The held-out events of particle flow, and what a model makes of them."""

from collections.abc import Iterable, Iterator

from hitweave.detectors.detector import Detector
from hitweave.evaluation.flow import evaluate_flow
from hitweave.events.events import Events
from hitweave.flow.learned.domain import Domain
from hitweave.models.folder import Model
from hitweave.pipeline.clear_reconstruction import unreconstructed
from hitweave.pipeline.flow import FlowReconstruction, has_objects
from hitweave.pipeline.simulated import completed
from hitweave.simulation.simulate import simulate_events
from hitweave.training.check import Outcome

_EVENTS = 24  # held out, at most
_FIRST_SIMULATED = 10**6  # beyond the events that any training has room for


def simulated_to_check(detector: Detector, seed: int) -> list[Events]:
    numbers = range(_FIRST_SIMULATED, _FIRST_SIMULATED + _EVENTS)
    events = simulate_events(detector, "mixture", events=numbers, seed=seed)
    return [completed(events, detector, seed, False)]


def holding_out(batches: Iterable[Events], held_out: list[Events]) -> Iterator[Events]:
    """The events to train on. A quarter of the first go to `held_out`, and one of two or three."""
    seen = 0
    for batch in batches:
        seen += len(batch)
        wanted = min(max(seen // 4, seen > 1), _EVENTS) - sum(map(len, held_out))
        if wanted:
            held_out.append(batch.slice(len(batch) - wanted, len(batch)))
        yield batch.slice(0, len(batch) - wanted)


def flow_outcomes(model: Model, detector: Detector, held_out: list[Events]) -> dict[str, Outcome]:
    """For each kind of input that the model takes and the events allow."""
    outcomes = {}
    for inputs in Domain.of(model).inputs:
        if usable := [events for events in map(unreconstructed, held_out) if _has(events, inputs)]:
            found = evaluate_flow(map(FlowReconstruction(detector, model.folder, inputs), usable))
            assert found.candidates is not None
            particles = found.candidates.particles
            outcomes[f"reconstructed from {inputs}"] = Outcome(
                particles.efficiency, particles.fakes
            )
    return outcomes


def _has(events: Events, inputs: str) -> bool:
    return has_objects(events) if inputs == "objects" else "cells" in events.flow
