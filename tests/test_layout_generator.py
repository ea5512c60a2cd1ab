"""The generator and the scorer of `benchmarks/layouts`."""

import numpy as np
import pyarrow.parquet as pq
import pytest

import hitweave
from benchmarks.layouts import sources
from benchmarks.layouts.generate import generate, write
from benchmarks.layouts.score import score, score_file
from benchmarks.layouts.transport import MUON, Shell, transport


def muons(n, momentum):
    rng = np.random.default_rng(1)
    states = sources.particles(rng, np.zeros(n), 0.0, np.tile(momentum, (n, 1)), MUON)
    states["charge"] = 1
    return rng, states


def test_a_positive_particle_meets_a_cylinder_where_its_circle_does():
    paths = transport(*muons(1, [0.6, 0, 0.3]), [Shell(True, 500.0)], 2.0)
    bending_radius = 0.6 / 0.299792458 / 2 * 1000
    half_turn = np.arcsin(250 / bending_radius)
    expected = [500 * np.cos(half_turn), -500 * np.sin(half_turn), bending_radius * half_turn]
    np.testing.assert_allclose(paths.end["position"][0], expected)


def test_scattering_has_highlands_width():
    paths = transport(*muons(20_000, [0, 0, 2.0]), [Shell(False, 10.0, radiation_lengths=0.01)], 0)
    width = np.quantile(abs(paths.after["direction"][:, :2]), 0.6827)
    assert width == pytest.approx(0.0136 / 2 * 0.1 * (1 + 0.038 * np.log(0.01)), rel=0.04)


def test_pairs_of_pions_have_the_mass_of_their_parent():
    pions = sources.k_short_decays(*muons(5, [1.0, 0.5, -2]))
    momentum = (pions["direction"] * pions["p"][:, None]).reshape(2, 5, 3).sum(axis=0)
    energy = np.hypot(pions["p"], pions["mass"]).reshape(2, 5).sum(axis=0)
    np.testing.assert_allclose(energy**2 - (momentum**2).sum(axis=1), 0.497611**2)


def test_the_score_of_tracks_that_were_counted_by_hand():
    particle_id = np.array([1] * 6 + [2] * 4 + [3] * 4 + [4] * 2 + [0] * 3)
    found, clone, half, uncounted = [0, 1, 2, 3, 16], [3, 4, 5], [6, 7], [14, 15]
    mixed, noise = [8, 9, 10, 11], [16, 17, 18]
    tracks = [found, clone, half, uncounted, mixed, noise]
    is_wire = np.isin(np.arange(19), [3, 4, 5])
    result = score(particle_id, tracks, particle_id < 4, is_wire, 2.0, [1.9, 1, 1, 1, 1, 1])
    assert result == pytest.approx((3, 6, 1 / 3, 2 / 6, 1 / 6, 4 / 6, 1 / 3, -0.05, 0.05))
    assert score(particle_id, [])[:5] == (4, 0, 0, 0, 0)


def test_a_seed_gives_one_layout():
    first, again, other = (generate("cosmic_barrel", seed)[0] for seed in (3, 3, 4))
    assert first.equals(again) and not first.equals(other)


@pytest.mark.parametrize("kind", ["pixels_strips", "cosmic_chamber"])
def test_the_fit_of_true_tracks_agrees_with_the_generator(kind, tmp_path):
    summary = write(kind, 1, tmp_path)
    hits, out = tmp_path / f"{kind}-hits.parquet", tmp_path / "tracks.parquet"
    hitweave.reconstruct(hits, out, field=summary["field"], groups="truth")
    result = score_file(hits, out)
    assert result.particles == summary["counted"] and result.efficiency == 1
    assert abs(result.pt_median) < 0.005 and result.pt_68 < 0.03
    tracks = pq.read_table(out)["tracks"].combine_chunks().flatten()
    residual, error = (
        tracks.field(name).flatten() for name in ("hit_residual", "hit_residual_error")
    )
    assert np.nanquantile(abs(np.divide(residual, error)), 0.6827) == pytest.approx(1, abs=0.15)
