import numpy as np
import pyarrow as pa
import pytest
from beams import flat
from scipy import ndimage

import hitweave
from hitweave import InputError
from hitweave.calibration.hot_pixels import hot_pixels
from hitweave.detectors.calibration import Calibration
from hitweave.detectors.pixel_matrix import pixel_matrices

SHAPE, PITCH = (40, 30), (0.25, 0.05)


def detector(**keys):
    layer = {"size": [10, 1.5], "pitch": PITCH, "radiation_lengths": 0.01} | keys
    layers = [{"centre": [1, 2, 50 * k], "plane": 30 - k} | layer for k in range(3)]
    return {"name": "pixels", "field": [0, 0, 0], "layers": layers}


def clusters(columns, hot=None, **keys):
    size = len(columns["column"])
    calibration = Calibration(name="run", hot_pixels=hot)
    table = pa.table({"event_id": [0] * size, "plane": [30] * size} | columns)
    return flat(hitweave.convert(table, detector=detector(**keys), calibration=calibration), "hits")


def test_clusters_are_those_of_scipy_in_any_order_of_rows():
    rng = np.random.default_rng(0)
    images = rng.integers(1, 9, (4, 3, *SHAPE)) * (rng.random((4, 3, *SHAPE)) < 0.2)
    expected = []
    for event, layer in np.ndindex(4, 3):
        image = images[event, layer]
        labels, n = ndimage.label(image, np.ones((3, 3)))
        for k, box in zip(range(1, n + 1), ndimage.find_objects(labels), strict=True):
            place = (np.add(ndimage.center_of_mass(image, labels, k), 0.5) * PITCH) + (-4, 1.25)
            sizes = [side.stop - side.start for side in box]
            expected.append([event, 50 * layer, *place, *sizes, image[labels == k].sum()])
    event, layer, column, row = rng.permutation(np.argwhere(images)).T
    given = {"event_id": event, "plane": 30 - layer, "column": column, "row": row}
    hits = clusters(given | {"charge": images[event, layer, column, row]})
    found = np.column_stack([hits[k] for k in ("event", *"zxy", "size_u", "size_v", "charge")])
    assert np.allclose(*(np.unique(np.round(rows, 9), axis=0) for rows in (found, expected)))
    assert len(found) == len(expected) and hits["n_pixels"].sum() == len(event)


def test_a_plane_may_be_turned_or_face_upstream():
    corner = {"column": [0], "row": [0]}
    for keys, place in [
        ({"turn": np.pi / 2}, (1.725, -2.875)),
        ({"normal": [0, 0, -1]}, (5.875, 1.275)),
    ]:
        hits = clusters(corner, **keys)
        assert (hits["x"][0], hits["y"][0]) == pytest.approx(place)


def test_times_part_clusters_and_a_pixel_of_no_charge_still_counts():
    pixels = {"column": [3, 4, 4], "row": [7, 7, 7], "time": [5.0, 2, 90], "charge": [0, 6, 1]}
    hits = clusters(pixels, cluster_time=20)
    assert hits["column"].tolist() == [3.5, 4] and hits["time"].tolist() == [2, 90]
    assert clusters(pixels)["n_pixels"].tolist() == [3]


def test_the_calibration_s_pixels_are_masked():
    masking = [(0, 4, 7)]
    assert clusters({"column": [3, 4, 5], "row": [7] * 3}, masking)["column"].tolist() == [3, 5]
    assert not len(clusters({"column": [4], "row": [7]}, masking)["x"])
    with pytest.raises(InputError, match=r"masks the pixel \[0, 4, 70\]"):
        clusters({"column": [4], "row": [7]}, [(0, 4, 70)])


@pytest.mark.parametrize(
    ("columns", "message"),
    [
        ({"column": [41]}, "'column' has 41, but .* give 40 columns"),
        ({"row": [-1]}, "'row' has -1"),
        ({"row": [1.5]}, "not a whole number"),
        ({"plane": [0]}, "has 0, but the planes are 30, 29, 28"),
        ({"column": [1] * 3000, "row": [1] * 3000}, "cut the events shorter"),
    ],
)
def test_bad_pixels_are_named(columns, message):
    with pytest.raises(InputError, match=message):
        clusters({"column": [1], "row": [1]} | columns, hot=[])


def test_pixels_need_a_pitch():
    table = pa.table(dict.fromkeys(("event_id", "plane", "column", "row"), (0,)))
    with pytest.raises(InputError, match="raw pixels, so name with -d"):
        hitweave.reconstruct(table, field=0)


@pytest.mark.parametrize("width", [(0.5, 0.5), (0.5, 20), (8, 8), (500, 500)])
def test_hot_pixels_are_told_from_a_beam_of_any_width(width):
    matrices, rng = pixel_matrices(hitweave.load_detector(detector())), np.random.default_rng(1)
    beam = np.floor(rng.normal((20.5, 15.5), width, (100_000, 2))).astype(int)
    beam = beam[((beam >= 0) & (beam < (30, 30))).all(axis=1)]  # the other columns are dead
    hot = [(0, 0), (20, 3), *((35, row) for row in range(30))]
    pixels = np.r_[beam, np.repeat(hot, 30_000, axis=0)]
    assert hot_pixels(matrices.address(1, *pixels.T), matrices) == tuple((1, *one) for one in hot)
