"""What the training loop needs to know of a job."""

import math
from abc import ABC, abstractmethod
from collections.abc import Hashable, Iterator, Mapping
from typing import Any

import torch
from torch import Tensor, nn

from hitweave.events.collection import Array
from hitweave.models.card import Features, Network, Training
from hitweave.models.folder import Model
from hitweave.training.check import USUAL, Limits, Outcome

CURVE_SECONDS = 60.0  # between the checkpoints of a `paper` preset, which give its learning curve


class Task(ABC):
    """Networks that train together, with their data and their losses.

    The keys of `networks` name the ONNX files, and the arguments of each `forward` their inputs.
    """

    kind: str  # of the model folder
    networks: nn.ModuleDict
    features: Mapping[str, Features]  # by network
    thresholds: Mapping[str, dict[str, float]] = {}  # by network
    files: Mapping[str, bytes] = {}  # that the model folder needs beside its networks
    frozen: Mapping[
        str, tuple[Network, bytes]
    ] = {}  # another model's networks, to copy as they are
    related: tuple[str, ...] = ()  # other kinds of model that it may start from
    earlier_runs: tuple[Training, ...] = ()  # that trained the weights which the task itself loaded
    learning_rate: float = 4e-3
    weight_decay: float = 0.03  # of Muon's matrices
    optimiser: str = "muon"  # or "adam" or "adamw", as torch sets them up
    parts: int = 1  # the batches whose gradients make one step, where memory cannot hold them all
    portable: bool = False  # whether it may start from a model of another detector
    renewed: tuple[str, ...] = ()  # the weights that then start afresh, with all buffers
    architecture: Hashable = None  # if given, tasks that share it share their traced graphs
    bfloat16: bool = False  # whether `losses` may run in it; on a CPU it pays only for few shapes
    least_steps: int = 1  # the batches that new weights get, however short the time is
    least_tuning_steps: int = 50  # and those that trained weights get
    save_seconds: float = math.inf  # between checkpoints, if less than the loop's own
    curve: tuple[str, ...] = ()  # the `figures` that each checkpoint logs
    limits: Limits = USUAL  # of `check`

    def tensor(self, values: Array) -> Tensor:
        """On the networks' device."""
        return torch.as_tensor(values, device=next(self.networks.parameters()).device)

    @abstractmethod
    def batches(self, first_step: int) -> Iterator[Any]:
        """Endless batches of any type. A resumed run must not repeat those before `first_step`."""

    @abstractmethod
    def losses(self, batch: Any) -> dict[str, Tensor]:
        """Named terms, whose sum is minimised. Move the batch to the networks' device here."""

    @abstractmethod
    def example(self, size: int) -> dict[str, dict[str, Array]]:
        """Each network's inputs, growing with `size`: 1 is traced, and 2 checks the export."""

    def tuned(self, model: Model) -> Mapping[str, dict[str, float]]:
        """For each network, the thresholds to store. The exported model has `thresholds`."""
        return self.thresholds

    def figures(self, model: Model) -> dict[str, dict[str, float]]:
        """For each network, what the exported model achieves on events that it did not train on."""
        return {}

    @abstractmethod
    def check(self, model: Model) -> dict[str, Outcome]:
        """For each held-out sample, what `reconstruct` finds with the finished model."""
