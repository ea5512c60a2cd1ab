"""A run of `hitweave train flow` or `flow-set`."""

import math
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

from hitweave.detectors.detector import Detector
from hitweave.errors import InputError
from hitweave.events.events import Events
from hitweave.flow.learned.domain import DOMAIN, Domain, Setting
from hitweave.flow.learned.graph import FEATURES
from hitweave.flow.learned.model import ELEMENTWISE, features_of, with_hit_features
from hitweave.models.description import carried
from hitweave.models.folder import Model, load_model
from hitweave.training.budget import Budget
from hitweave.training.flow.check import holding_out, simulated_to_check
from hitweave.training.flow.samples import MOST_NODES, FlowSamples, Made, from_files, simulated
from hitweave.training.flow.task import FlowTask
from hitweave.training.loop import train

_SIMULATING = 0.2  # of the time
_FEWEST_SAMPLES = 60  # simulated, whatever the time: each kind of input then has one held out
_STEPS_A_SAMPLE, _MOST_SAMPLES = 3, 10_000  # where the length is given in steps
_PASSES, _TUNING_PASSES, _VARIED_PASSES = 40, 8, 80


class _Passes(Budget):
    """The time, or so many passes over the events if they end sooner: more would learn by heart."""

    def __init__(self, budget: Budget, task: FlowTask, passes: int) -> None:
        super().__init__(budget.seconds / 60, budget.steps)
        self.task, self.nodes = task, passes * task.pool.nodes

    def spent(self) -> float:
        return max(super().spent(), self.task.nodes_seen / self.nodes)


def train_flow(
    kind: str,
    detectors: Sequence[Detector],
    out: Path,
    *,
    budget: Budget,
    command: str,
    data: Iterable[Events] | None,
    start_from: str | Path | None,
    seed: int,
    inputs: Sequence[Path] = (),
    simulate: bool = False,
) -> Model:
    """On `data`, which is of the first detector. Without it, or with `simulate`, on all of them."""
    detector = detectors[0]
    settings = tuple(map(Setting.of, detectors))
    start = None if start_from is None else load_model(start_from)
    if start and start.card.kind not in (kind, ELEMENTWISE):
        raise InputError(f"{kind} cannot start from a model of the kind '{start.card.kind}'.")
    held_out = simulated_to_check(detector, seed) if data is None else []
    if data is None:
        pool = FlowSamples(_simulated(detectors, seed, budget))
    else:
        pool = FlowSamples(from_files(holding_out(data, held_out), detector))
    if not held_out:
        raise InputError("Training needs two events or more, to hold one out.")
    more = FlowSamples(_simulated(detectors, seed, budget)) if simulate and data else None
    widest = more or pool
    domain = Domain(detectors=settings, inputs=tuple(widest.training), pileup=widest.has_pileup)
    files = {DOMAIN: domain.model_dump_json(indent=1).encode(), **carried(detector)}
    features = with_hit_features(features_of(start) if start else FEATURES)
    task = FlowTask(kind, pool, files, seed, detector, held_out, features, more)
    if start and (start.card.kind != kind or features_of(start) != features):
        task.take_over(start)
        start_from = None
    passes = _VARIED_PASSES if pool.variations else _TUNING_PASSES if start else _PASSES
    rest = _Passes(budget.stage(budget.seconds_left), task, passes)
    return train(
        task,
        detector,
        out,
        budget=rest,
        command=command,
        seed=seed,
        start_from=start_from,
        inputs=inputs,
    )


def _simulated(detectors: Sequence[Detector], seed: int, budget: Budget) -> Iterator[Made]:
    wanted = max(min((budget.steps or 0) // _STEPS_A_SAMPLE, _MOST_SAMPLES), _FEWEST_SAMPLES)
    size = 0
    for count, made in enumerate(simulated(detectors, seed, math.inf), 1):
        if (size := size + made.sample.size) > MOST_NODES:
            return
        yield made
        if count >= wanted and (budget.steps or budget.spent() > _SIMULATING):
            return
