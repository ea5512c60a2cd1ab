"""Candidates lie on their mass shells, and no network or calorimeter overrules a good track."""

from functools import cache

import numpy as np
import pytest
from particle_gun import shoot
from test_learned_flow import CLD, event_of, photons, simulated, track

from hitweave.events.collection import Collection
from hitweave.events.flow import ECAL, HCAL, OTHER
from hitweave.events.indexing import pick
from hitweave.flow.clustering import CHAIN, with_clusters
from hitweave.flow.kinematics import cartesian, visible
from hitweave.flow.track_quality import is_well_fitted, omega_error
from hitweave.formats.rows import find_rows
from hitweave.pipeline.flow import FlowReconstruction
from hitweave.pipeline.flow_inputs import FlowInputs

MODELS = ("flow", "flow-set", "flow-rules")
WAYS = [(m, i) for m in MODELS for i in ("objects", "chain", "hits")][:-1]
PDG_MASSES = {211: 0.13957, 130: 0.49761, 22: 0.0, 11: 0.000511, 13: 0.10566}
DEAD = {"nothing": (), "ecal": (ECAL,), "hcal": (HCAL,), "all": (ECAL, HCAL, OTHER)}
every_way = pytest.mark.parametrize(("model", "inputs"), WAYS)
every_model = pytest.mark.parametrize("model", MODELS)

reconstruction = cache(lambda model, inputs="objects": FlowReconstruction(CLD, model, inputs))
shot, sample = cache(shoot), cache(simulated)


def without_cells(events, parts):
    cells = events.flow["cells"]
    live = cells.take(np.flatnonzero(~np.isin(cells["subdetector"], parts)))
    return with_clusters(events.with_flow(cells=live), CLD, CHAIN)


def changed(helix, **values):
    return helix.with_columns(**{name: np.array([value]) for name, value in values.items()})


def candidates_of(model, *helices, clusters=None):
    columns = Collection.concatenate(helices).columns | {"track_id": np.arange(len(helices))}
    event = event_of(Collection(np.array([0, len(helices)]), columns), clusters)
    return reconstruction(model)(event).flow["candidates"]


@every_way
def test_every_candidate_is_on_its_mass_shell_and_met_balances_them(model, inputs):
    found = reconstruction(model, inputs)(sample("guns", 25)).flow
    rows, vectors = found["candidates"], cartesian(found["candidates"])
    assert set(np.abs(rows["pdg"])) == set(PDG_MASSES)
    squared = vectors[:, 3] ** 2 - (vectors[:, :3] ** 2).sum(axis=1)
    wanted = [PDG_MASSES[abs(pdg)] ** 2 for pdg in rows["pdg"]]
    assert squared == pytest.approx(wanted, rel=1e-3, abs=1e-9)
    hard = rows.take(np.flatnonzero(rows["pileup"] <= 0.5)) if "pileup" in rows else rows
    assert cartesian(found["met"])[:, :3] == pytest.approx(-visible(hard)[:, :3])


@pytest.mark.parametrize(("model", "inputs"), WAYS[:6])
def test_pairs_of_photons_peak_at_the_neutral_pion(model, inputs):
    found = reconstruction(model, inputs)(sample("z", 60)).flow["candidates"]
    rows = found.take(np.flatnonzero((found["pdg"] == 22) & (found["energy"] > 0.5)))
    first, second = np.nonzero(np.triu(rows.group[:, None] == rows.group, 1))
    pairs = cartesian(rows)[first] + cartesian(rows)[second]
    mass = np.sqrt(pairs[:, 3] ** 2 - (pairs[:, :3] ** 2).sum(axis=1))
    below, peak, above = np.histogram(mass, [0.085, 0.12, 0.155, 0.19])[0]
    assert peak > max(1.5 * below, 1.5 * above, 50)


@pytest.mark.parametrize("dead", DEAD)
@every_way
def test_a_good_track_sets_the_momentum_and_its_energy_counts_once(model, inputs, dead):
    right = []
    for pdg, p in ((13, 30), (13, 600), (211, 30), (211, 250), (11, 30)):
        found = reconstruction(model, inputs)(without_cells(shot(pdg, p, 8), DEAD[dead])).flow
        helices, rows = found["helices"], found["candidates"]
        good = (helices["ndf"] > 14) & (helices["chi2"] < 2 * helices["ndf"])
        good &= np.abs(helices["p"] / p - 1) < 0.05
        events = helices.group[good & (helices.counts == 1)[helices.group]]
        assert len(events) >= 3
        charged = np.bincount(rows.group, rows["energy"] * (rows["charge"] != 0), 8)
        assert charged[events] == pytest.approx(p, rel=0.06)
        right += [*(visible(rows)[events, 3] < 1.2 * p)]
    assert np.mean(right) > 0.9  # a shower may fluctuate upward


@pytest.mark.parametrize("model", MODELS[:2])
def test_jets_keep_their_charged_momentum_without_any_calorimeter(model):
    events = sample("jets", 25)
    flow = reconstruction(model, "chain")(without_cells(events, DEAD["all"])).flow
    found, helices, targets = flow["candidates"], flow["helices"], flow["targets"]
    good = (helices["ndf"] > 14) & (helices["chi2"] < 2 * helices["ndf"]) & (helices["pt"] > 1)
    row = find_rows(helices.group, helices["track_id"], found.group, found["track_id"])[good]
    assert len(row) > 300
    p = found["pt"] * np.cosh(found["eta"])  # a decay's vertex may turn it
    assert np.isclose(pick(p, row, 0), helices["p"][good]).mean() > 0.98
    assert found["pt"].sum() < 1.01 * targets["pt"][targets["charge"] != 0].sum()


@every_model
def test_a_failed_fit_is_told_by_its_own_quality(model):
    good = track(300.0, 0.4)
    assert candidates_of(model, good)["pt"] == pytest.approx(good["pt"])
    for fault in ({"chi2": 400.0}, {"ndf": 3.0, "chi2": 3.0}, {"omega_error": good["omega"][0]}):
        assert not len(candidates_of(model, changed(good, **fault)))


@every_model
def test_two_pieces_of_a_track_are_one_particle_and_a_displaced_track_is_one(model):
    whole = track(40.0, 0.4)
    outer = changed(track(40.1, 0.4), inner_radius=401.0, ndf=5.0, chi2=5.0)
    assert candidates_of(model, whole, outer)["energy"] == pytest.approx([40], rel=0.01)
    displaced = changed(outer, d0=30.0)
    assert candidates_of(model, displaced)["pt"] == pytest.approx(displaced["pt"])


@every_model
def test_a_photon_beside_a_track_with_no_cluster_keeps_its_energy(model):
    photon = photons(np.array([10.0]), np.array([0.4]), np.array([1.15]))
    found = candidates_of(model, track(40.0, 0.4), clusters=photon)
    assert found["charge"].tolist() == [1, 0]
    assert found["energy"][0] == pytest.approx(40, rel=1e-3)
    assert found["energy"][1] > 9


def test_an_electron_gets_back_what_it_radiated():
    found = reconstruction("flow", "chain")(shot(11, 30, 60)).flow
    helices, rows = found["helices"], found["candidates"]
    lossy = is_well_fitted(helices, CLD) & (helices["p"] > 15) & (helices["p"] < 29)
    lossy &= (rows.counts == 1)[helices.group]
    assert lossy.sum() >= 3
    ours = rows["energy"][rows.offsets[helices.group[lossy]]]
    assert np.abs(ours - 30).mean() < 0.8 * np.abs(helices["p"][lossy] - 30).mean()


def test_the_estimated_error_of_a_curvature_is_near_the_fits():
    helices = FlowInputs(CLD)(sample("jets", 25)).flow["helices"]
    bare = helices.only([name for name in helices.columns if name != "omega_error"])
    low, high = np.percentile(omega_error(bare, CLD) / helices["omega_error"], [10, 90])
    assert 0.7 < low < high < 2.5
