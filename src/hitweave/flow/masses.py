"""The mass of each class of candidate."""

import numpy as np

from hitweave.events.collection import Array, Collection
from hitweave.physics.units import ELECTRON_MASS, MUON_MASS, PION_MASS

K_LONG_MASS = 0.497611
_MASSES = {211: PION_MASS, 130: K_LONG_MASS, 22: 0.0, 11: ELECTRON_MASS, 13: MUON_MASS}


def mass_of(pdg: Array) -> Array:
    return np.select([np.abs(pdg) == code for code in _MASSES], list(_MASSES.values()), np.nan)


def on_mass_shell(candidates: Collection) -> Collection:
    """Each keeps its momentum, and gets the `energy` that goes with its class's mass."""
    p = candidates["pt"] * np.cosh(candidates["eta"])
    return candidates.with_columns(energy=np.hypot(p, mass_of(candidates["pdg"])))
