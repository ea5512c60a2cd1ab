"""The simulation of detectors with calorimeters, against closed forms and published figures."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from particle_gun import shoot

from hitweave.detectors.detector import load_detector
from hitweave.errors import InputError
from hitweave.events.events import Events
from hitweave.events.flow import ECAL, HCAL, OTHER, RAW_TRUTH, STORED
from hitweave.flow.clustering import calibrated_energy
from hitweave.flow.surfaces import apothem
from hitweave.physics.material import CYLINDER
from hitweave.pipeline.simulated import completed
from hitweave.simulation.hadrons import MOST_PRODUCTS, TRACED, collide
from hitweave.simulation.simulate import simulate_events
from hitweave.simulation.species import properties

CLD = load_detector("cld")


def sums(events, values, *parts):
    cells = events.flow["cells"]
    return np.bincount(cells.group, values * np.isin(cells["subdetector"], parts), len(events))


def peak_and_width(values):
    low, middle, high = np.percentile(values, [15.87, 50, 84.13])
    return middle, (high - low) / 2


def energies(rows):
    return np.sqrt(sum(rows[name] ** 2 for name in ("px", "py", "pz", "mass")))


def assert_same(one, other):
    assert one.flow.keys() == other.flow.keys()
    for name, rows in {"hits": one.hits, **one.flow}.items():
        theirs = other.hits if name == "hits" else other.flow[name]
        np.testing.assert_array_equal(rows.offsets, theirs.offsets, name)
        for column, values in rows.columns.items():
            np.testing.assert_allclose(values, theirs[column], 1e-9, 1e-9, err_msg=name + column)


@pytest.mark.parametrize(
    ("pdg", "energy", "cosines", "response", "stochastic", "constant"),
    [
        (22, 2.0, (-0.6, 0.6), 0.98, 0.17, 0.01),
        (22, 30.0, (0.8, 0.97), 0.99, 0.17, 0.01),
        (11, 10.0, (-0.6, 0.6), 0.99, 0.17, 0.01),
        (130, 30.0, (-0.6, 0.6), 0.96, 0.6, 0.03),
        (211, 50.0, (-0.97, -0.8), 0.96, 0.6, 0.03),
    ],
)
def test_resolutions_are_those_that_pandora_assumes(
    pdg, energy, cosines, response, stochastic, constant
):
    events = shoot(pdg, energy, cosines=cosines)
    seen = sums(events, calibrated_energy(events.flow["cells"], CLD), ECAL, HCAL) / energy
    peak, width = peak_and_width(seen)
    print(f"{pdg} of {energy} GeV: response {peak:.3f}, resolution {width / peak:.3f}")
    assert peak == pytest.approx(response, abs=0.03)
    assert width / peak == pytest.approx(np.hypot(stochastic / energy**0.5, constant), rel=0.2)


def test_a_muon_crosses_every_part():
    events = shoot(13, 50.0, 100)
    cells = events.flow["cells"]
    assert 90 < np.median(cells.counts) < 115
    assert 0.45 < np.median(sums(events, cells["energy"], ECAL)) < 0.8
    assert 1.8 < np.median(sums(events, cells["energy"], HCAL)) < 2.4
    assert 8 <= np.median(sums(events, 1.0, OTHER)) <= 12
    low, high = np.percentile(cells["energy"][cells["subdetector"] == OTHER], [10, 90])
    assert 40e-6 < low < high < 160e-6


@pytest.mark.parametrize(("pdg", "charge"), [(13, -1), (-13, 1)])
def test_helices_point_back_and_measure_momentum(pdg, charge):
    events = shoot(pdg, 10.0, cosines=(-0.2, 0.2))
    helices, true = events.flow["helices"], events.flow["generated"]
    assert 0.98 < np.mean(helices.counts > 0) <= 1
    helices = helices.take(np.flatnonzero(helices["ndf"] > 9))
    peak, width = peak_and_width(helices["p"] / 10)
    assert peak == pytest.approx(1, abs=1e-3)
    assert 0.0015 < width < 0.004
    assert np.mean(np.sign(helices["omega"]) == charge) > 0.99
    assert peak_and_width(helices["d0"]) == pytest.approx((0, 0), abs=0.008)
    phi = np.arctan2(true["py"], true["px"])[true.offsets[helices.group]]
    assert peak_and_width(helices["phi"] - phi) == pytest.approx((0, 0), abs=5e-4)


def test_no_track_skips_a_layer_in_long_steps():
    events = shoot(13, 3.0, 100, (-0.3, 0.3))
    barrels = np.flatnonzero(CLD.layers["radius"] > 0)
    crossed = [len(set(events.hits.group[events.hits["layer"] == k])) for k in barrels]
    assert np.all(crossed >= 100 * CLD.layers["efficiency"][barrels] - 6)


def test_every_hit_lies_on_a_layer_and_has_its_name():
    hits = simulate_events(CLD, events=range(60), vary=True).hits
    radius, layer = np.hypot(hits["x"], hits["y"]), CLD.layers[hits["layer"]]
    height = np.where(
        layer["radius"] > 0, radius - layer["radius"], hits["z"] - layer["centre"][:, 2]
    )
    assert np.all(abs(height) < layer["half_depth"] + 1.0)
    np.testing.assert_array_equal(hits["side"], np.sign(layer["centre"][:, 2]))
    assert set(hits["readout_layer"][hits["system"] == 1]) == set(range(6))
    assert set(hits["readout_layer"][hits["system"] == 4]) == set(range(7))
    assert np.all((hits["system"] == 5) == (layer["radius"] > 900))


def test_photons_convert_as_the_material_demands():
    made = shoot(22, 0.3, 3000, (-0.05, 0.05)).flow["generated"]
    cylinders = CLD.surfaces["radiation_lengths"][CLD.surfaces["kind"] == CYLINDER]
    matter = cylinders.sum() + CLD.layers["radiation_lengths"][CLD.layers["radius"] > 0].sum()
    assert np.mean(made.counts > 1) == pytest.approx(-np.expm1(-7 / 9 * matter), abs=0.012)


def test_a_curler_reaches_the_end_cap():
    cells = shoot(13, 0.6, 30, (0.6, 0.7)).flow["cells"]
    assert np.mean(cells.counts > 5) > 0.9
    assert np.mean(cells["z"] > CLD.calorimeter.ecal.endcap_z[0]) > 0.95


@pytest.mark.parametrize(("pdg", "masses"), [(211, 0), (130, 0), (2212, -1), (-2112, 1)])
def test_collisions_conserve_energy(pdg, masses):
    rng, hadron = np.random.default_rng(0), np.zeros(1, TRACED)
    hadron["pdg"], hadron["mass"] = pdg, properties(pdg)[0]
    for momentum in np.geomspace(0.3, 150, 60):
        born = np.zeros(MOST_PRODUCTS, TRACED)
        origin, along = (0.0, 0.0, 0.0), (0.0, 0.0, momentum)
        n, excitation = collide(rng, born, 0, hadron[0], origin, along, 0.0, 1.0, 1.0)
        carried = energies(born[:n]) - born["mass"][:n] * (born["pdg"][:n] > 1000)
        brought = np.hypot(momentum, hadron["mass"][0]) + masses * 0.9382721
        assert carried.sum() + excitation == pytest.approx(brought, rel=1e-9)


@pytest.mark.parametrize("name", ["cld", "clic"])
def test_cells_lie_on_the_grid_and_truth_is_whole(name):
    detector = load_detector(name)
    events = simulate_events(detector, events=range(12), pileup=1.0)
    for key, schema in (RAW_TRUTH | {k: STORED[k] for k in ("cells", "helices")}).items():
        assert {k: v.dtype for k, v in events.flow[key].columns.items()} == schema
    cells, links, made = (events.flow[key] for key in ("cells", "cell_links", "generated"))
    barrel, ecal = cells["system"] == 20, detector.calorimeter.ecal
    depth = apothem(cells["x"], cells["y"], 12)[barrel] - ecal.radius[0]
    assert np.median(abs(depth - 2.4 - 5.05 * cells["readout_layer"][barrel])) < 0.01
    np.testing.assert_allclose(np.sin(np.pi * cells["z"][barrel] / 5.1), 0, atol=1e-9)
    assert len(set(zip(cells.group, cells["x"], cells["y"], cells["z"], strict=True))) == len(cells)
    np.testing.assert_allclose(
        np.bincount(cells.offsets[links.group] + links["cell_id"], links["weight"]), 1.0
    )
    assert len(links) > len(cells)

    lineage = events.flow["lineage"]
    parent, child = (made.offsets[lineage.group] + lineage[end] for end in ("parent", "child"))
    np.testing.assert_array_equal(child, np.flatnonzero(made["generator_status"] == 0))
    np.testing.assert_array_equal(made["ispu"][child], made["ispu"][parent])
    assert 0 < made["ispu"].mean() < 0.5
    assert np.all(made["simulator_status"] >> 24 & 15)
    assert np.all(made["simulator_status"] >> 30 == 1 - made["generator_status"])
    visible = (made["generator_status"] == 1) & (made["ispu"] == 0)
    assert 0.8 < cells["energy"].sum() / energies(made)[visible].sum() < 1.0


@pytest.mark.parametrize(
    ("generator", "energy"), [("z", 91.19), ("ww", 240), ("zh", 240), ("ttbar", 365)]
)
def test_pythia_closes_with_the_crossing_angle(generator, energy):
    pytest.importorskip("pythia8mc")
    made = simulate_events(CLD, generator, events=range(3)).flow["generated"]
    made = made.take(np.flatnonzero(made["generator_status"] == 1))
    np.testing.assert_allclose(np.bincount(made.group, energies(made)), energy, rtol=1e-3)
    np.testing.assert_allclose(np.bincount(made.group, made["px"]), 0.015 * energy, rtol=1e-2)


@pytest.mark.parametrize("generator", ["guns", "mixture"])
def test_an_event_depends_on_its_seed_and_number_alone(generator):
    if generator == "mixture":
        pytest.importorskip("pythia8mc")

    def make(numbers):
        events = simulate_events(CLD, generator, events=numbers, seed=3, vary=True)
        return completed(events, CLD, 3, True)

    with ThreadPoolExecutor(3) as pool:
        apart = list(pool.map(make, [range(k, k + 1) for k in reversed(range(12))]))
    assert_same(make(range(12)), Events.concatenate(apart[::-1]))


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"generator": "bbbar"}, "not 'bbbar'"),
        ({"pileup": -1.0}, "pile-up"),
        ({"pileup": 1e9}, "pile-up"),
        ({"pileup": np.nan}, "pile-up"),
        ({"seed": -1}, "negative"),
    ],
)
def test_bad_options_are_refused(options, cause):
    with pytest.raises(InputError, match=cause):
        simulate_events(CLD, events=range(1), **options)
