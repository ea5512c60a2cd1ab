import tracemalloc

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_array_equal

from hitweave.errors import InputError
from hitweave.formats import grouping, lookup, table
from hitweave.formats.ids import IdSet
from hitweave.formats.opening import open_table
from hitweave.formats.read import read_events


@pytest.mark.parametrize("filling", [b"\x00", b"\xff", b"\x1c", b"\x18\xff\xff\xff\xff\x7f"])
def test_a_damaged_long_footer_is_refused(tmp_path, filling):
    pq.write_table(pa.table({"n": range(90)}), path := tmp_path / "long.parquet", row_group_size=1)
    content = path.read_bytes()
    path.write_bytes(content[:-4008] + (filling * 4000)[:4000] + content[-8:])
    with pytest.raises(InputError, match="cannot be read"):
        list(open_table(path).chunks(["n"]))


@settings(derandomize=True, deadline=None)
@given(
    st.lists(st.lists(st.integers(-40, 40) | st.sampled_from([-(2**63), 2**63 - 1]), max_size=5))
)
def test_an_id_set_is_a_set(batches):
    ids, expected, probes = IdSet(), set(), np.arange(-42, 43)
    for batch in batches:
        repeated = [n for n in batch if n in expected or batch.count(n) > 1]
        assert ids.add(np.array(batch, np.int64)) == min(repeated, default=None)
        expected.update([] if repeated else batch)
        assert set(probes[ids.has(probes)]) == expected & set(probes)


def save_tiny_events(folder, with_hit, with_particle):
    """A hit's `adc` and a particle's `pdg` repeat the event id."""
    one = np.ones(len(with_hit), int)
    hits = dict.fromkeys(("hit_id", "layer", "wire"), one) | {"tdc": 4800 * one}
    pq.write_table(
        pa.table({"event_id": with_hit, "adc": with_hit, **hits}), folder / "a-hits.parquet"
    )
    names = ("particle_id", "charge", "vx", "vy", "vz", "px", "py", "pz")
    truth = dict.fromkeys(names, np.ones(len(with_particle), int))
    truth |= {"event_id": with_particle, "pdg": with_particle}
    pq.write_table(pa.table(truth), folder / "a-particles.parquet")
    return folder / "a-hits.parquet"


@pytest.mark.parametrize("rising", [True, False])
@pytest.mark.parametrize("events", [None, 37, range(20, 70)])
def test_indexes_in_pieces_keep_events_and_truth_together(
    read, tmp_path, monkeypatch, rising, events
):
    monkeypatch.setattr(table, "CHUNK_ROWS", 11)
    monkeypatch.setattr(grouping, "INDEX_EVENTS", 7)
    monkeypatch.setattr(lookup, "BLOCK_ROWS", 5)
    random = np.random.default_rng(2)
    with_hit, with_particle = random.permutation(90)[:60] + 5, random.permutation(100)[:70]
    order = np.append(with_hit, np.setdiff1d(with_particle, with_hit))
    if rising:
        with_hit, order = np.sort(with_hit), np.sort(order)
    order = order[np.isin(order, events)] if isinstance(events, range) else order[:events]

    found = read(save_tiny_events(tmp_path, with_hit, with_particle), events=events, batch_hits=4)
    assert_array_equal(found.event_id, order)
    for rows, name, ids in ((found.hits, "adc", with_hit), (found.particles, "pdg", with_particle)):
        assert_array_equal(rows.counts, np.isin(order, ids))
        assert_array_equal(rows[name], order[rows.group])


def test_nothing_is_held_for_each_event(belle2, tmp_path):
    def peak(n_events):
        path = save_tiny_events(tmp_path, np.arange(n_events), np.arange(n_events))
        tracemalloc.start()
        assert sum(map(len, read_events(path, belle2))) == n_events
        most = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        return most

    short = peak(200_000)
    assert peak(600_000) - short < 400_000  # under a byte an event
