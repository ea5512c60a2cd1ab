"""Proton collisions at 14 TeV from Pythia 8."""

from collections.abc import Iterator

import pandas as pd
import pythia8mc
from numpy.random import Generator

from hitweave.peers.acts_detector import PARTICLE_COLUMNS

_MIN_PT, _MAX_ETA = 0.15, 4.0
_VERTEX_SIGMA = (0.015, 0.015, 55.0)


def top_pairs(pileup: float, rng: Generator) -> Iterator[pd.DataFrame]:
    """Without end: the charged particles of a top pair and about `pileup` soft collisions."""
    top = _start(["Top:gg2ttbar = on", "Top:qqbar2ttbar = on"], rng)
    soft = _start(["SoftQCD:all = on"], rng)
    while True:
        yield _collide([top] + [soft] * rng.poisson(pileup), rng)


def _start(processes: list[str], rng: Generator) -> pythia8mc.Pythia:
    pythia = pythia8mc.Pythia("", False)
    seed = ["Random:setSeed = on", f"Random:seed = {rng.integers(1, 9 * 10**8)}"]
    settings = ["Print:quiet = on", "Beams:eCM = 14000", *seed, *processes]
    if not (all(pythia.readString(line) for line in settings) and pythia.init()):
        raise RuntimeError(f"Pythia rejected {processes}.")
    return pythia


def _collide(sources: list[pythia8mc.Pythia], rng: Generator) -> pd.DataFrame:
    rows = []
    for vertex, pythia in enumerate(sources, 1):
        while not pythia.next():
            pass
        x, y, z = rng.normal(0, _VERTEX_SIGMA)
        charged = [p for p in pythia.event if p.isFinal() and p.isCharged()]
        for number, p in enumerate(charged, 1):
            if p.pT() > _MIN_PT and abs(p.eta()) < _MAX_ETA:
                start = (x + p.xProd(), y + p.yProd(), z + p.zProd(), p.tProd())
                motion = (p.px(), p.py(), p.pz(), p.m(), p.charge())
                rows.append((vertex, 0, number, 0, 0, p.id(), 0, *start, *motion))
    return pd.DataFrame(rows, columns=PARTICLE_COLUMNS)
