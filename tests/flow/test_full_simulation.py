"""The shipped `flow` on Geant4's quark pairs that it was not trained on."""

from dataclasses import replace

import numpy as np
import pytest

import hitweave
from hitweave.detectors.detector import load_detector
from hitweave.evaluation.flow import evaluate_flow
from hitweave.evaluation.pairing import match_particles
from hitweave.events.events import Events
from hitweave.events.flow import RECONSTRUCTED
from hitweave.events.indexing import pick, rows_at
from hitweave.events.tracked import as_tracked
from hitweave.flow.kinematics import cartesian, visible
from hitweave.flow.learned.graph import FEATURES, graph_of, with_features
from hitweave.flow.learned.model import LearnedFlow
from hitweave.flow.learned.nodes import nodes_of
from hitweave.flow.surfaces import depth_of
from hitweave.flow.targets import with_targets
from hitweave.formats.read import read_events
from hitweave.formats.rows import find_rows
from hitweave.models.folder import load_model
from hitweave.physics.units import LIGHT_SPEED
from hitweave.pipeline.flow import FlowReconstruction
from hitweave.training.flow.variations import with_moved_showers

CLD = load_detector("cld")


@pytest.fixture(scope="module")
def found(reference_data):
    batches = read_events(reference_data / "cld/qq-train-hits.parquet", CLD, events=range(750, 810))
    return FlowReconstruction(CLD)(with_targets(Events.concatenate(list(batches))))


@pytest.fixture(scope="module")
def unrefitted(found):
    flow = {name: rows for name, rows in found.flow.items() if name not in RECONSTRUCTED}
    return LearnedFlow(load_model("flow"), CLD)(replace(found, flow=flow), "hits")


def response(events):
    ours, true = (visible(events.flow[name])[:, 3] for name in ("candidates", "targets"))
    return ours / true


def test_particles_and_the_visible_energy(found):
    assert evaluate_flow([found]).candidates.particles.f1.value > 0.835
    low, middle, high = np.quantile(response(found), [0.16, 0.5, 0.84])
    assert middle == pytest.approx(1, abs=0.015) and (high - low) / 2 < 0.03


def test_cells_name_the_photon_that_made_them(found):
    cells, particles, targets = (found.flow[k] for k in ("cells", "candidates", "targets"))
    owned = (cells["candidate"] >= 0) & (cells["particle_number"] > 0)
    ours = (particles.offsets[cells.group] + cells["candidate"])[owned]
    true = (targets.offsets[cells.group] + cells["particle_number"] - 1)[owned]
    photon = targets["pdg"][true] == 22
    near = np.abs(particles["eta"][ours] - targets["eta"][true]) < 0.02
    assert owned.mean() > 0.7 and np.mean((near & (particles["pdg"][ours] == 22))[photon]) > 0.8


def test_times_since_the_collision_count_as_no_times(found):
    cells, flow = found.flow["cells"], LearnedFlow(load_model("flow"), CLD)
    flight = np.sqrt(cells["x"] ** 2 + cells["y"] ** 2 + cells["z"] ** 2) / LIGHT_SPEED
    absolute, none = (
        response(flow(found.with_flow(cells=cells.with_columns(time=time)), "hits"))
        for time in (cells["time"] + flight, np.full(len(cells), -1.0))
    )
    np.testing.assert_array_equal(absolute, none)
    assert np.median(none) == pytest.approx(1, abs=0.02)


def test_a_model_with_fewer_features_gets_its_own_by_name(found):
    graph = graph_of(nodes_of(found.slice(0, 1), CLD, "hits"))
    names = {"nodes": ("clusters_250", "track"), "edges": ("angle",)}
    fewer = with_features(graph, FEATURES.model_copy(update={"names": names}))
    np.testing.assert_array_equal(fewer.nodes, graph.nodes[:, [-1, 0]])
    np.testing.assert_array_equal(fewer.edges, graph.edges[:, :, 1:2])


def test_a_moved_shower_keeps_its_depth_and_takes_its_target_along(found):
    moved = with_moved_showers(found, CLD.calorimeter, np.random.default_rng(0))
    old, new = found.flow["cells"], moved.flow["cells"]
    turn = np.angle((new["x"] + 1j * new["y"]) / (old["x"] + 1j * old["y"]))
    rows = np.flatnonzero((np.abs(turn) > 1e-9) & (np.abs(old["z"]) < 2000))
    target = (found.flow["targets"].offsets[old.group] + old["particle_number"] - 1)[rows]
    wanted = moved.flow["targets"]["phi"] - found.flow["targets"]["phi"]
    assert len(rows) > 1000 and np.sin(turn[rows]) == pytest.approx(np.sin(wanted[target]))
    before, after = (
        depth_of(*(c[k][rows] for k in "xyz"), CLD.calorimeter.ecal) for c in (old, new)
    )
    assert after == pytest.approx(before, abs=1e-6)


def test_decay_products_name_each_other_and_have_their_parents_mass(found):
    particles = found.flow["candidates"]
    rows = np.flatnonzero(particles["parent_pdg"])
    sibling = particles.offsets[particles.group] + particles["sibling"]
    np.testing.assert_array_equal(particles["sibling"] >= 0, particles["parent_pdg"] != 0)
    np.testing.assert_array_equal(sibling[sibling[rows]], rows)
    assert not (particles["charge"][rows] + particles["charge"][sibling[rows]]).any()
    pairs = cartesian(particles)[rows] + cartesian(particles)[sibling[rows]]
    mass = np.sqrt(pairs[:, 3] ** 2 - (pairs[:, :3] ** 2).sum(axis=1))
    own = mass[particles["parent_pdg"][rows] == 310]
    assert len(own) > 20 and np.quantile(np.abs(own - 0.4976), 0.68) < 0.004


def test_a_conversion_is_one_photon_with_the_momentum_of_two_true_electrons(found):
    particles, electrons = found.flow["candidates"], found.flow["conversion_electrons"]
    photon = particles.offsets[electrons.group] + electrons["candidate"]
    pairs, rows = np.argsort(photon, kind="stable").reshape(-1, 2), np.unique(photon)
    assert len(rows) == len(pairs) > 10 and 22 not in particles["parent_pdg"]
    assert (particles["pdg"][rows] == 22).all() and not particles["charge"][rows].any()
    assert (np.sort(electrons["pdg"][pairs]) == [-11, 11]).all()
    momenta = cartesian(electrons)[pairs].sum(axis=1)
    mass = np.sqrt(momenta[:, 3] ** 2 - (momenta[:, :3] ** 2).sum(axis=1))
    assert len(electrons) > 20 and np.quantile(mass, 0.68) < 0.004
    assert cartesian(particles)[rows] == pytest.approx(momenta, abs=1e-3)
    tracks = {*zip(particles.group, particles["track_id"], strict=True)}
    assert tracks.isdisjoint(zip(electrons.group, electrons["track_id"], strict=True))
    targets = found.flow["targets"]
    assert (targets["pdg"][match_particles(electrons, targets)[1]] == 11).sum() > 0.75 * len(photon)


def test_cells_follow_their_candidates_when_conversions_merge(found, unrefitted):
    before, (tracked, row) = unrefitted.flow, as_tracked(found.flow)
    for name in ("cells", "clusters"):
        old, new = (
            rows_at(flow["candidates"], flow[name].group, flow[name]["candidate"])
            for flow in (before, found.flow)
        )
        track = pick(before["candidates"]["track_id"], old, -1)
        wanted = find_rows(before[name].group, track, tracked.group, tracked["track_id"])
        np.testing.assert_array_equal(new[track >= 0], row[wanted[track >= 0]])
        np.testing.assert_array_equal(new < 0, old < 0)


def test_conversions_are_kept_in_the_event_file(found, tmp_path):
    hitweave.convert(found, tmp_path / "found.parquet", detector="cld")
    read = read_events(tmp_path / "found.parquet", CLD)
    assert evaluate_flow(read).candidates.particles == evaluate_flow([found]).candidates.particles


def test_photons_have_their_true_energy(found):
    ours, targets = found.flow["candidates"], found.flow["targets"]
    row, target = match_particles(ours, targets)
    both = (ours["pdg"][row] == 22) & (targets["pdg"][target] == 22) & (ours["energy"][row] > 0.5)
    response = (ours["energy"][row] / targets["energy"][target])[both]
    assert np.median(response) == pytest.approx(1, abs=0.02)


def test_the_electron_fit_brings_electrons_nearer_to_their_targets(found, unrefitted):
    def error(events):
        ours, targets = as_tracked(events.flow)[0], events.flow["targets"]
        row, target = match_particles(ours, targets)
        both = (np.abs(ours["pdg"][row]) == 11) & (targets["pdg"][target] == 11)
        return np.quantile(np.abs(ours["energy"][row] / targets["energy"][target] - 1)[both], 0.68)

    assert error(found) < 0.95 * error(unrefitted)
