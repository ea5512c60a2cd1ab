"""Seeds of four points, and the tracks in dense events that only they or long windows find."""

import numpy as np
import pytest
from gates import least

from hitweave.detectors.detector import load_detector
from hitweave.evaluation.majority import match_majorities, particle_column, true_pt
from hitweave.finding.weave.layer_led.index import POINT
from hitweave.finding.weave.layer_led.plan import LINK
from hitweave.finding.weave.layer_led.quadruplets import TRIPLET, fit_triplet
from hitweave.finding.weave.layer_led.rounds import tracker_of
from hitweave.pipeline.reconstruct import Reconstruction
from hitweave.simulation.simulate import simulate_events

BARRELS = [8, 9, 10]


@pytest.fixture(scope="module")
def trackml():
    return load_detector("trackml")


@pytest.fixture(scope="module")
def tracker(trackml):
    return tracker_of(trackml, np.zeros(0, LINK))


def fitted(tracker, xyz):
    points, triplet = np.zeros(3, POINT), np.zeros(1, TRIPLET)
    points["x"], points["y"], points["z"], points["layer"] = *xyz, BARRELS
    fit_triplet(*points, tracker, triplet[0])
    return triplet[0]


@pytest.mark.parametrize("radius", [-250.0, 400.0, 5000.0])
def test_a_triplet_on_a_helix_has_its_curvature_and_no_chi2(tracker, radius):
    arc = np.array([0.0, 30.0, 130.0])
    turn = arc / radius
    triplet = fitted(tracker, (70 + radius * np.sin(turn), radius * (1 - np.cos(turn)), 2 * arc))
    assert triplet["curvature"] == pytest.approx(1 / radius, rel=1e-5)
    assert triplet["chi2"] < 1e-3


def test_the_errors_of_a_stiff_triplet_are_those_of_smeared_points(tracker):
    random, layers = np.random.default_rng(0), tracker.layers[BARRELS]
    x, errors = (
        layers["radius"],
        np.array([0 * layers["radius"], layers["sigma_u"], layers["sigma_v"]]),
    )
    line = np.array([x, 0 * x, 0.5 * x])
    triplets = np.array([fitted(tracker, random.normal(line, errors)) for _ in range(2000)])
    assert triplets["chi2"].mean() == pytest.approx(1, abs=0.1)
    assert triplets["curvature"].var() == pytest.approx(triplets["variance"].mean(), rel=0.1)


@pytest.fixture(scope="module")
def particles(trackml):
    """Where those with seven hits or more and a pT over 0.3 GeV start, and which are found."""
    result = Reconstruction(trackml)(simulate_events(trackml, events=range(4), seed=78))
    matches = match_majorities(result).particles
    long = matches.counted & (matches.n_hits >= 7) & (true_pt(result, matches) > 0.3)
    x, y, z = (particle_column(result, matches, name)[long] for name in ("vx", "vy", "vz"))
    return np.hypot(x, y), z, matches.double_majority[long]


def test_collisions_at_the_ends_of_the_source_are_found_like_the_others(particles):
    radius, z, found = particles
    far, near = (found[(radius < 1) & place] for place in (abs(z) > 130, abs(z) < 55))
    assert len(far) > 100 and far.mean() > least(near.mean(), len(far))


def test_secondaries_are_found(particles):
    radius, _, found = particles
    secondaries = found[radius > 19]
    assert secondaries.mean() > least(0.82, len(secondaries))
