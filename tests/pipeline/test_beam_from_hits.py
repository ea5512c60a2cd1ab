"""Stacks of planes from their hits alone."""

import tomllib
from dataclasses import replace

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from beams import Beam, Plane, efficiency_and_fakes, flat
from distributed import LocalCluster
from layouts import LAYOUTS, events_of

import hitweave
from hitweave import InputError
from hitweave.calibration.beam import survey
from hitweave.detectors.detector import load_detector
from hitweave.execution import chunks
from hitweave.finding.stack.finder import StackFinder

Z = (0, 100, 200, 400, 500, 600)
STEREO = [Plane(z + 30 * a, (0.015,) * 2, (15, 15), strips=a) for z in Z[1:5] for a in (-0.1, 0.1)]
BEAMS = {
    "tilted": Beam(tuple(map(lambda z, tilt: Plane(z, tilt=tilt), Z, (0.3, 0.3, 0.9, -0.5, 0, 0)))),
    "crowded": Beam(tracks=150, noise=50, events=6),
    "soft": Beam(kink=1.2e-3, divergence=4e-3),
    "mostly empty": Beam(tracks=0.01, noise=0.2, events=20_000),
    "stereo strips": Beam(tuple(STEREO), tracks=1, noise=0.1, events=800),
}


def misplaced(beam):
    return beam.misaligned(0.5, 0.01, 1.0, 0.01).table()


@pytest.mark.parametrize("name", BEAMS)
def test_tracks_are_found_and_fit(name):
    result = hitweave.reconstruct(misplaced(BEAMS[name]), field=0)
    efficiency, fakes = efficiency_and_fakes(result, len(BEAMS[name].planes) - 2)
    assert efficiency > 0.98 and fakes < 0.02
    assert result.quality.median_chi2_ndf == pytest.approx(1, abs=0.2)


def test_showers_at_the_start_of_a_run_are_passed_over():
    showers = Beam(events=10, tracks=0, noise=300).table().drop_columns("hit_id")
    table = pa.concat_tables([showers, misplaced(Beam()).drop_columns("hit_id")])
    result = hitweave.reconstruct(table.append_column("hit_id", [np.arange(len(table))]), field=0)
    assert efficiency_and_fakes(result)[0] > 0.97


def test_the_cells_of_a_coarse_readout_give_its_resolution():
    planes = tuple(Plane(z, half=(200, 200)) for z in (0, 300, 600, 900))
    table = Beam(planes, 2000, 1.0, 0.05, (300, 300), divergence=0.25, kink=2e-3).table()
    for axis in "xy":
        cells = 20 * np.round(table[axis].to_numpy() / 20)
        table = table.drop_columns(axis).append_column(axis, [cells])
    found = hitweave.survey(table, field=0)
    assert found.layers["sigma_u"] == pytest.approx(20 / 12**0.5, rel=0.15)
    assert efficiency_and_fakes(hitweave.reconstruct(table, detector=found))[0] > 0.98


def test_a_beam_along_another_axis_gives_its_planes_and_resolution():
    table = misplaced(Beam()).rename_columns({"x": "y", "y": "z", "z": "x"})
    layers = hitweave.survey(table, field=0).layers
    assert layers["centre"][:, 0].tolist() == list(Z)
    assert np.median([layers["sigma_u"], layers["sigma_v"]]) == pytest.approx(0.004, rel=0.15)


def test_a_tilt_and_modules_that_are_out_of_place_are_aligned():
    planes = [Plane(z, half=(5, 5), x=x) for z in Z for x in (-5, 5)]
    planes[4] = replace(planes[4], shift=(0.2, -0.1, 0), rotation=(0, 0, 0.01))
    planes[7] = replace(planes[7], rotation=(0, 0.15, 0))
    table = Beam(tuple(planes), width=(5, 2), events=800).table()
    found = hitweave.survey(table.append_column("module", table["sensor_number"]), field=0)
    entries = {entry.module: entry for entry in found.calibration.alignment}
    assert entries[4].turn - entries[5].turn == pytest.approx(0.01, abs=5e-4)
    assert abs(entries[7].tilt[1]) == pytest.approx(0.15, abs=0.01)
    assert found.layers["sigma_u"].max() < 0.005


def test_planes_that_are_out_of_step_are_refused():
    table = Beam(events=300).table()
    later = (table["event_id"].to_numpy() + 7 * table["sensor_number"].to_numpy()) % 300
    with pytest.raises(InputError, match="no better than those of different events"):
        hitweave.reconstruct(table.set_column(0, "event_id", [later]), field=0)


def test_collisions_are_passed_over_before_any_track_is_sought(monkeypatch):
    monkeypatch.setattr(survey, "layers_of", None)  # the first kernel
    rng = np.random.default_rng(0)
    ring = (6 + rng.exponential(8, 8000)) * np.exp(2j * np.pi * rng.random(8000))
    discs = {"x": ring.real, "y": ring.imag, "z": 30.0 * rng.integers(-5, 10, 8000)}
    for table in (LAYOUTS["barrel"].table(2), pa.table(discs | {"event_id": [0] * 8000})):
        assert survey.survey_beam(events_of(table), load_detector("undescribed", field=2)) is None


def test_no_way_of_running_changes_the_output(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(chunks, "CHUNK_BYTES", 30_000)
    table = misplaced(Beam(events=150))

    def run(out, **options):
        options = {"field": 0, "batch_hits": 200} | options
        return hitweave.reconstruct("hits.parquet", f"{out}.parquet", **options)

    def stop_half_way(batch, done=[]):  # noqa: B006
        done.append(len(batch))
        if sum(done) > 100:
            raise KeyboardInterrupt

    pq.write_table(table, "hits.parquet")
    plain = run("plain").path.read_bytes()
    assert run("threads", threads=2).path.read_bytes() == plain
    loopback = {"host": "127.0.0.1", "protocol": "tcp", "dashboard_address": None}
    loopback["scheduler_kwargs"] = {"dashboard": False, "dashboard_address": "127.0.0.1:0"}
    with LocalCluster(n_workers=1, processes=False, **loopback) as cluster:
        assert run("dask", scheduler=cluster.scheduler_address).path.read_bytes() == plain
    with pytest.raises(KeyboardInterrupt):
        run("resumed", progress=stop_half_way)
    seen, find = [], StackFinder.find
    monkeypatch.setattr(StackFinder, "find", lambda *a: seen.append(len(a[1])) or find(*a))
    assert run("resumed").path.read_bytes() == plain and sum(seen) < 100
    pq.write_table(table.take(np.random.default_rng(0).permutation(len(table))), "hits.parquet")
    assert run("shuffled").path.read_bytes() == plain


def test_a_survey_can_be_read_and_corrected(tmp_path):
    table = misplaced(Beam())
    learned = hitweave.reconstruct(table, field=0)
    hitweave.survey(table, tmp_path, field=0)
    text = (tmp_path / "detector.toml").read_text()
    assert "field = [0.0, 0.0, 0.0]\n" in text
    assert (
        tomllib.loads(text)["layers"]
        == (tomllib.loads(learned.metadata["copies"]["detector"]["description"])["layers"])
    )
    kept = hitweave.reconstruct(table, model=tmp_path)
    assert np.array_equal(flat(kept, "tracks")["chi2"], flat(learned, "tracks")["chi2"], True)
    corrected = text.replace(", 200.0]\n", ", 200.0]\nunder_test = true\n")
    (tmp_path / "detector.toml").write_text(corrected)
    tested = hitweave.report(hitweave.reconstruct(table, model=tmp_path)).planes[2]
    assert tested.efficiency.overall.value == pytest.approx(0.99, abs=0.015)


def test_the_recorded_mimosa_beam(reference_data):
    table = pq.read_table(reference_data / "desy" / "mimosa26-hits.parquet").drop_columns("plane")
    result = hitweave.reconstruct(table, field=0)
    assert efficiency_and_fakes(result)[0] > 0.99
    inner = hitweave.report(result).planes[1:5]
    assert max(axis.width for plane in inner for axis in plane.residuals.values()) <= 0.0068


def test_the_recorded_fei4_beam(reference_data):
    table = pq.read_table(reference_data / "desy" / "fei4-hits.parquet").drop_columns("plane")
    hits = flat(hitweave.reconstruct(table, field=0), "hits")
    counts = np.zeros((hits["event"].max() + 1, 4), int)
    np.add.at(counts, (hits["event"], np.unique(hits["z"], return_inverse=True)[1]), 1)
    on_tracks = np.bincount(hits["event"], hits["track_id"] >= 0)
    assert (on_tracks[(counts == 1).all(axis=1)] == 4).mean() > 0.97
