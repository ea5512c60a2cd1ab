"""What the simulator's stages hand on: particles, steps, deposits, and then hits."""

import math
from typing import cast

import numpy as np

from hitweave.events.collection import Array
from hitweave.events.schema import MEASUREMENTS, PARENTS, PARTICLES
from hitweave.jit.kernel import Record, inline, inner, kernel
from hitweave.physics.helix import arc_terms
from hitweave.physics.material import energy_loss
from hitweave.physics.units import LIGHT_SPEED, MUON_MASS
from hitweave.physics.vectors import Vector, cross, dot, moved, scaled

# A counter that starts from a plain 0 makes Numba compile its callees twice, once for that literal.
ZERO = cast(int, np.int64(0))

_STATE = ("x", "y", "z", "px", "py", "pz", "time")
TRUTH_COLUMNS = tuple(f"true_{name}" for name in _STATE)


def _floats(*names: str) -> list[tuple[str, str]]:
    return [(name, "f8") for name in names]


# A parent that decayed in the generator has no id yet, and a negative number stands in for it.
PARTICLE = np.dtype([*(PARTICLES | PARENTS).items(), *_floats("mass", "time")], align=True)
# An exact piece of helix. Its unit direction turns about (wx, wy, wz), in radians per mm.
STEP = np.dtype(
    [
        ("particle_id", "i8"),
        ("layer", "i8"),  # of space points, on which the step ends
        *_floats("x", "y", "z", "dx", "dy", "dz", "wx", "wy", "wz"),
        *_floats("length", "time", "momentum", "mass"),
    ]
)
# One passage through a drift cell or a sensor, before any readout.
DEPOSIT = np.dtype(
    [
        ("particle_id", "i8"),
        ("layer", "i8"),
        ("element", "i8"),  # the wire in its layer, or the row in `Detector.sensors`
        *_floats(*_STATE),
        *_floats("path", "ionisation"),  # the latter per mm, with 1 for a minimum-ionising particle
        *_floats("distance", "distance_in_cell"),  # from a wire
    ]
)
HIT = np.dtype([*MEASUREMENTS.items(), ("particle_id", "i8"), *_floats(*TRUTH_COLUMNS)], align=True)
_BLANK = np.array([tuple(-1 if HIT[k].kind == "i" else np.nan for k in HIT.names or ())], HIT)
_BLANK["particle_id"] = 0


@inline
def along(step: Record, path: float) -> tuple[Vector, Vector]:
    """Position and direction after `path` mm.

    This is `physics.helix.advance` for a field in any direction, even that of the particle.
    """
    direction, axis = (step.dx, step.dy, step.dz), (step.wx, step.wy, step.wz)
    rate2 = dot(axis, axis)
    sinc, versinc = arc_terms(math.sqrt(rate2) * path)
    left = cross(axis, direction)
    back = cross(axis, left)
    position = moved(moved((step.x, step.y, step.z), direction, path), left, path**2 * versinc)
    position = moved(position, back, path * (1 - sinc) / max(rate2, 1e-30))
    return position, moved(moved(direction, left, path * sinc), back, path**2 * versinc)


@inline
def time_after(step: Record, path: float) -> float:
    return step.time + path * math.sqrt(1 + (step.mass / step.momentum) ** 2) / LIGHT_SPEED


@inner
def record_passage(
    deposit: Record, step: Record, path: float, excitation: float, plateau: float
) -> None:
    """Note who passed, and its state `path` mm into the step."""
    position, direction = along(step, path)
    deposit.particle_id = step.particle_id
    deposit.x, deposit.y, deposit.z = position
    deposit.px, deposit.py, deposit.pz = scaled(direction, step.momentum)
    deposit.time = time_after(step, path)
    # Thin layers see soft collisions only. Their rise ends at beta gamma = `plateau`.
    momentum = min(step.momentum, plateau * step.mass)
    loss = energy_loss(momentum, step.mass, 1.0, excitation, 1e-5)
    deposit.ionisation = loss / energy_loss(3.5 * MUON_MASS, MUON_MASS, 1.0, excitation, 1e-5)


@inner
def start_hit(hit: Record, deposit: Record) -> None:
    """Give a hit the truth of the deposit that made it; background has none."""
    if deposit.particle_id != 0:
        hit.particle_id = deposit.particle_id
        hit.true_x, hit.true_y, hit.true_z = deposit.x, deposit.y, deposit.z
        hit.true_px, hit.true_py, hit.true_pz = deposit.px, deposit.py, deposit.pz
        hit.true_time = deposit.time


@kernel
def blank_hits(count: int) -> Array:
    hits = np.empty(count, HIT)
    for i in range(count):
        hits[i] = _BLANK[0]
    return hits
