"""Tracks made without the package's own transport: the Lorentz force, integrated by SciPy."""

from dataclasses import replace

import numpy as np
from scipy.integrate import solve_ivp

from hitweave.detectors.geometry import SENSOR
from hitweave.events.collection import Collection, offsets_of
from hitweave.events.events import Events
from hitweave.events.schema import MEASUREMENTS, SVD


def trajectory(start, momentum, charge, field, length):
    """Position and direction as a function of path length."""
    p = np.linalg.norm(momentum)

    def lorentz(_, state):
        return [*state[3:], *(0.299792458e-3 * charge / p * np.cross(state[3:], field))]

    state = [*start, *np.divide(momentum, p)]
    return solve_ivp(lorentz, (0, length), state, dense_output=True, rtol=1e-11, atol=1e-11).sol


def plane_detector(like, field, axes, sigma=0.01):
    """Sensors with these (u, v) axes, in a vacuum."""
    sensors = np.zeros(len(axes), SENSOR)
    sensors["subdetector"], sensors["layer"] = SVD, np.arange(len(axes))
    sensors["u"], sensors["v"] = np.transpose(axes, (1, 0, 2))
    sensors["normal"] = np.cross(sensors["u"], sensors["v"])
    sensors["sigma_u"] = sensors["sigma_v"] = sigma
    empty = {name: getattr(like, name)[:0] for name in ("wire_layers", "wires", "surfaces", "gas")}
    return replace(like, nominal_field=np.array(field, float), sensors=sensors, **empty)


def events_of(counts, **given):
    n = sum(counts)
    columns = {
        name: np.full(n, np.nan if kind is np.float64 else -1, kind)
        for name, kind in MEASUREMENTS.items()
    }
    for name, values in given.items():
        columns[name][:] = values
    hits = Collection(offsets_of(np.array(counts)), {"hit_id": np.arange(n), **columns})
    return Events("test", np.arange(len(counts)), np.zeros(len(counts)), hits)


def point_events(points):
    """One track an event, from an array of [event, sensor, axis]."""
    n_events, n, _ = points.shape
    x, y, z = points.reshape(-1, 3).T
    layer = np.tile(np.arange(n), n_events)
    return events_of(
        [n] * n_events, subdetector=SVD, layer=layer, ladder=0, sensor=0, x=x, y=y, z=z
    )
