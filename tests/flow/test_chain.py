"""Surfaces, clusters, the rules, and the chain from hits."""

from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from hitweave.detectors.calibration import Calibration
from hitweave.detectors.detector import load_detector
from hitweave.events.collection import Collection
from hitweave.events.events import Events
from hitweave.events.flow import CELLS, CLUSTERS, ECAL, HCAL, HELICES, OTHER
from hitweave.flow.clustering import EXPERIMENT, FINE, with_clusters
from hitweave.flow.rules import apply_rules
from hitweave.flow.surfaces import depth_of, entry_points
from hitweave.formats.read import read_events
from hitweave.models.folder import shipped_for
from hitweave.pipeline.flow_inputs import FlowInputs

CLD = load_detector("cld")


@pytest.fixture(scope="module")
def real(reference_data):
    (events,) = read_events(reference_data / "flow/cld_nunuHbb_240_REC.edm4hep.root", None)
    return events


def rows(schema, **given):
    n = max(map(np.size, given.values()), default=0)
    columns = {k: np.full(n, given.get(k, 0), dtype) for k, dtype in schema.items()}
    return Collection(np.array([0, n]), columns)


def event(**flow):
    return Events("made up", np.zeros(1, np.int64), np.zeros(1), Collection.empty(1, {}), flow=flow)


def helices(signed_pt, phi=0.0, dip=0.0, **more):
    pt = np.abs(signed_pt)
    motion = {"pt": pt, "p": pt * np.hypot(1, dip), "eta": np.arcsinh(dip), "tan_lambda": dip}
    usual = {"track_id": 7 + np.arange(np.size(pt)), "ndf": 19, "chi2": 19, "inner_radius": 14}
    omega = 0.299792458e-3 * 2 / np.asarray(signed_pt)
    return rows(HELICES, phi=phi, omega=omega, **motion, **(usual | more))


def test_entry_points_equal_small_steps():
    rng = np.random.default_rng(0)
    pt = rng.choice([-1, 1], 40) * 10 ** rng.uniform(-0.5, 2, 40)
    phi, dip = rng.uniform(-3, 3, 40), rng.choice([-1, 1], 40) * rng.uniform(0.2, 2, 40)
    tracks = helices(pt, phi, dip, d0=rng.normal(0, 20, 40), z0=rng.normal(0, 50, 40))
    arc, sides = np.arange(0, 13000, 0.5), np.exp(2j * np.pi * np.arange(12) / 12)
    for i, entry in enumerate(entry_points(tracks, CLD)):
        heading = np.exp(1j * (phi[i] - tracks["omega"][i] * arc))  # positives turn clockwise
        xy, z = (
            1j * heading[0] * tracks["d0"][i] + 0.5 * heading.cumsum(),
            tracks["z0"][i] + arc * dip[i],
        )
        in_barrel = ((xy[:, None] / sides).real.max(axis=1) >= 2150) & (abs(z) <= 2210)
        k, secant = np.argmax(in_barrel | (abs(z) >= 2307)), np.hypot(1, dip[i])
        assert_allclose(entry[:3], [xy[k].real, xy[k].imag, z[k]], atol=2)
        assert_allclose(entry[3:6] * secant, [heading[k].real, heading[k].imag, dip[i]], atol=2e-3)
        expected = arc[k] * secant if abs(xy[k]) >= 340 else np.inf
        assert_allclose(entry[6], expected, atol=2)


def test_tracks_along_the_beam_or_in_circles_never_arrive():
    entries = entry_points(helices([1.0, 0.3], dip=np.array([20.0, 0.0])), CLD)
    assert np.isinf(entries[:, 6]).all()
    assert np.isfinite(entries[:, :6]).all()


def test_depth_is_behind_the_flat_side_or_the_end_cap():
    x, y, z = np.array([[2160.0, 500, 0], [-500, 2250, 1000], [900, 0, -2330]]).T
    assert_allclose(depth_of(x, y, z, CLD.calorimeter.ecal), [10, 100, 23])


def photons(*ys):
    """Showers of 3 GeV in the side that faces +x."""
    rng, n = np.random.default_rng(1), 150 * len(ys)
    x = 2150 + rng.gamma(5, 13, n)
    y, z = np.repeat(ys, 150) * x / 2150 + rng.normal(0, 7, n), rng.normal(0, 7, n)
    return rows(CELLS, subdetector=ECAL, x=x, y=y, z=z, energy=0.02)


def test_two_photons_45_mm_apart_are_two_clusters_with_their_cells_moments():
    found = with_clusters(event(cells=photons(0, 45)), CLD, EXPERIMENT).flow
    cells, clusters = found["cells"], found["clusters"]
    assert_allclose(np.sort(clusters["y"]), [0, 46], atol=3)
    assert_allclose(clusters["energy"], [3, 3], rtol=0.05)
    for k in range(2):
        points = np.column_stack([cells[axis] for axis in "xyz"])[cells["cluster_id"] == k]
        assert_allclose([clusters[axis][k] for axis in "xyz"], points.mean(axis=0))
        assert_allclose([clusters[f"sigma_{axis}"][k] for axis in "xyz"], points.std(axis=0))
        axis = np.linalg.eigh(np.cov(points.T))[1][:, 2]
        assert_allclose(clusters["phi"][k], np.arctan(axis[1] / axis[0]), atol=1e-6)


@pytest.mark.parametrize(("charge", "pdg"), [(1, -13), (-1, 13)])
def test_a_muon_is_one_cluster_and_one_particle(charge, pdg):
    x = np.r_[np.linspace(2153, 2350, 40), np.linspace(2420, 3550, 44), np.linspace(4600, 5900, 7)]
    part = np.repeat([ECAL, HCAL, OTHER], [40, 44, 7])
    y, energy = -charge * x**2 / (2 * 50_000), np.array([0.013, 0.048, 9e-5])[part]
    cells = rows(CELLS, subdetector=part, x=x, y=y, energy=energy)
    found = with_clusters(event(cells=cells, helices=helices([charge * 30.0])), CLD, EXPERIMENT)
    clusters, particles = found.flow["clusters"], apply_rules(found, CLD).flow["candidates"]
    assert (clusters["n_hits"].tolist(), clusters["n_muon_hits"].tolist()) == ([91], [7])
    assert 4 < clusters["energy"][0] < 6
    assert (particles["pdg"].tolist(), particles["charge"].tolist()) == ([pdg], [charge])
    assert_allclose(particles["energy"], 30, rtol=1e-4)


def behind(track, energy):
    """A hadron's shower, 400 mm along a track from where it meets the ECAL."""
    entry = entry_points(track, CLD)[0]
    place = dict(zip("xyz", entry[:3] + 400 * entry[3:6], strict=True))
    sizes = {f"sigma_{axis}": 90 for axis in "xyz"}
    return rows(CLUSTERS, cluster_id=[5], energy=energy, energy_hcal=energy, **place, **sizes)


@pytest.mark.parametrize(("shower", "expected"), [(11.0, {211: 10}), (25.0, {130: 15, 211: 10})])
def test_only_a_clear_excess_over_the_track_is_a_neutral_hadron(shower, expected):
    track = helices([10.0])
    found = apply_rules(event(helices=track, clusters=behind(track, shower)), CLD).flow
    particles = found["candidates"]
    assert particles["pdg"].tolist() == list(expected)
    assert_allclose(particles["energy"], list(expected.values()), rtol=0.06)
    assert particles["track_id"][found["clusters"]["candidate"]].tolist() == [7]


def test_clones_and_failed_fits_give_no_particles():
    tracks = helices([5.0, 5.02, 1e5, np.nan], ndf=[9, 19, 19, 19])
    particles = apply_rules(event(helices=tracks, clusters=rows(CLUSTERS)), CLD).flow["candidates"]
    assert particles["track_id"].tolist() == [8]


@pytest.mark.parametrize("style", [EXPERIMENT, FINE])
def test_empty_events_stay_empty_among_others(style):
    parts = [event(cells=cells, helices=rows(HELICES)) for cells in (rows(CELLS), photons(0))]
    for batch, counts in ((parts[:1], [0]), ([parts[0], parts[1], parts[0]], [0, 1, 0])):
        found = apply_rules(with_clusters(Events.concatenate(batch), CLD, style), CLD).flow
        assert found["candidates"].counts.tolist() == counts
        assert set(found["candidates"]["pdg"]) <= {22}


@pytest.mark.parametrize("style", [EXPERIMENT, FINE])
def test_clusters_depend_on_neither_order_nor_ids(real, style):
    rng = np.random.default_rng(0)
    order = {name: rng.permutation(len(real.flow[name])) for name in ("cells", "helices")}
    cells = real.flow["cells"].take(order["cells"]).only([*"xyz", "energy", "subdetector"])
    shuffled = event(cells=cells, helices=real.flow["helices"].take(order["helices"]))
    first, second = (with_clusters(events, CLD, style).flow for events in (real, shuffled))
    assert_array_equal(first["cells"]["cluster_id"][order["cells"]], second["cells"]["cluster_id"])
    for name in CLUSTERS:
        assert_array_equal(first["clusters"][name], second["clusters"][name])
    assert (first["cells"]["cluster_id"] >= 0).all() == (style is FINE)


def test_rules_and_clusters_are_near_pandora_on_a_real_event(real):
    as_read = replace(CLD, calibration=Calibration(name="the scale that Pandora had"))
    ours = with_clusters(real, as_read, EXPERIMENT)
    assert abs(len(ours.flow["clusters"]) - 48) <= 8
    assert_allclose(
        ours.flow["clusters"]["energy"].sum(), real.flow["clusters"]["energy"].sum(), 0.05
    )
    for events in (real, ours):
        assert_allclose(apply_rules(events, CLD).flow["candidates"]["energy"].sum(), 116.54, 0.04)


def test_the_chain_finds_the_helices_of_clds_own_tracking(real):
    assert (real.hits["layer"] >= 0).all()
    theirs = real.flow["helices"]
    theirs = theirs.take(
        np.flatnonzero((theirs["ndf"] > 12) & (theirs["chi2"] < 2 * theirs["ndf"]))
    )
    found = FlowInputs(CLD)(replace(real, flow={k: real.flow[k] for k in ("cells", "reference")}))
    ours = found.flow["helices"]
    nearest = np.abs(ours["omega"] / theirs["omega"][:, None] - 1) + np.abs(
        ours["phi"] - theirs["phi"][:, None]
    )
    ours = ours.take(nearest.argmin(axis=1))
    assert len(theirs) >= 12
    for name, tolerance in {"phi": 3e-3, "tan_lambda": 3e-3, "d0": 0.1, "z0": 0.1}.items():
        assert_allclose(ours[name], theirs[name], atol=tolerance)
    for name in ("omega", "p"):
        assert_allclose(ours[name], theirs[name], rtol=0.01)
    assert set(found.flow["reference"]["track_id"]) == {-1}
    assert set(real.hits.columns) < set(found.hits.columns)


@pytest.mark.parametrize("name", ["cld", "clic", "trackml"])
def test_weave_means_the_model_for_the_detectors_layers(name):
    renamed = replace(load_detector(name), name="mine")
    assert shipped_for("weave", renamed) == f"weave-{name}"
