"""A run of `hitweave train flow` or `flow-set`."""

from collections.abc import Iterable, Sequence
from pathlib import Path

from hitweave.detectors.detector import Detector
from hitweave.errors import InputError
from hitweave.events.events import Events
from hitweave.flow.learned.domain import DOMAIN, Domain, Setting
from hitweave.flow.learned.model import ELEMENTWISE, SET
from hitweave.models.folder import Model, load_model
from hitweave.training.budget import Budget
from hitweave.training.carried import carried
from hitweave.training.flow.samples import Pool, from_files, simulated
from hitweave.training.flow.task import FlowTask
from hitweave.training.loop import train

_SIMULATING = 0.2  # of the time
_FEWEST_SECONDS = 5.0  # of learning, whatever the set-up took
_PASSES, _TUNING_PASSES = 40, 8


class _Passes(Budget):
    """The time, or so many passes over the events if they end sooner: more would learn by heart."""

    def __init__(self, seconds: float, task: FlowTask, passes: int) -> None:
        super().__init__(seconds / 60)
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
) -> Model:
    """On `data` alone if there is any, and otherwise on simulated events of every detector."""
    detector = detectors[0]
    settings = tuple(map(Setting.of, detectors))
    start = None if start_from is None else load_model(start_from)
    if start and start.card.kind not in (kind, ELEMENTWISE):
        raise InputError(f"{kind} cannot start from a model of the kind '{start.card.kind}'.")
    until = budget.started + _SIMULATING * budget.seconds
    pool = Pool(simulated(detectors, seed, until) if data is None else from_files(data, detector))
    domain = Domain(detectors=settings, inputs=tuple(pool.training), pileup=pool.has_pileup)
    files = {DOMAIN: domain.model_dump_json(indent=1).encode(), **carried(detector)}
    task = FlowTask(kind, pool, files, seed)
    if start and (start.card.kind, kind) == (ELEMENTWISE, SET):
        task.take_over(start)
        start_from = None
    seconds = max(budget.seconds * (1 - budget.spent()), _FEWEST_SECONDS)
    rest = _Passes(seconds, task, _TUNING_PASSES if start else _PASSES)
    return train(
        task, detector, out, budget=rest, command=command, seed=seed, start_from=start_from
    )
