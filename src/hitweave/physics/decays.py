"""The neutral particles that are found by their two charged daughters."""

from typing import NamedTuple

import numpy as np

from hitweave.events.collection import Array
from hitweave.physics.units import MASSES

K_SHORT, LAMBDA, PHOTON = 310, 3122, 22


class Decay(NamedTuple):
    pdg: int
    name: str
    mass: float
    window: float  # GeV to either side of the mass, in which candidates are kept
    peak: float  # likewise, in which they are graded
    daughters: tuple[str, str]  # the positive one first
    daughter_pdgs: tuple[int, int]

    def mass_of(self, momenta: Array) -> Array:
        """For rows of the two daughters' momenta."""
        masses = np.array([MASSES[name] for name in self.daughters])
        energy = np.sqrt((momenta**2).sum(axis=2) + masses**2).sum(axis=1)
        return np.asarray(np.sqrt((energy**2 - (momenta.sum(axis=1) ** 2).sum(axis=1)).clip(0)))


DECAYS = (
    Decay(K_SHORT, "K0S", 0.497611, 0.05, 0.015, ("pion", "pion"), (211, -211)),
    Decay(LAMBDA, "Lambda", 1.115683, 0.02, 0.006, ("proton", "pion"), (2212, -211)),
    Decay(-LAMBDA, "anti-Lambda", 1.115683, 0.02, 0.006, ("pion", "proton"), (211, -2212)),
    Decay(PHOTON, "Photon", 0.0, 0.02, 0.02, ("electron", "electron"), (-11, 11)),
)
