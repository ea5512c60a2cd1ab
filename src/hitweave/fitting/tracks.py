"""Turn fits into the `tracks` and `track_hits` columns, in the detector's coordinates."""

import numpy as np

from hitweave.events.collection import Array
from hitweave.events.schema import FITTED, TRACK_HIT_EXTRAS, TRACK_HITS
from hitweave.physics.field import NO_FIELD
from hitweave.physics.helix import HIGHEST_PT
from hitweave.propagation.medium import Medium

TIME_COLUMNS = ("time", "time_weight")


def track_columns(fits: Array, medium: Medium, momenta: bool = True) -> dict[str, Array]:
    """Without `momenta`, the field's integral is unknown, and tracks have only directions."""
    fitted = fits["status"] == FITTED

    def or_nan(values: Array) -> Array:
        return np.where(fitted, values.T, np.nan).T

    bent = fitted & (fits["bent"] != 0) & momenta
    columns: dict[str, Array] = {}
    for prefix, end in (("", "first"), ("last_", "last")):
        helix = or_nan(fits[end])
        position = to_detector(helix[:, :3], medium.frame)
        per_pt = np.abs(helix[:, 6:] / medium.charge).clip(1 / HIGHEST_PT)
        momentum = to_detector(helix[:, 3:6] / per_pt, medium.frame)
        columns |= {prefix + axis: position[k] for k, axis in enumerate("xyz")}
        if not momenta or _has_field_free_part(medium):
            direction = momentum / np.sqrt((momentum**2).sum(axis=0))
            columns |= {f"{prefix}direction_{axis}": direction[k] for k, axis in enumerate("xyz")}
        momentum = np.where(bent, momentum, np.nan)
        columns |= {f"{prefix}p{axis}": momentum[k] for k, axis in enumerate("xyz")}
        covariance = fits[prefix + "covariance"].copy()
        covariance[~bent, 4, :] = covariance[~bent, :, 4] = covariance[~fitted] = np.nan
        columns[prefix + "covariance"] = covariance.reshape(-1, 25)
    charge = np.copysign(medium.charge, fits["first"][:, 6])
    return columns | {
        "charge": np.where(bent, charge, 0).astype(np.int8),
        "mass": np.full(len(fits), medium.mass),
        "chi2": or_nan(fits["chi2"]),
        "ndf": or_nan(fits["ndf"]),
        "status": fits["status"].astype(np.int8),
    }


def time_columns(fits: Array) -> dict[str, Array]:
    """Each track's own time after `t0`, and its inverse variance: 0 if it has none."""
    timed = fits["status"] == FITTED
    return {name: np.where(timed, fits[name], 0.0) for name in TIME_COLUMNS}


def track_hit_columns(fitted_hits: Array) -> dict[str, Array]:
    schema = TRACK_HITS | TRACK_HIT_EXTRAS
    return {name: fitted_hits[name].astype(t) for name, t in schema.items() if name != "hit_id"}


def _has_field_free_part(medium: Medium) -> bool:
    weak = (np.abs(medium.profile["scale"]) < NO_FIELD).any()
    return bool(medium.field == 0 or weak or len(medium.grid))


def helices_of_states(position: Array, momentum: Array, charge: Array, frame: Array) -> Array:
    """The fields of a `Helix` in the frame, a row each, from rows in the detector's coordinates."""
    position, momentum = to_detector(position, frame.T), to_detector(momentum, frame.T)
    with np.errstate(divide="ignore", invalid="ignore"):
        return np.vstack(
            [position, np.vstack([momentum, charge]) / np.hypot(*momentum[:2])]
        ).T.copy()


def to_detector(vectors: Array, frame: Array) -> Array:
    """Rows in the frame, as a row of x, one of y and one of z."""
    if np.trace(frame) == 3:  # a solenoid's
        return vectors.T.copy()
    # Not a matrix product, whose rounding may depend on the number of tracks in the batch.
    return (frame[:, :, None] * vectors.T[:, None]).sum(axis=0)
