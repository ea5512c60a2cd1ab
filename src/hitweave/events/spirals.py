"""The columns of a reduced detector's particles and tracks, which have no momentum or charge."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from hitweave.events.schema import PARENTS, PARTICLES, TRACK_HITS, TRACKS

# r, theta and z are each const + coeff * t, for t from 0 on. A line has no azimuthal_coeff.
CONSTS = ("radial_const", "azimuthal_const", "pitch_const")
COEFFS = ("radial_coeff", "azimuthal_coeff", "pitch_coeff")
SPIRAL_PARTICLES = {"particle_id": np.int64, **dict.fromkeys((*CONSTS, *COEFFS), np.float64)}

SPIRAL_PARAMETERS = (*CONSTS, "polar", "twist")  # as in the covariance: see `fitting/spiral.py`
SPIRAL_TRACKS = {
    "track_id": np.int64,
    **dict.fromkeys((*SPIRAL_PARAMETERS, *COEFFS), np.float64),
    **{name: TRACKS[name] for name in ("covariance", "chi2", "ndf", "status")},
}
# The residual is in theta.
SPIRAL_TRACK_HITS = {k: TRACK_HITS[k] for k in ("hit_id", "weight", "residual", "residual_error")}


def particle_schema(columns: Any) -> Mapping[str, Any]:
    if COEFFS[0] in columns:
        return SPIRAL_PARTICLES
    return PARTICLES | {name: dtype for name, dtype in PARENTS.items() if name in columns}


def track_schemas(columns: Any) -> tuple[Mapping[str, Any], Mapping[str, Any]]:
    """Those of the tracks, and of their hits."""
    return (SPIRAL_TRACKS, SPIRAL_TRACK_HITS) if COEFFS[0] in columns else (TRACKS, TRACK_HITS)
