"""The Kalman filter along a chamber's track, with evenly spread material, and each hit's gain.

A gain is the logarithm of a likelihood ratio: the hit as the track's next one, against chance.
"""

import math

import numpy as np

from hitweave.events.collection import Array
from hitweave.finding.weave.wire_seeds.chamber import Chamber, gap_odds, in_one_layer
from hitweave.finding.weave.wire_seeds.triplets import Q_SIGMA
from hitweave.fitting.kalman import update
from hitweave.fitting.measurements import gap_to_wire
from hitweave.fitting.paths import STEP, keep_helix
from hitweave.jit.kernel import Record, inline, inner
from hitweave.physics.helix import Helix, advance, arc_to_point, curvature, shifted
from hitweave.physics.material import scattering_variance
from hitweave.physics.units import BENDING, PION_MASS
from hitweave.physics.vectors import cross, norm, vector
from hitweave.propagation.helical import helix_jacobian
from hitweave.propagation.matrices import (
    Vector,
    added,
    dot,
    predict,
    set_diagonal,
    times,
    transported,
)

# A `side` of 0 marks an outlier: the track crosses the cell, but misses the drift circle.
WIRE_STEP = np.dtype(
    [
        *[(name, STEP[name]) for name in ("hit", "side", "arc", "gain", "helix")],
        ("gap", "f8"),
        ("distance", "f8"),  # signed, from the wire to the track as the hits before it predict it
        ("variance", "f8"),  # of that distance
    ],
    align=True,
)
WORST_CHI2 = 16.0
YOUNG = 24  # hits, up to which a track is linearised about one helix
_FULL_WEIGHT_CHI2 = 4.0  # beyond it the residuals have exponential tails
_LOSS_PER_ANGLE = 1.5  # the relative error of the momentum from energy loss, per radian scattered
_WIDE_GAP, _WALL = 6.0, 0.005  # cells, and the radiation lengths that such a gap may hide
_DIP_VARIANCE = 2.0  # of tan(lambda), before a hit has measured it
_ALONG_LAYER = 0.6  # cells from one wire to the next
_RUN = 0.3  # the chance that the next wire of a layer fires with a noise hit
# Crosstalk also copies the drift time: to within this many cells, and then a hit gains no more.
_COPIED, _MOST_IF_COPIED = 0.07, 0.0
_SOURCE_WIDTH = 1.0  # mm
_SLOWEST = 0.4  # beta: a slower pion stops, so the track is more likely an electron's


@inline
def across(helix: Helix, wire: Record) -> float:
    """The path across a wire for each mm of path across the field."""
    return max(norm(cross((helix.cos_phi, helix.sin_phi, helix.tan_lambda), vector(wire.u))), 0.05)


@inner
def carry(
    helix: Helix, errors: Array, arc: float, gap: float, chamber: Chamber, work: Record, out: Array
) -> Helix:
    """Move a state by `arc`, towards a hit after a `gap`. `work` gets the Jacobian."""
    secant2, q = 1 + helix.tan_lambda**2, helix.q_over_pt
    secant = math.sqrt(secant2)
    momentum = secant / math.sqrt(q * q + errors[4, 4] + 1e-6) if chamber.field else 1.0
    material = abs(arc) * secant * chamber.radiation_lengths
    material += _WALL * min(max(gap / (_WIDE_GAP * chamber.cell) - 1, 0.0), 1.0)
    angle2 = scattering_variance(momentum, min(PION_MASS, momentum / _SLOWEST), material)
    turn2, dip2, noise = angle2 * secant2, angle2 * secant2 * secant2, work.noise
    noise[0, 0], noise[2, 0], noise[2, 2] = turn2 * arc * arc / 3, turn2 * arc / 2, turn2
    noise[1, 1], noise[3, 1], noise[3, 3] = dip2 * arc * arc / 3, dip2 * arc / 2, dip2
    noise[4, 4] = angle2 * q * q * (_LOSS_PER_ANGLE**2 + secant2 - 1)
    helix_jacobian(helix, arc, chamber.field, work.transport)
    predict(errors, work.transport, noise, out)
    return advance(helix, arc, chamber.field)


@inline
def passing(helix: Helix, wire: Record, field: float) -> tuple[float, float, Vector]:
    """The path to a nearby wire, how far to its left the track passes, and the derivatives."""
    rest, distance, per_u, per_z = gap_to_wire(helix, wire)
    sagitta = 0.5 * rest * rest * per_u
    row = per_u, per_z, rest * per_u, rest * per_z, -BENDING * field * sagitta
    return rest, distance + curvature(helix, field) * sagitta, row


@inline
def fit_odds(residual: float, variance: float) -> tuple[float, float]:
    """The log density of a residual, halved for the two sides; and the variance that it adds."""
    chi2, extra = residual * residual / variance, 0.0
    if chi2 > _FULL_WEIGHT_CHI2:
        excess = math.sqrt(chi2 / _FULL_WEIGHT_CHI2)
        chi2, extra = _FULL_WEIGHT_CHI2 * (2 * excess - 1), variance * (excess - 1)
    return -0.5 * (chi2 + math.log(8 * math.pi * variance)), extra


@inline
def _is_run(wire: Record, before: Record, gap: float, chamber: Chamber) -> bool:
    """Whether the track goes along a layer to this wire, and not between the two."""
    return in_one_layer(wire, before, chamber) and gap > _ALONG_LAYER * chamber.cell


@inline
def place_odds(wire: Record, before: Record, gap: float, chamber: Chamber) -> float:
    """The part of a gain that is due to where the wire is. Noise comes in runs along a layer."""
    chance = wire.chance
    if _is_run(wire, before, gap, chamber):
        chance = max(chance, math.log(_RUN / max(gap, chamber.cell) ** 2) - wire.odds)
    return gap_odds(chamber, gap)[0] - chance


@inline
def outlier_odds(wire: Record, distance: float, hiding: float, chamber: Chamber) -> float:
    """Like `fit_odds`. Another track's hit hides this one's if its drift is shorter.

    Tracks not yet found hide a share of `hiding` times the square of the hits for each cell.
    """
    share = chamber.outliers
    if wire.radius < abs(distance):
        crowding = math.exp(wire.chance + wire.odds) * chamber.cell**2
        share = 1.0 if wire.owner >= 0 else min(share + hiding * crowding**2, 1.0)
    return math.log(share / chamber.cell)


@inner
def is_from_source(helix: Helix, errors: Array, chamber: Chamber, work: Record, out: Array) -> bool:
    """Whether the track passes through the source, within half a turn of this state."""
    x, y, z = chamber.source
    arc = arc_to_point(helix, x, y, chamber.field)
    helix = carry(helix, errors, arc, abs(arc), chamber, work, out)
    across2 = ((helix.x - x) ** 2 + (helix.y - y) ** 2) / (out[0, 0] + _SOURCE_WIDTH**2)
    along2 = (helix.z - z) ** 2 / (out[1, 1] + chamber.source_length**2)
    return math.isfinite(chamber.source_length) and across2 + along2 < WORST_CHI2


@inner
def refilter(
    helix: Helix,
    steps: Array,
    wires: Array,
    spread: float,
    chamber: Chamber,
    work: Record,
    errors: Array,
) -> tuple[Helix, float]:
    """Filter these hits afresh, from a `helix` near the first whose place is known to `spread`.

    Fills in the steps and `errors`. Gives the state at the last hit, and the sum of the gains.
    """
    dip, bent = _DIP_VARIANCE + helix.tan_lambda**2, chamber.field != 0
    q_variance = bent * (Q_SIGMA**2 + helix.q_over_pt**2)
    set_diagonal(errors, (spread * spread, spread * spread, 1.0, dip, q_variance))
    change, score, so_far = (0.0, 0.0, 0.0, 0.0, -helix.q_over_pt), 0.0, 0.0
    for i in range(len(steps)):
        step, wire = steps[i], wires[steps[i].hit]
        arc = step.gap / across(helix, wire) if i else 0.0
        arc += gap_to_wire(advance(helix, arc, chamber.field), wire)[0]
        helix = carry(helix, errors, arc, step.gap, chamber, work, errors)
        change, so_far = transported(work.transport, change), so_far + arc
        rest, distance, row = passing(helix, wire, chamber.field)
        step.distance, step.variance = distance + dot(row, change), dot(times(errors, row), row)
        if step.side:
            residual = step.side * wire.radius - step.distance
            gain, extra = fit_odds(residual, step.variance + wire.variance)
            change = added(change, update(errors, row, wire.variance + extra)[0], residual)
        else:
            gain = outlier_odds(wire, step.distance, 0.0, chamber)
        before = wires[steps[max(i - 1, 0)].hit]
        step.gain = gain + place_odds(wire, before, step.gap, chamber) if i else wire.odds
        is_copy = abs(wire.radius - before.radius) < _COPIED * chamber.cell
        if i and is_copy and _is_run(wire, before, step.gap, chamber):
            step.gain = min(step.gain, _MOST_IF_COPIED + wire.odds)
        score, step.arc = score + step.gain, so_far + rest
        if i >= min(YOUNG, len(steps) - 1):
            helix, change = shifted(helix, *change), (0.0, 0.0, 0.0, 0.0, 0.0)
        keep_helix(step.helix, advance(helix, rest, chamber.field))
    return helix, score
