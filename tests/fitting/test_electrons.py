"""Electrons that radiate, against arcs of circles that the tests join themselves."""

import math

import numpy as np
import pyarrow as pa
import pytest
from scipy import stats

import hitweave
from hitweave.detectors.description import Description
from hitweave.detectors.detector import build_detector, load_detector
from hitweave.detectors.layers import BARREL
from hitweave.fitting.bethe_heitler import THINNEST, mixtures, row_for

FIELD = 2.0
RADII, SIGMA, THICKNESS = (30.0, 70, 120, 200, 300, 420, 550, 700), 0.01, 0.025


def electrons(radii, kept, pt, sigma, rng):
    """A hit table. `kept` is the share of its energy that each electron keeps in each layer."""
    n = len(kept)
    phi, dip = rng.uniform((0, -0.3), (2 * np.pi, 0.3), (n, 2)).T
    bend = rng.choice([-1, 1], n) * 0.299792458e-3 * FIELD / pt
    place, z, heading, points = np.zeros(n, complex), np.zeros(n), np.exp(1j * phi), []
    for k, radius in enumerate(radii):
        for _ in range(8):  # Newton's method
            arc = (radius - abs(place)) / np.cos(np.angle(heading * np.conj(place)) if k else 0)
            turn = np.exp(1j * bend * arc)
            place, heading = place + heading * (turn - 1) / (1j * bend), heading * turn
            z = z + dip * arc
        seen = place * np.exp(1j * rng.normal(0, sigma, n) / radius)
        points.append((seen.real, seen.imag, z + rng.normal(0, sigma, n)))
        bend = bend / kept[:, k]
    columns = dict(zip("xyz", np.transpose(points, (1, 2, 0)).reshape(3, -1), strict=True))
    owner = np.repeat(np.arange(n), len(radii))
    ids = {"event_id": owner // 5, "hit_id": np.arange(len(owner)), "particle_id": 1 + owner}
    return pa.table(columns | ids)


def fitted(hits, detector, mass, **options):
    """The number of hits, pT, and the error of q/pT of each track, at its first hit."""
    tracks = hitweave.reconstruct(hits, detector=detector, mass=mass, **options).to_arrow("tracks")
    variance = np.array(tracks["covariance"].to_pylist())[:, -1]
    return tracks["n_hits"].to_numpy(), np.hypot(tracks["px"], tracks["py"]), np.sqrt(variance)


@pytest.fixture(scope="module")
def radiating():
    rng = np.random.default_rng(1)
    kept = np.exp(-rng.gamma(THICKNESS / math.log(2), size=(600, len(RADII)))).clip(0.2)
    return electrons(RADII, kept, 10.0, SIGMA, rng)


@pytest.mark.parametrize("thickness", THINNEST * 2.0 ** np.array([0, 3, 6, 9]))
def test_the_mixture_has_the_moments_of_bethe_and_heitlers_law(thickness):
    weight, mean, variance = (mixtures()[row_for(thickness)][k] for k in mixtures().dtype.names)
    shape = thickness / math.log(2)
    assert weight.sum() == pytest.approx(1) and (variance > 0).all()
    assert weight @ mean == pytest.approx(math.exp(-thickness))
    assert weight @ (mean**2 + variance) == pytest.approx(3**-shape)
    assert weight[-1] == pytest.approx(stats.gamma.sf(-math.log(0.7), shape))


def test_the_gaussian_sum_recovers_the_momentum_and_its_error_covers(radiating):
    response = {"z": (-900, 900), "resolution": (SIGMA, SIGMA), "radiation_lengths": THICKNESS}
    layers = [{"radius": radius, **response} for radius in RADII]
    detector = build_detector(Description(name="test", field=(0, 0, FIELD), layers=layers))
    fits = {m: fitted(radiating, detector, m, groups="truth") for m in ("pion", "electron")}
    pulls = {m: (1 / pt - 0.1) / error for m, (_, pt, error) in fits.items()}
    misses = {m: np.nanquantile(abs(pt / 10 - 1), 0.68) for m, (_, pt, _) in fits.items()}
    assert (abs(pulls["pion"]) > 5).mean() > 0.2 > 0.02 > (abs(pulls["electron"]) > 5).mean()
    assert 0.7 < np.sqrt(np.mean(pulls["electron"] ** 2)) < 1.6
    assert misses["electron"] < 0.6 * misses["pion"]
    assert np.median(fits["electron"][1]) == pytest.approx(10, rel=0.01)
    as_number = fitted(radiating, detector, 0.000511, groups="truth")
    np.testing.assert_allclose(as_number[1], fits["electron"][1], rtol=1e-3)


def test_learned_material_that_is_far_too_thick_does_not_raise_the_momentum(radiating):
    learned = {"point_resolution": SIGMA, "sensor_radiation_lengths": 0.2}
    detector = build_detector(Description(name="test", field=(0, 0, FIELD), measurements=learned))
    pt = fitted(radiating, detector, "electron", groups="truth")[1]
    assert np.median(pt) == pytest.approx(10, rel=0.03)


@pytest.mark.parametrize("layer", [3, 4, 5, 6])
def test_the_finder_follows_an_electron_through_a_hard_photon(layer):
    detector, rng = load_detector("trackml", field=FIELD), np.random.default_rng(layer)
    radii = np.sort(detector.layers["radius"][detector.layers["kind"] == BARREL])
    kept = np.ones((30, len(radii)))
    kept[:, layer] = rng.uniform(0.25, 0.6, len(kept))
    hits = electrons(radii, kept, 4.0, 0.014, rng)
    n_hits, pt, error = fitted(hits, detector, "electron")
    assert len(pt) == len(kept) and (n_hits == len(radii)).mean() > 0.9
    assert np.median(pt) == pytest.approx(4, rel=0.1) and (abs(1 / pt - 0.25) < 3 * error).all()
    assert (fitted(hits, detector, "pion")[0] == len(radii)).mean() < 0.5
    refined = fitted(hits, detector, "electron", groups="truth", refine=True)[0]
    assert (refined == len(radii)).mean() > 0.9
