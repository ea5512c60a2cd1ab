"""Propagate a track state through the medium, with the Jacobian and the process noise.

Distances are transverse paths, or arcs: lengths across the z axis of the medium's frame.
`docs/propagation.md` has the equations.
"""

import math

from hitweave.jit.kernel import Record, inline, inner
from hitweave.physics.field import NO_FIELD, strength_between, variation_between
from hitweave.physics.helix import Helix, advance, arc_to_point, curvature, steepened
from hitweave.physics.vectors import moved, norm
from hitweave.propagation.helical import helix_jacobian, mean_field, variation_over
from hitweave.propagation.material import cross_step, may_cross
from hitweave.propagation.matrices import ZERO, append, set_diagonal
from hitweave.propagation.medium import Medium
from hitweave.propagation.parameters import position_of, to_frame
from hitweave.propagation.runge_kutta import field_in, longest_step, runge_kutta_step

NO_LAYERS = (-1, -1)
# Material is looked for along chords, so steps through it are short.
_LONGEST_TURN, _LONGEST_ARC, _LONGEST_ARC_WITH_GAS = 0.35, 400.0, 130.0  # radians, mm, mm
_MOST_HELICAL_STEPS, _MOST_INTEGRATED_STEPS = 64, 4000
_LARGEST_VARIATION = 0.03  # of a profile's field over one step, as a fraction of the nominal one
_SAME_CROSSING = 0.7  # radians: after such a turn, a track that meets a layer meets it anew
_ARRIVED = 1e-3  # mm
_FIELD_SAMPLES = 64


@inline
def propagate(
    helix: Helix, arc: float, sense: float, medium: Medium, total: Record, spare: Record
) -> tuple[Helix, float]:
    """Go `arc` mm, which may be negative. Gives the state there, and how much of the arc is in gas.

    `sense` is -1 if the helix points against the particle's flight. `total` gets the matrices of a
    `TRANSPORT`, and `spare` is scratch of the same type.
    """
    return propagate_between(helix, arc, sense, NO_LAYERS, medium, total, spare)


@inline
def propagate_between(
    helix: Helix,
    arc: float,
    sense: float,
    layers: tuple[int, int],
    medium: Medium,
    total: Record,
    spare: Record,
) -> tuple[Helix, float]:
    """`propagate` from a hit on one layer to a hit on another, without the material of these two.

    A hit may lie to either side of its layer's middle, so the caller adds that by `cross_layer`.
    """
    if medium.runge_kutta:
        return _integrate(helix, arc, sense, layers, medium, total, spare)
    turn = abs(curvature(helix, medium.field) * arc)
    in_matter = _meets_matter(helix, arc, turn, layers, medium)
    per_arc = 1 / _LONGEST_ARC_WITH_GAS if len(medium.gas) else 1 / _LONGEST_ARC
    need = max(turn * (1 / _LONGEST_TURN), abs(arc) * per_arc) if in_matter else turn
    if len(medium.profile):
        need = max(need, variation_over(helix, arc, turn, medium) * (1 / _LARGEST_VARIATION))
    n_steps, in_gas = 1, 0.0
    if not need < 1:
        n_steps = 1 + int(need) if need < _MOST_HELICAL_STEPS else _MOST_HELICAL_STEPS
        arc, turn = arc / n_steps, turn / n_steps
    for i in range(n_steps):
        step = spare if i else total
        field, steeper = mean_field(helix, arc, medium)
        start = steepened(helix, 0.5 * steeper)
        helix = advance(start, arc, field)
        helix_jacobian(start, arc, field, step.transport)
        set_diagonal(step.noise, ZERO)
        if in_matter:
            skipped = skipped_layers(layers, i * turn, (n_steps - 1 - i) * turn)
            helix, more = cross_step(start, helix, arc, sense, skipped, medium, step)
            in_gas += more
        helix = steepened(helix, 0.5 * steeper)
        if i:
            append(total, spare)
    return helix, in_gas


@inline
def _meets_matter(
    helix: Helix, arc: float, turn: float, layers: tuple[int, int], medium: Medium
) -> bool:
    """Between layers there is mostly a vacuum."""
    if len(medium.gas) or not len(medium.surfaces):
        return len(medium.gas) > 0
    if turn > _SAME_CROSSING:
        return True
    # The margin is the sagitta or, in a profile, the distance from a straight line.
    margin = turn * abs(arc) * (0.5 if len(medium.profile) else 0.125)
    start, end = helix, advance(helix, arc, medium.field)
    frame = medium.frame
    return may_cross(position_of(start, frame), position_of(end, frame), margin, layers, medium)


@inline
def skipped_layers(layers: tuple[int, int], turned: float, to_turn: float) -> tuple[int, int]:
    """Those of the first and the last layer that a step is still, or already, close to."""
    return (
        layers[0] if turned < _SAME_CROSSING else -1,
        layers[1] if to_turn < _SAME_CROSSING else -1,
    )


@inner
def _integrate(
    helix: Helix,
    arc: float,
    sense: float,
    layers: tuple[int, int],
    medium: Medium,
    total: Record,
    spare: Record,
) -> tuple[Helix, float]:
    """Steps have a length in space, so the arc is met only as far as the dip is steady."""
    trial, bend, in_gas, done = math.inf, abs(curvature(helix, medium.field)), 0.0, 0.0
    for i in range(_MOST_INTEGRATED_STEPS):
        secant = math.sqrt(1 + helix.tan_lambda**2)
        left = (arc - done) * secant
        length = math.copysign(min(trial, longest_step(medium), abs(left)), left)
        skipped = skipped_layers(layers, bend * abs(done), bend * abs(left - length) / secant)
        step = spare if i else total
        helix, length, trial, more = _integrated_step(helix, length, sense, skipped, medium, step)
        if i:
            append(total, spare)
        done += 0.5 * length * (1 / secant + 1 / math.sqrt(1 + helix.tan_lambda**2))
        in_gas += more
        if not abs(length) < abs(left):
            break
    return helix, in_gas


@inner
def _integrated_step(
    start: Helix,
    length: float,
    sense: float,
    skipped: tuple[int, int],
    medium: Medium,
    step: Record,
) -> tuple[Helix, float, float, float]:
    """Gives what `runge_kutta_step` does, and the arc in gas."""
    end, length, trial = runge_kutta_step(start, length, medium, step.transport)
    set_diagonal(step.noise, ZERO)
    arc = length / math.sqrt(1 + end.tan_lambda**2)
    end, in_gas = cross_step(start, end, arc, sense, skipped, medium, step)
    return end, length, trial, in_gas


@inner
def take_step(
    helix: Helix,
    length: float,
    skipped: tuple[int, int],
    medium: Medium,
    step: Record,
    spare: Record,
) -> tuple[Helix, float, float]:
    """Go up to `length` mm in space. Gives the state, how far it is, and the size to try next."""
    if medium.runge_kutta:
        helix, length, trial, _ = _integrated_step(helix, length, 1.0, skipped, medium, step)
        return helix, length, trial
    arc = length / math.sqrt(1 + helix.tan_lambda**2)
    return propagate_between(helix, arc, 1.0, skipped, medium, step, spare)[0], length, math.inf


@inline
def extend_to_point(
    helix: Helix, x: float, y: float, field: float, medium: Medium, total: Record, spare: Record
) -> tuple[Helix, float]:
    """Mend a propagation that ended beside (x, y). Gives the state, and the arc that was missing.

    Helical steps are left as they are, since a helix in the local `field` continues them exactly.
    """
    if medium.runge_kutta:
        return _integrate_to_point(helix, x, y, field, medium, total, spare)
    return helix, arc_to_point(helix, x, y, field)


@inner
def _integrate_to_point(
    helix: Helix, x: float, y: float, field: float, medium: Medium, total: Record, spare: Record
) -> tuple[Helix, float]:
    missing = 0.0
    for _ in range(_MOST_HELICAL_STEPS):
        rest = arc_to_point(helix, x, y, field)
        if not abs(rest) > _ARRIVED:
            return helix, missing + rest
        secant = math.sqrt(1 + helix.tan_lambda**2)
        helix, length, _ = runge_kutta_step(helix, rest * secant, medium, spare.transport)
        set_diagonal(spare.noise, ZERO)
        append(total, spare)
        missing += length / secant
    return helix, missing


@inline
def local_field(helix: Helix, medium: Medium) -> float:
    """The field along the frame's z in which a helix follows a track for a few mm."""
    if not medium.runge_kutta:
        return mean_field(helix, 0.0, medium)[0]
    return to_frame(field_in(medium, position_of(helix, medium.frame))[0], medium.frame)[2]


@inner
def feels_field(first: Helix, last: Helix, medium: Medium) -> bool:
    """Whether there is any field between two points of a track."""
    start, end = position_of(first, medium.frame), position_of(last, medium.frame)
    if len(medium.grid) == 0:
        strength = abs(strength_between(medium.profile, start[2], end[2])[0])
        strength += variation_between(medium.profile, start[2], end[2])
        return medium.field != 0 and strength >= NO_FIELD
    for i in range(_FIELD_SAMPLES + 1):
        point = moved(start, moved(end, start, -1.0), i / _FIELD_SAMPLES)
        if norm(field_in(medium, point)[0]) >= NO_FIELD * abs(medium.field):
            return True
    return False
