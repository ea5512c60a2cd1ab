"""Fields in closed form, as text files in ACTS's layout, and as SciPy interpolates those."""

import numpy as np
from scipy.integrate import solve_ivp
from scipy.interpolate import RegularGridInterpolator

from hitweave.detectors.description import Description
from hitweave.detectors.detector import build_detector

ACROSS, ALONG = np.linspace(-1500, 1500, 31), np.linspace(-3200, 3200, 65)


def solenoid(x, y, z):
    """2 T at the centre, and free of divergence."""
    fall = 1 + (z / 2500) ** 2
    radial = 2 * z / 2500**2 / fall**2
    return np.stack(np.broadcast_arrays(radial * x, radial * y, 2 / fall), axis=-1)


def toroid(x, y, z):
    """Up to 1 T round the z axis, between z = 1 m and 2 m."""
    around = np.exp(-(((z - 1500) / 400) ** 2)) * 600 / (x**2 + y**2 + 300**2)
    return np.stack([-around * y, around * x, 0 * around], axis=-1)


def write_map(path, field, axes=(ACROSS, ACROSS, ALONG)):
    """Two axes are r and z. Gives the field between the nodes, and zero outside them."""
    nodes = np.stack(np.meshgrid(*axes, indexing="ij"), axis=-1)
    if len(axes) == 3:
        values = field(*np.moveaxis(nodes, -1, 0))
    else:
        values = field(nodes[..., 0], 0.0, nodes[..., 1])[..., ::2]
    np.savetxt(path, np.c_[nodes, values].reshape(-1, 2 * len(axes)), "%.10g")
    between = RegularGridInterpolator(axes, values, bounds_error=False, fill_value=0.0)

    def cylindrical(x, y, z):
        r = max(np.hypot(x, y), 1e-9)
        radial, axial = between((r, z))
        return radial * x / r, radial * y / r, axial

    return cylindrical if len(axes) == 2 else lambda *point: between(point)


def planes(*zs, radiation_lengths=0.0, size=2800, sigma=0.01):
    readout = {"resolution": (sigma, sigma), "radiation_lengths": radiation_lengths}
    return [{"centre": (0, 0, z), "size": (size, size), **readout} for z in zs]


def mapped(path, layers, form=(), **settings):
    settings |= {"field_map": path.name, "field_map_format": dict(form)}
    return build_detector(Description(name="test", layers=layers, **settings), path)


def flown(start, momentum, charge, field, gap, length=8000.0):
    """The position and momentum at which `gap(position, direction)` first changes sign."""
    p = np.linalg.norm(momentum)

    def lorentz(_, state):
        force = np.cross(state[3:], field(*state[:3]))
        return [*state[3:], *(0.299792458e-3 * charge / p * force)]

    def arrival(_, state):
        return gap(*np.reshape(state, (2, 3)))

    arrival.terminal = True
    state, care = [*start, *np.divide(momentum, p)], {"rtol": 1e-7, "atol": 1e-8, "max_step": 60}
    end = solve_ivp(lorentz, (0, length), state, events=arrival, **care).y_events[0][0]
    return end[:3], p * end[3:]
