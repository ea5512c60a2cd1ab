"""One step of the search: carry a track state to a hit, weigh the hit, and take it.

A hit's gain is the logarithm of its likelihood on the track over its likelihood as a chance hit.
"""

import math
from typing import NamedTuple

import numpy as np

from hitweave.fitting.kalman import update
from hitweave.fitting.measurements import arc_to_hit, incidence, plane_row, wire_row
from hitweave.fitting.paths import helix_of, keep_helix
from hitweave.jit.kernel import Record, inline, inner
from hitweave.physics.helix import Helix, advance, momentum, shifted
from hitweave.physics.material import scattering_variance
from hitweave.physics.units import LIGHT_SPEED, PROTON_MASS
from hitweave.propagation.helical import helix_jacobian
from hitweave.propagation.material import cross_layer
from hitweave.propagation.matrices import ZERO, added, dot, predict, set_diagonal, times
from hitweave.propagation.medium import Medium
from hitweave.propagation.propagator import local_field

STATE = np.dtype(
    [
        ("helix", "f8", 7),
        ("arc", "f8"),
        ("covariance", "f8", (5, 5)),
        # Of the last hit that had a time. The variance is infinite before there is one.
        *[(name, "f8") for name in ("time", "time_variance", "time_arc")],
    ]
)
UNLIKELY = -20.0  # the gain of a hit that the track cannot have made
# A wire's is less than any real one, or the best of many chance hits would always gain.
_LOG_EFFICIENCY, _LOG_WIRE_EFFICIENCY = math.log(0.9), math.log(0.7)
_TAIL, _TAIL_VARIANCE = 0.05, 8.0  # the share of residuals in a second Gaussian, and its width
_LARGEST_CHI2 = 70.0
_OUTLYING = 6.0  # the chi2 beyond which a hit pulls on the track no harder
_UNSEEN_MATERIAL = 5e-6  # radiation lengths per mm between hits
_FIELD_VARIANCE = 0.03**2 / 1000  # per mm, of the relative error of a field taken as uniform
_GRAZING = 0.05  # the cosine of incidence below which a sensor gives no single hit
_HEAVY, _MISTIMED = 0.2, 0.003  # the shares of kaons and protons, and of hits with a wrong time
_LOG_ROOT_2PI = 0.5 * math.log(2 * math.pi)


class Weight(NamedTuple):
    gain: float
    side: int  # of a wire, the likelier one
    margin: float  # by which the other side's gain is lower


class Particle(NamedTuple):
    """What a step needs of the medium."""

    field: float
    mass: float


@inline
def particle_at(state: Record, medium: Medium) -> Particle:
    return Particle(local_field(helix_of(state.helix), medium), medium.mass)


@inline
def face(hit: Record, around: Record, helix: Helix) -> None:
    """Turn a point whose sensor is unknown towards the track, so that it is the same all round."""
    if around.isotropic:
        c, s, cosine = helix.cos_phi, helix.sin_phi, 1 / math.sqrt(1 + helix.tan_lambda**2)
        sine = helix.tan_lambda * cosine
        hit.u[0], hit.u[1], hit.u[2] = -s, c, 0.0
        hit.v[0], hit.v[1], hit.v[2] = -c * sine, -s * sine, cosine


@inner
def propagate_state(
    before: Record, arc: float, particle: Particle, after: Record, step: Record
) -> None:
    """Go `arc` further, through no known material. `step` is a scratch `TRANSPORT`."""
    helix, field = helix_of(before.helix), particle.field
    helix_jacobian(helix, arc, field, step.transport)
    secant2 = 1 + helix.tan_lambda**2
    path = abs(arc) * math.sqrt(secant2)
    angle = secant2 * scattering_variance(momentum(helix), particle.mass, _UNSEEN_MATERIAL * path)
    curving = _FIELD_VARIANCE * path * helix.q_over_pt**2 if field else 0.0
    spread = angle * arc * arc / 3
    set_diagonal(step.noise, (spread, spread * secant2, angle, angle * secant2, curving))
    step.noise[2, 0], step.noise[3, 1] = 0.5 * angle * arc, 0.5 * angle * arc * secant2
    predict(before.covariance, step.transport, step.noise, after.covariance)
    keep_helix(after.helix, advance(helix, arc, field))
    after.arc, after.time, after.time_arc = before.arc + arc, before.time, before.time_arc
    after.time_variance = before.time_variance


@inline
def scatter(state: Record, hit: Record, sense: float, medium: Medium, step: Record) -> None:
    """Cross a hit's material. `sense` is -1 against the particle's flight."""
    helix = helix_of(state.helix)
    set_diagonal(step.noise, ZERO)
    cosine = 1.0 if hit.on_wire else incidence(helix, hit)
    helix = cross_layer(helix, hit, cosine, sense, medium, step)
    for i in range(2, 5):
        for j in range(2, 5):
            state.covariance[i, j] += step.noise[i, j]
    keep_helix(state.helix, helix)


@inner
def weigh(state: Record, hit: Record, log_density: float, field: float) -> Weight:
    """The gain of a hit, from the state at its plane or its wire."""
    helix, covariance = helix_of(state.helix), state.covariance
    if hit.on_wire:
        distance, row = wire_row(helix, hit, field)
        variance = dot(times(covariance, row), row) + hit.sigma_u**2
        near = _log_likelihood((abs(distance) - hit.radius) ** 2 / variance, variance, 1)
        margin = 2 * abs(distance) * hit.radius / variance
        gain = near + (math.log1p(math.exp(-margin)) if margin < 5 else 0.0) - log_density
        gain += _LOG_WIRE_EFFICIENCY + _within_length(state, hit)
        return Weight(gain, 1 if distance > 0 else -1, margin)
    if incidence(helix, hit) < _GRAZING:
        return Weight(UNLIKELY, 0, 0.0)
    residual, row = plane_row(helix, hit, hit.u)
    spread = times(covariance, row)
    variance = dot(spread, row) + hit.sigma_u**2
    chi2 = residual**2 / variance
    if not chi2 < _LARGEST_CHI2:
        return Weight(UNLIKELY, 0, 0.0)
    along, row_v = plane_row(helix, hit, hit.v)
    shared = dot(spread, row_v)
    along -= shared / variance * residual
    variance_v = max(dot(times(covariance, row_v), row_v) - shared**2 / variance, 0.0)
    if hit.n_rows == 1:
        gain = _log_likelihood(chi2, variance, 1) + _log_within(along, variance_v, hit.z_high)
    else:
        variance_v += hit.sigma_v**2
        gain = _log_likelihood(chi2 + along**2 / variance_v, variance * variance_v, 2)
    return Weight(gain + _LOG_EFFICIENCY - log_density, 0, 0.0)


@inline
def _log_likelihood(chi2: float, determinant: float, n_rows: int) -> float:
    if not chi2 < _LARGEST_CHI2:
        return 2 * UNLIKELY
    tail = _TAIL / (_TAIL_VARIANCE if n_rows == 2 else math.sqrt(_TAIL_VARIANCE))
    shape = (1 - _TAIL) * math.exp(-0.5 * chi2) + tail * math.exp(-0.5 / _TAIL_VARIANCE * chi2)
    return math.log(shape / math.sqrt(determinant)) - n_rows * _LOG_ROOT_2PI


@inline
def _log_within(along: float, variance: float, half_length: float) -> float:
    """Of the probability that a track expected `along` a line from its middle does meet it."""
    sigma = math.sqrt(2 * variance + (0.01 * half_length) ** 2)
    if abs(along) + 2 * sigma < half_length:
        return 0.0
    inside = math.erf((half_length - along) / sigma) + math.erf((half_length + along) / sigma)
    return math.log(0.5 * inside + 1e-9)


@inline
def _within_length(state: Record, hit: Record) -> float:
    along = 0.0
    for k in range(3):
        along += (state.helix[k] - hit.origin[k]) * hit.u[k]
    across = state.covariance[0, 0] * (1 - hit.u[2] ** 2)
    return _log_within(along, across + state.covariance[1, 1] * hit.u[2] ** 2, hit.z_high)


@inner
def take(state: Record, hit: Record, side: int, field: float) -> None:
    """The Kalman update, in which an outlying hit counts less."""
    helix, change = helix_of(state.helix), ZERO
    for k in range(hit.n_rows):
        if hit.on_wire:
            distance, row = wire_row(helix, hit, field)
            residual = side * hit.radius - distance
        else:
            residual, row = plane_row(helix, hit, hit.v if k else hit.u)
        residual -= dot(row, change)
        variance = (hit.sigma_v if k else hit.sigma_u) ** 2
        predicted = dot(times(state.covariance, row), row)
        if residual**2 > _OUTLYING * (predicted + variance):
            # Either is at fault, so both grow.
            excess = residual**2 / (_OUTLYING * (predicted + variance))
            variance *= excess
            spread = times(state.covariance, row)
            for i in range(5):
                for j in range(5):
                    state.covariance[i, j] += (excess - 1) * spread[i] * spread[j] / predicted
        change = added(change, update(state.covariance, row, variance)[0], residual)
    keep_helix(state.helix, shifted(helix, *change))


@inline
def time_gain(state: Record, around: Record, mass: float) -> float:
    """What a hit's time adds to its gain. The track may fly either way, and be heavier."""
    variance = state.time_variance + around.time_variance
    if math.isinf(variance):
        return 0.0
    helix = helix_of(state.helix)
    light = abs(state.arc - state.time_arc) * math.sqrt(1 + helix.tan_lambda**2) / LIGHT_SPEED
    flight = light * math.sqrt(1 + (mass / momentum(helix)) ** 2)
    late = abs(around.time - state.time) - flight
    heavy = light * math.sqrt(1 + (PROTON_MASS / momentum(helix)) ** 2) - flight
    variance += (flight - light) ** 2
    density = (1 - _HEAVY) * _normal(late, variance) + _HEAVY * _normal(
        late - 0.6 * heavy, variance + 0.25 * heavy**2
    )
    return math.log(0.5 * density / around.time_density + _MISTIMED)


@inline
def _normal(x: float, variance: float) -> float:
    return math.exp(-0.5 * x * x / variance) / math.sqrt(2 * math.pi * variance)


@inline
def take_time(state: Record, around: Record) -> None:
    if math.isfinite(around.time_variance):
        state.time, state.time_variance, state.time_arc = (
            around.time,
            around.time_variance,
            state.arc,
        )


@inner
def go_to_hit(
    state: Record, guess: float, hit: Record, around: Record, particle: Particle, step: Record
) -> None:
    """Propagate in place to a hit that is about `guess` mm of transverse path away."""
    near = advance(helix_of(state.helix), guess, particle.field)
    face(hit, around, near)
    propagate_state(state, guess + arc_to_hit(near, hit, particle.field), particle, state, step)


@inner
def start_at(state: Record, helix: Helix, sigmas: tuple[float, ...], field: float) -> None:
    """With no field, q/pT only stands for the momentum that scattering is assumed to have."""
    u, z, phi, dip, q = sigmas
    set_diagonal(state.covariance, (u * u, z * z, phi * phi, dip * dip, q * q * (field != 0)))
    keep_helix(state.helix, helix)
    state.arc, state.time_variance = 0.0, np.inf
