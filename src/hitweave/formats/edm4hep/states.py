"""Between hitweave's track parameters and EDM4hep's.

EDM4hep's are LCIO's (Krämer, LC-DET-2006-004). Its `D0` has the sign of ours. Its `omega` is the
curvature in the nominal field, and is positive for a track that turns clockwise seen from +z.
"""

from collections.abc import Mapping

import numpy as np

from hitweave.events.collection import Array, Collection
from hitweave.events.vectors import vectors_of
from hitweave.formats.edm4hep.datatypes import AT_FIRST_HIT, AT_IP, AT_LAST_HIT
from hitweave.formats.joining import joined
from hitweave.physics.units import BENDING

_OURS = [0, 2, 4, 1, 3]  # the place among our parameters of D0, phi, omega, Z0 and tanLambda
_NO_TIME = -1.0  # as in Key4hep's files


def lower_triangles(matrices: Array) -> Array:
    """Row by row, as EDM4hep stores a covariance."""
    return matrices[:, *np.tril_indices(matrices.shape[1])]


def symmetric(triangles: Array, size: int) -> Array:
    """The reverse of `lower_triangles`, for the first `size` rows."""
    row, column = np.indices((size, size))
    low, high = np.minimum(row, column), np.maximum(row, column)
    return triangles[:, high * (high + 1) // 2 + low]


def track_states(tracks: Collection, field: float) -> Collection:
    """Grouped by track: at the perigee, if it reached that, and at its first and its last hit."""
    at_ip = {k: tracks[k] for k in ("d0", "z0", "tan_lambda", "q_over_pt")}
    at_ip |= {"phi": tracks["phi0"], "point": vectors_of(tracks, "reference_")}
    states = joined(
        [
            _states(AT_IP, at_ip | {"covariance": tracks["perigee_covariance"]}, field),
            _states(AT_FIRST_HIT, _at_hit(tracks, ""), field),
            _states(AT_LAST_HIT, _at_hit(tracks, "last_"), field),
        ]
    )
    return states.take(np.flatnonzero(np.isfinite(states["phi"])))


def helix_states(helices: Collection) -> Collection:
    """The one state of each of particle flow's helices, which have no covariance."""
    names = {"D0": "d0", "phi": "phi", "omega": "omega", "Z0": "z0", "tanLambda": "tan_lambda"}
    columns = {theirs: helices[ours] for theirs, ours in (names | {"time": "time"}).items()}
    columns |= {"location": np.full(len(helices), AT_IP)}
    columns |= {"covMatrix": np.full((len(helices), 21), np.nan)}
    return Collection(np.arange(len(helices) + 1), columns)


def _at_hit(tracks: Collection, end: str) -> dict[str, Array]:
    """The track's own position is the reference point."""
    momentum, none = vectors_of(tracks, f"{end}p"), np.zeros(len(tracks))
    has_direction = f"{end}direction_x" in tracks
    x, y, z = (vectors_of(tracks, f"{end}direction_") if has_direction else momentum).T
    return {
        **{"d0": none, "z0": none, "phi": np.arctan2(y, x), "tan_lambda": z / np.hypot(x, y)},
        "q_over_pt": tracks["charge"] / np.hypot(momentum[:, 0], momentum[:, 1]),
        "point": vectors_of(tracks, end),
        "covariance": tracks.columns.get(f"{end}covariance", np.full((len(tracks), 25), np.nan)),
    }


def _states(location: int, ours: Mapping[str, Array], field: float) -> Collection:
    n, scale = len(ours["phi"]), _scale(BENDING * field)
    omega, covariance = BENDING * field * ours["q_over_pt"], np.zeros((n, 6, 6))
    covariance[:, :5, :5] = ours["covariance"].reshape(-1, 5, 5)[:, _OURS][:, :, _OURS] * scale
    if not field:  # the momentum is unknown, and the curvature is exactly 0
        omega[:] = covariance[:, 2] = covariance[:, :, 2] = 0.0
    columns = {
        **{"location": np.full(n, location), "time": np.full(n, _NO_TIME), "omega": omega},
        **{"D0": ours["d0"], "phi": ours["phi"], "Z0": ours["z0"], "tanLambda": ours["tan_lambda"]},
        **{"referencePoint": ours["point"], "covMatrix": lower_triangles(covariance)},
    }
    return Collection(np.arange(n + 1), columns)


def _scale(factor: float) -> Array:
    """Of EDM4hep's covariance, where its third parameter is multiplied by this."""
    factors = np.array([1, 1, factor, 1, 1])
    return np.outer(factors, factors)


def from_states(states: Mapping[str, Array], field: float) -> dict[str, Array]:
    """Our parameters, and the `position`, `direction` and `momentum`, of a unit charge.

    Without a field or a curvature the momentum is NaN.
    """
    phi, d0, dip = states["phi"], states["D0"], states["tanLambda"]
    per_omega = 1 / (BENDING * field) if field else np.nan
    q_over_pt = np.where(states["omega"] != 0, states["omega"] * per_omega, np.nan)
    heading = np.column_stack([np.cos(phi), np.sin(phi), dip])
    offset = np.column_stack([-d0 * np.sin(phi), d0 * np.cos(phi), states["Z0"]])
    theirs = np.argsort(_OURS)
    covariance = (symmetric(states["covMatrix"], 5) * _scale(per_omega))[:, theirs][:, :, theirs]
    return {
        **{"d0": d0, "z0": states["Z0"], "phi0": phi, "tan_lambda": dip, "q_over_pt": q_over_pt},
        "covariance": covariance.reshape(-1, 25),
        "reference": states["referencePoint"],
        "position": states["referencePoint"] + offset,
        "direction": heading / np.hypot(1, dip)[:, None],
        "momentum": heading / np.abs(q_over_pt)[:, None],
    }
