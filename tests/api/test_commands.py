import json
import signal
import subprocess
import sys

import pandas as pd
import pyarrow.parquet as pq
import pytest

import hitweave


def run(*arguments, cwd=None, flags=()):
    command = [sys.executable, *flags, "-m", "hitweave", *map(str, arguments)]
    return subprocess.run(command, cwd=cwd, capture_output=True, text=True, check=False)


def imported(*arguments):
    """The packages that a successful command loads, and what else it prints as errors."""
    done = run(*arguments, flags=["-X", "importtime"])
    assert done.returncode == 0, done.stderr
    lines = done.stderr.splitlines()
    modules = {line.rpartition("|")[2].strip() for line in lines if line.startswith("import time")}
    return modules, [line for line in lines if not line.startswith("import time")]


def files(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir() if path.is_file()}


def test_version():
    assert run("--version").stdout == f"hitweave {hitweave.__version__}\n"


def test_help_imports_nothing_heavy():
    modules, _ = imported("reconstruct", "--help")
    assert "typer" in modules
    assert not modules & {"numpy", "numba", "pyarrow", "onnxruntime"}


def test_a_second_process_compiles_nothing_and_needs_no_torch(simulated, reconstructed, tmp_path):
    modules, messages = imported(
        "reconstruct", simulated, "-o", tmp_path / "again.parquet", "--threads", 2
    )
    assert "onnxruntime" in modules
    assert not modules & {"torch", "duckdb", "matplotlib"}
    assert messages == []  # a compilation announces itself
    assert (tmp_path / "again.parquet").read_bytes() == reconstructed.path.read_bytes()


def test_simulate_reconstruct_evaluate(tmp_path):
    for command in (
        "simulate -d belle2 --generator prompt --events 6 --seed 2 -o events.parquet",
        "reconstruct events.parquet --groups truth --mass muon --events 2:5 -o tracks.parquet",
        "evaluate tracks.parquet --plot efficiency.png",
    ):
        done = run(*command.split(), "--json", cwd=tmp_path)
        assert done.returncode == 0, done.stderr
    figures = json.loads(done.stdout)
    assert (figures["events"], figures["overall"]["efficiency"]["value"]) == (3, 1)
    assert (tmp_path / "efficiency.png").read_bytes().startswith(b"\x89PNG")


PANDAS_FINDER = """
import pandas as pd
import pyarrow as pa

class Finder:
    def find(self, events, detector):
        frame = pd.DataFrame({"track": -1}, index=range(len(events.hits)))
        return pa.table(frame).to_pandas()["track"].to_numpy()
"""


def test_a_users_finder_may_use_pandas(simulated, tmp_path):
    (tmp_path / "own.py").write_text(PANDAS_FINDER)
    done = run("reconstruct", simulated, "--model", "own:Finder", "-o", "out.csv", cwd=tmp_path)
    assert done.returncode == 0, done.stderr


def test_demo(tmp_path):
    done = run("demo", "--events", 5, cwd=tmp_path)
    assert "Efficiency" in done.stdout, done.stderr
    written = {"events.parquet", "tracks.parquet", "report.html", "event.png", "efficiency.png"}
    assert set(files(tmp_path / "hitweave-demo")) == written


def test_bench(simulated):
    figures = hitweave.bench(simulated, events=2, repeats=1).to_dict()
    assert figures["events"] == 2
    assert figures["ratio"] == pytest.approx(figures["products_ms"] / figures["reconstruction_ms"])
    assert figures["peak_memory_mb"] < 500


def test_bad_input_gives_one_sentence_and_spoils_nothing(tmp_path):
    hits = pd.DataFrame({"event_id": range(3), "hit_id": 0, "layer": 1, "tdc": 4800, "adc": 50})
    hits.assign(wire=[1, 2, 160]).to_csv(tmp_path / "hits.csv")
    hitweave.reconstruct(tmp_path / "hits.csv", tmp_path / "out.parquet", events=1)
    before = files(tmp_path)
    done = run("reconstruct", "hits.csv", "-o", "out.parquet", cwd=tmp_path)
    assert (done.returncode, done.stdout) == (2, "")
    assert done.stderr.startswith("hits.csv, event 2: column 'wire' has 160")
    assert done.stderr.count("\n") == 1
    assert files(tmp_path) == before


STOPPED_FINDER = """
import os, signal
import numpy as np

class Finder:
    batches = 0

    def find(self, events, detector):
        self.batches += 1
        if self.batches == 2:
            os.kill(os.getpid(), signal.SIGTERM)
        return np.full(len(events.hits), -1)
"""


def test_a_run_that_is_stopped_midway_leaves_nothing(simulated, tmp_path):
    (tmp_path / "stopped.py").write_text(STOPPED_FINDER)
    table = pq.read_table(simulated)
    pq.write_table(table[:2], tmp_path / "a.parquet")
    pq.write_table(table[2:], tmp_path / "b.parquet")
    before = files(tmp_path)
    command = "reconstruct a.parquet b.parquet --model stopped:Finder -o out.parquet"
    assert run(*command.split(), cwd=tmp_path).returncode == 128 + signal.SIGTERM
    assert files(tmp_path) == before


@pytest.mark.parametrize(
    ("command", "words"),
    [
        ("reconstruct nothing.parquet -o out.parquet", "nothing.parquet does not exist"),
        ("reconstruct nothing.parquet -o out.parquet --events many", "400:700"),
        ("train oracle --minutes 1 -o model", "'oracle' is not a kind"),
    ],
)
def test_bad_arguments(tmp_path, command, words):
    done = run(*command.split(), cwd=tmp_path)
    assert done.returncode == 2 and words in done.stderr
    assert not list(tmp_path.iterdir())
