"""What is uncertain in the response, as factors on the calibrated values."""

from typing import NamedTuple

import numpy as np
from numpy.random import Generator


class Conditions(NamedTuple):
    ecal_scale: float = 1.0
    hcal_scale: float = 1.0
    threshold: float = 1.0
    mip: float = 1.0  # the signal of a passing track
    graininess: float = 1.0  # the energy of a shower's spots, so the square of its resolution
    em_width: float = 1.0
    em_depth: float = 1.0
    interaction_length: float = 1.0
    nuclear_share: float = 1.0  # of a collision's energy, most of which is never seen
    hadron_width: float = 1.0
    halo: float = 1.0  # stray hits from slow neutrons
    track_resolution: float = 1.0
    track_faults: float = 1.0  # lost, split, cloned and failed tracks


_SPREAD = Conditions(0.025, 0.05, 0.15, 0.1, 0.15, 0.15, 0.06, 0.1, 0.12, 0.15, 0.3, 0.25, 0.5)


def varied_conditions(rng: Generator) -> Conditions:
    return Conditions(*np.exp(rng.normal(0.0, _SPREAD).clip(-1.0, 1.0)).tolist())
