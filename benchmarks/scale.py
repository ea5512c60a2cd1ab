"""The figures of docs/scale.md: python benchmarks/scale.py workers|memory [EVENTS]"""

import os
import subprocess
import sys
import time
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory

os.environ["OPENBLAS_NUM_THREADS"] = "1"


def workers(folder: Path, n_events: int = 5000) -> None:
    """Each round times both, on workers that have loaded their kernels."""
    from distributed import Client, LocalCluster

    import hitweave

    events = hitweave.simulate(folder / "events.parquet", events=n_events, threads=2)
    scheduler = {"dashboard": False, "dashboard_address": "127.0.0.1:0"}
    options = {"host": "127.0.0.1", "dashboard_address": None, "scheduler_kwargs": scheduler}
    with (
        LocalCluster(n_workers=1, threads_per_worker=1, **options) as one,
        LocalCluster(n_workers=2, threads_per_worker=1, **options) as two,
        Client(one) as first,
        Client(two) as second,
    ):

        def seconds(client: Client, n: int | None = None) -> float:
            start = time.perf_counter()
            hitweave.reconstruct(events, folder / "tracks.parquet", scheduler=client, events=n)
            return time.perf_counter() - start

        seconds(first, 1), seconds(second, 400)
        rounds = [(seconds(first), seconds(second)) for _ in range(3)]
    for alone, both in rounds:
        print(f"One worker {alone:.2f} s, two {both:.2f} s: {alone / both:.2f} times")
    print(f"Median: {median(alone / both for alone, both in rounds):.2f}")


def memory(folder: Path, n_events: int = 100_000) -> None:
    for n in (n_events // 10, n_events):
        for command in (
            f"simulate --events {n} -o events.parquet",
            "reconstruct events.parquet -o tracks.parquet",
            "evaluate tracks.parquet",
        ):
            arguments = [sys.executable, "-m", "hitweave", *command.split()]
            child = subprocess.Popen(arguments, cwd=folder, stdout=subprocess.DEVNULL)
            _, status, used = os.wait4(child.pid, 0)
            if status:
                sys.exit(f"hitweave {command} failed.")
            cpu, peak = used.ru_utime + used.ru_stime, used.ru_maxrss * 1024 / 1e6
            print(f"{n:,} events, {command.split()[0]}: {cpu:.1f} CPU s, {peak:.0f} MB", flush=True)


if __name__ == "__main__":
    with TemporaryDirectory() as temporary:
        measure = {"workers": workers, "memory": memory}[sys.argv[1]]
        measure(Path(temporary), *map(int, sys.argv[2:]))
