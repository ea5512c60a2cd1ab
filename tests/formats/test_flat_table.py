import numpy as np
import pandas as pd
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from numpy.testing import assert_array_equal

from hitweave.errors import InputError
from hitweave.events.schema import (
    HITS,
    MEASUREMENTS,
    PARTICLES,
    POINT_COLUMNS,
    WIRE_COLUMNS,
)
from hitweave.formats import hits, selection, table
from hitweave.formats.groups import open_groups, true_groups
from hitweave.formats.read import read_events

NAMES = ("sample-hits.parquet", "sample-hits.csv", "sample-hits.csv.gz")


@pytest.mark.parametrize("name", NAMES)
def test_batches_follow_the_schema(hit_table, particle_table, saved, belle2, name):
    saved(particle_table, name.replace("hits", "particles"))
    [events] = read_events(saved(hit_table, name), belle2)
    assert events.source == name
    assert set(events.hits.columns) == {"hit_id", *MEASUREMENTS, "particle_id"}
    for collection, schema in ((events.hits, HITS), (events.particles, PARTICLES)):
        for column, values in collection.columns.items():
            assert values.dtype == schema[column]
            assert values.flags.c_contiguous and values.flags.writeable
    expected = hit_table.assign(subdetector=hit_table.subdetector.map({"cdc": 0, "svd": 1}))
    for column, values in events.hits.columns.items():
        assert_array_equal(
            values, expected[column].fillna(-1 if values.dtype.kind == "i" else np.nan)
        )
    for column, values in events.particles.columns.items():
        assert_array_equal(values, particle_table[column])
    assert events.event_id.tolist() == [3, 4, 5, 8, 9]
    assert events.hits.counts.tolist() == [10, 0, 10, 10, 10]


@settings(suppress_health_check=[HealthCheck.function_scoped_fixture], max_examples=20)
@given(
    order=st.permutations([3, 5, 8, 9]),
    shuffle=st.booleans(),
    batch_hits=st.integers(1, 45),
    chunk_rows=st.integers(1, 45),
    events=st.none() | st.integers(1, 6) | st.sampled_from([range(4, 9), range(3, 10, 2)]),
)
def test_any_order_and_batch_size_give_the_same_events(
    hit_table,
    particle_table,
    saved,
    belle2,
    monkeypatch,
    order,
    shuffle,
    batch_hits,
    chunk_rows,
    events,
):
    monkeypatch.setattr(table, "CHUNK_ROWS", chunk_rows)
    rows = pd.concat([hit_table[hit_table.event_id == event] for event in order])
    saved(particle_table.sample(frac=1, random_state=0), "sample-particles.parquet")
    path = saved(rows.sample(frac=1, random_state=0) if shuffle else rows)
    expected = [3, 4, 5, 8, 9] if shuffle or order == sorted(order) else [*order, 4]
    if events is not None:
        expected = (
            expected[:events] if isinstance(events, int) else [e for e in expected if e in events]
        )

    found = []
    for batch in read_events(path, belle2, events=events, batch_hits=batch_hits):
        assert len(batch.hits) <= batch_hits or len(batch) == 1
        for index, event_id in enumerate(batch.event_id):
            event = batch.slice(index, index + 1)
            by_id = np.argsort(event.hits["hit_id"])
            assert_array_equal(event.hits["x"][by_id], hit_table.x[hit_table.event_id == event_id])
            own = particle_table.event_id == event_id
            assert_array_equal(event.particles["px"], particle_table.px[own])
            found.append(event_id)
    assert found == expected


def test_optional_columns(hit_table, saved, read):
    wires = hit_table[hit_table.subdetector == "cdc"]
    events = read(saved(wires[["event_id", "hit_id", "layer", "wire", "tdc", "adc"]]))
    assert events.particles is None and "particle_id" not in events.hits
    assert (events.hits["tot"] == -1).all() and np.isnan(events.hits["x"]).all()
    assert not events.t0.any() and not events.hits["subdetector"].any()

    strips = hit_table[hit_table.subdetector == "svd"].drop(columns=list(WIRE_COLUMNS))
    events = read(saved(strips.assign(t0=strips.event_id / 2)))
    assert events.t0.tolist() == [1.5, 2.5, 4.0, 4.5]
    assert (events.hits["wire"] == -1).all()


def test_pixels_need_no_strip_columns(belle2, saved, read):
    sensor = belle2.sensors[0]
    row = {name: sensor[name] for name in ("layer", "ladder", "sensor")}
    row |= dict(zip("xyz", sensor["centre"], strict=True))
    events = read(saved(pd.DataFrame([{"event_id": 0, "hit_id": 0, "subdetector": "PXD", **row}])))
    assert events.hits["subdetector"].tolist() == [2]


def test_values_in_unused_columns_are_ignored(hit_table, saved, read):
    events = read(saved(hit_table.fillna(0.5)))
    on_wire = events.hits["subdetector"] == 0
    assert (events.hits["wire"][~on_wire] == -1).all() and np.isnan(events.hits["x"][on_wire]).all()


@pytest.mark.parametrize("name", NAMES[:2])
def test_long_ids_keep_every_digit(hit_table, saved, read, name):
    big = 2**62 + 1
    rows = hit_table.assign(event_id=hit_table.event_id + big, hit_id=hit_table.hit_id - big)
    events = read(saved(rows.sample(frac=1, random_state=0), name))
    assert events.event_id.tolist() == [big + 3, big + 5, big + 8, big + 9]
    assert set(events.hits["hit_id"].tolist()) == {number - big for number in range(10)}


@pytest.mark.parametrize("name", NAMES[:2])
@pytest.mark.parametrize(
    ("row", "column", "value", "words"),
    [
        (11, "tdc", np.nan, "null or NaN"),
        (11, "tot", np.nan, "null or NaN"),
        (11, "tdc", 4700.5, "whole number"),
        (11, "tdc", 2.0**40, "too large"),
        (11, "adc", -3, "negative"),
        (11, "wire", 384, "does not exist"),
        (11, "wire", -1, "does not exist"),
        (11, "layer", 56, "no wire layer"),
        (11, "hit_id", 7, "7 more than once"),
        (11, "subdetector", "ecl", "none of cdc, svd, pxd"),
        (11, "subdetector", None, "null"),
        (11, "t0", 2.0, "another value"),
        (17, "snr_v", np.nan, "null or NaN"),
        (17, "x", np.inf, "not finite"),
        (17, "z", 900.0, "far from its sensor"),
        (17, "layer", 1, "does not exist"),
        (17, "ladder", 17, "does not exist"),
        (17, "sensor", 6, "does not exist"),
    ],
)
def test_bad_values_name_file_event_and_column(
    hit_table, saved, read, name, row, column, value, words
):
    hit_table["t0"] = 0.0
    hit_table.loc[row, column] = value
    with pytest.raises(InputError, match=f"{name}, event 5: column '{column}' .*{words}.*\\.$"):
        read(saved(hit_table, name))


@pytest.mark.parametrize(
    "column",
    [
        "event_id",
        "hit_id",
        "subdetector",
        "layer",
        "wire",
        "tdc",
        *POINT_COLUMNS,
        "cluster_u",
        "cluster_v",
    ],
)
def test_missing_column(hit_table, saved, read, column):
    with pytest.raises(InputError, match=f"sample-hits.parquet.*column '{column}' is missing"):
        read(saved(hit_table.drop(columns=column)))


def test_centimetres_are_refused(hit_table, saved, read):
    hit_table[["x", "y", "z"]] /= 10
    with pytest.raises(InputError, match="in mm"):
        read(saved(hit_table))


def test_bad_truth_names_its_own_file(hit_table, particle_table, saved, read):
    particle_table.loc[5, "pz"] = np.nan
    saved(particle_table, "sample-particles.csv")
    with pytest.raises(InputError, match=r"sample-particles\.csv, event 5: column 'pz'"):
        read(saved(hit_table))


def test_limits(hit_table, saved, read, monkeypatch):
    monkeypatch.setattr(hits, "MAX_STRIP_POINTS", 3)
    with pytest.raises(InputError, match=r"event 3: .*strip points than the limit of 3"):
        read(saved(hit_table))
    monkeypatch.setattr(hits, "MAX_WIRE_HITS", 5)
    with pytest.raises(InputError, match=r"event 3: .*wire hits than the limit of 5"):
        read(saved(hit_table))
    monkeypatch.setattr(selection, "MAX_HITS", 9)
    with pytest.raises(InputError, match=r"event 3: .*more rows than the limit of 9"):
        read(saved(hit_table))


@pytest.mark.parametrize("name", NAMES)
def test_a_table_without_rows_has_no_events(hit_table, saved, belle2, name):
    assert not list(read_events(saved(hit_table[:0], name), belle2))


@pytest.mark.parametrize("name", [NAMES[0], NAMES[2]])
def test_a_truncated_file_is_refused(hit_table, saved, read, name):
    path = saved(hit_table, name)
    path.write_bytes(path.read_bytes()[:-20])
    with pytest.raises(InputError, match=f"{name} cannot be read"):
        read(path)


def test_groups_follow_hit_ids(hit_table, saved, read):
    events = read(saved(hit_table))
    table = hit_table[["event_id", "hit_id"]].assign(track_id=hit_table.particle_id)
    table = table[table.track_id > 0].sample(frac=1, random_state=0)
    with open_groups(saved(table, "groups.csv")) as groups_of:
        assert_array_equal(groups_of(events), true_groups(events))
    assert_array_equal(true_groups(events), hit_table.particle_id.replace(0, -1))

    table.loc[table.event_id == 8, "hit_id"] += 100
    with (
        open_groups(saved(table, "groups.csv")) as groups_of,
        pytest.raises(InputError, match=r"groups\.csv, event 8: column 'hit_id'"),
    ):
        groups_of(events)


def test_geant4_sample_equals_pandas(reference_data, read):
    path = reference_data / "belle2/geant4/displaced_low-hits.parquet"
    events = read(path, events=range(70, 90))
    expected = pd.read_parquet(path, filters=[("event_id", ">=", 70), ("event_id", "<", 90)])
    assert_array_equal(events.event_id[events.hits.group], expected.event_id)
    assert_array_equal(events.hits["tdc"], expected.tdc.fillna(-1))
    assert_array_equal(events.hits["z"], expected.z)
