"""Files of particle flow that go through more than one command."""

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import hitweave
from hitweave.errors import InputError
from hitweave.execution import chunks

RULES = {"model": "flow-rules"}


@pytest.fixture(scope="module")
def events(tmp_path_factory):
    path = tmp_path_factory.mktemp("flow") / "events.parquet"
    return hitweave.simulate(path, detector="cld", generator="jets", events=3, seed=2).path


@pytest.fixture(scope="module")
def from_raw_hits(events):
    return hitweave.reconstruct(events, flow_inputs="chain", **RULES)


def column(result, name):
    return result.to_arrow()[name].to_pylist()


def test_new_tracks_leave_no_earlier_particles(events):
    tracks = hitweave.reconstruct(hitweave.reconstruct(events, **RULES), groups="truth")
    assert not {"candidates", "jets", "met"} & {*tracks.to_arrow().column_names}
    assert {one["candidate"] for own in column(tracks, "clusters") for one in own} == {-1}
    assert hitweave.evaluate(tracks).overall.double_majority.value == 1


def test_our_tracks_and_clusters_never_pass_for_an_experiments(from_raw_hits):
    again = hitweave.reconstruct(from_raw_hits, **RULES)
    for name in ("candidates", "tracks"):
        assert str(column(again, name)) == str(column(from_raw_hits, name))  # NaN equals NaN
    with pytest.raises(InputError, match="use --inputs hits"):
        hitweave.reconstruct(from_raw_hits, flow_inputs="objects", **RULES)
    with pytest.raises(InputError, match="give the file that was reconstructed"):
        hitweave.validate(from_raw_hits)


@pytest.mark.parametrize("chunk_bytes", [chunks.CHUNK_BYTES, 100_000])
@pytest.mark.parametrize(
    ("other", "cause"), [({"detector": "clic"}, "use -d cld"), ({"field": 3}, "fitted in 2 T")]
)
def test_an_event_file_of_another_detector_is_refused(
    events, monkeypatch, chunk_bytes, other, cause
):
    monkeypatch.setattr(chunks, "CHUNK_BYTES", chunk_bytes)
    with pytest.raises(InputError, match=cause):
        hitweave.reconstruct(events, **other, **RULES)


def test_a_tfds_data_set_is_cut_into_chunks_and_has_no_hits_to_track(events, tmp_path, monkeypatch):
    data = hitweave.convert(events, tmp_path / "data", format="tfds").path
    whole = hitweave.reconstruct(data, **RULES)
    monkeypatch.setattr(chunks, "CHUNK_BYTES", 1000)
    cut = hitweave.reconstruct(data, tmp_path / "cut.parquet", **RULES)
    assert whole.n_candidates > 30 and column(cut, "candidates") == column(whole, "candidates")
    with pytest.raises(InputError, match="no tracker hits"):
        hitweave.reconstruct(data, model="weave")


def test_a_file_without_tracker_hits_keeps_its_tracks(events):
    table = pq.read_table(events).drop_columns(["clusters"])
    none = pa.array([[]] * len(table), table["hits"].type)
    slimmed = table.set_column(table.column_names.index("hits"), "hits", none)
    once = hitweave.reconstruct(slimmed, flow_inputs="chain", **RULES)
    # The simulation's clusters and reference were made from those tracks, by the same steps.
    for result in (once, hitweave.reconstruct(once, **RULES)):
        found, true = column(result, "candidates"), column(result, "reference")
        for ours, reference in zip(found, true, strict=True):
            assert any(one["charge"] for one in ours)
            assert [one["energy"] for one in ours] == [one["energy"] for one in reference]
