"""The one training loop. It runs for a time or a number of batches, on all the GPUs."""

import logging
import math
import multiprocessing
import time
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import lightning
import torch

from hitweave.detectors.detector import Detector
from hitweave.errors import InputError
from hitweave.models.card import Training
from hitweave.models.folder import Model, load_model
from hitweave.training import devices
from hitweave.training.budget import Budget
from hitweave.training.check import USUAL, shortfall
from hitweave.training.checkpoint import Checkpoint
from hitweave.training.muon import Muon
from hitweave.training.task import Task

SAVE_SECONDS = 180.0
_WARM_UP_STEPS = 50  # also after resuming, while the optimisers refill their averages
_FINE_TUNING = 0.3  # of the learning rate: the full one would undo much of an earlier run
_DECAY = 0.7  # the fraction of a run over which the learning rate falls to zero
_RANK_STEPS = 10**7  # each process draws its batches as a run so many steps further on would

Store = Callable[[float, int], object]  # saves the networks, given the progress and the steps


class Schedule(NamedTuple):
    pace: float = 1.0  # times the task's learning rate
    least_steps: int = 1  # where the budget is one of time
    earlier_steps: int = 0  # of the runs that this one continues, whose batches it skips
    most_warm_up: float = math.inf  # as a fraction of the run


_PLAIN = Schedule()
_log = logging.getLogger("hitweave")


def train(
    task: Task,
    detector: Detector,
    out: str | Path,
    *,
    budget: Budget,
    command: str,
    seed: int,
    start_from: str | Path | None = None,
    inputs: Sequence[Path] = (),
    last: bool = True,
) -> Model:
    """Train a checkpoint, or go on with that of the same `command`, and move it into `out`.

    A model that fails its check stays a checkpoint, as does a stage that is not the `last`.
    `inputs` are the files that must not be replaced.
    """
    start = None if start_from is None else load_model(start_from)
    run = new_run(command, seed)
    with devices.without_cuda():
        checkpoint = Checkpoint(task, detector, Path(out), run, start, inputs, last)
    if devices.count_processes() < torch.cuda.device_count():
        _log.warning("Training on one GPU: several need a process that has not used CUDA yet.")
    tuning = checkpoint.is_tuning
    least = task.least_tuning_steps if tuning else task.least_steps
    schedule = Schedule(_FINE_TUNING if tuning else 1.0, least, checkpoint.earlier_steps)
    steps = fit(task, budget, checkpoint.run, schedule, checkpoint.save)
    if not last:
        return load_model(checkpoint.folder)
    outcomes = checkpoint.check()
    if cause := shortfall(outcomes, task.limits):
        raise InputError(
            f"No model was written, since after {steps} batches {cause}: check that the labels and"
            " the detector suit the hits, or repeat the command with more --minutes or --steps"
            f" and -o {out}, which goes on from {checkpoint.folder}."
        )
    if cause := shortfall(outcomes, USUAL):
        _log.warning("This model is one to compare with, and not to rely on: %s.", cause)
    return checkpoint.publish()


def new_run(command: str, seed: int, steps: int = 0) -> Training:
    hardware = devices.hardware(devices.count_processes())
    return Training(command=command, seed=seed, hardware=hardware, progress=0, steps=steps)


def fit(
    task: Task,
    budget: Budget,
    run: Training,
    schedule: Schedule = _PLAIN,
    store: Store | None = None,
    halfway: Callable[[], object] | None = None,
) -> int:
    """Go on with `run`, and call `halfway` in its middle. Returns its number of steps."""
    learner = _Learner(task, budget, run, schedule, store)
    learner.halfway = halfway
    # A search's many short fits, which store nothing, would spend their time on forking.
    with devices.trainer_on(devices.count_processes() if store else 1) as trainer:
        trainer.fit(learner)
    return learner.last_step.value


class _Learner(lightning.LightningModule):
    halfway: Callable[[], object] | None = None

    def __init__(
        self, task: Task, budget: Budget, run: Training, schedule: Schedule, store: Store | None
    ) -> None:
        super().__init__()
        self.automatic_optimization = False  # there are two optimisers
        self.task, self.networks = task, task.networks
        self.budget, self.run, self.store = budget, run, store
        self.steps, self.saved = run.steps, time.monotonic()
        self.last_step = multiprocessing.RawValue("q", run.steps)  # which a fork's parent sees too
        self.schedule, self.peak_rate = schedule, task.learning_rate * schedule.pace
        self.reserve = 0.0  # the fraction of the budget that the last save will take
        self.recent: dict[str, list[float]] = defaultdict(list)

    def setup(self, stage: str) -> None:
        self.halved = self.task.bfloat16 and devices.has_bfloat16()

    def train_dataloader(self) -> Iterator[Any]:
        first = self.schedule.earlier_steps + self.run.steps
        return self.task.batches(first + _RANK_STEPS * self.global_rank)

    def configure_optimizers(self) -> list[torch.optim.Optimizer]:
        """Muon for the matrices: small networks learn in far fewer steps than with AdamW alone."""
        if self.task.optimiser != "muon":
            published = {"adam": torch.optim.Adam, "adamw": torch.optim.AdamW}[self.task.optimiser]
            return [published(self.parameters(), fused=True)]
        matrices = [p for p in self.parameters() if p.ndim == 2 and min(p.shape) > 1]
        rest = [p for p in self.parameters() if p.ndim != 2 or min(p.shape) == 1]
        return [
            Muon(matrices, weight_decay=self.task.weight_decay),
            torch.optim.AdamW(rest, weight_decay=0.0, fused=True),
        ]

    def transfer_batch_to_device(
        self, batch: Any, device: torch.device, dataloader_idx: int
    ) -> Any:
        return batch  # the task does it: a batch may need NumPy between two networks

    def training_step(self, batch: Any, index: int) -> None:
        # The first process keeps the time, so that all take the same steps and stop together.
        progress, left = self.trainer.strategy.broadcast(self._progress())
        warm = max((index + 1) / _WARM_UP_STEPS, progress / self.schedule.most_warm_up)
        rate = self.peak_rate * min(warm, left / _DECAY, 1.0)
        if self.halfway is not None and left <= 0.5:
            self.halfway()
            self.halfway = None

        with torch.autocast(self.device.type, torch.bfloat16, enabled=self.halved):
            losses = self.task.losses(batch)
        self.manual_backward(torch.stack(list(losses.values())).sum() / self.task.parts)
        terms, whole = dict(losses), (index + 1) % self.task.parts == 0 or left == 0
        if whole:
            terms["gradient"] = torch.nn.utils.clip_grad_norm_(self.parameters(), 1.0, foreach=True)
        for name, term in terms.items():
            if not math.isfinite(value := term.item()):
                raise FloatingPointError(
                    f"Training stopped: '{name}' is {value} in batch {self.steps} of seed "
                    f"{self.run.seed}. The last checkpoint, if any, is untouched."
                )
            self.recent[name].append(value)
        if whole:
            for optimiser in self.trainer.optimizers:
                optimiser.param_groups[0]["lr"] = rate
                optimiser.step()
            self.zero_grad()
        self.steps += 1

        if left == 0:
            self.trainer.should_stop = True
        elif time.monotonic() - self.saved > min(SAVE_SECONDS, self.task.save_seconds):
            before = self.budget.spent()
            self.save(min(progress, 0.9999))
            self.reserve = self.budget.spent() - before

    def _progress(self) -> tuple[float, float]:
        """The fractions of the run that are done and left. Both time and steps must run out."""
        by_time = math.inf if self.budget.steps else self.run.progress + self.budget.spent()
        by_steps = (self.steps + 1) / (self.budget.steps or self.schedule.least_steps)
        return min(by_time, by_steps), max(1 - self.reserve - by_time, 1 - by_steps, 0.0)

    def on_train_end(self) -> None:
        self.last_step.value = self.steps
        self.save(1.0)

    def save(self, progress: float) -> None:
        if self.store is not None and self.trainer.is_global_zero:
            self.store(progress, self.steps)
            means = ", ".join(f"{name} {sum(v) / len(v):.4f}" for name, v in self.recent.items())
            _log.info("Trained %.0f%%, %d batches: %s", 100 * progress, self.steps, means)
        self.recent.clear()
        self.saved = time.monotonic()
