"""dE/dx, its calibration from the data, and the fits with further masses."""

from functools import partial

import numpy as np
import pyarrow as pa
import pytest

import hitweave
from hitweave.evaluation.matching import MATCHED, match_tracks
from hitweave.events.collection import Collection
from hitweave.events.events import Events
from hitweave.events.hypotheses import LIKELIHOODS, fit_named, likeliest_fit
from hitweave.execution.inputs import open_inputs
from hitweave.formats.arrow import to_arrow
from hitweave.physics.hypothesis import hypotheses
from hitweave.physics.units import KAON_MASS, PION_MASS, PROTON_MASS
from hitweave.simulation.response import Response
from hitweave.simulation.simulate import simulate_particles


def shoot(detector, codes, n_events=12, pt_range=(0.28, 0.5), **response):
    rng, pdg = np.random.default_rng(3), np.tile(codes, n_events)
    pt, phi, dip = rng.uniform((pt_range[0], 0, -0.6), (pt_range[1], 6.28, 1.0), (len(pdg), 3)).T
    columns = {"pdg": pdg, "px": pt * np.cos(phi), "py": pt * np.sin(phi), "pz": pt * dip}
    columns |= dict.fromkeys(("vx", "vy", "vz"), np.zeros(len(pdg)))
    particles = Collection(len(codes) * np.arange(n_events + 1), columns)
    return simulate_particles(
        detector, particles, response=Response(**response), hard_processes=False
    )


def read(result):
    return Events.concatenate(list(open_inputs(result, None, None).batches(None)))


def with_truth(result):
    """The matched tracks, and their particles' codes and pT."""
    events = read(result)
    found = match_tracks(events).tracks
    good = found.verdict == MATCHED
    true = {name: values[found.particle[good]] for name, values in events.particles.columns.items()}
    return events.tracks.take(found.row[good]), abs(true["pdg"]), np.hypot(true["px"], true["py"])


def pt_bias(tracks, pt, rows):
    return np.median(np.hypot(tracks["perigee_px"], tracks["perigee_py"])[rows] / pt[rows]) - 1


@pytest.fixture(scope="module")
def hadrons(belle2):
    return shoot(belle2, [211, -211, 321, 2212], 25)


def test_slow_protons_get_their_own_fit_beside_the_pions(hadrons, tmp_path):
    result = hitweave.reconstruct(to_arrow(hadrons), tmp_path / "out.parquet")
    tracks, pdg, pt = with_truth(result)
    best = likeliest_fit(tracks)
    assert (tracks["mass"] == PION_MASS).all() and pt_bias(tracks, pt, pdg == 2212) < -0.025
    assert abs(pt_bias(best, pt, pdg == 2212)) < 0.005
    for code, mass in ((211, PION_MASS), (321, KAON_MASS), (2212, PROTON_MASS)):
        assert (best["mass"][pdg == code] == mass).mean() > 0.9
    flat = result.to_arrow("tracks")
    assert np.array_equal(flat["pt"], np.hypot(*(flat[f"likeliest_perigee_p{k}"] for k in "xy")))
    as_pion = best["mass"] == PION_MASS
    assert np.array_equal(best["covariance"][as_pion], tracks["covariance"][as_pion])
    # Pions of this momentum are at the minimum, and protons follow Bethe's formula at I = 90 eV.
    pull = (np.log(tracks["dedx"]) * tracks["dedx"] / tracks["dedx_error"])[pdg == 211]
    assert abs(pull.mean()) < 0.8 and 0.6 < pull.std() < 1.4
    beta_gamma2 = sum(best[f"p{axis}"] ** 2 for axis in "xyz") / PROTON_MASS**2
    rise = (1 + 1 / beta_gamma2) * (14 + np.log(beta_gamma2)) / 16.8
    assert np.median((tracks["dedx"] / rise)[pdg == 2212]) == pytest.approx(1, abs=0.1)


def test_geant4s_kaons_protons_and_electrons_are_told_from_its_pions(reference_data):
    hits = reference_data / "belle2" / "geant4" / "bbbar_low-hits.parquet"
    tracks, pdg, _ = with_truth(hitweave.reconstruct(hits, events=40))
    slow = np.sqrt(sum(tracks[f"p{axis}"] ** 2 for axis in "xyz")) < 0.55
    assert (tracks["likeliest_mass"][pdg == 211] == PION_MASS).mean() > 0.98
    assert (tracks["likeliest_mass"][slow & (pdg == 321)] == KAON_MASS).mean() > 0.85
    assert (tracks["likeliest_mass"][slow & (pdg == 2212)] == PROTON_MASS).mean() > 0.8
    assert np.nanmedian(tracks["log_likelihood_electron"][pdg == 11]) == 0


@pytest.mark.parametrize("codes", [[211, -211, 211, 2212], [2212, -2212, 2212]])
def test_another_gain_is_learned_even_from_protons_alone(belle2, codes):
    events = to_arrow(shoot(belle2, codes, 16, (0.3, 1.0), gain=3 * 2.6, strip_gain=0.5))
    result = hitweave.reconstruct(events)
    found, usual = result.metadata["dedx"], belle2.calibration.dedx
    assert found["gas"]["gains"]["wire"] == pytest.approx(3 * usual.gas.gains["wire"], rel=0.15)
    strips = found["silicon"]["gains"]["strip"]
    assert strips == pytest.approx(0.5 * usual.silicon.gains["strip"], rel=0.1)
    tracks, pdg, pt = with_truth(result)
    assert (tracks["likeliest_mass"][(pdg == 2212) & (pt < 0.6)] == PROTON_MASS).all()
    again = hitweave.reconstruct(events, events=range(3, 9), batch_hits=300, threads=2)
    assert again.metadata["dedx"] == found
    assert np.array_equal(
        read(again).tracks["dedx"], read(result).slice(3, 9).tracks["dedx"], equal_nan=True
    )


def test_constant_charges_give_no_identification(hadrons):
    hits = hadrons.slice(0, 3).hits
    constant = {k: np.where(hits[k] > 0, 60, hits[k]) for k in ("adc", "charge_u", "charge_v")}
    events = Events("flat", np.arange(3), np.zeros(3), hits.with_columns(**constant))
    tracks = read(hitweave.reconstruct(to_arrow(events))).tracks
    assert len(tracks) >= 9 and (tracks["likeliest_mass"] == PION_MASS).all()
    assert all(np.isnan(tracks[name]).all() for name in ("dedx", *LIKELIHOODS))


def test_each_of_several_masses_gives_the_fit_of_that_mass_alone():
    fit = partial(hitweave.reconstruct, sensor_table(True)[0], field=2, groups="truth")
    several = read(fit(mass=["pion,proton", 0.7])).tracks
    for name, mass in (("proton", "proton"), ("mass3", 0.7)):
        alone, beside = read(fit(mass=mass)).tracks, fit_named(several, name)
        assert not np.allclose(beside["px"], several["px"], rtol=1e-3)
        for column in ("mass", "px", "covariance", "chi2", "d0", "perigee_px"):
            np.testing.assert_allclose(beside[column], alone[column], rtol=1e-4, atol=1e-7)
    assert hypotheses("kaon 11.175, 6 kaon") == ["kaon", "11.175,6"]
    with pytest.raises(hitweave.InputError, match="koan"):
        hypotheses(["pion", "koan"])


def sensor_table(rises):
    """Helices through five cylinders of tangent sensors, each charge growing with its path."""
    rng, radius, n = np.random.default_rng(5), np.array([40.0, 80, 130, 200, 300]), 120
    pt, phi, dip = rng.uniform((0.11, 0, -1.5), (0.5, 6.28, 1.5), (n, 3)).T[:, :, None]
    mass = np.where(np.arange(n) % 5, PION_MASS, PROTON_MASS)[:, None]
    half_turn = np.arcsin(0.5 * radius * 0.2998e-3 * 2 / pt)
    cos, sin = np.cos(phi - half_turn), np.sin(phi - half_turn)
    charge = np.hypot(1, dip) / np.cos(half_turn) * (1 + rises * mass**2 / (pt**2 * (1 + dip**2)))
    charge *= 1 + 0.08 * rng.normal(size=cos.shape) + 0.05 / (rng.random(cos.shape) + 0.01)
    columns = {
        "x": radius * cos,
        "y": radius * sin,
        "z": dip * radius * half_turn / np.sin(half_turn),
    }
    columns |= {"ux": -sin, "uy": cos, "uz": 0.0, "vx": 0.0, "vy": 0.0, "vz": 1.0}
    columns |= {"sigma_u": 0.05, "sigma_v": 0.05, "charge": 7000 * charge}
    columns |= {"event_id": np.arange(n)[:, None] // 10, "particle_id": 1 + np.arange(n)[:, None]}
    flat = {name: np.broadcast_to(values, cos.shape).ravel() for name, values in columns.items()}
    return pa.table(flat | {"hit_id": np.arange(5 * n)}), mass[:, 0]


@pytest.mark.parametrize("rises", [True, False])
def test_a_tables_charges_identify_only_if_they_rise_for_slow_tracks(rises):
    table, mass = sensor_table(rises)
    tracks = read(hitweave.reconstruct(table, field=2, groups="truth")).tracks
    assert np.isfinite(tracks["dedx"]).all()
    assert np.isfinite(tracks["log_likelihood_pion"]).all() == rises
    assert (tracks["likeliest_mass"] == (mass if rises else PION_MASS)).mean() > 0.97


def test_trackmls_analogue_cells_give_a_charge(reference_data):
    hits = read(reference_data / "trackml" / "small").hits
    first = hits["hit_id"] == 6  # its one cell
    assert hits["charge"][first] == pytest.approx(0.295811)
    assert np.isnan(hits["charge"][np.hypot(hits["x"], hits["y"]) > 200]).all()
