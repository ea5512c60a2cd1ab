"""What every benchmark reports, with start-up and peak memory, which only a new process shows."""

import subprocess
import sys
from dataclasses import asdict, dataclass
from pathlib import Path
from statistics import median
from typing import Any

import pyarrow as pa

from hitweave.execution.job import Job
from hitweave.execution.shipped import SHIPPED
from hitweave.formats.selection import Selection
from hitweave.models.folder import shipped_names

# A process inherits its parent's peak memory, so a small one has to stand in between.
_LAUNCHER = """
import resource, subprocess, sys, time
start = time.perf_counter()
subprocess.run(sys.argv[1:], check=True, stdout=subprocess.DEVNULL)
print(time.perf_counter() - start, resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)
"""


@dataclass(frozen=True)
class CommonFigures:
    """Times are medians over `repeats`."""

    input: str
    events: int
    hits_per_event: float
    repeats: int
    start_up_s: float  # a new process that reconstructs one event
    peak_memory_mb: float  # a new process that reconstructs them all

    def to_dict(self) -> dict[str, Any]:
        return asdict(self)

    def to_arrow(self) -> pa.Table:
        return pa.Table.from_pylist([self.to_dict()])


def start_up_and_memory(
    job: Job, path: str | Path, out: Path, events: Selection, repeats: int
) -> tuple[float, float]:
    """The wall seconds to reconstruct one event, and the peak megabytes for all `events`."""
    model = job.options["model"]
    options = {
        "model": SHIPPED + model if model in shipped_names() else model,
        **job.inputs.setup.options(),
    }
    options |= dict.fromkeys(job.inputs.setup.copies())  # the input itself holds those
    command = [str(path), f"--output={out}"]
    command += [f"--{name}={value}" for name, value in options.items() if value is not None]
    start_up = median(_new_process(command, 1)[0] for _ in range(repeats))
    return start_up, _new_process(command, events)[1]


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
