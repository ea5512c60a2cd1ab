"""Tracks made without the package's own transport: the Lorentz force, integrated by SciPy."""

from dataclasses import replace

import numpy as np
from scipy.integrate import solve_ivp

from hitweave.detectors.geometry import SENSOR
from hitweave.events.collection import Collection, offsets_of
from hitweave.events.events import Events
from hitweave.events.schema import MEASUREMENTS, SVD


def trajectory(start, momentum, charge, field, length):
    """Position and direction as a function of path length. `field` may depend on position."""
    p = np.linalg.norm(momentum)

    def lorentz(_, state):
        (dx, dy, dz), (bx, by, bz) = state[3:], field(*state[:3]) if callable(field) else field
        force = np.array([dy * bz - dz * by, dz * bx - dx * bz, dx * by - dy * bx])
        return [dx, dy, dz, *(0.299792458e-3 * charge / p * force)]

    state = [*start, *np.divide(momentum, p)]
    care = {"rtol": 1e-8, "max_step": 40} if callable(field) else {"rtol": 1e-11}
    return solve_ivp(lorentz, (0, length), state, dense_output=True, atol=1e-11, **care).sol


def described_field(description):
    """A profile's field without divergence: a solenoid has a radial part, and a dipole none."""
    zs, scales = description.field_profile.z, description.field_profile.scale
    x0, y0 = description.field_profile.axis

    def field(x, y, z):
        below, scale, above = np.interp([z - 0.5, z, z + 0.5], zs, scales)
        radial = -0.5 * description.field[2] * (above - below)
        return scale * np.array(description.field) + radial * np.array([x - x0, y - y0, 0])

    return field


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
