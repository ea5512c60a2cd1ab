"""The manual's recipe for a collection."""

import numpy as np
import pyarrow as pa
import pytest

from hitweave.events.collection import Collection
from hitweave.execution.result import save
from hitweave.formats.arrow import to_arrow
from hitweave.formats.collections import COLLECTIONS, Layout
from hitweave.formats.read import read_events
from hitweave.pipeline.clear_reconstruction import unreconstructed

KINKS = [
    [
        {"z": 1.0, "errors": [0, 1], "track_id": [7, 8]},
        {"z": 2.0, "errors": [2, 3], "track_id": []},
    ],
    [],
    [{"z": 3.0, "errors": [4, 5], "track_id": [9]}],
]


@pytest.fixture
def events(monkeypatch, simulated, belle2):
    layout = Layout({"z": np.float64, "errors": (np.float64, 2)}, {"track_id": np.int64})
    monkeypatch.setitem(COLLECTIONS, "kinks", layout)
    kinks = {"z": np.array([1.0, 2, 3]), "errors": np.arange(6.0).reshape(3, 2)}
    tracks = {"row": np.array([0, 0, 0]), "value": np.array([7, 8, 9])}
    offsets = np.array([0, 2, 2, 3])
    made = {"kinks": Collection(offsets, kinks), "kinks.track_id": Collection(offsets, tracks)}
    return next(read_events(simulated, belle2, events=3, batch_hits=10**6)).with_flow(**made)


@pytest.mark.parametrize("name", ["out.parquet", "out.root"])
def test_a_new_collection_is_stored_read_and_cleared(events, belle2, tmp_path, name):
    path = save([to_arrow(events)], tmp_path / name, {}).path
    read = list(read_events(path, belle2, batch_hits=1))
    assert [to_arrow(one, one)["kinks"][0].as_py() for one in read] == KINKS
    assert "kinks" not in to_arrow(unreconstructed(read[0]), read[0]).column_names


def test_a_users_column_of_that_name_is_carried_along(events, belle2):
    own = [[{"z": 1.0}], [], []]
    table = to_arrow(unreconstructed(events)).append_column("kinks", pa.array(own))
    (read,) = read_events(table, belle2, batch_hits=10**6)
    assert to_arrow(unreconstructed(read), read)["kinks"].to_pylist() == own
