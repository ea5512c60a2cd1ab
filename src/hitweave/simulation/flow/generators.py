"""The collisions of an electron-positron collider, by name."""

import math
from collections.abc import Callable
from functools import partial

import numpy as np
from numpy.random import Generator

from hitweave.detectors.calorimeter import Calorimeter
from hitweave.errors import InputError
from hitweave.events.collection import Array
from hitweave.events.records import joined
from hitweave.extras import require
from hitweave.physics.units import LIGHT_SPEED
from hitweave.simulation.flow.guns import jets, singles, soft_event
from hitweave.simulation.hadrons import TRACED
from hitweave.simulation.pythia import final_particles

Generate = Callable[[Generator, Calorimeter], Array]

MOST_PILEUP = 200.0
_PILEUP_LENGTH, _PILEUP_TIME = 5.0, 4.0  # mm of spread along z; ns of delay at most
_TOP_THRESHOLD = 350.0
_NOTHING = np.zeros(0, TRACED)
# The energy of each process, if not the collider's highest, and its settings.
_PROCESSES = {
    "z": (91.19, ("WeakSingleBoson:ffbar2gmZ = on", "23:onMode = off", "23:onIfAny = 1 2 3 4 5")),
    "ww": (240.0, ("WeakDoubleBoson:ffbar2WW = on",)),
    "zh": (240.0, ("HiggsSM:ffbar2HZ = on",)),
    "ttbar": (None, ("Top:ffbar2ttbar(s:gmZ) = on", "6:m0 = 172.5")),
}


def _collision(name: str, rng: Generator, calorimeter: Calorimeter) -> Array:
    energy, process = _PROCESSES[name]
    settings = (
        *("Beams:idA = 11", "Beams:idB = -11", "Check:event = off", *process),
        f"Beams:eCM = {energy or max(calorimeter.collision_energy, _TOP_THRESHOLD)}",
        # What lives to reach the calorimeter showers there.
        "ParticleDecays:limitCylinder = on",
        f"ParticleDecays:xyMax = {calorimeter.ecal.radius[0]}",
        f"ParticleDecays:zMax = {calorimeter.ecal.endcap_z[0]}",
    )
    final = final_particles(rng, settings)
    rows = np.zeros(len(final), TRACED)
    for column in final.dtype.names or ():
        rows[column] = final[column]
    return rows


def _jets(rng: Generator, calorimeter: Calorimeter) -> Array:
    return jets(rng, calorimeter.collision_energy)


def _singles(rng: Generator, _: Calorimeter) -> Array:
    return singles(rng, int(rng.integers(1, 9)), _NOTHING)


def _mixed(shares: dict[str, float], rng: Generator, calorimeter: Calorimeter) -> Array:
    """One of several generators. A third of events get up to three more energetic particles."""
    name = list(shares)[np.searchsorted(np.cumsum(list(shares.values()))[:-1], rng.random())]
    rows = GENERATORS[name](rng, calorimeter)
    if rng.random() < 1 / 3:
        hard = rows[rows["px"] ** 2 + rows["py"] ** 2 > 2.0]
        rows = joined([rows, singles(rng, int(rng.integers(1, 4)), hard)])
    return rows


GENERATORS: dict[str, Generate] = {
    **{name: partial(_collision, name) for name in _PROCESSES},
    "jets": _jets,
    "singles": _singles,
    "guns": partial(_mixed, {"jets": 0.8, "singles": 0.2}),
    "mixture": partial(
        _mixed, {"ttbar": 0.27, "z": 0.2, "zh": 0.2, "ww": 0.15, "jets": 0.06, "singles": 0.12}
    ),
}


def collisions_named(name: str) -> Generate:
    if name not in GENERATORS:
        raise InputError(
            f"With calorimeters, the generator is one of {', '.join(GENERATORS)}, and not '{name}'."
        )
    if name in (*_PROCESSES, "mixture"):
        require("generate", "pythia8mc")
    return GENERATORS[name]


def with_pileup(rng: Generator, rows: Array, mean: float) -> Array:
    parts = [rows]
    for _ in range(rng.poisson(mean)):
        soft = soft_event(rng)
        soft["ispu"] = 1.0
        soft["vz"] += rng.normal(0.0, _PILEUP_LENGTH)
        soft["time"] += rng.uniform(0.0, _PILEUP_TIME)
        parts.append(soft)
    return joined(parts)


def move_to_laboratory(rows: Array, crossing_angle: float, vertex: Array) -> None:
    """Beams that cross at an angle boost their collisions along x."""
    boost = math.tan(0.5 * crossing_angle)
    energy = np.sqrt(sum(rows[name] ** 2 for name in ("px", "py", "pz", "mass")))
    rows["px"] = math.hypot(1, boost) * rows["px"] + boost * energy
    rows["vx"] += boost * LIGHT_SPEED * rows["time"]
    for name, shift in zip(("vx", "vy", "vz"), vertex, strict=True):
        rows[name] += shift
