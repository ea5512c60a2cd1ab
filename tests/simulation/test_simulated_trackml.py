"""Simulated TrackML events against the real ones. `pytest -s` prints the figures."""

import numpy as np
import pytest
from scipy.stats import ks_2samp

from hitweave.detectors.detector import load_detector
from hitweave.detectors.layers import BARREL
from hitweave.formats.read import read_events
from hitweave.simulation.simulate import simulate_events

TRACKML = load_detector("trackml")


@pytest.fixture(scope="module")
def ours():
    return simulate_events(TRACKML, events=range(1), seed=1)


def real(folder, name):
    return next(read_events(folder / "trackml" / name, TRACKML))


def assert_alike(name, mine, theirs, most):
    """The gap is the largest difference between the two cumulative distributions."""
    gap = ks_2samp(mine, theirs).statistic
    print(f"{name}: gap {gap:.3f}, means {np.mean(mine):.3f} / {np.mean(theirs):.3f}")
    assert gap < most


def barrel_particles(events):
    """Those with a hit in a barrel, within the real event's limits of pT and eta."""
    hits, particles = events.hits, events.particles
    in_barrel = (TRACKML.layers["kind"][hits["layer"]] == BARREL) & (hits["particle_id"] > 0)
    pairs = np.unique(np.column_stack([hits["particle_id"], hits["layer"]])[in_barrel], axis=0)
    ids, layers = np.unique(pairs[:, 0], return_counts=True)
    pt = np.hypot(particles["px"], particles["py"])
    particles = particles.with_columns(pt=pt, r=np.hypot(particles["vx"], particles["vy"]))
    within = (pt > 0.1) & (np.abs(particles["pz"]) < np.sinh(3) * pt)
    particles = particles.take(np.flatnonzero(np.isin(particles["particle_id"], ids) & within))
    return particles.with_columns(layers=layers[np.searchsorted(ids, particles["particle_id"])])


def test_particles_are_like_those_of_the_barrel_event(ours, reference_data):
    both = [barrel_particles(events) for events in (ours, real(reference_data, "kaggle_barrel"))]
    primaries = [p.take(np.flatnonzero(p["primary"])) for p in both]
    secondaries = [p.take(np.flatnonzero(~p["primary"])) for p in both]
    assert_alike("primary pT", *(p["pt"] for p in primaries), 0.03)
    assert_alike("primary radius", *(p["r"].clip(0.2) for p in primaries), 0.02)
    assert_alike("barrel layers of a primary", *(p["layers"] for p in primaries), 0.08)
    assert_alike("secondary pT", *(p["pt"] for p in secondaries), 0.08)
    between = (25, 50, 95, 140, 210, 310, 430, 580, 740, 920)  # the beam pipe and the barrels
    assert_alike("secondary's layer", *(np.digitize(p["r"], between) for p in secondaries), 0.1)
    shares = [len(s) / len(p) for s, p in zip(secondaries, primaries, strict=True)]
    print(f"secondaries for each primary: {shares[0]:.3f} / {shares[1]:.3f}")
    assert shares[0] == pytest.approx(shares[1], rel=0.2)


def test_hits_are_like_those_of_the_small_event(ours, reference_data):
    both = [events.hits for events in (ours, real(reference_data, "small"))]
    for name, noise, most in (("signal", False, 0.05), ("noise", True, 0.08)):
        chosen = [h.take(np.flatnonzero((h["particle_id"] == 0) == noise)) for h in both]
        assert_alike(f"{name} radius", *(np.hypot(h["x"], h["y"]) for h in chosen), most)
        assert_alike(f"{name} |z|", *(np.abs(h["z"]) for h in chosen), most)
        for size in ("size_u", "size_v"):
            assert_alike(f"{name} {size}", *(h[size] for h in chosen), most)
    shares = [(h["particle_id"] == 0).mean() for h in both]
    assert shares[0] == pytest.approx(shares[1], abs=0.01)
