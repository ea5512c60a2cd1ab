"""Time reconstruction beside the bare matrix products of the CAT Finder's network."""

import time
from dataclasses import dataclass
from pathlib import Path
from statistics import median

import numpy as np
from threadpoolctl import threadpool_info

from hitweave.events.collection import Array
from hitweave.execution.job import Job
from hitweave.formats.selection import Selection
from hitweave.studies.benchmarks.figures import CommonFigures

# 25 layers of 252 by 126 hold the 798,000 weights of the published network.
N_PRODUCTS, N_INPUTS, N_OUTPUTS = 25, 252, 126


@dataclass(frozen=True)
class Benchmark(CommonFigures):
    reconstruction_ms: float  # CPU time an event on one thread, with reading and writing
    products_ms: float  # the same for the CAT network's products
    ratio: float  # products over reconstruction
    blas: str
    two_thread_speedup: float  # by the wall clock


def bench_products(job: Job, out: Path, events: Selection, common: CommonFigures) -> Benchmark:
    rounds = [_round(job, out, events) for _ in range(common.repeats)]
    ours, products, ratio, speedup = map(median, zip(*rounds, strict=True))
    return Benchmark(
        **common.to_dict(),
        reconstruction_ms=1e3 * ours / common.events,
        products_ms=1e3 * products / common.events,
        ratio=ratio,
        blas=_blas(),
        two_thread_speedup=speedup,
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


def _blas() -> str:
    """NumPy's library and the kernel that it chose for this processor, which sets its speed."""
    built = np.show_config("dicts")["Build Dependencies"]["blas"]
    loaded = [library for library in threadpool_info() if library["user_api"] == "blas"]
    kernels = {library.get("architecture") or library["internal_api"] for library in loaded}
    return f"{built['name']} {built.get('version', '')}, kernel {', '.join(sorted(kernels)) or '?'}"
