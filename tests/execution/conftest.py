import sys
from itertools import count
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
import pytest

from hitweave.execution import chunks

SPY = """
import os, signal
from pathlib import Path
import numpy as np

HERE = Path(__file__).parent

def note(name, line):
    with (HERE / name).open("a") as file:
        print(line, file=file)

class Finder:
    def __init__(self):
        self.weights = (HERE / "weights").read_text()
        note("loads", os.getpid())

    def find(self, events, detector):
        if (fate := HERE / "fate").exists():
            after, action = fate.read_text().split(" ", 1)
            if len((HERE / "calls").read_text().split()) >= int(after):
                # Raised from a plain string, an interrupt would set pytest's exit status.
                exec(compile(action, "fate", "exec"))
        note("calls", len(events))
        return np.where(events.hits["wire"] % 50 == 0, 0, -1)
"""
_numbers = count()


class Spy:
    """A user's finder that counts its events, and meets a given fate after so many batches."""

    def __init__(self, folder):
        self.folder, self.module = folder, f"spy{next(_numbers)}"
        self.name, self.file = f"{self.module}:Finder", folder / f"{self.module}.py"
        self.file.write_text(SPY)
        for name in ("weights", "calls", "loads"):
            (folder / name).write_text("")

    def doom(self, after, action="raise KeyboardInterrupt", once=True):
        self.events()
        (self.folder / "fate").write_text(f"{after} {'fate.unlink(); ' * once}{action}")

    def events(self):
        """How many it has seen since it was last asked."""
        seen = sum(map(int, (self.folder / "calls").read_text().split()))
        (self.folder / "calls").write_text("")
        return seen


@pytest.fixture
def spy(tmp_path_factory, monkeypatch):
    made = Spy(tmp_path_factory.mktemp("finder"))
    monkeypatch.syspath_prepend(made.folder)
    yield made
    sys.modules.pop(made.module, None)


@pytest.fixture(autouse=True)
def small_chunks(monkeypatch):
    """Of one event each."""
    monkeypatch.setattr(chunks, "CHUNK_BYTES", 10_000)
    monkeypatch.setattr(chunks, "_LARGEST", 1000)


@pytest.fixture
def here(simulated, tmp_path, monkeypatch):
    """The working folder. Its 12 events are in `events.parquet`, and again in two flat tables."""
    monkeypatch.chdir(tmp_path)
    table = pq.read_table(simulated)
    pq.write_table(table, "events.parquet", row_group_size=1)
    for name in ("hits", "particles"):
        lists = table[name].combine_chunks()
        event_id = table["event_id"].take(pc.list_parent_indices(lists))
        flat = pa.Table.from_struct_array(lists.flatten()).add_column(0, "event_id", event_id)
        flat.to_pandas().to_csv(f"flat-{name}.csv.gz", index=False, compression=_FAST)
    return Path()


_FAST = {"method": "gzip", "compresslevel": 1, "mtime": 0}


@pytest.fixture(scope="session")
def text():
    """A result as text, in which NaN equals NaN."""
    return lambda result: repr(result.to_arrow().to_pylist())
