"""A design that learns and finds tracks in memory. Tracing it for ONNX would take seconds."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from copy import deepcopy
from pathlib import Path
from typing import Any

import numpy as np
import torch

from hitweave.events.collection import Array
from hitweave.finding.published.design import Design
from hitweave.finding.published.redvid.base import LearnedFinder
from hitweave.formats.atomic import atomic_output
from hitweave.models.card import Card, Network, structure_of
from hitweave.models.folder import Model
from hitweave.training.budget import CpuBudget
from hitweave.training.checkpoint import Checkpoint
from hitweave.training.export import set_weights
from hitweave.training.learned.designs import task_class
from hitweave.training.learned.samples import TrackSamples
from hitweave.training.loop import Schedule, fit, new_run

_SHORT = Schedule(most_warm_up=0.15)  # a level may have time for only a few steps


class DesignTrainer:
    """`weights` is a file from `save`, made on any detector in so many `steps`."""

    def __init__(
        self, design: Design, samples: TrackSamples, weights: Path | None = None, steps: int = 0
    ) -> None:
        self.task, self.steps = task_class(design.kind)(design, samples), steps
        if weights is not None:
            with np.load(weights) as stored:
                renewed = [f"{name}.{k}" for name in self.task.networks for k in self.task.renewed]
                set_weights(self.task.networks, dict(stored), weights, renewed)
        self._remember()

    def learn(self, cpu_seconds: float) -> None:
        run = new_run("", self.task.samples.seed, self.steps)
        self.steps = fit(self.task, CpuBudget(cpu_seconds), run, _SHORT, halfway=self._remember)

    def _remember(self) -> None:
        self._earlier = deepcopy(self.task.networks.state_dict())

    @contextmanager
    def halfway(self) -> Iterator[None]:
        """Within it, the networks have the weights from the middle of the last `learn`."""
        latest = deepcopy(self.task.networks.state_dict())
        self.task.networks.load_state_dict(self._earlier)
        try:
            yield
        finally:
            self.task.networks.load_state_dict(latest)

    def finder(self) -> LearnedFinder:
        """The kind's own finder with torch in place of ONNX Runtime, its thresholds tuned."""
        task = self.task
        return task.finder(
            self._model(task.tuned(self._model(task.thresholds))), task.samples.known
        )

    def save(self, weights: Path) -> None:
        arrays: Any = {k: v.cpu().numpy() for k, v in self.task.networks.state_dict().items()}
        with atomic_output(weights) as partial:
            np.savez(partial, **arrays)

    def export(self, out: Path, command: str) -> None:
        """With no check of its own: a search scores each finalist, and reports weak ones too."""
        run = new_run(command, self.task.samples.seed)
        checkpoint = Checkpoint(self.task, self.task.detector, out, run, None)
        checkpoint.save(1.0, self.steps)
        checkpoint.publish()

    def _model(self, thresholds: Mapping[str, dict[str, float]]) -> Model:
        task = self.task
        networks = {
            name: Network(
                sha256="",
                parameters=sum(parameter.numel() for parameter in network.parameters()),
                features=task.features[name],
                thresholds=thresholds.get(name, {}),
                training=(),
            )
            for name, network in task.networks.items()
        }
        structure = structure_of(task.detector)
        card = Card(
            kind=task.kind, detector=task.detector.name, structure=structure, networks=networks
        )
        sessions = {name: _Session(network) for name, network in task.networks.items()}
        return Model(Path(), card, "", sessions, task.files)


class _Session:
    def __init__(self, network: torch.nn.Module) -> None:
        self.network = network.cpu().eval()

    def run(self, _: None, inputs: Mapping[str, Array]) -> list[Array]:
        with torch.no_grad():
            outputs = self.network(**{name: torch.tensor(v) for name, v in inputs.items()})
        return [x.numpy() for x in ([outputs] if isinstance(outputs, torch.Tensor) else outputs)]


@contextmanager
def one_thread() -> Iterator[None]:
    """Threads that wait for work would spend a budget of CPU time."""
    before = torch.get_num_threads()
    torch.set_num_threads(1)
    try:
        yield
    finally:
        torch.set_num_threads(before)
