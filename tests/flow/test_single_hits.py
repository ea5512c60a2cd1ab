"""The stage on single hits: its inputs against brute force, and its start from trained weights."""

import numpy as np
import pytest
import torch
from scipy.spatial import KDTree

from hitweave.detectors.detector import load_detector
from hitweave.events.collection import Collection
from hitweave.events.flow import ECAL
from hitweave.flow.clustering import FINE
from hitweave.flow.learned.balance import balanced, remainders
from hitweave.flow.learned.graph import FEATURES
from hitweave.flow.learned.hits import TRACKER, no_hits
from hitweave.flow.learned.model import network_inputs, with_hit_features
from hitweave.networks.flow import Flow
from hitweave.networks.flow_hits import HitStage
from hitweave.pipeline.flow_inputs import FlowInputs
from hitweave.pipeline.simulated import completed
from hitweave.simulation.simulate import simulate_events
from hitweave.training.flow.hit_losses import untracked_energies
from hitweave.training.flow.samples import Sample, sample_of

CLD = load_detector("cld")


@pytest.fixture(scope="module")
def events():
    simulated = completed(simulate_events(CLD, "jets", events=range(2), seed=41), CLD, 41, False)
    return FlowInputs(CLD)(simulated, FINE)


@pytest.fixture(scope="module")
def sample(events):
    return sample_of(events, CLD, "hits")


def inputs_of(nodes, hits):
    return network_inputs(nodes, hits, "flow", with_hit_features(FEATURES))


def test_every_cell_and_tracker_hit_is_there_once_with_its_own_label(events, sample):
    hits, numbers = sample.hits, events.flow["targets"]["particle_number"]
    in_tracker = hits["part"] == TRACKER
    number = np.where(
        hits["target"] < 0, 0, numbers[sample.targets.offsets[hits.group] + hits["target"]]
    )
    for own, rows in ((in_tracker, events.hits), (~in_tracker, events.flow["cells"])):
        row = (rows.offsets[hits.group[own]] + hits["row"][own]).astype(int)
        assert sorted(row) == list(range(len(rows)))
        assert hits["z"][own] == pytest.approx(rows["z"][row])
        np.testing.assert_array_equal(number[own], rows["particle_number"][row])


def test_neighbours_are_the_nearest_hits_of_the_same_node(sample):
    hits = sample.hits
    node = sample.nodes.offsets[hits.group] + hits["node"]
    points = np.column_stack([*(hits[axis] for axis in "xyz"), 1e5 * node]).astype(float)
    wanted = KDTree(points).query(points, range(2, 6), distance_upper_bound=30)[0]
    near = inputs_of(sample.nodes, hits)["hit_near"][: len(hits)]
    found = np.where(near > 0, np.linalg.norm(points[near - 1] - points[:, None], axis=2), np.inf)
    assert (found >= wanted - 1e-3)[hits["part"] == ECAL].all()
    # The search gives up early in the core of a dense shower.
    assert np.isclose(found, wanted, atol=1e-3)[hits["part"] == ECAL].mean() > 0.9


def test_training_and_the_export_pool_the_hits_of_each_node_alike(sample):
    torch.manual_seed(0)
    given = {k: torch.from_numpy(v) for k, v in inputs_of(sample.nodes, sample.hits).items()}
    stage = HitStage(8)
    torch.nn.init.normal_(stage.to_node.weight)
    state = stage.encode(given["hits"], given["hit_near"])
    trained, exported = (
        stage.pooled(rows, given["shares"], given["spans"]).detach().numpy()
        for rows in (state, state.detach())
    )
    assert trained.std(axis=0).min() > 0.01
    np.testing.assert_allclose(exported, trained, atol=1e-4)


def test_a_new_stage_leaves_the_particles_of_a_network_as_they_were(sample):
    torch.manual_seed(0)
    network = Flow()
    with_hits, without = (
        network(**{k: torch.from_numpy(v) for k, v in inputs_of(sample.nodes, hits).items()})
        for hits in (sample.hits, no_hits(2))
    )
    assert torch.equal(with_hits.momentum, without.momentum)
    assert (with_hits.membership.argmax(1) == 1).all()  # each hit stays with its own node


def test_a_hadron_takes_the_excess_of_its_own_jet_and_event():
    """Nodes: a track, a photon, a hadron, a fragment, a photon opposite; and the next event's."""
    eta, phi = np.zeros(6), np.array([0, 0.05, 0.1, 0.08, 3, 0.08])
    nodes = Collection(np.array([0, 5, 6]), {"eta": eta, "phi": phi, "is_track": np.arange(6) < 1})
    seed, energy = np.array([0, 1, 2, 4, 5]), np.full(5, 10.0)
    columns = {"seed": seed, "pdg": np.array([211, 22, 130, 22, 130]), "charge": seed < 1}
    found = Collection(np.array([0, 4, 5]), columns | {"pt": energy, "energy": energy})
    found = balanced(found.with_columns(eta=eta[seed]), nodes, np.array([7.0, 10, 10, 2, 10, 10]))
    track, photon, hadron, opposite, other = found["pt"] - 10
    assert track == other == photon == opposite == 0 and 1.4 < hadron <= 2


def test_an_excess_with_no_hadron_to_take_it_becomes_one():
    """Each event has a photon of 10 GeV. Beside it are fragments of 5 GeV, of 1 GeV, and none."""
    places = {"eta": np.array([0, 0.5, 1, 0, 1, 0]), "phi": np.zeros(6)}
    nodes = Collection(np.array([0, 3, 5, 6]), places | {"is_track": np.zeros(6, bool)})
    columns = {"seed": np.array([0, 3, 5]), "charge": np.zeros(3), "energy": np.full(3, 10.0)}
    found = Collection(np.arange(4), columns)
    more = remainders(found, found, nodes, np.array([10.0, 1, 4, 10, 1, 15]))
    assert more.counts.tolist() == [1, 0, 0] and more["seed"] == 2 and more["pdg"] == 130
    assert more["energy"] == pytest.approx(0.8 * 5)
    assert np.hypot(more["pt"] * np.cosh(1), 0.497611) == pytest.approx(4)


def test_the_untracked_energy_is_what_the_charged_candidates_leave_of_the_targets():
    """A pion of 10 GeV, a photon of 2 in two patches, and the neutron of 20 from a hyperon."""

    def event(**columns):
        columns = {name: np.array(values) for name, values in columns.items()}
        return Collection(np.array([0, len(next(iter(columns.values())))]), columns)

    targets = event(energy=[10.0, 2, 20], eta=[0.0, 0, 0], phi=[0.0, 1, 2])
    nodes = event(target=[0, -1, 0, 1, 2], eta=5 * [0.0], phi=[0, 2.01, 0, 1, 2])
    hits = event(node=[2, 2, 3, 4], energy=[8.0, 0.5, 1.5, 16])
    sample, target = Sample(nodes, targets, None, hits), np.array([0, 1, 1, 2])
    for charged, wanted in (([10, 0], [0.5, 1.5, 20]), ([7, 19], [3.5, 1.5, 1])):
        energies = untracked_energies(sample, target, np.array([*charged, 0, 0, 0.0]))
        assert energies == pytest.approx([0, 0, *wanted])
