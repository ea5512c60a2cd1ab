import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from hitweave.fitting.kalman import TRACK_STATE, run_filter, run_smoother, smooth_start


def random_sites(rng, n):
    sites = np.zeros(n, TRACK_STATE)
    sites["transport"] = np.eye(5) + 0.3 * rng.normal(size=(n, 5, 5))
    sites["transport"][rng.random(n) < 0.5, 3:] *= np.eye(5)[3:]  # as along a helix
    root = 0.1 * rng.normal(size=(n, 5, 5))
    sites["noise"] = root @ root.transpose(0, 2, 1)
    sites["n_rows"] = rng.integers(1, 3, n)
    for name in ("mismatch", "rows", "measured"):
        sites[name] = rng.normal(size=sites[name].shape)
    sites["variance"] = rng.uniform(0.1, 2, (n, 2))
    return sites


def joint_gaussian(sites, prior):
    """The mean and covariance of all states at once, and the rows that measure them."""
    n = len(sites)
    mean, covariance = np.zeros((n, 5)), np.zeros((n, 5, n, 5))
    covariance[0, :, 0] = np.diag(prior)
    for i in range(1, n):
        step = sites["transport"][i]
        mean[i] = step @ mean[i - 1] + sites["mismatch"][i]
        for j in range(i):
            covariance[i, :, j] = step @ covariance[i - 1, :, j]
            covariance[j, :, i] = covariance[i, :, j].T
        covariance[i, :, i] = step @ covariance[i - 1, :, i - 1] @ step.T + sites["noise"][i]
    used = np.arange(2) < sites["n_rows"][:, None]
    rows = np.einsum("ij,ika->ikja", np.eye(n), sites["rows"])[used].reshape(-1, 5 * n)
    return mean.ravel(), covariance.reshape(5 * n, 5 * n), rows, used


@given(st.integers(0, 10**6), st.integers(1, 9))
def test_filter_and_smoother_equal_one_big_least_squares_fit(seed, n):
    sites, prior = random_sites(np.random.default_rng(seed), n), (4.0, 9.0, 1.0, 2.0, 3.0)
    mean, covariance, rows, used = joint_gaussian(sites, prior)
    measured, variance = sites["measured"][used], sites["variance"][used]
    weight = np.linalg.inv(rows @ covariance @ rows.T + np.diag(variance))
    residual = measured - rows @ mean
    gain = covariance @ rows.T @ weight

    chi2 = run_filter(sites, prior)
    run_smoother(sites, np.zeros((5, 5)))

    close = {"rel": 1e-6, "abs": 1e-8}
    assert chi2 == pytest.approx(residual @ weight @ residual, **close)
    assert sites["state"].ravel() == pytest.approx(mean + gain @ residual, **close)
    posterior = covariance - gain @ rows @ covariance
    assert sites["covariance"][-1] == pytest.approx(posterior[-5:, -5:], **close)
    smooth_start(sites, prior, start := np.empty((5, 5)), np.empty((5, 5)))
    assert start == pytest.approx(posterior[:5, :5], **close)
    left_out = measured - weight @ residual / np.diag(weight)
    assert sites["expected"][used] == pytest.approx(left_out, **close)
    assert sites["expected_variance"][used] == pytest.approx(
        1 / np.diag(weight) - variance, **close
    )
