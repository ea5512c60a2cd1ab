from dataclasses import replace

import awkward as ak
import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from numpy.testing import assert_array_equal

from hitweave.errors import InputError
from hitweave.formats import write
from hitweave.formats.arrow import no_events, to_arrow
from hitweave.formats.event_file import read_metadata
from hitweave.formats.opening import open_table
from hitweave.formats.read import read_events
from hitweave.formats.write import write_events


@pytest.fixture
def path(events, tmp_path):
    path = tmp_path / "tracks.parquet"
    write_events(path, [to_arrow(events.slice(0, 2)), to_arrow(events.slice(2, 5))], {"a": 1})
    return path


def assert_same(one, other):
    assert one.source == other.source
    assert_array_equal(one.event_id, other.event_id)
    assert_array_equal(one.t0, other.t0)
    for name in ("hits", "particles", "tracks", "track_hits"):
        ours, theirs = getattr(one, name), getattr(other, name)
        assert_array_equal(ours.offsets, theirs.offsets, strict=True)
        assert set(ours.columns) == set(theirs.columns)
        for column in ours.columns:
            assert_array_equal(ours[column], theirs[column], strict=True)


@pytest.mark.parametrize("batch_hits", [1, 25, 1000])
def test_round_trip(events, path, read, batch_hits):
    assert_same(read(path, batch_hits=batch_hits), events)
    assert_same(read(path, batch_hits=batch_hits, events=range(4, 9)), events.slice(1, 4))
    assert_same(read(pq.read_table(path), batch_hits=batch_hits, events=2), events.slice(0, 2))
    assert read_metadata(open_table(path)).items() >= {"format_version": 1, "a": 1}.items()


def test_row_groups_are_capped(events, tmp_path, read, monkeypatch):
    monkeypatch.setattr(write, "ROW_GROUP_BYTES", 1)
    write_events(tmp_path / "a.parquet", [to_arrow(events.slice(i, i + 1)) for i in range(5)], {})
    assert pq.ParquetFile(tmp_path / "a.parquet").num_row_groups == 5
    assert_same(read(tmp_path / "a.parquet"), events)


def test_opens_in_pandas_and_awkward(events, path, read, tmp_path):
    array = ak.from_parquet(path)
    assert ak.num(array.tracks).tolist() == [2, 0, 0, 1, 1]
    assert array.tracks.hit_id[0].tolist() == [[0, 1, 2], []]
    assert array.tracks.status[0].tolist() == ["fitted", "too_few_hits"]
    frame = pd.read_parquet(path)
    wire, point = frame.hits[0][0], frame.hits[0][9]
    assert (wire["subdetector"], wire["x"], point["tdc"]) == ("cdc", None, None)
    assert isinstance(wire["hit_id"], int)

    frame.to_parquet(tmp_path / "pandas.parquet")
    ak.to_parquet(array, tmp_path / "awkward.parquet")
    assert_same(read(tmp_path / "pandas.parquet"), events)
    assert_same(read(tmp_path / "awkward.parquet"), events)


def test_unknown_columns_follow_their_rows(hit_table, saved, belle2):
    hit_table["board"] = pd.array([None, *range(39)], "Int16")
    [events] = read_events(saved(hit_table), belle2)
    jets = pa.array([[{"pt": 1.0}], [], None, [{"pt": 2.0}]])
    [events] = read_events(to_arrow(events, events).append_column("jets", jets), belle2)

    backwards = np.arange(40).reshape(4, 10)[:, ::-1].ravel()
    table = to_arrow(replace(events, hits=events.hits.take(backwards)), events)
    assert table["jets"].combine_chunks() == jets
    board = table["hits"].combine_chunks().flatten().field("board")
    assert board == pa.array(hit_table.board).take(backwards)


def test_a_batch_has_one_source(events, belle2):
    table = pa.concat_tables([to_arrow(events), to_arrow(replace(events, source="other"))])
    batches = list(read_events(table.combine_chunks(), belle2))
    assert [(batch.source, len(batch)) for batch in batches] == [(events.source, 5), ("other", 5)]
    with pytest.raises(InputError, match="event 3: column 'event_id'"):
        list(read_events(pa.concat_tables([table, table]), belle2))


def test_hits_are_checked_too(events, read):
    events.hits["wire"][11] = 999
    with pytest.raises(InputError, match="event 5: column 'wire' has 999"):
        read(to_arrow(events))


def test_a_newer_format_is_refused(events, read, tmp_path):
    write_events(tmp_path / "new.parquet", [to_arrow(events)], {"format_version": 2})
    with pytest.raises(InputError, match="format version 2"):
        read(tmp_path / "new.parquet")


def test_a_file_without_events_has_the_same_columns(events, tmp_path, belle2):
    assert no_events().schema == to_arrow(events).schema
    write_events(tmp_path / "none.parquet", [no_events()], {})
    assert not list(read_events(tmp_path / "none.parquet", belle2))


@pytest.mark.parametrize("name", ["out.csv", "out.csv.gz"])
def test_submission(events, hit_table, tmp_path, name):
    write_events(tmp_path / name, [to_arrow(events.slice(0, 2)), to_arrow(events.slice(2, 5))], {})
    expected = hit_table[["event_id", "hit_id"]].assign(track_id=events.hits["track_id"])
    lone = expected[expected.track_id < 0]
    expected.loc[lone.index, "track_id"] = 10**9 + lone.groupby("event_id").cumcount()
    assert len(lone)
    pd.testing.assert_frame_equal(pd.read_csv(tmp_path / name), expected)
    with pytest.raises(InputError, match="event 3: column 'event_id' repeats"):
        write_events(tmp_path / name, [to_arrow(events), to_arrow(events)], {})


def test_a_failed_write_spoils_nothing(events, path):
    before = {file: file.read_bytes() for file in path.parent.iterdir()}
    without_truth = to_arrow(replace(events, particles=None))
    with pytest.raises(InputError, match="other columns or truth"):
        write_events(path, [to_arrow(events), without_truth], {})
    assert {file: file.read_bytes() for file in path.parent.iterdir()} == before


def test_an_input_is_never_replaced(events, path):
    link = path.with_name("link.parquet")
    link.symlink_to(path)
    with pytest.raises(InputError, match="is an input"):
        write_events(link, [to_arrow(events)], {}, [path])


@pytest.mark.parametrize("name", ["missing/out.parquet", "out.h5", "folder.parquet"])
def test_impossible_outputs(events, tmp_path, name):
    (tmp_path / "folder.parquet").mkdir()
    with pytest.raises(InputError, match=name):
        write_events(tmp_path / name, [to_arrow(events)], {})


def test_a_flipped_bit_never_changes_a_value(events, path, read):
    columns = pq.read_metadata(path).row_group(0).to_dict()["columns"]
    (x,) = (column for column in columns if column["path_in_schema"] == "hits.list.element.x")
    content = bytearray(path.read_bytes())
    content[x["data_page_offset"] + x["total_compressed_size"] - 7] ^= 1
    path.write_bytes(content)
    with pytest.raises(InputError, match="integrity"):
        read(path)


def test_a_huge_row_is_refused_unread(path, read, monkeypatch):
    monkeypatch.setattr("hitweave.formats.table._MAX_VALUES", 9)
    with pytest.raises(InputError, match="more values in one field than the limit of 9"):
        read(path)
