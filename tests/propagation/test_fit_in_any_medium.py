"""The fit where layers leave no hit, along the field, for nuclei, and in field maps."""

import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from field_maps import ACROSS, ALONG, flown, mapped, planes, solenoid, toroid, write_map
from point_tracks import fit

import hitweave.detectors
from hitweave.detectors.description import Description
from hitweave.detectors.detector import build_detector, load_detector
from hitweave.events.collection import Collection
from hitweave.events.schema import FITTED
from hitweave.fitting.medium import medium_of
from hitweave.physics.helix import from_momentum, momentum
from hitweave.physics.units import MASSES, PION_MASS
from hitweave.pipeline.reconstruct import Reconstruction
from hitweave.propagation.matrices import TRANSPORT
from hitweave.propagation.propagator import propagate
from hitweave.simulation.simulate import simulate_particles

BENDING = 0.299792458e-3


def described(layers, field=(0, 0, 0), **settings):
    return build_detector(Description(name="test", field=field, layers=layers, **settings))


def barrels(*radii, **material):
    return [{"radius": r, "z": (-900, 900), "resolution": (0.01, 0.01), **material} for r in radii]


def momenta(rows):
    return np.column_stack([rows[f"p{axis}"] for axis in "xyz"])


def shot(detector, p, pdg=13):
    """A simulated particle an event, from the origin, with scattering and energy loss alone."""
    columns = dict(zip(("px", "py", "pz"), p.T, strict=True)) | {"pdg": np.full(len(p), pdg)}
    columns |= dict.fromkeys(("vx", "vy", "vz"), np.zeros(len(p)))
    particles = Collection(np.arange(len(p) + 1), columns)
    return simulate_particles(detector, particles, seed=1, hard_processes=False)


def fitted_truth(detector, events):
    groups = np.where(events.hits["particle_id"] > 0, 0, -1)
    return Reconstruction(detector, None, "muon")(events, groups)


def curvature_pulls(tracks, p, charge):
    fitted = tracks["charge"] / np.hypot(tracks["px"], tracks["py"])
    return (fitted - charge / np.hypot(*p.T[:2])) / np.sqrt(tracks["covariance"][:, 24])


def width(values):
    return np.ptp(np.quantile(values, (0.1587, 0.8413))) / 2


@pytest.mark.parametrize("shape", ["plane", "disc", "barrel", "many"])
def test_a_layer_without_a_hit_scatters(shape):
    places, n = np.array([100.0, 150, 200, 300, 400, 450, 500]), 600
    thickness = np.array([1, 1, 1, 50, 1, 1, 1]) * 1e-3
    layers = planes(*places, size=100)
    if shape == "disc":
        layers = [{"radius": (0, 50), "z": z, "resolution": (0.01, 0.01)} for z in places]
    layers = barrels(*places) if shape == "barrel" else layers
    layers = [own | {"radiation_lengths": x} for own, x in zip(layers, thickness, strict=True)]
    if shape == "many":  # more than one mask holds, and all beside the tracks
        aside = planes(*np.linspace(110, 490, 70), radiation_lengths=0.5, size=20)
        layers = [own | {"centre": (25, 0, own["centre"][2])} for own in aside] + layers
    detector = described(layers, source={"momentum": (2.0, 2.0)})
    rng = np.random.default_rng(4)
    angles = 0.0136 / 2 * np.sqrt(thickness) * (1 + 0.038 * np.log(thickness))
    slopes = np.cumsum(rng.normal(size=(n, 6, 2)) * angles[:6, None], axis=1)
    points = np.zeros((n, 7, 3))
    points[:, 1:, :2], points[..., 2] = np.cumsum(slopes * np.diff(places)[:, None], 1), places
    points[..., :2] += rng.normal(5, 0.01, (n, 7, 2)) - 5 * (shape == "barrel")
    if shape == "barrel":
        points = np.roll(points, 1, axis=2)

    result = fit(detector, np.delete(points, 3, axis=1))

    assert result.tracks["chi2"].mean() == pytest.approx(8, rel=0.07)
    assert (result.track_hits["weight"] > 0.5).mean() > 0.995


def test_a_chord_through_a_pipe_crosses_it_twice():
    pipe = {"radius": 20.0, "z": (-100, 100), "radiation_lengths": 0.01}
    medium = medium_of(described(barrels(200.0, radiation_lengths=0), surfaces=[pipe]), PION_MASS)
    steps = np.zeros(2, TRANSPORT)
    propagate(from_momentum(-40.0, 0.0, 0.0, 5.0, 0.0, 0.0, 1.0), 80.0, 1.0, medium, *steps)
    angle = 0.0136 / 5 * 0.1 * (1 + 0.038 * np.log(0.01))
    assert np.diag(steps[0]["noise"])[[0, 2]] == pytest.approx(
        angle**2 * np.array([60**2 + 20**2, 2]), rel=2e-3
    )


@pytest.mark.parametrize(("angle", "p"), [(0, 10), (2e-4, 10), (2e-3, 10), (0.01, 0.5), (0.02, 3)])
@pytest.mark.parametrize("sense", [1, -1])
def test_a_beam_along_the_field(angle, p, sense):
    layers = planes(*sense * np.arange(100, 700, 100), radiation_lengths=0.001, sigma=0.005)
    layers = [own | {"efficiency": 1, "size": (100, 100)} for own in layers]
    detector = described(layers, (0, 0, 2), source={"momentum": (p, p)})
    phi = np.linspace(0, 6, 200)
    true = p * np.c_[angle * np.cos(phi), angle * np.sin(phi), sense + 0 * phi]

    result = fitted_truth(detector, shot(detector, true))

    tracks = result.tracks
    assert (tracks["status"] == FITTED).all() and (result.track_hits["weight"] > 0.5).mean() > 0.99
    assert (tracks["chi2"] / tracks["ndf"]).mean() == pytest.approx(1, abs=0.2)
    assert np.abs(tracks["z"] - 100 * sense).max() < 0.1
    turn = np.exp(1j * BENDING * 2 * 100 / p)
    across = (true[:, 0] + 1j * true[:, 1]) * turn / p
    slope = (tracks["px"] + 1j * tracks["py"]) / (sense * tracks["pz"])
    # The error of the polar angle is that of tan(lambda) over its square.
    sigma = np.sqrt(tracks["covariance"][:, 18]) * np.abs(slope) ** 2
    assert (sense * tracks["pz"] > 0).all()
    assert width((slope - across).real / sigma) == pytest.approx(1, abs=0.25)
    if angle >= 2e-3:
        assert width(curvature_pulls(tracks, true, -1)) == pytest.approx(1, abs=0.25)


def bethe(p, mass, charge, grams):
    """The mean loss in silicon of a particle so slow that no collision is hard."""
    beta_gamma2 = (p / mass) ** 2
    beta2 = beta_gamma2 / (1 + beta_gamma2)
    logarithm = np.log(2 * 0.511e-3 * beta_gamma2 / 173e-9)
    return 0.307075e-3 * 0.5 * grams * charge**2 / beta2 * (logarithm - beta2)


@pytest.mark.parametrize(("name", "charge"), [("deuteron", 1), ("triton", -1), ("alpha", 2)])
def test_a_nucleus_gets_its_charge_and_its_momentum(name, charge):
    mass, radii = MASSES[name], 50.0 * np.arange(1, 8)
    layers = barrels(*radii, radiation_lengths=0.02, grams_per_cm2=0.45)
    position, p, points = np.zeros(3), np.array([0.36 * mass, 0, 0]), []
    for radius in radii:
        gap = lambda x, _, r=radius: np.hypot(*x[:2]) - r  # noqa: E731
        position, p = flown(position, p, charge, lambda *_: (0, 0, 2), gap)
        points.append(position)
        slant = np.linalg.norm(p) * radius / (p @ position)
        for _ in range(20):
            size = np.linalg.norm(p)
            energy = np.hypot(size, mass) - bethe(size, mass, charge, 0.45 * slant / 20)
            p = p * np.sqrt(energy**2 - mass**2) / size
    assert np.linalg.norm(p) < 0.92 * 0.36 * mass

    tracks = fit(described(layers, (0, 0, 2)), np.array([points]), name).tracks

    assert (tracks["charge"][0], tracks["mass"][0]) == (charge, mass)
    assert np.linalg.norm(momenta(tracks)) == pytest.approx(0.36 * mass, rel=3e-3)
    assert tracks["chi2"][0] < 0.05


def test_the_jacobian_follows_the_energy_loss():
    layers = barrels(100.0, radiation_lengths=0.02, grams_per_cm2=0.9)
    medium, steps = (
        medium_of(described(layers, (0, 0, 1e-6)), MASSES["proton"]),
        np.zeros(2, TRANSPORT),
    )
    ends = [
        1
        / momentum(
            propagate(
                from_momentum(50.0, 0.0, 0.0, 1 / q, 0.0, 0.0, 1.0), 100.0, 1.0, medium, *steps
            )[0]
        )
        for q in (3.001, 2.999)
    ]
    assert steps[0]["transport"][4, 4] == pytest.approx(np.subtract(*ends) / 0.002, rel=0.05)
    assert steps[0]["transport"][4, 4] > 1.3


@pytest.mark.parametrize(
    ("field", "axes", "p", "charge"),
    [
        (solenoid, (ACROSS[15:], ALONG), (0.4, 0.3, 2.0), -1),
        (solenoid, (ACROSS, ACROSS, ALONG), (0.05, -0.1, 0.5), 1),
        (toroid, (ACROSS, ACROSS, ALONG), (0.5, 0.5, 4.0), 1),
        (toroid, (ACROSS, ACROSS, ALONG), (0.15, 0.1, 0.7), 1),  # bent through the z direction
        (toroid, (ACROSS, ACROSS, ALONG), (-0.2, 0.1, 1.0), -1),
    ],
)
def test_momentum_in_a_map_is_that_of_scipys_track(tmp_path, field, axes, p, charge):
    between, zs = write_map(tmp_path / "map.txt", field, axes), (200, 500, 800, 1500, 2200, 2500)
    states = [(np.zeros(3), np.array(p))]
    for z in zs:
        states.append(flown(*states[-1], charge, between, lambda x, _, z=z: x[2] - z))
    points = np.array([position for position, _ in states[1:]])
    points = points + np.random.default_rng(5).normal(0, 0.05, (200, len(zs), 3)) * (1, 1, 0)

    tracks = fit(mapped(tmp_path / "map.txt", planes(*zs, sigma=0.05)), points).tracks

    assert (tracks["status"] == FITTED).all() and (tracks["charge"] == charge).all()
    assert tracks["chi2"].mean() == pytest.approx(7, rel=0.12)
    pulls = curvature_pulls(tracks, states[1][1], charge)
    assert abs(pulls.mean()) < 0.3 and pulls.std() == pytest.approx(1, abs=0.15)
    assert tracks["last_pz"].mean() == pytest.approx(states[-1][1][2], rel=1e-3)


@pytest.mark.parametrize("field", [solenoid, toroid])
def test_the_simulator_and_the_fit_agree_in_a_map(tmp_path, field):
    write_map(tmp_path / "map.txt", field)
    zs = (10, 400, 800, 1200, 1600, 2000, 2400, 2800)
    detector = mapped(tmp_path / "map.txt", planes(*zs, radiation_lengths=0.005))
    rng = np.random.default_rng(6)
    phi, slope = rng.uniform(0, 7, 400), rng.uniform(0.1, 0.3, 400)
    true = np.c_[slope * np.cos(phi), slope * np.sin(phi), 1 + 0 * phi] * rng.uniform(
        1, 20, (400, 1)
    )

    result = fitted_truth(detector, shot(detector, true))

    assert (result.tracks["status"] == FITTED).all()
    assert (result.track_hits["weight"] > 0.5).mean() > 0.995
    assert (result.tracks["chi2"] / result.tracks["ndf"]).mean() == pytest.approx(1, abs=0.08)
    pulls = curvature_pulls(result.tracks, true, -1)
    assert abs(np.median(pulls)) < 0.2 and width(pulls) == pytest.approx(1, abs=0.15)


@pytest.mark.parametrize("name", ["belle2", "trackml"])
def test_weave_finds_tracks_in_a_solenoids_map(tmp_path, name):
    folder = shutil.copytree(Path(hitweave.detectors.__file__).parent / name, tmp_path / name)
    write_map(folder / "map.txt", solenoid, (ACROSS[15:], ALONG))
    text = 'field_map = "map.txt"\n' + (folder / "detector.toml").read_text()
    unit = 0.75 if name == "belle2" else 1
    (folder / "detector.toml").write_text(f"{text}[field_map_format]\nfield_unit = {unit}\n")
    detector, rng = load_detector(folder / "detector.toml"), np.random.default_rng(7)
    phi, dip = rng.uniform(0, 7, 60), rng.uniform(0.5, 1.5 if name == "belle2" else 4, 60)
    true = np.c_[np.cos(phi), np.sin(phi), dip] * rng.uniform(0.7, 2, (60, 1))
    events = shot(detector, true)

    def ratios(detector):
        tracks = Reconstruction(detector, "weave", "muon")(events).tracks
        return np.linalg.norm(momenta(tracks), axis=1) / np.linalg.norm(true[tracks.group], axis=1)

    assert (np.abs(ratios(detector) - 1) < 0.04).sum() >= 56
    assert abs(np.median(ratios(detector)) - 1) < 0.004
    uniform = replace(detector, field_map=None, field_profile=detector.field_profile[:0])
    assert not abs(np.nanmedian(ratios(uniform)) - 1) < 0.01
