"""The columns of a reduced detector's particles and tracks, which have no momentum or charge."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from hitweave.events.schema import PARTICLES

# r, theta and z are each const + coeff * t, for t from 0 on. A line has no azimuthal_coeff.
CONSTS = ("radial_const", "azimuthal_const", "pitch_const")
COEFFS = ("radial_coeff", "azimuthal_coeff", "pitch_coeff")
SPIRAL_PARTICLES = {"particle_id": np.int64, **dict.fromkeys((*CONSTS, *COEFFS), np.float64)}


def particle_schema(columns: Any) -> Mapping[str, Any]:
    return SPIRAL_PARTICLES if COEFFS[0] in columns else PARTICLES
