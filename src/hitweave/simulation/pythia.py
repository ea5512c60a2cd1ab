"""Collisions and B meson pairs from Pythia 8, which the `generate` extra installs."""

import math
import threading
from functools import cache
from typing import Any

import numpy as np
from numpy.random import Generator

from hitweave.events.collection import Array
from hitweave.extras import require
from hitweave.physics.units import LIGHT_SPEED
from hitweave.simulation.records import PARTICLE
from hitweave.simulation.species import TRANSPORTED

_UPSILON, _MASS = 300553, 10.5794
_MOMENTUM = 3.0  # GeV along z, from beams of 7 and 4 GeV
_ENERGY = math.hypot(_MOMENTUM, _MASS)
_ATTEMPTS = 20  # a decay to partons sometimes finds no hadrons that fit
_B_PAIRS = (
    "ProcessLevel:all = off",
    f"{_UPSILON}:new = Upsilon(4S) void 3 0 0 {_MASS}",
    f"{_UPSILON}:oneChannel = 1 0.5 0 511 -511",
    f"{_UPSILON}:addChannel = 1 0.5 0 521 -521",
)
_ONE_AT_A_TIME = threading.Lock()


@cache
def _pythia(settings: tuple[str, ...]) -> Any:
    require("generate", "pythia8mc")
    import pythia8mc

    pythia = pythia8mc.Pythia("", False)
    for setting in ("Print:quiet = on", *settings):
        pythia.readString(setting)
    pythia.init()
    return pythia


def final_particles(
    rng: Generator, settings: tuple[str, ...], start: tuple[float, ...] | None = None
) -> Array:
    """One event, which depends on `rng` alone. `start` is a particle that stands for the beams."""
    with _ONE_AT_A_TIME:
        pythia = _pythia(settings)
        pythia.rndm.init(int(rng.integers(1, 900_000_000)))
        for _ in range(_ATTEMPTS):
            if start:
                pythia.event.reset()
                pythia.event.append(*start)
            if pythia.next():
                record = pythia.event.particles()
                return np.array([_row(p, record) for p in record if p.isFinal()], PARTICLE)
    raise RuntimeError("Pythia cannot make an event.")


def bbbar(rng: Generator) -> Array:
    """The charged particles and photons from one Upsilon(4S). K0S and hyperons have decayed."""
    final = final_particles(rng, _B_PAIRS, (_UPSILON, 1, 0, 0, 0.0, 0.0, _MOMENTUM, _ENERGY, _MASS))
    final = final[np.isin(np.abs(final["pdg"]), TRANSPORTED)]
    final["particle_id"] = 1 + np.arange(len(final))
    return final


def _row(p: Any, record: list[Any]) -> tuple[float, ...]:
    vertex, momentum = (p.xProd(), p.yProd(), p.zProd()), (p.px(), p.py(), p.pz())
    time = p.tProd() / LIGHT_SPEED
    return 0, p.id(), p.charge(), *vertex, *momentum, True, *_parent(p, record), p.m0(), time


def _parent(p: Any, record: list[Any]) -> tuple[int, int]:
    """A particle that radiates or recoils is copied, and is not its own parent."""
    row = p.mother1()
    while row and record[row].id() == p.id():
        row = record[row].mother1()
    return (-row, record[row].id()) if row else (0, 0)
