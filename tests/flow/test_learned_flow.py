"""The shipped `flow` and `flow-set`, through the reconstruction that users call."""

from dataclasses import replace

import numpy as np
import pytest

import hitweave
from hitweave.detectors.detector import load_detector
from hitweave.errors import InputError
from hitweave.evaluation.flow import evaluate_flow
from hitweave.events.collection import Collection
from hitweave.events.events import Events
from hitweave.events.flow import CELLS, CLUSTERS, DEPOSIT, HELICES, LABELS
from hitweave.events.schema import POINT_MEASUREMENTS
from hitweave.flow.kinematics import directions
from hitweave.flow.learned.graph import nearest
from hitweave.flow.surfaces import entry_points
from hitweave.physics.units import BENDING
from hitweave.pipeline.flow import FlowReconstruction
from hitweave.pipeline.simulated import completed
from hitweave.simulation.simulate import simulate_events

CLD = load_detector("cld")
MODELS, INPUTS = ("flow", "flow-set"), ("objects", "chain", "hits")
both_models = pytest.mark.parametrize("model", MODELS)


def simulated(generator, n, detector=CLD, **options):
    events = simulate_events(detector, generator, events=range(n), seed=41, **options)
    return completed(events, detector, 41, False)


@pytest.fixture(scope="module")
def jets():
    return simulated("jets", 4)


def rows(schema, n=1, **values):
    columns = {k: np.broadcast_to(values.get(k, 0), n).astype(t) for k, t in schema.items()}
    return Collection(np.array([0, n]), columns)


def event_of(helices=None, clusters=None):
    flow = {"helices": helices or rows(HELICES, 0), "clusters": clusters or rows(CLUSTERS, 0)}
    hits = rows({"hit_id": np.int64} | POINT_MEASUREMENTS | DEPOSIT, 0)
    return Events(
        "made", np.zeros(1, int), np.zeros(1), hits, flow=flow | {"cells": rows(CELLS, 0)}
    )


def track(p, eta, charge=1):
    pt = p / np.cosh(eta)
    shape = {"tan_lambda": np.sinh(eta), "omega": charge * BENDING * 2 / pt, "inner_radius": 13.3}
    return rows(HELICES, track_id=7, p=p, pt=pt, eta=eta, phi=1, chi2=18, ndf=17, d0=0.003, **shape)


def photons(energy, eta, phi):
    unit = directions(eta, phi)
    outward = np.cos((phi + np.pi / 12) % (np.pi / 6) - np.pi / 12) / np.cosh(eta)  # 12 sides
    x, y, z = unit.T * (2150 / outward + 60)
    shape = dict(zip(("sigma_x", "sigma_y", "sigma_z"), np.hypot(11, 24 * unit.T), strict=True))
    energies = {"energy": energy, "energy_ecal": energy / 1.015, "n_hits": 55 * energy**0.75}
    return rows(CLUSTERS, len(x), cluster_id=np.arange(len(x)), x=x, y=y, z=z, **energies, **shape)


@pytest.mark.parametrize("inputs", INPUTS)
@both_models
def test_the_real_event_has_its_targets_energy_and_about_their_number(
    reference_data, model, inputs
):
    path = reference_data / "flow/cld_nunuHbb_240_REC.edm4hep.root"
    (event,) = hitweave.reconstruct(path, model=model, flow_inputs=inputs).to_arrow().to_pylist()
    assert sum(c["energy"] for c in event["candidates"]) == pytest.approx(116.54, rel=0.04)
    assert abs(len(event["candidates"]) - 39) <= 10
    assert len(event["jets"]) == 2


@both_models
def test_the_networks_beat_the_rules(model):
    events = simulated("z", 150)
    found = evaluate_flow([FlowReconstruction(CLD, model)(events)])
    ours, rules = found.candidates, found.reference
    assert ours.particles.f1.value > rules.particles.f1.value + 0.05
    assert ours.gen_jets.response.resolution < 0.9 * rules.gen_jets.response.resolution
    assert ours.right_charge.value > 0.99


@pytest.mark.parametrize("inputs", INPUTS)
@both_models
def test_truth_order_ids_and_batch_do_not_matter(jets, model, inputs):
    rng, flow = np.random.default_rng(0), FlowReconstruction(CLD, model, inputs)

    def blinded(collection, *ids):
        kept = collection.only([k for k in collection.columns if k not in (*LABELS, "particle_id")])
        kept = kept.take(rng.permutation(len(kept)))
        return kept.with_columns(**{name: 10**6 - kept[name] for name in ids})

    one = jets.slice(2, 3)
    keys = {"cells": "cell_id", "helices": "track_id", "clusters": "cluster_id"}
    bare = {name: blinded(one.flow[name], key) for name, key in keys.items()}
    ours = flow(replace(one, hits=blinded(one.hits, "hit_id"), particles=None, flow=bare))
    theirs = flow(jets).flow["candidates"].slice(2, 3)
    assert len(theirs) > 10
    for name in ("pdg", "pt", "eta", "phi", "energy"):
        np.testing.assert_allclose(ours.flow["candidates"][name], theirs[name], 1e-4, 1e-5)


@both_models
def test_candidates_name_the_track_and_clusters_behind_them(jets, model):
    flow = FlowReconstruction(CLD, model)(jets.slice(0, 1)).flow
    found, helices, clusters = flow["candidates"], flow["helices"], flow["clusters"]
    np.testing.assert_array_equal(found["track_id"] >= 0, found["charge"] != 0)
    number = dict(zip(helices["track_id"], helices["particle_number"], strict=True))
    on_track = np.flatnonzero(np.append(found["charge"], 0)[clusters["candidate"]] != 0)
    owners = [number[i] for i in found["track_id"][clusters["candidate"][on_track]]]
    assert len(owners) > 5
    assert np.mean(owners == clusters["particle_number"][on_track]) > 0.7


@pytest.mark.parametrize("model", [*MODELS, "flow-rules"])
def test_events_with_nothing_or_only_one_kind_of_element(model):
    flow = FlowReconstruction(CLD, model)
    photon = photons(np.array([5.0]), np.array([0.3]), np.array([1.0]))
    events = [event_of(), event_of(track(0.5, 0.1, -1)), event_of(None, photon), event_of()]
    found = flow(Events.concatenate(events)).flow
    assert found["candidates"].counts.tolist() == [0, 1, 1, 0]
    assert found["candidates"]["charge"].tolist() == [-1, 0]
    assert found["candidates"]["pdg"][1] == 22
    assert found["candidates"]["energy"] == pytest.approx([0.52, 5.0], rel=0.1)
    for inputs in ("objects", "chain"):
        nothing = FlowReconstruction(CLD, model, inputs)(event_of()).flow
        assert (len(nothing["candidates"]), len(nothing["jets"])) == (0, 0)
        assert nothing["met"]["pt"].tolist() == [0]


@both_models
def test_a_failed_fit_is_no_jet(model):
    found = FlowReconstruction(CLD, model)(event_of(track(1e5, 0.4))).flow
    assert (len(found["candidates"]), len(found["jets"])) == (0, 0)


@pytest.mark.parametrize("muon_hits", [0, 10])
@both_models
def test_a_muon_as_full_simulation_leaves_it(model, muon_hits):
    """About 100 hits and 4-6 GeV corrected, of which 0.5-0.8 in the ECAL and 2 in the HCAL."""
    events, wanted = [], []
    for k, (p, eta) in enumerate((p, e) for p in (11, 45, 120) for e in (0, -0.6, 1.1, -1.8)):
        helix = track(p, eta, (-1) ** k)
        entry = entry_points(helix, CLD)[0]
        place, sigma = entry[:3] + 750 * entry[3:6], np.hypot(8, 480 * entry[3:6])
        shape = dict(zip((*"xyz", "sigma_x", "sigma_y", "sigma_z"), (*place, *sigma), strict=True))
        parts = {"energy_ecal": 0.5 + 0.1 * (k % 4), "energy_hcal": 2, "energy": 4 + k % 3}
        muon = {"energy_other": 9e-5 * muon_hits, "n_hits": 90 + muon_hits}
        events.append(event_of(helix, rows(CLUSTERS, **shape, **parts, **muon)))
        wanted.append(-13 * (-1) ** k)
    found = FlowReconstruction(CLD, model)(Events.concatenate(events)).flow["candidates"]
    assert found["pdg"].tolist() == wanted
    assert found["energy"] == pytest.approx(np.repeat([11, 45, 120], 4), rel=0.02)


@both_models
def test_no_number_of_particles_is_too_many(model):
    eta, phi = (v.ravel() for v in np.meshgrid(np.linspace(-0.8, 0.8, 14), np.arange(50) / 8))
    crowd = event_of(None, photons(np.full(700, 2.0), eta, phi))
    assert len(FlowReconstruction(CLD, model)(crowd).flow["candidates"]) == 700


def test_pileup_is_told_apart_and_left_out_of_the_missing_momentum():
    events = FlowReconstruction(CLD)(simulated("jets", 12, pileup=5))
    figures, found = evaluate_flow([events]).candidates, events.flow["candidates"]
    assert figures.pileup_found.value > 0.4 and figures.pileup_lost.value < 0.1
    px = np.bincount(found.group, found["pt"] * np.cos(found["phi"]) * (found["pileup"] <= 0.5))
    assert events.flow["met"]["pt"] * np.cos(events.flow["met"]["phi"]) == pytest.approx(-px)


def test_another_field_and_missing_inputs_are_refused(jets):
    with pytest.raises(InputError, match="trained for cld and clic"):
        FlowReconstruction(load_detector("cld", field=3.0))
    with pytest.raises(InputError, match="not one for particle flow"):
        FlowReconstruction(CLD, "weave")
    only = {name: replace(jets, flow={name: jets.flow[name]}) for name in ("cells", "helices")}
    with pytest.raises(InputError, match="use --inputs hits"):
        FlowReconstruction(CLD, inputs="objects")(only["cells"])
    with pytest.raises(InputError, match="no calorimeter hits"):
        FlowReconstruction(CLD, inputs="hits")(only["helices"])
    assert len(FlowReconstruction(CLD)(only["cells"]).flow["jets"]) >= len(jets)


def test_neighbours_are_the_nearest_of_the_same_event():
    rng = np.random.default_rng(1)
    units = directions(rng.normal(size=60), rng.uniform(-4, 4, 60))
    event, among = np.repeat([0, 2, 3], [40, 17, 3]), np.arange(0, 60, 2)
    for i, found in enumerate(nearest(units, event, np.arange(60), among, 4)):
        own = sorted(among[event[among] == event[i]], key=lambda j: -units[i] @ units[j])
        assert found.tolist() == [*own, i, i, i, i][:4]


@pytest.mark.parametrize("name", ["helices", "clusters"])
def test_an_event_whose_objects_were_left_out_starts_from_its_hits(jets, name):
    emptied = jets.flow[name].take(np.flatnonzero(jets.flow[name].group != 1))
    found = FlowReconstruction(CLD)(jets.with_flow(**{name: emptied})).flow["candidates"]
    whole = FlowReconstruction(CLD)(jets).flow["candidates"]
    assert found.slice(2, 4)["pt"] == pytest.approx(whole.slice(2, 4)["pt"], rel=1e-4)
    ours, targets = found.slice(1, 2), jets.flow["targets"].slice(1, 2)
    for charged in (True, False):
        energies = [
            rows["energy"][(rows["charge"] != 0) == charged].sum() for rows in (ours, targets)
        ]
        assert energies[0] == pytest.approx(energies[1], rel=0.25)
