"""The promises of `simulate_events`: columns, seeding, generators and refusals."""

import sys

import numpy as np
import pytest

from hitweave.errors import InputError
from hitweave.events.events import Events
from hitweave.events.schema import CDC, MEASUREMENTS, PARENTS, PARTICLES, PXD, SVD
from hitweave.physics.units import LIGHT_SPEED, PION_MASS, PROTON_MASS
from hitweave.simulation import pythia
from hitweave.simulation.generators import GENERATORS, v0
from hitweave.simulation.records import TRUTH_COLUMNS
from hitweave.simulation.simulate import simulate_events


@pytest.fixture(scope="module")
def mixed(belle2):
    return simulate_events(belle2, "mixture", events=range(60), vary=True)


@pytest.mark.parametrize("generator", GENERATORS)
def test_batching_does_not_change_events(belle2, generator):
    if generator == "bbbar":
        pytest.importorskip("pythia8mc")

    def simulate(events, seed=3):
        return simulate_events(belle2, generator, events=events, seed=seed, vary=True)

    late, early = simulate(range(2, 7)), simulate(range(2))
    whole, parts = simulate(range(7)), Events.concatenate([early, late])
    np.testing.assert_equal(vars(whole.hits), vars(parts.hits))
    np.testing.assert_equal(vars(whole.particles), vars(parts.particles))
    assert not np.array_equal(whole.hits.offsets, simulate(range(7), seed=4).hits.offsets)


def test_columns_follow_the_schema(mixed):
    hits = mixed.hits
    assert {k: hits[k].dtype for k in MEASUREMENTS} == MEASUREMENTS
    assert {k: v.dtype for k, v in mixed.particles.columns.items()} == PARTICLES | PARENTS
    users = {"wire": [CDC], "tot": [CDC], "ladder": [SVD, PXD], "cluster_u": [SVD]}
    for name, subdetectors in users.items():
        np.testing.assert_array_equal(hits[name] >= 0, np.isin(hits["subdetector"], subdetectors))
    np.testing.assert_array_equal(np.isfinite(hits["x"]), hits["subdetector"] != CDC)
    np.testing.assert_array_equal(np.isfinite(hits["snr_v"]), hits["subdetector"] == SVD)
    for name in TRUTH_COLUMNS:
        np.testing.assert_array_equal(np.isfinite(hits[name]), hits["particle_id"] > 0)
    assert set(hits["subdetector"]) == {CDC, SVD, PXD}


def test_particles_are_those_with_a_hit(mixed):
    hits, particles = mixed.hits, mixed.particles
    seen = {pair for pair in zip(hits.group, hits["particle_id"], strict=True) if pair[1]}
    assert sorted(seen) == list(zip(particles.group, particles["particle_id"], strict=True))


def test_rows_follow_the_readout_and_not_the_truth(belle2, mixed):
    hits = mixed.hits
    np.testing.assert_array_equal(hits["hit_id"], np.arange(len(hits)) - hits.offsets[hits.group])
    for subdetector, keys in (
        (CDC, [hits["layer"], hits["wire"]]),
        (SVD, [belle2.sensor_index(hits), hits["cluster_u"], hits["cluster_v"]]),
    ):
        rows = np.column_stack([hits.group, *keys])[hits["subdetector"] == subdetector]
        np.testing.assert_array_equal(rows, np.unique(rows, axis=0))


def test_background_grows_with_its_level_and_is_shared_by_subdetectors(belle2):
    def counts(level, n):
        hits = simulate_events(belle2, events=range(n), background=level).hits
        noise = hits["particle_id"] == 0
        return [
            np.bincount(hits.group[noise & (hits["subdetector"] == k)], minlength=n)
            for k in (CDC, SVD)
        ]

    assert counts(0, 30)[0].mean() < 15  # cross-talk and delta rays
    assert counts(2, 30)[0].mean() == pytest.approx(2 * counts(1, 30)[0].mean(), rel=0.2)
    assert np.corrcoef(*counts(4, 1200))[0, 1] > 0.15


def test_v0_daughters_add_up_to_their_parent():
    rng = np.random.default_rng(0)
    pairs = np.concatenate([v0(rng) for _ in range(600)]).reshape(-1, 2)
    momenta = np.stack([pairs[k] for k in ("px", "py", "pz")], axis=-1)
    masses = np.where(np.abs(pairs["pdg"]) == 2212, PROTON_MASS, PION_MASS)
    energy = np.hypot(np.linalg.norm(momenta, axis=-1), masses).sum(axis=1)
    total = np.linalg.norm(momenta.sum(axis=1), axis=-1)
    mass, is_lambda = np.sqrt(energy**2 - total**2), masses[:, 0] == PROTON_MASS
    flight = np.sqrt(pairs["vx"] ** 2 + pairs["vy"] ** 2 + pairs["vz"] ** 2)[:, 0]

    np.testing.assert_allclose(mass, np.where(is_lambda, 1.1157, 0.4976), atol=1e-4)
    np.testing.assert_allclose(flight / pairs["time"][:, 0], LIGHT_SPEED * total / energy)
    assert np.all(pairs["charge"].sum(axis=1) == 0)
    assert (flight * mass / total)[~is_lambda].mean() == pytest.approx(26.8, rel=0.12)


def test_no_events(belle2):
    events = simulate_events(belle2, events=range(0))
    assert (len(events), len(events.hits), len(events.particles)) == (0, 0, 0)
    assert set(MEASUREMENTS) < set(events.hits.columns)


@pytest.mark.parametrize(
    ("options", "word"),
    [
        ({"generator": "ttbar"}, "mixture"),
        ({"background": -1}, "level"),
        ({"background": np.nan}, "level"),
        ({"background": 1e9}, "level"),
        ({"seed": -1}, "seed"),
        ({"events": range(-1, 1)}, "event numbers"),
    ],
)
def test_bad_options_are_refused(belle2, options, word):
    with pytest.raises(InputError, match=word):
        simulate_events(belle2, **{"events": range(1), **options})


def test_missing_pythia_names_the_extra(belle2, monkeypatch):
    monkeypatch.setitem(sys.modules, "pythia8mc", None)
    pythia._pythia.cache_clear()
    with pytest.raises(InputError, match=r"\.\[generate\]"):
        simulate_events(belle2, "bbbar", events=range(1))
