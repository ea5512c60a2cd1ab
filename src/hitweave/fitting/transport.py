"""Carry a helix through the medium, with the transport and noise matrices of that leg."""

import math

from hitweave.events.collection import Array
from hitweave.fitting.kalman import ZERO, predict, set_diagonal, set_row, transported
from hitweave.fitting.medium import Medium
from hitweave.kernel import Record, inline
from hitweave.physics.field import NO_FIELD, strength_between, variation_between
from hitweave.physics.helix import Helix, advance, arc_terms, curvature, momentum, steepened
from hitweave.physics.material import (
    crossing,
    energy_loss,
    highland_factor,
    inside,
    landau_width,
    path_factor,
    scattering_variance,
)
from hitweave.physics.units import BENDING, LIGHT_SPEED

# Material is looked for along chords, so long legs are cut into pieces.
_LONGEST_TURN, _LONGEST_ARC, _MOST_PIECES = 0.35, 130.0, 64
_LARGEST_VARIATION = 0.03  # of the field on one piece, as a share of the nominal one
_LOSS_CUT = 0.001  # GeV: harder collisions are rare tails, and not part of the mean
_CHAMBER_LENGTHS = 0.0036  # radiation lengths of a whole chamber, for Highland's logarithm
_LOSS_MEMORY = 600.0  # mm of gas over which a wrong mass has the same effect on the loss


@inline
def slowness(helix: Helix, mass: float) -> float:
    """Nanoseconds per mm of transverse path."""
    return math.sqrt(1 + helix.tan_lambda**2 + (mass * helix.q_over_pt) ** 2) * (1 / LIGHT_SPEED)


@inline
def arrival_time(helix: Helix, mass: float) -> float:
    """When a track is expected at its first hit: its own speed near the origin, then a parent's."""
    distance = math.sqrt(helix.x**2 + helix.y**2 + helix.z**2)
    own = min(distance, 250.0)
    return (own * math.hypot(1, mass / momentum(helix)) + distance - own) / LIGHT_SPEED


@inline
def travel(
    helix: Helix,
    arc: float,
    sense: float,
    medium: Medium,
    leg: Record,
    spare: Record,
) -> tuple[Helix, float]:
    """Go `arc` mm of transverse path; gives the end of the leg and how much of it lay in gas.

    `sense` is -1 if the helix points against the particle's flight. `leg` gets the matrices.
    """
    turn, in_matter = abs(curvature(helix, medium.field) * arc), _meets_matter(helix, arc, medium)
    need = max(turn * (1 / _LONGEST_TURN), abs(arc) * (1 / _LONGEST_ARC)) if in_matter else turn
    if len(medium.profile):
        need = max(need, _variation(helix, arc, turn, medium) * (1 / _LARGEST_VARIATION))
    pieces, in_gas = 1, 0.0
    if not need < 1:
        pieces = 1 + int(need) if need < _MOST_PIECES else _MOST_PIECES
        arc /= pieces
    for piece in range(pieces):
        into = spare if piece else leg
        field, steeper = field_on_leg(helix, arc, medium)
        start = steepened(helix, 0.5 * steeper)
        helix = advance(start, arc, field)
        jacobian(start, arc, field, into.transport)
        set_diagonal(into.noise, ZERO)
        if in_matter:
            helix, more = _through_piece(start, helix, arc, sense, medium, into.noise)
            in_gas += more
        helix = steepened(helix, 0.5 * steeper)
        if piece:
            _append(leg, spare)
    return helix, in_gas


@inline
def _meets_matter(helix: Helix, arc: float, medium: Medium) -> bool:
    """Between layers there is mostly a vacuum."""
    if len(medium.gas) or not len(medium.layers):
        return True
    if not len(medium.surfaces):
        return False
    here = _radius_and_z(helix, medium.frame)[0]
    there = _radius_and_z(advance(helix, arc, medium.field), medium.frame)[0]
    return min(here, there) <= medium.open_radii[0] or max(here, there) >= medium.open_radii[1]


@inline
def _variation(helix: Helix, arc: float, turn: float, medium: Medium) -> float:
    """Of the field on a leg, as a share of the nominal one."""
    radius, z = _radius_and_z(helix, medium.frame)
    z_to = z + arc * _climb(helix, medium.frame)
    variation = variation_between(medium.profile, z, z_to)
    if medium.frame[2, 2] == 1:  # the track turns in a solenoid's radial field
        variation += radius * turn * abs(strength_between(medium.profile, z, z_to)[1])
    return variation


@inline
def _append(leg: Record, piece: Record) -> None:
    predict(leg.noise, piece.transport, piece.noise, leg.noise)
    transport = leg.transport
    for j in range(5):
        below = transport[0, j], transport[1, j], transport[2, j], 1.0 * (j == 3), 1.0 * (j == 4)
        moved = transported(piece.transport, below)
        transport[0, j], transport[1, j], transport[2, j] = moved[0], moved[1], moved[2]


@inline
def jacobian(helix: Helix, arc: float, field: float, transport: Array) -> None:
    bend, per_q = curvature(helix, field), -BENDING * field
    turn, dip = bend * arc, helix.tan_lambda
    sinc, versinc = arc_terms(turn)
    cos_turn, sin_turn = 1 - turn * turn * versinc, turn * sinc
    lag = turn * (1 / 6 - turn * turn * (1 / 120))  # (turn - sin turn) / turn**2
    set_row(transport, 0, (cos_turn, 0.0, arc * sinc, 0.0, arc * arc * versinc * per_q))
    along = -dip * arc
    set_row(
        transport, 1, (-dip * sin_turn, 1.0, along * turn * versinc, arc, along * arc * lag * per_q)
    )
    set_row(transport, 2, (-bend * sin_turn, 0.0, cos_turn, 0.0, arc * sinc * per_q))


@inline
def field_on_leg(helix: Helix, arc: float, medium: Medium) -> tuple[float, float]:
    """The uniform field that bends a track as the real one does on a leg, and its change of dip.

    Apply half of that change with `steepened` before the leg, and half after it. The two hold for
    a leg that turns by less than about a radian. They give its final direction; its end point is
    right as far as the strength is even along it, so `travel` cuts a leg where it is not.
    """
    if len(medium.profile) == 0:
        return medium.field, 0.0
    z = _radius_and_z(helix, medium.frame)[1]
    scale, change = strength_between(medium.profile, z, z + arc * _climb(helix, medium.frame))
    half_way = advance(helix, 0.5 * arc, medium.field * scale)
    if medium.frame[2, 2] < 1:
        z_to = z + arc * _climb(half_way, medium.frame)
        return medium.field * strength_between(medium.profile, z, z_to)[0], 0.0
    # A solenoid's radial field, along the track and to its left.
    x, y, _, c, s, dip, _ = half_way
    x, y = x - medium.profile[0].x, y - medium.profile[0].y
    along, across = -0.5 * change * (x * c + y * s), -0.5 * change * (y * c - x * s)
    rise = -curvature(helix, medium.field) * arc * across * (1 + dip * dip)
    steeper = rise * (1 + 1.5 * rise * dip / (1 + dip * dip))  # pT changes on the way
    return medium.field * (scale - dip * along), steeper


@inline
def feels_field(first: Helix, last: Helix, medium: Medium) -> bool:
    """Whether there is any field between two points of a track."""
    z_from, z_to = _radius_and_z(first, medium.frame)[1], _radius_and_z(last, medium.frame)[1]
    strength = abs(strength_between(medium.profile, z_from, z_to)[0])
    return (
        medium.field != 0 and strength + variation_between(medium.profile, z_from, z_to) >= NO_FIELD
    )


@inline
def _climb(helix: Helix, frame: Array) -> float:
    """The change of the detector's z per mm of transverse path."""
    return (
        helix.cos_phi * frame[0, 2] + helix.sin_phi * frame[1, 2] + helix.tan_lambda * frame[2, 2]
    )


@inline
def _radius_and_z(helix: Helix, frame: Array) -> tuple[float, float]:
    """Where a point of the field's frame is in the detector's."""
    z = helix.x * frame[0, 2] + helix.y * frame[1, 2] + helix.z * frame[2, 2]
    return math.sqrt(max(helix.x**2 + helix.y**2 + helix.z**2 - z * z, 0.0)), z


@inline
def _through_piece(
    start: Helix, end: Helix, arc: float, sense: float, medium: Medium, noise: Array
) -> tuple[Helix, float]:
    path, p, mass = abs(arc) * math.sqrt(1 + start.tan_lambda**2), momentum(start), medium.mass
    r_from, z_from = _radius_and_z(start, medium.frame)
    r_to, z_to = _radius_and_z(end, medium.frame)

    # The thickness, and its first two moments in the distance left to go.
    thickness = lever = lever2 = electrons = loss = doubt = in_gas = 0.0
    for i in range(len(medium.gas)):
        gas = medium.gas[i]
        share = 0.5 * inside(gas, r_from, z_from) + 0.5 * inside(gas, r_to, z_to)
        in_gas, electrons = share * abs(arc), share * path * gas.electrons
        thickness = (
            share * path * gas.radiation_lengths * highland_factor(p, mass, _CHAMBER_LENGTHS)
        )
        lever, lever2 = thickness * arc * 0.5, thickness * arc * arc * (1 / 3)
        loss = energy_loss(p, mass, electrons, gas.excitation, _LOSS_CUT)
        doubt = loss * loss * _LOSS_MEMORY / (path + 1.0)
    low, high = medium.open_radii
    for i in range(
        0 if low < min(r_from, r_to) and max(r_from, r_to) < high else len(medium.surfaces)
    ):
        surface = medium.surfaces[i]
        fraction = crossing(surface, r_from, z_from, r_to, z_to)
        if fraction >= 0:
            factor = path_factor(surface, (r_to - r_from) / path, (z_to - z_from) / path)
            sheet = factor * surface.radiation_lengths
            sheet *= highland_factor(p, mass, sheet)
            left = (1 - fraction) * arc
            thickness, lever, lever2 = (
                thickness + sheet,
                lever + sheet * left,
                lever2 + sheet * left**2,
            )
            lost = energy_loss(p, mass, factor * surface.electrons, surface.excitation, _LOSS_CUT)
            electrons, loss, doubt = (
                electrons + factor * surface.electrons,
                loss + lost,
                doubt + lost**2,
            )

    moments, losses = (thickness, lever, lever2), (electrons, loss, doubt)
    return _through_matter(end, arc * sense, moments, losses, medium, noise), in_gas


@inline
def cross_layer(
    helix: Helix, layer: Record, cosine: float, onward: float, medium: Medium, noise: Array
) -> Helix:
    """Add a layer's scattering to `noise`, and take its energy loss, or undo it if `onward` < 0."""
    factor = 1 / max(cosine, 0.05)
    sheet, electrons = factor * layer.radiation_lengths, factor * layer.electrons
    p, mass = momentum(helix), medium.mass
    loss = energy_loss(p, mass, electrons, layer.excitation, _LOSS_CUT)
    moments = (sheet * highland_factor(p, mass, sheet), 0.0, 0.0)
    return _through_matter(helix, onward, moments, (electrons, loss, loss * loss), medium, noise)


@inline
def _through_matter(
    start: Helix,
    onward: float,
    moments: tuple[float, float, float],
    losses: tuple[float, float, float],
    medium: Medium,
    noise: Array,
) -> Helix:
    (thickness, lever, lever2), (electrons, loss, doubt) = moments, losses
    p, mass, secant2 = momentum(start), medium.mass, 1 + start.tan_lambda**2
    # A track that has hits further on did not stop here, whatever its assumed mass says.
    energy = math.sqrt(p * p + mass * mass)
    loss = math.copysign(min(loss, 0.3 * (energy - mass)), onward)
    q = start.q_over_pt * p / math.sqrt(p * p - loss * (2 * energy - loss))
    straggling = 0.5 * landau_width(p, mass, electrons) * _LOSS_CUT + medium.loss_doubt**2 * doubt
    if medium.field == 0:
        q, straggling = start.q_over_pt, 0.0

    azimuth = scattering_variance(p, mass, medium.scattering) * secant2
    dip = azimuth * secant2
    # Scattering keeps p, so a change of dip changes pT.
    coupling = q * start.tan_lambda / secant2 if medium.field else 0.0
    q_variance = (
        dip * thickness * coupling**2 + min(straggling * (energy / (p * p)) ** 2, 0.1) * q * q
    )
    noise[0, 0] += azimuth * lever2
    noise[1, 1] += dip * lever2
    noise[2, 2] += azimuth * thickness
    noise[3, 3] += dip * thickness
    noise[4, 4] += q_variance
    noise[0, 2] = noise[2, 0] = noise[0, 2] + azimuth * lever
    noise[1, 3] = noise[3, 1] = noise[1, 3] + dip * lever
    noise[1, 4] = noise[4, 1] = noise[1, 4] + dip * lever * coupling
    noise[3, 4] = noise[4, 3] = noise[3, 4] + dip * thickness * coupling
    return Helix(start.x, start.y, start.z, start.cos_phi, start.sin_phi, start.tan_lambda, q)
