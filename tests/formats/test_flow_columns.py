from dataclasses import replace

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from numpy.testing import assert_array_equal

from hitweave.errors import InputError
from hitweave.events.collection import Collection
from hitweave.events.flow import CLUSTERS
from hitweave.execution.result import save
from hitweave.formats.arrow import to_arrow
from hitweave.formats.read import read_events


def rewritten(table, detector=None, **options):
    return pa.concat_tables(to_arrow(one, one) for one in read_events(table, detector, **options))


def with_fields(table, name, **fields):
    lists = table[name].combine_chunks()
    items = lists.flatten()
    items = pa.StructArray.from_arrays(
        [*items.flatten(), *fields.values()], [*items.type.names, *fields]
    )
    column = pa.ListArray.from_arrays(lists.offsets, items)
    return table.set_column(table.column_names.index(name), name, column)


@pytest.mark.parametrize("batch_hits", [1, 1000])
def test_round_trip_with_an_empty_event(flow_events, tmp_path, read_points, batch_hits):
    result = save([to_arrow(flow_events)], tmp_path / "flow.parquet", {})
    assert result.to_dict().items() >= {"events": 3, "candidates": 5, "jets": 5}.items()
    events = read_points(result.path, None, batch_hits=batch_hits)
    assert events.flow.keys() == flow_events.flow.keys()
    for name, rows in {"hits": flow_events.hits, **flow_events.flow}.items():
        read = events.hits if name == "hits" else events.flow[name]
        assert_array_equal(read.offsets, rows.offsets)
        for column, values in rows.columns.items():
            assert_array_equal(read[column], values, strict=True)
    behind = [
        [one["cluster_ids"] for one in e] for e in result.to_arrow()["candidates"].to_pylist()
    ]
    assert behind == [[[2], [1], []], [], [[], [4, 5]]]
    assert rewritten(result.path, batch_hits=batch_hits).equals(to_arrow(flow_events))


def test_no_events(flow_events, tmp_path):
    result = save([], tmp_path / "none.parquet", {})
    assert (result.n_events, result.n_candidates) == (0, None)
    pq.write_table(to_arrow(flow_events.slice(0, 0)), tmp_path / "flow.parquet")
    for name in ("none", "flow"):
        assert not list(read_events(tmp_path / f"{name}.parquet", None))


@pytest.mark.parametrize("kept", [["clusters"], ["candidates", "jets"], ["targets", "gen_met"]])
def test_any_collections_may_be_absent(flow_events, read_points, kept):
    some = replace(flow_events, flow={name: flow_events.flow[name] for name in kept})
    assert list(read_points(to_arrow(some), None).flow) == kept


OWN = {
    "note": pa.array(["a", None, "c", "d", "e"]),
    "votes": pa.array([1, 2, 3, None, 5]),
    "score": pa.array([0.5, np.nan, 1.0, 2.0, np.inf], pa.float32()),
    "shape": pa.array([[1.0], [], [2.0, 3.0], [], [4.0]]),
    "good": pa.array([True, False, True, True, False]),
}


@pytest.mark.parametrize("batch_hits", [1, 1000])
def test_unknown_fields_are_kept(flow_events, batch_hits):
    table = with_fields(to_arrow(flow_events), "clusters", **OWN).append_column("run", [[7, 8, 9]])
    again = rewritten(table, batch_hits=batch_hits)
    assert again.schema == table.schema
    assert str(again.to_pylist()) == str(table.to_pylist())  # as text, NaN equals NaN


def test_unknown_fields_follow_their_rows_and_no_others(flow_events):
    (read,) = read_events(with_fields(to_arrow(flow_events), "clusters", **OWN), None)
    moved = read.with_flow(clusters=read.flow["clusters"].take(np.array([2, 0, 4])))
    clusters = to_arrow(moved, read)["clusters"].combine_chunks().flatten()
    assert clusters.field("note").to_pylist() == ["c", "a", "e"]
    anew = read.with_flow(clusters=Collection.empty(3, CLUSTERS))
    assert to_arrow(anew, read).schema.field("clusters").type.value_type.names == [*CLUSTERS]


def test_a_nan_is_named(flow_events):
    flow_events.flow["cells"]["energy"][4] = np.nan
    with pytest.raises(InputError, match="event 9: column 'energy' has a null or NaN"):
        rewritten(to_arrow(flow_events))


def test_without_flow_its_names_are_the_users_own(hit_table, belle2):
    flat = pa.Table.from_pandas(hit_table.assign(energy="high", time=0.5, type=None, side="left"))
    table = rewritten(flat, belle2)
    own = {"jets": [2, 0, 1, 3], "cells": [[{"a": 1}], [], [], []], "met": ["a", "b", "c", "d"]}
    for name, values in own.items():
        table = table.append_column(name, pa.array(values))
    result = save([rewritten(table, belle2)], None, {})
    assert result.to_arrow().equals(table) and result.n_jets is None
    hit = table["hits"][0][0].as_py()
    assert hit.items() >= {"energy": "high", "time": 0.5, "side": "left"}.items()
