"""Where a training runs: on the CPU, on one GPU, or in a process for each of several.

The processes are forked. Lightning's other ways would run the user's script again, or pickle the
task with its ONNX sessions. A fork needs a parent that has not used CUDA, so nothing here does.
"""

import logging
import multiprocessing
import os
import platform
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any
from unittest import mock

import lightning
import torch
from lightning.pytorch.plugins.environments import LightningEnvironment
from lightning.pytorch.strategies import DDPStrategy

from hitweave.errors import InputError

_PASSED_ON = (FloatingPointError, InputError)


def count_processes() -> int:
    """One for each GPU that CUDA_VISIBLE_DEVICES leaves, or else one."""
    can_fork = "fork" in multiprocessing.get_all_start_methods() and not torch.cuda.is_initialized()
    return max(torch.cuda.device_count(), 1) if can_fork else 1


def hardware(n_processes: int) -> str:
    if not torch.cuda.is_available():
        name = f"{platform.machine()} CPU, {torch.get_num_threads()} thread(s)"
    elif n_processes == 1:
        name = torch.cuda.get_device_name()
    else:
        with multiprocessing.get_context("fork").Pool(1) as aside:
            name = aside.apply(torch.cuda.get_device_name)
    return name if n_processes == 1 else f"{n_processes} x {name}"


@contextmanager
def without_cuda() -> Iterator[None]:
    """Tracing a network on the CPU would start CUDA, just to keep its random state."""
    with mock.patch("torch.cuda.is_available", return_value=False):
        yield


def has_bfloat16() -> bool:
    """Where it is only emulated, it is slower than float32."""
    if torch.cuda.is_available():
        return torch.cuda.is_bf16_supported(including_emulation=False)
    return bool(torch.cpu.get_capabilities().get("avx512_bf16"))


@contextmanager
def trainer_on(n_processes: int) -> Iterator[lightning.Trainer]:
    for name in ("pytorch.utilities.rank_zero", "fabric.utilities.rank_zero"):
        logging.getLogger(f"lightning.{name}").setLevel(logging.WARNING)
    with warnings.catch_warnings(), TemporaryDirectory(prefix="hitweave-") as folder:
        warnings.filterwarnings("ignore", module="lightning")  # advice for Lightning's own users
        try:
            yield lightning.Trainer(
                accelerator="cuda" if torch.cuda.is_available() else "cpu",
                devices=n_processes,
                strategy="auto" if n_processes == 1 else _Forked(Path(folder, "meeting")),
                max_epochs=1,
                barebones=True,
                use_distributed_sampler=False,
            )
        except torch.multiprocessing.ProcessRaisedException as error:
            # Only the text of its traceback comes back.
            kind, _, message = str(error).strip().splitlines()[-1].partition(": ")
            for known in (known for known in _PASSED_ON if kind.endswith(known.__name__)):
                raise known(message) from None
            raise


class _Forked(DDPStrategy):
    """Processes on this machine alone. They meet in a file, and talk on the loopback interface."""

    def __init__(self, meeting: Path) -> None:
        super().__init__(
            start_method="fork",
            cluster_environment=LightningEnvironment(),  # also inside a batch system's job
            find_unused_parameters=True,  # a batch may have no hits of some kind
        )
        self.meeting = meeting

    def setup_distributed(self) -> None:
        torch.set_num_threads(1)  # OpenMP's threads do not survive a fork
        for library in ("GLOO", "NCCL"):
            os.environ[f"{library}_SOCKET_IFNAME"] = (
                "lo0" if platform.system() == "Darwin" else "lo"
            )
        self.set_world_ranks()
        place: dict[str, Any] = {"rank": self.global_rank, "world_size": self.world_size}
        backend = "nccl" if self.root_device.type == "cuda" else "gloo"
        torch.distributed.init_process_group(backend, self.meeting.as_uri(), **place)
        torch.manual_seed((torch.initial_seed() + self.global_rank) % 2**63)  # for dropout
