"""Drift chambers and tubes from their hits alone, on events of the independent generator."""

import numpy as np
import pandas as pd
import pytest

import hitweave
from benchmarks.layouts import kinds, sources
from benchmarks.layouts.generate import write
from benchmarks.layouts.score import score_file
from benchmarks.layouts.wires import DRIFT_SPEED
from hitweave.detectors.detector import load_detector
from hitweave.events.collection import Collection
from hitweave.execution.inputs import open_inputs
from hitweave.execution.learning import learned
from hitweave.finding.weave.wire_seeds.chamber import WIRE_HIT
from hitweave.finding.weave.wire_seeds.grid import grid_of
from hitweave.pipeline.reconstruct import Reconstruction
from hitweave.simulation.simulate import simulate_particles


@pytest.fixture
def written(tmp_path, monkeypatch):
    """Write the first events of a layout. Gives the hits' file and the field."""

    def written(draw, n_events):
        def fewer(rng):
            layout = draw(rng)
            particles = layout.particles
            return layout._replace(particles=particles[particles["event"] < n_events])

        monkeypatch.setitem(kinds.KINDS, "own", fewer)
        field = write("own", 5, tmp_path)["field"]
        return tmp_path / "own-hits.parquet", field

    return written


def reconstructed(hits, field):
    out = hits.with_name("tracks.parquet")
    tracks = hitweave.reconstruct(hits, out, field=field).to_arrow("tracks").to_pandas()
    return tracks, score_file(hits, out)


@pytest.mark.parametrize(
    ("draw", "n_events", "efficiency"),
    [(kinds.chamber, 60, 0.97), (kinds.cosmic_chamber, 60, 0.98), (kinds.tubes_stereo, 150, 0.93)],
)
def test_wires_alone_give_the_tracks(written, draw, n_events, efficiency):
    _, score = reconstructed(*written(draw, n_events))
    assert score.efficiency > efficiency
    assert score.fakes + score.clones < 0.03
    assert score.hit_efficiency > 0.95


def test_a_cosmic_muon_falls(written):
    tracks, _ = reconstructed(*written(kinds.cosmic_chamber, 60))
    assert (tracks.py < 0).mean() > 0.9


def test_tracks_have_their_silicon_and_their_wires(written):
    hits, field = written(kinds.stereo_chamber, 25)
    _, score = reconstructed(hits, field)
    assert score.efficiency > 0.97
    assert score.fakes + score.clones < 0.03
    assert score.wire_efficiency > 0.93
    assert score.pt_68 < 0.01


def test_a_track_from_the_wires_takes_the_hits_of_a_single_silicon_layer(written):
    def one_layer(rng):
        layout = kinds.stereo_chamber(rng)
        return layout._replace(layers=layout.layers[-1:])

    hits, field = written(one_layer, 8)
    found = hitweave.reconstruct(hits, field=field).to_arrow("hits").to_pandas()
    on_tracks = found[found.track_id >= 0]
    is_point = on_tracks.drift_distance.isna()
    owner = on_tracks[~is_point].groupby(["event_id", "track_id"]).particle_id.median()
    points = on_tracks[is_point].join(owner.rename("owner"), on=["event_id", "track_id"])
    assert len(points) > 0.8 * len(owner)
    assert (points.particle_id == points.owner).mean() > 0.95


def test_the_drift_relation_is_derived_from_the_times(written):
    layouts = []

    def timed(rng):
        layouts.append(kinds.chamber_time(rng))
        return layouts[0]

    hits, field = written(timed, 80)
    (relation,) = learned(open_inputs(hits, None, None, field=field)).calibration.drift
    drift, reach = layouts[0].drift, layouts[0].wires[0].radius
    distance = np.linspace(0.1, 0.9, 9) * reach
    time = distance / DRIFT_SPEED * (1 + drift.slowing * (distance / reach) ** 2)
    assert np.interp(time, relation.time, relation.distance) == pytest.approx(distance, abs=0.1)
    resolution = np.interp(reach / 2, relation.distance, relation.resolution)
    assert resolution == pytest.approx(drift.resolution, rel=0.3)


def test_parallel_tubes_leave_the_coordinate_along_them_unmeasured(written):
    def singles(rng):
        counts = np.ones(80, int)
        muons = sources.beam(rng, counts, 220, 0.1, np.full(80, 20.0))
        return kinds.tubes_parallel(rng)._replace(particles=muons)

    hits, field = written(singles, 80)
    tracks, score = reconstructed(hits, field)
    assert score.efficiency > 0.97
    assert tracks[["y", "last_y", "direction_y"]].isna().all(axis=None)
    both = tracks.merge(pd.read_parquet(hits.with_name("own-particles.parquet")), on="event_id")
    slope = both.px_y / both.pz_y
    assert np.median(np.abs(both.direction_x / both.direction_z - slope)) < 0.002
    assert np.median(np.abs(both.x - both.vx - slope * (both.z - both.vz))) < 0.3


def test_two_views_at_right_angles_are_paired_only_for_a_single_track(written):
    hits, field = written(kinds.tubes_crossed, 100)
    tracks, score = reconstructed(hits, field)
    counts = pd.read_parquet(hits.with_name("own-particles.parquet")).groupby("event_id").size()
    is_whole = tracks[["x", "z"]].notna().all(axis=1)
    assert is_whole[tracks.event_id.map(counts) == 1].mean() > 0.9
    assert score.fakes < 0.02


def test_layers_from_different_events_give_no_tracks(written):
    hits, field = written(kinds.chamber, 100)
    table, rng = pd.read_parquet(hits).drop(columns="particle_id"), np.random.default_rng(1)
    for rows in table.groupby(np.hypot(table.x, table.y).round()).groups.values():
        mixed = rng.permutation(100).astype(table.event_id.dtype)
        table.loc[rows, "event_id"] = mixed[table.event_id[rows]]
    table = table.sort_values("event_id").assign(hit_id=np.arange(len(table)))
    assert hitweave.reconstruct(table, field=field).to_arrow("tracks").num_rows == 0


def test_the_grid_lists_a_wire_in_every_box_that_it_crosses():
    rng, wires = np.random.default_rng(0), np.zeros(200, WIRE_HIT)
    axes = rng.normal(0, [0.2, 0.2, 1], (200, 3))
    wires["u"] = axes / np.linalg.norm(axes, axis=1, keepdims=True)
    wires["origin"], wires["half_length"] = rng.uniform(-500, 500, (200, 3)), 400
    grid = grid_of(wires, 10.0)
    for row, wire in enumerate(wires):
        points = wire["origin"] + np.linspace(-399, 399, 50)[:, None] * wire["u"]
        x, y, z = ((points - grid.low) * grid.density).astype(int).T
        for box in np.unique((z * grid.shape[1] + y) * grid.shape[0] + x):
            assert row in grid.rows[grid.starts[box] : grid.starts[box + 1]]


def test_belle2_keeps_cosmic_muons_that_pass_near_the_beam():
    n, rng, detector = 40, np.random.default_rng(3), load_detector("belle2")
    x, start = rng.uniform(-60, 60, n), np.full(n, 1112.0)
    muons = {"pdg": np.full(n, 13), "vx": x, "vy": start, "vz": rng.normal(100, 100, n)}
    muons |= {"px": rng.normal(0, 0.3, n), "py": np.full(n, -10.0), "pz": rng.normal(0, 1, n)}
    events = simulate_particles(detector, Collection(np.arange(n + 1), muons), hard_processes=False)
    found = Reconstruction(detector)(events)
    assert found.tracks.counts.tolist() == [1] * n
    assert np.mean(found.hits["track_id"][found.hits["particle_id"] > 0] >= 0) > 0.85
    assert (found.tracks["py"] < 0).all()
    assert (found.tracks["charge"] == -1).all()
