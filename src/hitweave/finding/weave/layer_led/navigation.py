"""From one layer to the next: which comes first, and the track state there."""

import math

from hitweave.detectors.layers import BARREL, DISC, PLANE, axes_at, height_and_t, s_of
from hitweave.events.collection import Array
from hitweave.jit.kernel import Record, inline
from hitweave.physics.helix import Helix, advance, curvature, shifted
from hitweave.propagation.helical import arc_to_radius, helix_jacobian, mean_field
from hitweave.propagation.matrices import predict
from hitweave.propagation.medium import Medium
from hitweave.propagation.propagator import propagate

NOWHERE = math.inf
_MOST_TURN = 2.5  # radians between two layers
_LOSS = 0.0034  # GeV cm2/g, over Z/A: the mean loss of a fast particle


@inline
def arc_to_layer(helix: Helix, layer: Record, field: float) -> float:
    """The transverse path to the middle of a layer, if that lies ahead."""
    bend, arc = curvature(helix, field), 0.0
    if layer.kind == BARREL:
        arc = arc_to_radius(helix, layer.radius, bend)
    elif layer.kind == DISC:
        arc = (layer.centre[2] - helix.z) / helix.tan_lambda
    else:
        normal, at = layer.normal, helix
        for _ in range(3):
            facing = normal[0] * at.cos_phi + normal[1] * at.sin_phi + normal[2] * at.tan_lambda
            arc -= height_and_t(layer, at.x, at.y, at.z)[0] / facing
            at = advance(helix, arc, field)
        if abs(height_and_t(layer, at.x, at.y, at.z)[0]) > 0.01 * abs(arc):
            return NOWHERE
    return arc if arc > 0 and abs(bend) * arc < _MOST_TURN else NOWHERE


@inline
def next_layer(helix: Helix, choices: Array, layers: Array, field: float) -> tuple[int, float]:
    """The first of these layers that a track meets or only just misses, or -1; and the path."""
    nearest, shortest = -1, NOWHERE
    for k in range(len(choices)):
        if choices[k] < 0:
            break
        layer = layers[choices[k]]
        arc = arc_to_layer(helix, layer, field)
        if arc < shortest:
            margin = 0.03 * arc + layer.half_depth
            if layer.kind == BARREL:  # only z counts, and it needs no sine
                at = shifted(helix, 0.0, arc * helix.tan_lambda, 0.0, 0.0, 0.0)
                within = inset(layer, at) > -margin * (1 + abs(helix.tan_lambda))
            else:
                within = inset(layer, advance(helix, arc, field)) > -margin
            if within:
                nearest, shortest = choices[k], arc
    return nearest, shortest


@inline
def inset(layer: Record, at: Helix) -> float:
    """How far within a layer's edges a point lies."""
    t = height_and_t(layer, at.x, at.y, at.z)[1]
    within = min(t - layer.t_low, layer.t_high - t)
    if layer.kind == PLANE:
        s = s_of(layer, at.x, at.y, at.z)
        return min(within, s - layer.s_low, layer.s_high - s)
    return within


@inline
def field_at(helix: Helix, medium: Medium) -> float:
    """The field that is good enough to choose a layer, and to bend a track within one."""
    return medium.field if medium.frame[2, 2] == 1 else mean_field(helix, 1.0, medium)[0]


@inline
def propagate_to_layer(
    helix: Helix, arc: float, layer: Record, medium: Medium, covariance: Array, steps: Array
) -> tuple[Helix, float]:
    """Propagate a track state to a layer that is about `arc` ahead. Gives it, and the true path."""
    step = steps[0]
    if len(medium.profile) == 0:
        helix_jacobian(helix, arc, medium.field, step.transport)
        at = advance(helix, arc, medium.field)
    else:
        at = propagate(helix, arc, 1.0, medium, step, steps[1])[0]
        normal = axes_at(layer, at.x, at.y)[2]
        facing = normal[0] * at.cos_phi + normal[1] * at.sin_phi + normal[2] * at.tan_lambda
        rest = -height_and_t(layer, at.x, at.y, at.z)[0] / facing
        rest = min(max(rest, -0.3 * abs(arc)), 0.3 * abs(arc))
        at, arc = advance(at, rest, field_at(at, medium)), arc + rest
    predict(covariance, step.transport, step.noise, covariance)
    return at, arc


@inline
def scatter(helix: Helix, variance: float, loss: float, medium: Medium, covariance: Array) -> Helix:
    """Pass a layer that adds `variance` to each angle, and holds `loss` g/cm2 times Z/A."""
    dip, q = helix.tan_lambda, helix.q_over_pt
    secant2 = 1 + dip * dip
    covariance[2, 2] += variance * secant2
    covariance[3, 3] += variance * secant2**2
    if not medium.field:
        return helix
    per_p2 = q * q / secant2
    per_beta2 = 1 + medium.mass**2 * per_p2
    share = max(min(_LOSS * loss * per_beta2 * math.sqrt(per_p2 * per_beta2), 0.1), -0.1)
    # Scattering keeps p, so a change of dip changes pT.
    covariance[3, 4] += variance * secant2 * q * dip
    covariance[4, 3] = covariance[3, 4]
    covariance[4, 4] += q * q * (variance * dip * dip + (medium.loss_sigma * share) ** 2)
    return Helix(helix.x, helix.y, helix.z, helix.cos_phi, helix.sin_phi, dip, q * (1 + share))
