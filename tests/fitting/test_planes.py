"""One fit for a solenoid, a dipole, a tilted field and none, against integrated trajectories."""

import numpy as np
import pytest
from reference import plane_detector, point_events, trajectory

from hitweave.events.schema import BAD_SEED, FITTED, TOO_FEW_HITS
from hitweave.finding.groups import paths_of_groups
from hitweave.fitting.measurements import measurements_of
from hitweave.fitting.medium import field_frame, medium_of
from hitweave.physics.units import PION_MASS
from hitweave.pipeline.reconstruct import fit_tracks

ACROSS_Z, ACROSS_X = ((1, 0, 0), (0, 1, 0)), ((0, 1, 0), (0, 0, 1))
LAYOUTS = {
    "line along z": ((0, 0, 0), ACROSS_Z, (0, 0, 1.0)),
    "dipole": ((0, 1.2, 0), ACROSS_Z, (0.1, -0.05, 2.0)),
    "discs in a solenoid": ((0, 0, 2.0), ACROSS_Z, (0.2, 0.1, 1.0)),
    "barrel in a reversed solenoid": ((0, 0, -1.5), ACROSS_X, (0.8, 0.1, 0.3)),
    "tilted field": ((0.5, 0.7, -0.4), ACROSS_X, (0.9, 0.2, 0.3)),
}
SIGMA = 0.01


def make(belle2, layout, n_events, lengths=None):
    field, axes, momentum = LAYOUTS[layout]
    lengths = np.linspace(0, 700, 8) if lengths is None else lengths
    truth = trajectory((30, -20, 50), momentum, -1, field, lengths[-1])(lengths).T[:, :3]
    noise = np.random.default_rng(5).normal(0, SIGMA, (n_events, len(truth), 2))
    return plane_detector(belle2, field, [axes] * len(truth)), truth, truth + noise @ np.array(axes)


def fit(detector, points):
    events = point_events(points)
    groups = np.zeros(len(events.hits), int)
    return fit_tracks(events, groups, detector, medium_of(detector, PION_MASS))


@pytest.mark.parametrize("layout", LAYOUTS)
def test_errors_and_chi_square_are_those_of_the_scatter(belle2, layout):
    detector, truth, points = make(belle2, layout, 600)
    tracks = fit(detector, points).tracks
    assert (tracks["status"] == FITTED).all()
    magnetic = detector.field.any()
    assert (tracks["charge"] == (-1 if magnetic else 0)).all()
    assert tracks["ndf"].mean() == pytest.approx(12 - magnetic, abs=0.3)
    assert (tracks["chi2"] / tracks["ndf"]).mean() == pytest.approx(1, abs=0.1)

    frame = field_frame(detector)
    p = np.stack([tracks[f"p{k}" if magnetic else f"direction_{k}"] for k in "xyz"], 1) @ frame.T
    true_p = frame @ LAYOUTS[layout][2]
    offset = (np.stack([tracks[k] for k in "xyz"], 1) - truth[0]) @ frame.T
    pt, true_pt = np.hypot(p[:, 0], p[:, 1]), np.hypot(*true_p[:2])
    errors = [
        (offset[:, 1] * true_p[0] - offset[:, 0] * true_p[1]) / true_pt,
        offset[:, 2] - offset[:, :2] @ true_p[:2] * true_p[2] / true_pt**2,
        np.angle((p[:, 0] + 1j * p[:, 1]) / (true_p[0] + 1j * true_p[1])),
        p[:, 2] / pt - true_p[2] / true_pt,
        1 / true_pt - 1 / pt,
    ]
    for k, error in enumerate(errors[: 4 + magnetic]):
        pull = error / np.sqrt(tracks["covariance"][:, 6 * k])
        assert abs(pull.mean()) < 0.15
        assert pull.std() == pytest.approx(1, abs=0.12)


@pytest.mark.parametrize("size", [0.2, 5.0])
def test_an_outlier_loses_its_weight_and_shows_its_residual(belle2, size):
    detector, _, points = make(belle2, "dipole", 1)
    points[0, 3, 0] += size
    result = fit(detector, points)
    assert result.track_hits["weight"].round().tolist() == [1, 1, 1, 0, 1, 1, 1, 1]
    assert result.track_hits["residual"][3] == pytest.approx(size, abs=0.04)
    assert result.tracks["pz"][0] == pytest.approx(2.0, rel=0.01)


def test_a_full_turn_between_two_hits(belle2):
    turn = 2 * np.pi * np.linalg.norm(LAYOUTS["discs in a solenoid"][2]) / (2 * 0.299792458e-3)
    lengths = np.array([0, 300, 600, 900, 900 + turn, 1300 + turn])
    detector, _, points = make(belle2, "discs in a solenoid", 1, lengths)
    result = fit(detector, points)
    assert result.track_hits["weight"].min() > 0.9
    assert result.tracks["pz"][0] == pytest.approx(1.0, rel=1e-3)


def test_a_track_that_cannot_be_fitted_takes_no_other_down(belle2):
    detector, _, points = make(belle2, "dipole", 3)
    events, medium = point_events(points), medium_of(detector, PION_MASS)
    labels = np.zeros(len(events.hits), int)
    labels[18:] = -1
    found = paths_of_groups(labels, events.hits, measurements_of(events, detector), medium)
    found.steps["helix"][0] = np.nan

    tracks = fit_tracks(events, found, detector, medium).tracks

    assert tracks["status"].tolist() == [BAD_SEED, FITTED, TOO_FEW_HITS]
    assert tracks["charge"].tolist() == [0, -1, 0]
    assert np.isnan(tracks["px"][[0, 2]]).all()
    assert tracks["px"][1] == fit(detector, points[1:2]).tracks["px"][0]


@pytest.mark.parametrize(
    "layout", ["dipole", "discs in a solenoid", "barrel in a reversed solenoid"]
)
@pytest.mark.parametrize("stranger", [0, 3, 7])
def test_a_distant_stranger_does_not_spoil_a_group(belle2, layout, stranger):
    detector, _, points = make(belle2, layout, 1)
    points[0, stranger] += 300 * np.sum(LAYOUTS[layout][1], axis=0)
    result = fit(detector, points)
    assert result.track_hits["hit_id"][result.track_hits["weight"] < 0.5].tolist() == [stranger]
    momentum = np.linalg.norm([result.tracks[f"p{k}"][0] for k in "xyz"])
    assert momentum == pytest.approx(np.linalg.norm(LAYOUTS[layout][2]), rel=0.02)


def test_a_track_with_no_curvature_has_a_finite_momentum(belle2):
    detector = plane_detector(belle2, (0, 0, 1.5), [ACROSS_X] * 4)
    tracks = fit(detector, np.array([[(x, 0.0, 0.0) for x in (10, 20, 30, 40)]])).tracks
    assert (tracks["status"][0], tracks["px"][0]) == (FITTED, 1e6)
