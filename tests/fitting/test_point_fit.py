"""Space points on layers, against trajectories that SciPy integrates through the same field."""

import numpy as np
import pytest
from point_tracks import fit
from reference import described_field, trajectory

from hitweave.detectors.description import Description
from hitweave.detectors.detector import build_detector
from hitweave.events.schema import FITTED
from hitweave.fitting.kalman import TRACK_STATE
from hitweave.fitting.medium import medium_of
from hitweave.physics.helix import advance, from_momentum, offset_from, steepened
from hitweave.physics.units import PION_MASS
from hitweave.propagation.helical import mean_field
from hitweave.propagation.propagator import propagate

SIGMA = 0.01
COIL = {"z": (0, 1000, 3000), "scale": (1, 0.9, 0.3), "axis": (-100, 50)}
SOLENOID = {"field": (0, 0, 2.0), "field_profile": COIL}
MAGNET = {"z": (900, 1300, 2000, 2200), "scale": (0, 1, 1, 0)}
DIPOLE = {"field": (0, 1.0, 0), "field_profile": MAGNET}


def detector_of(shapes, radiation_lengths=0.0, **settings):
    readout = {"resolution": (SIGMA, SIGMA), "radiation_lengths": radiation_lengths}
    layers = [shape | readout for shape in shapes]
    return build_detector(Description(name="test", layers=layers, **settings))


def planes(*zs):
    return [{"centre": (0, 0, z), "size": (4000, 4000)} for z in zs]


def discs(*zs):
    return [{"radius": (0, 2000), "z": float(z)} for z in zs]


def crossings(detector, momentum, n_events):
    """A negative track from the origin through layers across z, smeared."""
    path = trajectory((0, 0, 0), momentum, -1, described_field(detector.description), 5000)
    lengths = np.linspace(0, 5000, 5001)
    states = path(np.interp(detector.layers["centre"][:, 2], path(lengths)[2], lengths)).T
    noise = np.random.default_rng(2).normal(0, SIGMA, (n_events, len(states), 3)) * (1, 1, 0)
    return states[0, 3:] * np.linalg.norm(momentum), states[:, :3] + noise


def stacked(tracks, prefix):
    return np.column_stack([tracks[prefix + axis] for axis in "xyz"])


@pytest.mark.parametrize(
    ("settings", "start", "momentum", "length"),
    [
        (SOLENOID, (300, 200, 1200), (0.1, 0.4, 1.5), 400),
        (SOLENOID, (600, 0, 2400), (0.2, -0.2, -0.6), 300),
        (SOLENOID, (500, 0, 1200), (0.5, 0.3, 0.1), 300),
        (DIPOLE, (10, 20, 500), (0.3, 0.2, 4.0), 2200),
        (DIPOLE, (10, 20, 0), (0.1, 0.0, 0.3), 800),
    ],
)
def test_a_leg_follows_the_equation_of_motion(settings, start, momentum, length):
    detector = detector_of(planes(0), **settings)
    medium, legs = medium_of(detector, PION_MASS), np.zeros(2, TRACK_STATE)
    end = trajectory(start, momentum, 1, described_field(detector.description), length)(length)
    frame, p = medium.frame, np.linalg.norm(momentum)
    helix = from_momentum(*frame @ start, *frame @ momentum, 1.0)
    true = from_momentum(*frame @ end[:3], *frame @ end[3:] * p, 1.0)
    arc = length / np.hypot(1, 0.5 * (helix.tan_lambda + true.tan_lambda))
    local = mean_field(true, 0.0, medium)[0]

    miss = offset_from(true, propagate(helix, arc, 1.0, medium, legs[0], legs[1])[0], local)
    assert np.abs(miss[:2]).max() < 2e-4 * length / p  # a tenth of a silicon layer's scattering
    assert np.abs(miss[2:4]).max() < 2e-4 / p * (1 + true.tan_lambda**2)
    assert abs(miss[4]) < 1e-3 * true.q_over_pt

    field, steeper = mean_field(helix, arc, medium)
    at_once = steepened(advance(steepened(helix, steeper / 2), arc, field), steeper / 2)
    assert at_once.tan_lambda - helix.tan_lambda == pytest.approx(
        true.tan_lambda - helix.tan_lambda, rel=0.03, abs=1e-7
    )
    assert at_once[3:5] == pytest.approx(true[3:5], abs=3e-3)


@pytest.mark.parametrize(
    ("shapes", "settings", "momentum"),
    [
        (discs(600, 800, 1100, 1500, 1900, 2400, 2900), SOLENOID, (0.5, 0.3, 2.5)),
        (discs(*range(300, 3000, 300)), SOLENOID, (0.1, 0.05, 0.4)),  # half a turn and more
        (planes(100, 300, 600, 2400, 2700, 3000), DIPOLE, (0.1, 0.2, 3.0)),
        (planes(100, 600, 1500, 1800, 3000), DIPOLE, (-0.5, 0.2, 20.0)),
    ],
)
def test_momentum_in_a_field_that_changes(shapes, settings, momentum):
    detector = detector_of(shapes, 0.003, **settings)
    true, points = crossings(detector, momentum, 50)
    result = fit(detector, points)
    assert (result.tracks["status"] == FITTED).all() and (result.tracks["charge"] == -1).all()
    assert (result.track_hits["weight"] > 0.5).mean() > 0.995
    assert stacked(result.tracks, "p").mean(axis=0) == pytest.approx(true, rel=3e-3)


def test_a_track_that_ends_before_the_magnet_has_no_momentum():
    detector = detector_of(planes(100, 300, 500, 800), **DIPOLE)
    tracks = fit(detector, crossings(detector, (3.0, 0.0, 4.0), 1)[1]).tracks
    assert (tracks["status"][0], tracks["charge"][0], tracks["ndf"][0]) == (FITTED, 0, 4)
    assert np.isnan(stacked(tracks, "p")).all() and np.isnan(stacked(tracks, "last_p")).all()
    assert stacked(tracks, "direction_")[0] == pytest.approx((0.6, 0, 0.8), abs=1e-4)


@pytest.mark.parametrize("sense", [1, -1])
def test_a_telescope_scatters_at_each_plane_and_runs_away_from_its_source(sense):
    zs, n = sense * np.array([-400.0, -250, -100, 50, 200, 300]), 1500
    source = {"centre": (0, 0, -1000 * sense), "momentum": (4.0, 4.0)}
    detector = detector_of(planes(*zs), 0.01, field=(0, 0, 0), source=source)
    rng = np.random.default_rng(3)
    highland = 0.0136 / 4 * 0.1 * (1 + 0.038 * np.log(0.01))
    slopes = np.cumsum(rng.normal(0, highland, (n, 5, 2)), axis=1)
    points = np.zeros((n, 6, 3))
    points[:, 1:, :2], points[..., 2] = np.cumsum(slopes * np.diff(zs)[:, None], axis=1), zs
    points[..., :2] += rng.normal(0, SIGMA, (n, 6, 2))

    tracks = fit(detector, points).tracks

    assert tracks["z"] == pytest.approx(zs[0], abs=1e-3)
    assert np.isnan(tracks["pz"]).all() and np.isnan(tracks["covariance"][:, 24]).all()
    assert tracks["direction_z"] == pytest.approx(sense, abs=1e-4)
    assert tracks["chi2"].mean() == pytest.approx(8, rel=0.05)
    for axis in "xy":  # the direction is the one before the first plane's scattering
        assert tracks[f"direction_{axis}"].std() == pytest.approx(
            np.sqrt(tracks["covariance"][:, 12].mean()), rel=0.06
        )


def test_a_curler_through_barrels_with_a_stranger_and_a_hit_on_no_layer():
    radii = (30.0, 70.0, 120.0, 200.0, 300.0)
    shapes = [{"radius": r, "z": (-2000, 2000), "depth": 1.0} for r in radii]
    detector = detector_of(shapes, field=(0, 0, 2.0))
    pt, dip = 0.1, 0.4
    bend = pt / (2 * 0.299792458e-3)
    out = 2 * np.arcsin(np.array(radii) / (2 * bend))
    turn = np.r_[out, 2 * np.pi - out[:0:-1], 2.9]
    points = bend * np.column_stack([np.sin(turn), 1 - np.cos(turn), dip * turn])
    points[2, 2] += 3.0

    result = fit(detector, points[None])

    assert result.track_hits["hit_id"].tolist() == list(range(10))
    assert result.track_hits["weight"].round().tolist() == [1, 1, 0, 1, 1, 1, 1, 1, 1, 0]
    assert np.isnan(result.track_hits["residual"][9])
    assert result.tracks["charge"][0] == -1
    assert result.tracks["pz"][0] == pytest.approx(pt * dip, rel=1e-4)
