import math

import numpy as np
import pytest
from sklearn.cluster import DBSCAN

from hitweave.detectors.detector import load_detector
from hitweave.events.collection import Collection
from hitweave.events.events import Events
from hitweave.finding.published.redvid.columns import columns_of
from hitweave.finding.published.redvid.dbscan import dbscan
from hitweave.finding.published.redvid.grid import Grid, Points
from hitweave.finding.published.redvid.unet import Segmented
from hitweave.pipeline.finders import load_finder
from hitweave.training.learned.unet import true_masks, voxel_accuracies


@pytest.mark.parametrize(("eps", "min_samples"), [(1.5, 1), (1.0, 2), (1.5, 4), (2.1, 6)])
def test_dbscan_is_scikit_learns(eps, min_samples):
    masks = np.random.default_rng(0).random((2, 6, 10, 12)) < 0.12
    voxels = np.argwhere(masks)
    gaps = abs(voxels[:, None] - voxels) * [100, 1, 1, 1]
    gaps[..., 3] = np.minimum(gaps[..., 3], 12 - gaps[..., 3])
    peer = DBSCAN(eps, min_samples=min_samples, metric="precomputed")
    expected = peer.fit_predict(np.linalg.norm(gaps, axis=-1))
    labels = dbscan(masks, eps, min_samples)
    assert expected.max() > 3
    np.testing.assert_array_equal(labels[masks], expected)
    assert (labels[~masks] == -1).all()


def track(detector, slope, theta_of):
    """One exact track through the discs at positive z."""
    layer = np.flatnonzero(detector.layers["centre"][:, 2] > 0)
    z = detector.layers["centre"][layer, 2]
    r, theta = slope * z, theta_of(z)
    columns = {"x": r * np.cos(theta), "y": r * np.sin(theta), "z": z, "layer": layer}
    hits = Collection(np.array([0, len(z)]), {**columns, "particle_id": np.ones(len(z), int)})
    return Events("", np.zeros(1, int), np.zeros(1), hits)


@pytest.mark.parametrize("turn", [-1.19, 0.41, 0.91])
def test_a_spiral_is_one_column_among_the_copies_of_its_hits(turn):
    detector = load_detector("redvid")
    grid, events = Grid(detector, 60, 54), track(detector, 0.255, lambda z: turn * z)
    expected = np.zeros((1, 18, 60, 54), bool)  # cells of 0.01 in r / z, and of 0.05 in turn
    expected[0, :17, 25, math.floor(27 + turn / 0.05)] = True
    np.testing.assert_array_equal(true_masks(events, grid), expected)

    points = grid.place(events.hits)
    copies = grid.copies(points)
    for hit, z in enumerate(events.hits["z"]):
        turns = turn + math.tau * np.arange(-9, 9) / z
        inside = 27 + turns[abs(turns) < 1.35] / 0.05
        np.testing.assert_allclose(copies.angle[copies.hit == hit], inside)
    np.testing.assert_allclose(grid.draw(points).sum((0, 2, 3)), np.bincount(copies.hit), 1e-5)

    finder, inferred = load_finder("unet", detector)[0], Segmented(99.0 * expected - 9, copies, 9)
    assert finder.label(inferred, finder.thresholds).tolist() == [0] * 9
    inferred.logits[0, 0, 0, 0] = 99
    figures = voxel_accuracies(finder, events, [inferred], grid)
    assert figures["accuracy"] == pytest.approx(1 - 1 / expected.size, abs=1e-9)
    assert figures["overlap"] == pytest.approx(17 / 18)


def test_a_plain_grid_has_no_copies_and_its_mask_follows_a_spiral_round():
    detector = load_detector("redvid")
    grid, events = Grid(detector, 60, 16, plain=True), track(detector, 0.255, lambda z: 1.19 * z)
    copies, masks = grid.copies(grid.place(events.hits)), true_masks(events, grid)
    np.testing.assert_allclose(copies.angle, (8 + 16 * 1.19 * events.hits["z"] / math.tau) % 16)
    assert masks[0, 2 * copies.layer, 25, copies.angle.astype(int)].all()
    assert masks.sum(axis=(0, 2, 3)).max() <= 3  # it gains 1.5 cells in a slice
    assert dbscan(masks, 1.5, 1).max() == 0


def test_touching_tracks_are_parted_and_no_column_leaves_its_cluster():
    # Two tracks in one cell, the first across the angle's seam, and a third in another cluster.
    layer, owner = np.tile(np.arange(6), 3), np.repeat(np.arange(3), 6)
    slope = np.array([10.1, 10.9, 10.1])[owner]
    angle = (0.1 * (-1) ** layer + np.array([0.0, 0.4, 0.0])[owner]) % 32
    points = Points(np.arange(18), 0 * layer, layer, slope, angle, 0 * angle)
    rows = np.random.default_rng(0).permutation(18)[:-2]
    column = columns_of(points.take(rows), owner[rows] // 2, 32)
    np.testing.assert_array_equal(column[:, None] == column, owner[rows, None] == owner[rows])


def test_a_line_stays_whole_where_the_azimuth_wraps_and_a_layer_lost_its_hit():
    detector = load_detector("redvid-linear")
    events = track(detector, 0.3, lambda z: math.pi + 0.02 * (-1) ** z)
    events = Events("", events.event_id, events.t0, events.hits.take(np.r_[0:4, 5:9]))
    masks = true_masks(events, Grid(detector, 64, 64))
    assert np.flatnonzero(masks.any((0, 1, 2))).tolist() == [0, 63]
    assert masks[0, :17].any((1, 2)).all()
    assert dbscan(masks, 1.5, 1).max() == 0
