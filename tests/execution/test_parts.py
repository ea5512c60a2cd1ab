from pathlib import Path

import duckdb
import pyarrow.parquet as pq
import pytest

import hitweave
from hitweave import InputError
from hitweave.formats.event_file import read_metadata
from hitweave.formats.table import parquet_table


def test_parts_hold_what_one_file_does(here, text):
    one, parts = (
        hitweave.reconstruct("events.parquet", out, groups="truth") for out in ("a.parquet", "b/")
    )
    assert text(parts) == text(one)
    assert parts.to_dict() | {"output": 0} == one.to_dict() | {"output": 0}
    assert pq.read_table("b")["event_id"].to_pylist() == list(range(12))
    counted = duckdb.sql("select count(*), sum(len(tracks)) from 'b/*.parquet'").fetchall()
    assert counted == [(12, one.n_tracks)]
    stored = read_metadata(parquet_table(Path("b/_common_metadata")))
    assert stored == read_metadata(parquet_table(one.path)) | {"parts": 12}
    assert not list(here.glob(".*"))


def test_a_rerun_leaves_no_earlier_part_and_keeps_the_mode(here):
    hitweave.convert("events.parquet", "out/")
    for file in Path("out").iterdir():
        file.chmod(0o640)
    for n_events in (2, 0):
        assert (
            len(hitweave.convert("events.parquet", "out/", events=n_events).to_arrow()) == n_events
        )
        assert {file.stat().st_mode & 0o777 for file in Path("out").iterdir()} == {0o640}


def test_no_other_folder_is_written_to(here):
    hitweave.simulate("simulated/", events=1)
    Path("theirs").mkdir()
    pq.write_table(
        pq.read_table("events.parquet").replace_schema_metadata(), "theirs/part-0.parquet"
    )
    before = {file: file.read_bytes() for file in here.rglob("*") if file.is_file()}
    for out, message in [
        ("./", "holds events.parquet"),
        ("simulated/", "not an output of this command"),
        ("theirs/", "not a file that hitweave wrote"),
        ("events.parquet/", "not a folder"),
        ("out.root/", "leave out the slash"),
        ("out", "or in / for a folder"),
    ]:
        with pytest.raises(InputError, match=message):
            hitweave.convert("events.parquet", out)
    assert {file: file.read_bytes() for file in here.rglob("*") if file.is_file()} == before
