"""Fit points that a test has made itself."""

import numpy as np

from hitweave.detectors.layers import nearest_layer
from hitweave.events.collection import Collection, offsets_of
from hitweave.events.events import Events
from hitweave.events.schema import POINT
from hitweave.pipeline.reconstruct import Reconstruction


def fit(detector, points, mass="pion"):
    """One track an event, from an array of [event, hit, axis]."""
    x, y, z = points.reshape(-1, 3).T.copy()
    columns = {"hit_id": np.arange(len(x)), "x": x, "y": y, "z": z}
    columns |= {"layer": nearest_layer(detector.layers, x, y, z)}
    columns |= {"subdetector": np.full(len(x), POINT, np.int8)}
    hits = Collection(offsets_of(np.full(len(points), points.shape[1])), columns)
    events = Events("test", np.arange(len(points)), np.zeros(len(points)), hits)
    return Reconstruction(detector, None, mass)(events, np.zeros(len(x), int))
