"""REDVID's spiral: a straight line in (r, theta, z), fitted by the same filter as a helix.

Its five parameters are the start (r, theta, z), the polar angle of the line in the (r, z) plane,
and the twist: the azimuth gained in a unit of length in that plane.
"""

import math

import numpy as np

from hitweave.detectors.reduced import LINEAR, UNIFORM, Reduced
from hitweave.events.collection import Array, Collection
from hitweave.events.schema import DIVERGED, FITTED, TOO_FEW_HITS
from hitweave.events.spirals import COEFFS, SPIRAL_PARAMETERS
from hitweave.fitting.annealing import DAF_MEASUREMENT, MOST_ROUNDS, fit_weighted, reweigh, settled
from hitweave.fitting.kalman import TRACK_STATE
from hitweave.jit.kernel import Record, inline, inner, kernel
from hitweave.physics.angles import wrap
from hitweave.propagation.matrices import Vector, added, dot, scaled, set_row, store, vector

# A hit as its layer measures it. The layer knows its own place better than the smeared hit does.
SPOT = np.dtype(
    [
        ("is_disc", "i8"),
        ("place", "f8"),
        ("t", "f8"),  # the radius on a disc, and z on a cylinder
        ("theta", "f8"),
    ]
)
_FIT = np.dtype(
    [("state", "f8", 5), ("covariance", "f8", (5, 5)), ("chi2", "f8"), ("weight", "f8")]
)
_FITTED_HIT = np.dtype([(name, "f8") for name in ("weight", "residual", "residual_error")])
_FINEST = 1e-3  # the error of a hit that is not smeared
_TRUSTED = 25.0  # a hit with a larger chi-square from the start begins with no weight
_GRAZING = 1e-6


def hit_variances(reduced: Reduced) -> tuple[float, float, float]:
    """Of r, theta and z."""
    r, theta, z = (max(sigma, _FINEST) ** 2 for sigma in reduced.hit_smearing)
    return r, theta, z


def origin_variances(reduced: Reduced) -> tuple[float, float, float]:
    r, theta, z = (sigma**2 for sigma in reduced.origin_smearing)
    return r, theta, z if reduced.dimension == 3 else 0.0


def spots_of(hits: Collection, reduced: Reduced) -> Array:
    shells, spots = reduced.shells, np.empty(len(hits), SPOT)
    spots["is_disc"] = np.array([shell.is_disc for shell in shells])[hits["layer"]]
    spots["place"] = np.array([shell.place for shell in shells])[hits["layer"]]
    spots["t"] = np.where(spots["is_disc"], np.sqrt(hits["x"] ** 2 + hits["y"] ** 2), hits["z"])
    spots["theta"] = np.arctan2(hits["y"], hits["x"])
    return spots


@inline
def misses(
    spot: Record, t: float, theta: float, per_t: float, per_theta: float
) -> tuple[float, float, float]:
    """A hit less a prediction in t and theta, and the chi-square by these inverse variances.

    Smearing can make a small radius negative, which puts the hit on the far side of the axis.
    """
    along, round_ = spot.t - t, wrap(spot.theta - theta)
    chi2 = along**2 * per_t + round_**2 * per_theta
    if spot.is_disc and (spot.t + t) ** 2 * per_t < chi2:
        opposite = round_ - math.copysign(math.pi, round_)
        mirrored = (spot.t + t) ** 2 * per_t + opposite**2 * per_theta
        if mirrored < chi2:
            return -spot.t - t, opposite, mirrored
    return along, round_, chi2


def fit_spirals(
    starts: Array, spots: Array, offsets: Array, reduced: Reduced
) -> tuple[dict[str, Array], dict[str, Array]]:
    """The columns of tracks and of their hits. `starts` has rough parameters for each track."""
    is_line, is_uniform = reduced.track_type == LINEAR, reduced.track_type == UNIFORM
    in_space = reduced.dimension == 3
    free = np.array([is_uniform, is_line, False, in_space and not is_uniform, not is_line])
    size = max(max(abs(shell.place), shell.extent) for shell in reduced.shells)
    wide = np.array([size**2, 10.0, 0.0, 1.0, 100 / size**2])
    prior = np.where(free, wide, [*origin_variances(reduced), 0.0, 0.0])
    means = np.where(free | [False, False, False, True, True], starts, 0.0)
    fits, hits = _fit_all(starts, means, prior, spots, offsets, hit_variances(reduced))

    sound = (fits["weight"] > 1.5) & np.isfinite(fits["state"].sum(axis=1) + fits["chi2"])
    status = np.where(sound, FITTED, np.where(np.diff(offsets) < 2, TOO_FEW_HITS, DIVERGED))
    state = np.where(sound, fits["state"].T, np.nan)
    if is_line:
        state[1] %= math.tau
    tracks = {
        **dict(zip(SPIRAL_PARAMETERS, state, strict=True)),
        **dict(zip(COEFFS, _coefficients(state[3], state[4], reduced), strict=True)),
        "covariance": np.where(sound[:, None], fits["covariance"].reshape(-1, 25), np.nan),
        "chi2": np.where(sound, fits["chi2"], np.nan),
        "ndf": np.where(sound, (1 + in_space) * fits["weight"] - free.sum(), np.nan),
        "status": status.astype(np.int8),
    }
    of_sound = np.repeat(sound, np.diff(offsets))
    residuals = {k: np.where(of_sound, hits[k], np.nan) for k in ("residual", "residual_error")}
    return tracks, {"weight": np.where(of_sound, hits["weight"], 0.0), **residuals}


def _coefficients(polar: Array, twist: Array, reduced: Reduced) -> Array:
    """On REDVID's scale: a helix turns by 1 in a unit of t, and a line gains 1 in |z|, or in r."""
    coeffs = np.stack([np.sin(polar), twist, np.cos(polar) * (reduced.dimension == 3)])
    unit = coeffs[1 if reduced.track_type != LINEAR else 2 * (reduced.dimension == 3)]
    with np.errstate(divide="ignore", invalid="ignore"):
        return coeffs / np.abs(unit)


@kernel
def _fit_all(
    starts: Array,
    means: Array,
    prior: Array,
    spots: Array,
    offsets: Array,
    variances: tuple[float, float, float],
) -> tuple[Array, Array]:
    fits, hits, most = np.zeros(len(starts), _FIT), np.zeros(len(spots), _FITTED_HIT), 0
    for track in range(len(starts)):
        most = max(most, offsets[track + 1] - offsets[track])
    track_states, measurements, scratch = (
        np.zeros(most, TRACK_STATE),
        np.zeros(most, DAF_MEASUREMENT),
        np.zeros((5, 5)),
    )
    for i in range(most):  # nothing scatters, so every track_state has the same parameters
        track_states[i].n_rows = 2
        for k in range(5):
            track_states[i].transport[k, k] = 1.0
    for track in range(len(starts)):
        low, high = offsets[track], offsets[track + 1]
        own, own_measurements, fit = (
            track_states[: high - low],
            measurements[: high - low],
            fits[track],
        )
        state, mean = vector(starts[track]), vector(means[track])
        for round_ in range(MOST_ROUNDS):
            _linearise(state, mean, spots[low:high], variances, own, own_measurements, round_ == 0)
            fit.chi2 = fit_weighted(own, own_measurements, vector(prior), scratch)
            state = added(mean, vector(own[len(own) - 1].state), 1.0)
            if settled(own, own_measurements) or round_ == MOST_ROUNDS - 1:
                break
            reweigh(own, own_measurements, 1.0)
        store(fit.state, state)
        for i in range(5):
            store(fit.covariance[i], vector(own[len(own) - 1].covariance[i]))
        for i in range(len(own)):
            hit, track_state, measurement = hits[low + i], own[i], own_measurements[i]
            hit.weight = measurement.left
            hit.residual = (
                measurement.centre[0] - track_state.expected[0]
                if track_state.rows[0, 1]
                else np.nan
            )
            hit.residual_error = math.sqrt(
                measurement.variance[0] + track_state.expected_variance[0]
            )
            fit.weight += measurement.left
    return fits, hits


@inner
def _linearise(
    state: Vector,
    mean: Vector,
    spots: Array,
    variances: tuple[float, float, float],
    track_states: Array,
    measurements: Array,
    is_start: bool,
) -> None:
    """Each hit's rows, for theta and then t, and its values as the filter sees them from `mean`."""
    r, azimuth, z, polar, twist = state
    sin, cos, shift = math.sin(polar), math.cos(polar), added(state, mean, -1.0)
    for i in range(len(spots)):
        spot, track_state, measurement = spots[i], track_states[i], measurements[i]
        if spot.is_disc:
            facing, sliding, length = cos, sin, (spot.place - z) / cos
            longer = (0.0, 0.0, -1 / cos, length * sin / cos, 0.0)
            t, row = r + length * sin, (1.0, 0.0, 0.0, length * cos, 0.0)
        else:
            facing, sliding, length = sin, cos, (spot.place - r) / sin
            longer = (-1 / sin, 0.0, 0.0, -length * cos / sin, 0.0)
            t, row = z + length * cos, (0.0, 0.0, 1.0, -length * sin, 0.0)
        var_theta, var_t = variances[1], variances[0] if spot.is_disc else variances[2]
        measurement.variance[0], measurement.variance[1] = var_theta, var_t
        if length > 0 and abs(facing) > _GRAZING:
            along, round_, chi2 = misses(
                spot, t, azimuth + twist * length, 1 / var_t, 1 / var_theta
            )
            rows = added((0.0, 1.0, 0.0, 0.0, length), longer, twist), added(row, longer, sliding)
        else:  # the track never meets this layer, so the hit is an outlier that says nothing
            along, round_, chi2 = 1e3 * math.sqrt(var_t), 0.0, np.inf
            rows = scaled(mean, 0.0), scaled(mean, 0.0)
        set_row(track_state.rows, 0, rows[0])
        set_row(track_state.rows, 1, rows[1])
        measurement.centre[0] = round_ + dot(rows[0], shift)
        measurement.centre[1] = along + dot(rows[1], shift)
        if is_start:
            measurement.left = 1.0 if chi2 < _TRUSTED else 0.0
