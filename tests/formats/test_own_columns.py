"""An input's columns reach the output, under another name if the output needs theirs."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import pytest

import hitweave
from hitweave.formats import lookup
from hitweave.formats.arrow import to_arrow
from hitweave.formats.read import read_events


def items(table, name="hits"):
    return pa.Table.from_struct_array(pc.list_flatten(table[name])).to_pandas()


def converted(source, detector="trackml"):
    return hitweave.convert(source, detector=detector).to_arrow()


def test_columns_whose_names_are_taken(point_table, saved, trackml):
    own = {"track_id": np.arange(240), "input_track_id": 7, "layer": "L", "subdetector": "pixel"}
    (read,) = read_events(saved(point_table.assign(**own)), trackml)
    hits = read.hits.take(np.arange(240).reshape(2, -1)[:, ::-1].ravel())
    table = to_arrow(replace(read, hits=hits), read)
    for found in (items(table), items(converted(table))):
        assert found.input_input_track_id.tolist() == [*range(119, -1, -1), *range(239, 119, -1)]
        assert {*found.track_id} == {-1} and found.layer.nunique() == 4
        kept = found[["input_track_id", "input_layer", "input_subdetector"]].drop_duplicates()
        assert kept.to_numpy().tolist() == [[7, "L", "pixel"]]


def test_positions_in_a_table_of_wires(hit_table, saved):
    wires = hit_table[hit_table.subdetector == "cdc"].dropna(axis=1).assign(x=1.5)
    found = items(converted(saved(wires), "belle2"))
    assert [name for name in found if name.startswith("input_")] == ["input_x"]
    assert {*found.input_x} == {1.5}


def test_columns_of_the_particles(hit_table, particle_table, saved, monkeypatch):
    monkeypatch.setattr(lookup, "BLOCK_ROWS", 3)
    particle_table["origin"] = [f"at {vx}" for vx in particle_table.vx]
    saved(particle_table[::-1], "sample-particles.parquet")
    found = items(converted(saved(hit_table[::-1]), "belle2"), "particles")
    assert len(found) == 10 and found.origin.tolist() == [f"at {vx}" for vx in found.vx]


def test_a_reduced_table_and_a_folder(point_table, saved, tmp_path):
    table = point_table.assign(volume_id=8, track_id=point_table.hit_id + 5)
    expected = table.track_id.tolist()
    found = items(converted(saved(table.drop(columns="hit_id"))))
    assert found.input_track_id.tolist() == expected and {*found.volume_id} == {8}
    for number, hits in table.groupby("event_id"):
        saved(hits[["hit_id", *"xyz", "volume_id", "track_id"]], f"event{number}-hits.csv")
    assert items(converted(tmp_path)).input_track_id.astype(int).tolist() == expected


def test_redvids_table(reference_data, saved):
    table = pd.read_csv(reference_data / "redvid/helical_10to50.csv.gz", sep=";", nrows=50)
    found = items(converted(saved(table.assign(layer=99)), "redvid"))
    assert {*found.input_layer} == {99} and "input_track_id" not in found


@pytest.mark.parametrize("name", ["layer", "track_id"])
def test_another_programs_event_file(point_table, name):
    hits = point_table[:120].drop(columns="event_id").assign(**{name: 99}).to_dict("records")
    table = pa.table({"source": ["mine"], "event_id": [1], "hits": [hits]})
    assert {*items(converted(table))[f"input_{name}"]} == {99}


def test_convert_keeps_a_tracks_own_fields(events):
    table = to_arrow(events)
    lists = table["tracks"].combine_chunks()
    tracks = pa.Table.from_struct_array(lists.flatten()).append_column("score", [[4, 3, 2, 1]])
    column = pa.ListArray.from_arrays(lists.offsets, tracks.to_struct_array().combine_chunks())
    table = table.drop_columns("tracks").append_column("tracks", column)
    assert items(converted(table, "belle2"), "tracks").score.tolist() == [4, 3, 2, 1]
