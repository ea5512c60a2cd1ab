"""Tracks from hits alone, graded by a generator and a scorer that share no code with hitweave."""

import numpy as np
import pandas as pd
import pytest

import hitweave
from benchmarks import recorded
from benchmarks.layouts import sources
from benchmarks.layouts.generate import write
from benchmarks.layouts.kinds import BARE, KINDS, Counted, Layout, absorber, tracker
from benchmarks.layouts.score import score_file
from benchmarks.layouts.silicon import barrel, rectangles
from hitweave.finding.weave.general.tree import BOX, along_chord, tree_of

SEED = 7


def drawn(kind, folder, n_events, seed=SEED):
    """The hits' file, the same hits with no labels, and the field."""
    field, path = write(kind, seed, folder)["field"], folder / f"{kind}-hits.parquet"
    hits = pd.read_parquet(path).query("event_id < @n_events")
    hits.to_parquet(path, index=False)
    return path, hits.drop(columns="particle_id"), field


@pytest.mark.parametrize(
    ("kind", "n_events", "efficiency", "hit_efficiency", "clones"),
    [
        ("bare_points", 3, 0.97, 0.9, 0.02),
        ("pixels_strips", 1, 0.97, 0.9, 0.02),
        ("straws", 1, 0.93, 0.85, 0.03),
        ("half_planes", 5, 0.97, 0.9, 0.02),
        ("cosmic_barrel", 60, 0.98, 0.85, 0.02),
        ("off_centre", 3, 0.98, 0.85, 0.02),
        ("loopers", 1, 0.95, 0.85, 0.1),
    ],
)
def test_a_layout_is_reconstructed_from_its_hits(
    kind, n_events, efficiency, hit_efficiency, clones, tmp_path
):
    path, hits, field = drawn(kind, tmp_path, n_events)
    hitweave.reconstruct(hits, tmp_path / "tracks.parquet", field=field)
    found = score_file(path, tmp_path / "tracks.parquet")
    assert found.efficiency >= efficiency and found.hit_efficiency >= hit_efficiency
    assert found.fakes < 0.02 and found.clones < clones
    assert not field or found.pt_68 < 0.1


def planes_in_a_solenoid(rng):
    places = np.linspace(200, 1100, 7)
    layers = [rectangles(z, np.zeros(1), (400, 400), (0.05, 0.05), 0.005) for z in places]
    particles = sources.collisions(rng, 20, 20, (1.5, 4), length=5.0)
    counted, passive = Counted(pt=0.1, silicon_layers=5), absorber(900, 1200)
    return Layout(2.0, particles, counted, layers, passive=passive, omit=BARE)


def rows_of_a_tpc(rng):
    layers = [barrel(rng, radius, 1200, (2.0, 2.0), 1e-4) for radius in range(400, 1000, 12)]
    particles = sources.collisions(rng, 2, 20, (-0.9, 0.9))
    counted, passive = Counted(pt=0.2, silicon_layers=25), absorber(1050, 1300)
    return Layout(0.5, particles, counted, layers, passive=passive, omit=BARE)


def four_thin_layers(rng):
    layers = [barrel(rng, radius, 300, (0.03, 0.03), 0.003) for radius in (25, 45, 75, 110)]
    particles = sources.gun(rng, np.full(60, 6), (0.06, 0.3), 1.0)
    passive = absorber(130, 400)
    return Layout(0.5, particles, Counted(silicon_layers=4), layers, passive=passive, omit=BARE)


def three_layers(rng):
    layers = [barrel(rng, radius, 400, (0.1, 0.15), 0.02) for radius in (44, 73, 102)]
    particles, counted = sources.collisions(rng, 10, 30, (-1.8, 1.8)), Counted(0.3, 0, 3)
    return Layout(3.8, particles, counted, layers, passive=absorber(130, 500), omit=BARE)


def barrels(rng):
    return tracker(rng, 600, 0)._replace(particles=sources.collisions(rng, 5, 40, (-1.5, 1.5)))


def misaligned_modules(rng):
    layout = barrels(rng)
    layers = [
        one._replace(modules=one.modules.copy(), nominal=one.modules) for one in layout.layers
    ]
    for layer in layers:
        layer.modules["centre"] += rng.normal(0, 0.15, (len(layer.modules), 3))
    return layout._replace(layers=layers)


def test_a_solenoid_along_x_gives_the_tracks_of_one_along_z(tmp_path, monkeypatch):
    monkeypatch.setitem(KINDS, "unusual", barrels)
    _, hits, field = drawn("unusual", tmp_path, 3)
    turned = hits.rename(
        columns={a + k: a + to for a in ("", *"uv") for k, to in ("zx", "xy", "yz")}
    )
    usual, result = (hitweave.reconstruct(table, field=field) for table in (hits, turned))
    assert result.metadata["field"].endswith("T along x")
    one, other = (np.quantile(r.to_pandas("tracks")["p"], [0.2, 0.5, 0.8]) for r in (usual, result))
    assert other == pytest.approx(one, rel=0.03)


def test_the_survey_finds_the_material_of_sensors_that_give_their_errors(tmp_path, monkeypatch):
    layout = barrels(np.random.default_rng(1))
    monkeypatch.setitem(KINDS, "unusual", lambda _: layout)
    _, hits, field = drawn("unusual", tmp_path, 5)
    found = hitweave.survey(hits, field=field).description.measurements
    true = layout.layers[0].shell.radiation_lengths
    assert found.sensor_radiation_lengths == pytest.approx(true, rel=0.25)
    assert found.alignment_error == 0


@pytest.mark.parametrize(
    ("layout", "pt_error"),
    [
        (planes_in_a_solenoid, 0.06),
        (rows_of_a_tpc, 0.05),
        (four_thin_layers, 0.2),
        (three_layers, 0.12),
        (misaligned_modules, 0.04),
    ],
)
def test_an_unusual_layout_give_each_track_once_with_its_momentum(
    layout, pt_error, tmp_path, monkeypatch
):
    monkeypatch.setitem(KINDS, "unusual", layout)
    path, hits, field = drawn("unusual", tmp_path, 100)
    hitweave.reconstruct(hits, tmp_path / "tracks.parquet", field=field)
    found = score_file(path, tmp_path / "tracks.parquet")
    assert found.efficiency > 0.92 and found.fakes < 0.02 and found.clones < 0.05
    assert found.pt_68 < pt_error and abs(found.pt_median) < pt_error / 4


@pytest.mark.parametrize(("seed", "efficiency"), [(1, 0.9), (SEED, 0.2)])
def test_a_jet_gives_few_fakes_even_where_most_of_its_clusters_merge(seed, efficiency, tmp_path):
    path, hits, field = drawn("jet", tmp_path, 3, seed)
    hitweave.reconstruct(hits, tmp_path / "tracks.parquet", field=field)
    found = score_file(path, tmp_path / "tracks.parquet")
    assert found.efficiency > efficiency and found.fakes < 0.25


@pytest.mark.parametrize("kind", ["volume", "turned"])
def test_hits_that_hold_no_tracks_give_none_and_say_so(kind, tmp_path):
    _, hits, field = drawn(kind, tmp_path, 2)
    result = hitweave.reconstruct(hits, field=field)
    assert result.n_tracks == 0
    assert "no tracks that could be told from chance" in result.metadata["notes"][0]


def scaled(hits, factor):
    lengths = ("x", "y", "z", "sigma_u", "sigma_v", "half_length", "drift_distance")
    return hits.assign(**{name: hits[name] * factor for name in lengths if name in hits})


@pytest.mark.parametrize("kind", ["bare_points", "straws", "forward_planes", "chamber"])
@pytest.mark.parametrize(("unit", "mm"), [("centimetres", 10), ("metres", 1000)])
def test_lengths_in_another_unit_are_refused(kind, unit, mm, tmp_path):
    _, hits, field = drawn(kind, tmp_path, 20)
    with pytest.raises(hitweave.InputError, match=f"probably in {unit}"):
        hitweave.reconstruct(scaled(hits, 1 / mm), field=field)


def test_sensors_at_5_mm_from_the_beam_pass_in_a_tracker_of_the_usual_size():
    rng, n, pt, field = np.random.default_rng(SEED), 200, 1.0, 2.0
    radius, bending = np.array([5, 12, 25, 70, 120, 200, 300]), pt / (0.3e-3 * field)  # mm
    half_turn = np.arcsin(radius / (2 * bending))
    place = radius * np.exp(1j * (rng.uniform(0, 2 * np.pi, (n, 1)) + half_turn))
    z = rng.uniform(-1, 1, (n, 1)) * 2 * bending * half_turn
    points = np.stack([place.real, place.imag, z], -1).reshape(-1, 3)
    hits = pd.DataFrame(rng.normal(points, 0.01), columns=[*"xyz"])
    hits = hits.assign(event_id=hits.index // 70, hit_id=hits.index)
    tracks = hitweave.reconstruct(hits, field=field).to_pandas("tracks")
    assert len(tracks) == n and tracks["pt"].median() == pytest.approx(pt, rel=0.02)
    with pytest.raises(hitweave.InputError, match="at only 5 mm"):
        hitweave.reconstruct(hits[hits.index % 7 < 5], field=field)


def test_times_give_a_track_its_direction_and_its_time(tmp_path):
    _, hits, field = drawn("cosmic_timed", tmp_path, 40)
    for sign in (1, -1):
        timed = hits.assign(time=sign * hits["time"])
        tracks = hitweave.reconstruct(timed, field=field).to_pandas("tracks")
        assert (sign * tracks["py"] < 0).mean() > 0.9
        first = tracks.assign(hit_id=tracks["hit_id"].str[0]).merge(
            timed, on=["event_id", "hit_id"]
        )
        pulls = (first["time_x"] - first["time_y"]) / first["sigma_t_y"]
        assert 0.6 < np.quantile(abs(pulls), 0.68) < 1.4
        assert (first["sigma_t_x"] < 0.6 * first["sigma_t_y"]).all()


def test_the_order_of_rows_and_the_ids_change_nothing(tmp_path):
    _, hits, field = drawn("pixels_strips", tmp_path, 1)
    shuffled = hits.sample(frac=1, random_state=0).assign(hit_id=np.arange(len(hits)))
    one, other = (hitweave.reconstruct(table, field=field).labels() for table in (hits, shuffled))
    assert one.equals(other.sort_index())


def test_the_survey_finds_the_source_where_the_collisions_were(tmp_path):
    _, hits, field = drawn("off_centre", tmp_path, 4)
    particles = pd.read_parquet(tmp_path / "off_centre-particles.parquet")
    true = particles.query("primary and event_id < 4")[["vx", "vy", "vz"]].median()
    centre = hitweave.survey(hits, field=field).description.source.centre
    assert (abs(centre - true.to_numpy()) < [0.1, 0.1, 15]).all()


def test_the_tree_finds_the_boxes_that_points_along_a_chord_lie_in():
    rng, boxes, found = np.random.default_rng(0), np.zeros(400, BOX), np.empty(400, np.int32)
    boxes["low"], boxes["item"] = rng.uniform(-50, 50, (400, 3)), np.arange(400)
    boxes["high"] = boxes["low"] + rng.uniform(0, 20, (400, 3))
    tree = tree_of(boxes)
    for start, end in rng.uniform(-60, 60, (20, 2, 3)):
        points = np.linspace(start, end, 600)[:, None]
        outside = np.maximum(boxes["low"] - points, points - boxes["high"]).max(axis=2).min(axis=0)
        near = set(found[: along_chord(tree, tuple(start), tuple(end), (2.0, 2.0, 2.0), found)])
        assert set(np.flatnonzero(outside < 2)) <= near <= set(np.flatnonzero(outside < 2.2))


def test_recorded_collisions_agree_with_the_experiment(reference_data):
    hits, theirs = (
        pd.read_parquet(reference_data / f"cms/collisions-{name}.parquet").query("event_id < 2012")
        for name in ("hits", "particles")
    )
    tracks = recorded.reconstructed(hits, field=recorded.CMS_FIELD)
    long = recorded.graded(tracks, hits, theirs).query("true_pt > 0.5 and n_hits >= 8")
    assert long["found"].mean() > 0.92 and len(tracks) < 1.5 * len(theirs)
    assert ((long["pt"] / long["true_pt"] - 1).abs() < 0.1).mean() > 0.85
