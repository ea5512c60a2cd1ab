"""Time reconstruction beside the bare matrix products of the CAT Finder's network."""

import subprocess
import sys
import time
from dataclasses import asdict, dataclass
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import pyarrow as pa
from threadpoolctl import threadpool_info

from hitweave.errors import InputError
from hitweave.events.collection import Array
from hitweave.formats.selection import Selection
from hitweave.running.inputs import open_inputs
from hitweave.running.reconstruct import Job

# 25 layers of 252 by 126 hold the 798,000 weights of the published network.
N_PRODUCTS, N_INPUTS, N_OUTPUTS = 25, 252, 126
SIMULATED_EVENTS = 300

# A process inherits its parent's peak memory, so a small one has to stand in between.
_LAUNCHER = """
import resource, subprocess, sys, time
start = time.perf_counter()
subprocess.run(sys.argv[1:], check=True, stdout=subprocess.DEVNULL)
print(time.perf_counter() - start, resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)
"""


@dataclass(frozen=True)
class Benchmark:
    """Times are medians over `repeats`. `docs/commands.md` gives the method."""

    input: str
    events: int
    hits_per_event: float
    repeats: int
    reconstruction_ms: float  # CPU time an event on one thread, with reading and writing
    products_ms: float  # the same for the CAT network's products
    ratio: float  # products over reconstruction
    blas: str
    two_thread_speedup: float  # by the wall clock
    start_up_s: float  # a new process that reconstructs one event
    peak_memory_mb: float  # a new process that reconstructs them all

    def to_dict(self) -> dict[str, Any]:
        return asdict(self)

    def to_arrow(self) -> pa.Table:
        return pa.Table.from_pylist([self.to_dict()])


def bench(
    path: str | Path | None = None,
    *,
    detector: str | Path | None = None,
    model: str | Path = "weave",
    calibration: str | Path | None = None,
    events: Selection = None,
    repeats: int = 3,
) -> Benchmark:
    """Time the reconstruction of a file or, without one, of simulated displaced muon pairs."""
    if repeats < 1:
        raise InputError(f"The number of repeats must be 1 or more, not {repeats}.")
    name = "simulated displaced muon pairs" if path is None else str(path)
    with TemporaryDirectory(prefix="hitweave-") as folder:
        out = Path(folder, "tracks.parquet")
        if path is None:
            from hitweave.running.simulate import simulate

            path, wanted = Path(folder, "events.parquet"), events or SIMULATED_EVENTS
            simulate(path, detector=detector, calibration=calibration, events=wanted)
        job = Job(open_inputs(path, detector, calibration, model), model)
        result = job.run(out, events=events)  # also loads the kernels and fills the disk cache
        if not result.n_hits:
            raise InputError(f"{name} has no hits to time.")
        rounds = [_round(job, out, events) for _ in range(repeats)]
        ours, products, ratio, speedup = map(median, zip(*rounds, strict=True))

        options = {"model": model, **job.inputs.setup._asdict()}
        command = [str(path), f"--output={out}", *(f"--{k}={v}" for k, v in options.items() if v)]
        start_up = median(_new_process(command, 1)[0] for _ in range(repeats))
        peak_memory = _new_process(command, events)[1]
    return Benchmark(
        input=name,
        events=result.n_events,
        hits_per_event=result.n_hits / result.n_events,
        repeats=repeats,
        reconstruction_ms=1e3 * ours / result.n_events,
        products_ms=1e3 * products / result.n_events,
        ratio=ratio,
        blas=_blas(),
        two_thread_speedup=speedup,
        start_up_s=start_up,
        peak_memory_mb=peak_memory,
    )


def _round(job: Job, out: Path, events: Selection) -> tuple[float, float, float, float]:
    """CPU seconds of ours and of the products, their ratio, and the gain from a second thread."""
    products = _Products()
    start = time.process_time()
    # The two take turns batch by batch, so a machine that slows down slows both.
    job.run(out, events=events, progress=products)
    ours = time.process_time() - start - products.seconds_with_set_up
    wall = []
    for threads in (1, 2):
        start = time.perf_counter()
        job.run(out, events=events, threads=threads)
        wall.append(time.perf_counter() - start)
    return ours, products.seconds, products.seconds / ours, wall[0] / wall[1]


class _Products:
    """The network's dense layers alone: no neighbour search, activation or allocation."""

    def __init__(self) -> None:
        self.random = np.random.default_rng(0)
        self.weights = self.random.random((N_PRODUCTS, N_INPUTS, N_OUTPUTS), np.float32)
        self.seconds = self.seconds_with_set_up = 0.0

    def __call__(self, hit_counts: Array) -> None:
        called = time.process_time()
        features = self.random.random((hit_counts.max(), N_INPUTS), np.float32)
        result = np.ones((len(features), N_OUTPUTS), np.float32)
        start = time.process_time()
        for n_hits in hit_counts:
            for weights in self.weights:
                np.matmul(features[:n_hits], weights, out=result[:n_hits])
        end = time.process_time()
        self.seconds += end - start
        self.seconds_with_set_up += end - called


def _new_process(arguments: list[str], events: Selection) -> tuple[float, float]:
    """The wall seconds and peak megabytes of `hitweave reconstruct`."""
    command = [sys.executable, "-m", "hitweave", "reconstruct", *arguments]
    if isinstance(events, range):
        command.append(f"--events={events.start}:{events.stop}")
    elif events is not None:
        command.append(f"--events={events}")
    printed = subprocess.check_output([sys.executable, "-c", _LAUNCHER, *command], text=True)
    seconds, peak = map(float, printed.split())
    return seconds, peak * (1 if sys.platform == "darwin" else 1024) / 1e6


def _blas() -> str:
    """NumPy's library and the kernel that it chose for this processor, which sets its speed."""
    built = np.show_config("dicts")["Build Dependencies"]["blas"]
    loaded = [library for library in threadpool_info() if library["user_api"] == "blas"]
    kernels = {library.get("architecture") or library["internal_api"] for library in loaded}
    return f"{built['name']} {built.get('version', '')}, kernel {', '.join(sorted(kernels)) or '?'}"
