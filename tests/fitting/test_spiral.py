import numpy as np
import pytest
from reduced_detectors import DISPLACED, changed

from hitweave.events.schema import DIVERGED, FITTED, TOO_FEW_HITS
from hitweave.events.spirals import COEFFS, CONSTS, SPIRAL_PARAMETERS
from hitweave.finding.spirals.groups import fit_groups
from hitweave.simulation.simulate import simulate_events


@pytest.mark.parametrize(
    ("name", "keys", "n_moving"),
    [
        ("redvid", {}, 2),
        ("redvid", {**DISPLACED, "targets": ()}, 5),
        ("redvid-linear", DISPLACED, 4),
        ("redvid-uniform", {}, 2),
        ("redvid-2d", {}, 1),
        ("redvid-2d", {"track_type": "helical_expanding", **DISPLACED}, 3),
    ],
)
def test_pulls_and_chi_square_are_as_they_should_be(name, keys, n_moving):
    detector = changed(name, **keys)
    events = simulate_events(detector, "40", events=range(100))
    fitted = fit_groups(events, events.hits["particle_id"], detector.reduced)
    tracks, (a, d, b) = fitted.tracks, (events.particles[k] for k in COEFFS)
    truth = [*(events.particles[k] for k in CONSTS), np.arctan2(a, b), d / np.hypot(a, b)]
    miss = np.stack([tracks[k] for k in SPIRAL_PARAMETERS]) - truth
    miss[1] = np.angle(np.exp(1j * miss[1]))
    long = fitted.track_hits.counts > 2  # a displaced track may miss most of the barrel
    miss, error = miss[:, long], np.sqrt(tracks["covariance"][long, ::6].T)
    moving = error[:, 0] > 0

    assert (tracks["status"][long] == FITTED).all() and moving.sum() == n_moving
    assert np.abs(miss[~moving]).max(initial=0) < 1e-12
    widths = np.percentile(np.abs(miss[moving] / error[moving]), 68.27, axis=1)
    assert widths == pytest.approx(1, abs=0.06)
    assert np.nansum(tracks["chi2"]) / np.nansum(tracks["ndf"]) == pytest.approx(1, abs=0.04)
    pulls = fitted.track_hits["residual"] / fitted.track_hits["residual_error"]
    assert np.nanpercentile(np.abs(pulls), 68.27) == pytest.approx(1, abs=0.03)
    for k, true in zip(COEFFS, (a, d, b), strict=True):
        assert np.median(np.abs(tracks[k] - true)[long]) < 0.02


def test_the_fit_equals_two_lines_through_the_origin_without_its_outlier():
    detector = changed("redvid")
    events = simulate_events(detector, "1", events=range(1), seed=3)
    hits, (_, d, b) = events.hits, (events.particles[k][0] for k in COEFFS)
    hits["x"][-1] += 1.0  # the outermost hit, which is the first to seed the fit
    z = detector.layers["centre"][hits["layer"], 2][:-1]
    points = (hits["x"] + 1j * hits["y"])[:-1]
    theta = d * z / b + np.angle(points * np.exp(-1j * d * z / b))

    fitted = fit_groups(events, np.zeros(len(hits), int), detector.reduced)

    tracks, weights = fitted.tracks, fitted.track_hits["weight"]
    assert weights[-1] < 1e-6 and weights[:-1].min() > 0.9
    assert np.tan(tracks["polar"]) == pytest.approx(np.abs(points) @ z / (z @ z), abs=2e-5)
    turn = tracks["azimuthal_coeff"] / tracks["pitch_coeff"]
    assert turn == pytest.approx(theta @ z / (z @ z), abs=5e-5)
    error = 0.01 / np.sqrt(z @ z) * np.cos(tracks["polar"]) ** 2
    assert np.sqrt(tracks["covariance"][:, 18]) == pytest.approx(error, rel=0.01)


def test_groups_that_are_no_track_keep_their_hits_and_get_no_parameters():
    detector = changed("redvid")
    events = simulate_events(detector, "30", events=range(1))
    labels, z = np.full(len(events.hits), -1), events.hits["z"]
    labels[0], labels[[z.argmin(), z.argmax()]] = 7, 2**40

    fitted = fit_groups(events, labels, detector.reduced)

    assert fitted.tracks["track_id"].tolist() == [7, 2**40]
    assert fitted.tracks["status"].tolist() == [TOO_FEW_HITS, DIVERGED]
    assert np.isnan(fitted.tracks["polar"]).all() and np.isnan(fitted.tracks["covariance"]).all()
    assert fitted.track_hits.counts.tolist() == [1, 2] and not fitted.track_hits["weight"].any()
