from dataclasses import replace

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_array_equal

from hitweave.detectors.description import Description, Layer
from hitweave.detectors.detector import build_detector
from hitweave.errors import InputError
from hitweave.events.collection import Collection, offsets_of
from hitweave.events.order import measured_order
from hitweave.events.schema import POINT, POINT_MEASUREMENTS
from hitweave.formats.arrow import to_arrow
from hitweave.formats.groups import open_groups
from hitweave.formats.rows import find_rows
from hitweave.formats.write import write_events

XYZ = ["x", "y", "z"]


@pytest.fixture(scope="module")
def telescope():
    """Its first plane lies at the origin."""
    plane = {"size": (40.0, 40.0), "resolution": (0.01, 0.01), "radiation_lengths": 0.001}
    layers = [Layer(centre=(0.0, 0.0, 150.0 * i), **plane) for i in range(6)]
    return build_detector(Description(name="telescope", field=(0, 0, 0), layers=layers))


def table_of(points, event_id=0):
    columns = {"event_id": np.broadcast_to(event_id, len(points)), "hit_id": np.arange(len(points))}
    return pa.table(columns | dict(zip("xyz", np.transpose(points), strict=True)))


def beam(n, noise=0.0):
    random = np.random.default_rng(3)
    z = 150.0 * random.integers(0, 6, n)
    z[: int(noise * n)] = random.uniform(0, 750, int(noise * n))
    return np.column_stack([random.normal(0, 4, (n, 2)), z])


@pytest.mark.parametrize("name", ["hits.parquet", "hits.csv", "hits.csv.gz", "event1-hits.csv"])
def test_plain_table(point_table, saved, read_points, trackml, name):
    events = read_points(saved(point_table.assign(layer=99, subdetector="pixel"), name))
    hits = events.hits
    assert events.event_id.tolist() == [2, 7]
    assert events.particles is None
    assert {k: hits[k].dtype for k in POINT_MEASUREMENTS} == POINT_MEASUREMENTS
    for column in point_table.columns[1:]:
        assert_array_equal(hits[column], point_table[column])
    radius = trackml.layers["radius"][hits["layer"]]
    assert radius == pytest.approx(np.hypot(point_table.x, point_table.y), abs=1.5)
    assert (hits["subdetector"] == POINT).all()
    assert (hits["size_u"] == -1).all()


def test_no_detector_is_needed(point_table, saved, read_points):
    hits = read_points(saved(point_table.assign(x=point_table.x * 7)), None).hits
    assert (hits["layer"] == -1).all()
    assert_array_equal(hits["x"], point_table.x * 7)


def test_reduced_table(point_table, saved, read_points):
    number = (point_table.particle_id.to_numpy() >> 52) - 100
    truth = {name: number + i for i, name in enumerate(("vx", "vy", "vz", "px", "py", "pz"))}
    table = point_table.drop(columns="hit_id").assign(volume_id=8, q=-1, **truth)
    table.loc[:3, "particle_id"] = 0
    events = read_points(saved(table, "reduced.csv"))
    assert events.hits["hit_id"].tolist() == [*range(120)] * 2
    assert_array_equal(events.hits["weight"], table.weight)
    numbers = np.r_[1:30, 0:30]
    assert events.particles.counts.tolist() == [29, 30]
    assert_array_equal(events.particles["pz"], numbers + 5)
    assert_array_equal(events.particles["primary"], numbers % 3 != 0)
    assert (events.particles["charge"] == -1).all()


def test_event_file_keeps_points(point_table, saved, read_points, tmp_path):
    table = point_table.assign(size_u=np.resize([1, 4, -1], 240), size_v=2, stave=np.arange(240))
    events = read_points(saved(table), None)
    path = tmp_path / "events.parquet"
    write_events(path, [to_arrow(events)], {})
    first = pq.read_table(path)["hits"][0].as_py()
    assert set(first[0]) == {"hit_id", "track_id", *POINT_MEASUREMENTS, "particle_id", "weight"}
    assert [hit["size_u"] for hit in first[:3]] == [1, 4, None]
    expected, again = read_points(saved(table)).hits, read_points(path).hits
    assert (again["layer"] >= 0).all()
    for name, values in expected.columns.items():
        assert_array_equal(again[name], values)


def test_submission_reads_back_as_groups(point_table, saved, read_points, tmp_path):
    events = read_points(saved(point_table))
    track_id = np.resize([-1, 0, 0, 10**9, 10**9, -1], 240)
    track_id[7] = 5  # a track of one hit
    events = replace(events, hits=events.hits.with_columns(track_id=track_id))
    write_events(tmp_path / "out.csv", [to_arrow(events)], {})
    written = pd.read_csv(tmp_path / "out.csv")
    sizes = written.groupby(["event_id", "track_id"]).hit_id.transform("size")
    assert (written.track_id >= 0).all()
    assert (sizes[track_id < 0] == 1).all()
    with open_groups(tmp_path / "out.csv") as groups_of:
        assert_array_equal(groups_of(events), track_id)


@pytest.mark.parametrize(
    ("factor", "cause"),
    [(0.1, "in centimetres"), (0.001, "in metres"), (1000, "in micro"), (1.3, "another detector")],
)
def test_misfits_are_named(point_table, read_points, telescope, factor, cause):
    with pytest.raises(InputError, match=cause):
        read_points(table_of(factor * point_table[XYZ].to_numpy()))
    with pytest.raises(InputError, match=cause):
        read_points(table_of(factor * beam(2000)), telescope)


def test_one_misfit_among_good_events(read_points, telescope):
    event_id = np.repeat(np.arange(10), 600)
    points = beam(6000) * np.where(event_id == 8, 0.1, 1)[:, None]
    with pytest.raises(InputError, match=r"event 8: .* centimetres"):
        read_points(table_of(points, event_id), telescope)


@pytest.mark.parametrize("n", [1, 3, 10, 30, 100, 3000])
def test_noise_between_layers_is_legal(read_points, telescope, n):
    points = beam(n, noise=1.0 if n < 50 else 0.7)
    hits = read_points(table_of(points), telescope).hits
    assert_array_equal(hits["layer"] >= 0, np.abs((points[:, 2] + 75) % 150 - 75) <= 1)


def test_a_hot_plane_is_legal(read_points, telescope):
    points = beam(3000)
    points[100:, 2] = 0
    assert (read_points(table_of(points), telescope).hits["layer"] >= 0).all()


def test_the_wrong_kind_of_detector(point_table, hit_table, saved, read, read_points):
    with pytest.raises(InputError, match=r"holds space points.* --field .* -d"):
        read(saved(point_table))
    with pytest.raises(InputError, match=r"holds wire or strip hits.*'trackml'"):
        read_points(saved(hit_table))


@pytest.mark.parametrize(
    ("name", "value"), [("x", np.nan), ("z", 1e300), ("weight", -1.0), ("size_u", 0), ("hit_id", 5)]
)
def test_bad_values(point_table, saved, read_points, name, value):
    table = point_table.assign(size_u=1)
    table.loc[130:131, name] = value
    with pytest.raises(InputError, match=f"event 7: column '{name}'"):
        read_points(saved(table))


def test_the_limit_and_hits_in_one_spot(read_points):
    table = table_of(np.broadcast_to([32.0, 0.0, 0.0], (1_000_000, 3)))
    with pytest.raises(InputError, match="limit of 999,999"):
        read_points(table)
    hits = read_points(table.slice(1)).hits
    assert_array_equal(measured_order(hits), np.arange(999_999))


coordinates = st.sampled_from([-1e9, -3.0, 0.0, 1e-12, 2e-12, 3.0, 1e9])
points = st.tuples(st.integers(-1, 2), coordinates, coordinates, coordinates, st.integers(1, 2))


@given(st.lists(st.lists(points, max_size=20), min_size=1, max_size=3))
def test_points_are_ordered_by_their_values(events):
    rows = np.array([point for event in events for point in event]).reshape(-1, 5)
    columns = dict(zip(("layer", *XYZ, "size_u"), rows.T, strict=True))
    columns["subdetector"] = np.full(len(rows), POINT)
    order = measured_order(Collection(offsets_of([len(event) for event in events]), columns))
    assert rows[order].tolist() == [list(point) for event in events for point in sorted(event)]


pairs = st.tuples(st.integers(0, 2), st.integers(-3, 9) | st.sampled_from([-(2**63), 2**63 - 1]))


@given(st.lists(pairs), st.lists(pairs, unique=True))
def test_rows_are_found_by_event_and_id(wanted, among):
    columns = [np.array(p, np.int64).reshape(-1, 2).T for p in (wanted, among)]
    expected = [among.index(pair) if pair in among else -1 for pair in wanted]
    assert find_rows(*columns[0], *columns[1]).tolist() == expected
