"""The measurement table: what is read, what is kept, who may see it, and what is refused."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv
import pyarrow.parquet as pq
import pytest
from measurement_tables import Track, barrel, table_of

import hitweave
from hitweave.errors import InputError

LAYERS = [
    *(barrel("point", radius) for radius in (30, 60)),
    *(barrel("strip", 150 + 2 * k, 0.1 * k) for k in (0, 1)),
    *(barrel("wire", 250 + 14 * k, 0.08 * (-1) ** k, 1000.0) for k in range(12)),
]
Q_OVER_PT = np.array([1.0, -0.5, 2.0])
FIT = {"groups": "truth", "field": 2.0}
seen = []


class Spy:
    def find(self, events, detector):
        seen.append(events.hits)
        return np.zeros(len(events.hits), int)


@pytest.fixture(scope="module")
def table():
    tracks = [Track(np.zeros(3), k, 0.3, q, 2.0, 500) for k, q in enumerate(Q_OVER_PT)]
    table = table_of(np.random.default_rng(2), tracks, LAYERS)
    n, is_wire = len(table), pc.equal(table["kind"], "wire").to_numpy()
    more = {"time": np.arange(n) / 8, "sigma_t": np.full(n, 0.5), "charge": np.arange(n) + 1.0}
    more |= {"module": np.arange(n), "wire": np.arange(n)}
    for name, values in more.items():
        table = table.append_column(name, pa.array(values, mask=is_wire != (name == "wire")))
    return table


def changed(table, **columns):
    return pa.table({k: v for k, v in (table.to_pydict() | columns).items() if v is not None})


def hits_of(events):
    hits = pa.Table.from_struct_array(pc.list_flatten(events["hits"]))
    event_id = events["event_id"].take(pc.list_parent_indices(events["hits"]))
    return hits.append_column("event_id", event_id).sort_by(
        [(k, "ascending") for k in ("event_id", "hit_id")]
    )


def q_over_pt(result):
    tracks = pa.Table.from_struct_array(pc.list_flatten(result.table["tracks"]))
    return tracks["charge"].to_numpy() / np.hypot(tracks["px"], tracks["py"])


@pytest.mark.parametrize("suffix", [".parquet", ".root"])
def test_the_event_file_keeps_every_column_and_fits_the_same(table, tmp_path, suffix):
    first = hitweave.reconstruct(table, tmp_path / f"first{suffix}", **FIT)
    again = hitweave.reconstruct(first.path, groups="truth")
    kept = table.drop_columns("wire") if suffix == ".root" else table  # a tree has -1 for a null
    assert hits_of(again.table).select(kept.column_names).to_pydict() == kept.to_pydict()
    assert q_over_pt(again) == pytest.approx(Q_OVER_PT, rel=0.05)
    assert (q_over_pt(again) == q_over_pt(hitweave.reconstruct(table, **FIT))).all()
    assert hitweave.evaluate(first.path).overall.double_majority.value == 1


def test_text_and_the_order_of_rows_change_nothing(table, tmp_path):
    shuffled = table.take(np.random.default_rng(0).permutation(len(table)))
    kinds = [None if kind == "point" else kind.upper() for kind in shuffled["kind"].to_pylist()]
    pyarrow.csv.write_csv(changed(shuffled, kind=kinds), tmp_path / "hits.csv")
    expected = q_over_pt(hitweave.reconstruct(table, **FIT))
    assert (q_over_pt(hitweave.reconstruct(tmp_path / "hits.csv", **FIT)) == expected).all()


def test_what_is_missing_is_inferred(table):
    is_point = pc.equal(table["kind"], "point")
    axes = {a + k: pc.if_else(is_point, None, table[a + k]) for a in "uv" for k in "xyz"}
    bare = changed(table, sigma_u=None, sigma_v=None, half_length=None, **axes)
    assert q_over_pt(hitweave.reconstruct(bare, **FIT)) == pytest.approx(Q_OVER_PT, rel=0.05)


def test_drift_times_go_through_the_calibration(table, tmp_path):
    timed = changed(
        table, drift_distance=None, drift_time=pc.add(pc.multiply(table["drift_distance"], 200), 7)
    )
    with pytest.raises(InputError, match="need a --calibration with one drift relation"):
        hitweave.reconstruct(timed, **FIT)
    (path := tmp_path / "slow.toml").write_text(
        'name = "slow"\ntime_offset = 7\n[[drift]]\nfirst_layer = 0\n'
        "distance = [0, 10]\ntime = [0, 2000]\nresolution = [0.1, 0.1]\n"
    )
    expected = q_over_pt(hitweave.reconstruct(table, **FIT))
    assert q_over_pt(hitweave.reconstruct(timed, calibration=path, **FIT)) == pytest.approx(
        expected
    )


def test_a_users_finder_sees_every_measured_column_and_no_truth(table):
    result = hitweave.reconstruct(table, model=f"{__name__}:Spy", field=2.0)
    unseen = {"event_id", "hit_id", "particle_id", "arc", "wire"}
    assert {*seen[-1].columns} - {"subdetector", "layer", "size_u", "size_v"} == {
        *table.column_names
    } - unseen
    assert np.nansum(seen[-1]["time"]) == pc.sum(table["time"]).as_py()
    assert q_over_pt(result) == pytest.approx(Q_OVER_PT, rel=0.05)


def test_truth_on_the_hits_and_words_are_carried_but_not_measured(table, tmp_path):
    points = table.filter(pc.equal(table["kind"], "point")).select(["event_id", "hit_id", *"xyz"])
    truth = dict.fromkeys(("charge", "vx", "vy", "vz", "px"), np.ones(len(points)))
    pq.write_table(
        changed(points, module=["A1"] * len(points), **truth), path := tmp_path / "h.parquet"
    )
    result = hitweave.reconstruct(path, model=f"{__name__}:Spy", detector="undescribed", field=2.0)
    assert not {"module", *truth} & {*seen[-1].columns}
    assert {"module", *truth} <= {*hits_of(result.table).column_names}


def test_two_strips_may_share_their_middle():
    strips = {"kind": ["strip"] * 2, "ux": [1, 0], "uy": [0, 1], "vx": [0, 1], "vy": [1, 0]}
    rows = {k: values * 3 for k, values in strips.items()} | {"hit_id": range(6)}
    rows |= {k: [0] * 6 for k in ("event_id", "uz", "vz")} | {"particle_id": [1] * 6}
    rows |= {
        axis: np.repeat([1, 2, 3], 2) * step for axis, step in zip("xyz", (2, 5, 100), strict=True)
    }
    (track,) = (
        hitweave.reconstruct(pa.table(rows), groups="truth", field=0).table["tracks"][0].as_py()
    )
    assert min(track["hit_weight"]) > 0.9
    assert track["direction_y"] / track["direction_z"] == pytest.approx(0.05, rel=1e-3)


def test_no_stage_takes_the_middle_of_a_line_for_a_point(table, tmp_path):
    pq.write_table(table, path := tmp_path / "hits.parquet")
    with pytest.raises(InputError, match="give their field with --field"):
        hitweave.reconstruct(path, groups="truth")
    described = {"detector": "trackml", "field": 2.0}
    for options in ({"field": 2.0}, {"groups": "truth", "refine": "weave-general", **described}):
        found = hitweave.reconstruct(path, **options)
        assert np.sort(q_over_pt(found)) == pytest.approx(np.sort(Q_OVER_PT), rel=0.05)
    for command in (
        lambda: hitweave.reconstruct(path, **described),
        lambda: hitweave.reconstruct(path, groups="truth", refine=True, **described),
        lambda: hitweave.calibrate(path, **described),
    ):
        with pytest.raises(InputError, match="cannot use hits of the kind strip or wire"):
            command()


@pytest.mark.parametrize(
    ("column", "value", "words"),
    [
        ("kind", "tube", "none of point, strip, wire"),
        ("vy", None, "a wire needs v"),
        ("uz", 0.5, "not perpendicular"),
        ("sigma_u", 0.0, "not positive"),
        ("half_length", -1.0, "not positive"),
        ("drift_distance", -2.0, "unsigned"),
        ("ux", np.inf, "not finite"),
    ],
)
def test_a_bad_value_is_refused(table, column, value, words):
    with pytest.raises(InputError, match=words):
        hitweave.reconstruct(changed(table, **{column: [value] * len(table)}), **FIT)


def test_a_wire_needs_a_drift_or_an_error(table):
    with pytest.raises(InputError, match="neither has drift_time"):
        hitweave.reconstruct(changed(table, drift_distance=None, sigma_u=None), **FIT)


def test_bare_points_need_only_a_field():
    track = Track(np.zeros(3), 1.0, 0.3, -0.5, 2.0, 700)
    layers = [barrel("point", radius) for radius in (50, 200, 400, 600)]
    points = table_of(np.random.default_rng(0), [track], layers)
    points = points.select(["event_id", "hit_id", "particle_id", *"xyz"])
    assert q_over_pt(hitweave.reconstruct(points, **FIT)) == pytest.approx([-0.5], rel=0.02)


def test_a_submission_counts_no_such_hit_as_off_its_layer(table, tmp_path):
    assert hitweave.reconstruct(table, tmp_path / "groups.csv", **FIT).quality.hits_on_no_layer == 0
    bare = table.select(["event_id", "hit_id", "x", "y", "z", "particle_id"])
    assert hitweave.reconstruct(bare, detector="undescribed", **FIT).quality.hits_on_no_layer == 0


@pytest.mark.parametrize(
    "own", [{"kind": ["signal", "noise"]}, {"kind": ["pixel", "strip"]}, {"sigma_u": [0.0, 1.0]}]
)
def test_a_users_columns_in_a_file_of_the_first_release_stay_theirs(own):
    points = {"event_id": [0, 0], "hit_id": [0, 1], "x": [32.0, 72.0], "y": [0, 0], "z": [0, 0]}
    ((name, values),) = own.items()
    events = hitweave.convert(pa.table(points | {"own": values}), detector="trackml").to_arrow()
    (hits,) = events["hits"].to_pylist()
    hits = pa.array([[{name: hit.pop("own"), **hit} for hit in hits]])
    released = events.set_column(events.schema.get_field_index("hits"), "hits", hits)
    (read,) = hitweave.convert(released).to_arrow()["hits"].to_pylist()
    assert [hit[name] for hit in read] == values
