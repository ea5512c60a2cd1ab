"""B meson pairs from Pythia 8, which the `generate` extra installs."""

import math
import threading
from functools import cache
from typing import Any

import numpy as np
from numpy.random import Generator

from hitweave.errors import InputError
from hitweave.events.collection import Array
from hitweave.physics.units import LIGHT_SPEED
from hitweave.simulation.records import PARTICLE
from hitweave.simulation.species import TRANSPORTED

_UPSILON, _MASS = 300553, 10.5794
_MOMENTUM = 3.0  # GeV along z, from beams of 7 and 4 GeV
_ENERGY = math.hypot(_MOMENTUM, _MASS)
_ATTEMPTS = 20  # a decay to partons sometimes finds no hadrons that fit
_ONE_AT_A_TIME = threading.Lock()


@cache
def _pythia() -> Any:
    try:
        import pythia8mc
    except ImportError:
        raise InputError("The generator 'bbbar' needs: pip install '.[generate]'") from None
    pythia = pythia8mc.Pythia("", False)
    for setting in (
        "Print:quiet = on",
        "ProcessLevel:all = off",
        f"{_UPSILON}:new = Upsilon(4S) void 3 0 0 {_MASS}",
        f"{_UPSILON}:oneChannel = 1 0.5 0 511 -511",
        f"{_UPSILON}:addChannel = 1 0.5 0 521 -521",
    ):
        pythia.readString(setting)
    pythia.init()
    return pythia


def bbbar(rng: Generator) -> Array:
    """The charged particles and photons from one Upsilon(4S). K0S and hyperons have decayed."""
    with _ONE_AT_A_TIME:
        pythia = _pythia()
        pythia.rndm.init(int(rng.integers(1, 900_000_000)))
        for _ in range(_ATTEMPTS):
            pythia.event.reset()
            pythia.event.append(_UPSILON, 1, 0, 0, 0.0, 0.0, _MOMENTUM, _ENERGY, _MASS)
            if pythia.next():
                break
        else:
            raise RuntimeError("Pythia cannot decay the Upsilon(4S).")
        final = [p for p in pythia.event if p.isFinal() and p.idAbs() in TRANSPORTED]
        return np.array([_row(i, particle) for i, particle in enumerate(final, 1)], PARTICLE)


def _row(particle_id: int, p: Any) -> tuple[float, ...]:
    vertex, momentum = (p.xProd(), p.yProd(), p.zProd()), (p.px(), p.py(), p.pz())
    time = p.tProd() / LIGHT_SPEED
    return particle_id, p.id(), p.charge(), *vertex, *momentum, True, p.m0(), time
