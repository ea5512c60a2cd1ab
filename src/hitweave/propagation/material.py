"""Multiple scattering and energy loss on a step: its process noise, and the slower track."""

import math
from typing import NamedTuple

from hitweave.jit.kernel import Record, inline, inner
from hitweave.physics.helix import Helix, momentum
from hitweave.physics.material import (
    energy_loss,
    highland_factor,
    inside,
    landau_width,
    radial_thickness,
    scattering_variance,
)
from hitweave.physics.vectors import Vector, moved, radius
from hitweave.propagation.matrices import row_of, scaled, set_row
from hitweave.propagation.medium import Medium
from hitweave.propagation.parameters import position_of
from hitweave.propagation.sheets import (
    GRAZING,
    GROUP,
    candidates,
    chord_through,
    closest_to_axis,
    lowest_bit,
)

_LOSS_CUT = 0.001  # GeV: harder collisions are rare tails, and not part of the mean
_LOSS_MEMORY = 600.0  # mm of gas over which a wrong mass has the same effect on the loss
_LARGEST_STRAGGLING = 0.1  # the relative variance of the momentum from one step
_WELL_INSIDE = 0.95  # of the radius of its ends: a chord that dips less may be that of a curve


class Material(NamedTuple):
    """Sums over what a step crosses, each times the square of the particle's charge."""

    thickness: float  # radiation lengths, with Highland's logarithm
    lever: float  # the thickness times the transverse path from it to the step's end
    lever2: float  # likewise, with the square of that path
    electrons: float
    loss: float  # GeV
    loss2: float  # the sum of the squares of independent losses


@inline
def may_cross(
    start: Vector, end: Vector, margin: float, skipped: tuple[int, int], medium: Medium
) -> bool:
    """Whether a sheet, other than the `skipped` layers, may be within `margin` of a chord."""
    for group in range(len(medium.surface_index) if len(medium.surfaces) else 0):
        if candidates(medium.surface_index[group], start, end, margin, skipped):
            return True
    return False


@inline
def cross_step(
    start: Helix,
    end: Helix,
    arc: float,
    sense: float,
    skipped: tuple[int, int],
    medium: Medium,
    step: Record,
) -> tuple[Helix, float]:
    """Put the material of a short step into its `TRANSPORT`. Gives its end, and its arc in gas."""
    path, p = abs(arc) * math.sqrt(1 + end.tan_lambda**2), medium.charge * momentum(start)
    here, there = position_of(start, medium.frame), position_of(end, medium.frame)
    total, in_gas = Material(0.0, 0.0, 0.0, 0.0, 0.0, 0.0), 0.0
    for i in range(len(medium.gas)):
        gas = medium.gas[i]
        part = 0.5 * inside(gas, radius(here), here[2]) + 0.5 * inside(gas, radius(there), there[2])
        in_gas, total = part * abs(arc), _gas(gas, part * path, path, arc, p, medium)
    for group in range(len(medium.surface_index) if len(medium.surfaces) else 0):
        mask = candidates(medium.surface_index[group], here, there, 0.0, skipped)
        if mask:
            total = _with_sheets(total, group, mask, (here, there), path, arc, p, medium)
    if total.thickness == 0 and total.electrons == 0:
        return end, in_gas
    return _apply(end, arc * sense, total, medium, step), in_gas


@inline
def cross_layer(
    helix: Helix, layer: Record, cosine: float, onward: float, medium: Medium, step: Record
) -> Helix:
    """Add a layer's scattering to `step`, and take its energy loss, or undo it if `onward` < 0."""
    crossed = _sheet(layer, 1 / max(cosine, GRAZING), 0.0, medium.charge * momentum(helix), medium)
    return _apply(helix, onward, crossed, medium, step)


@inline
def _gas(gas: Record, within: float, path: float, arc: float, p: float, medium: Medium) -> Material:
    charge2 = medium.charge**2
    logarithm = highland_factor(p, medium.mass, charge2 * radial_thickness(gas))
    thickness = charge2 * within * gas.radiation_lengths * logarithm
    electrons = charge2 * within * gas.electrons
    loss = energy_loss(p, medium.mass, electrons, gas.excitation, _LOSS_CUT)
    lever, lever2 = thickness * arc * 0.5, thickness * arc * arc * (1 / 3)
    return Material(thickness, lever, lever2, electrons, loss, loss**2 * _LOSS_MEMORY / (path + 1))


@inline
def _sheet(sheet: Record, slant: float, arc_left: float, p: float, medium: Medium) -> Material:
    factor = slant * medium.charge**2
    thickness, electrons = factor * sheet.radiation_lengths, factor * sheet.electrons
    thickness *= highland_factor(p, medium.mass, thickness)
    loss = energy_loss(p, medium.mass, electrons, sheet.excitation, _LOSS_CUT)
    lever = thickness * arc_left
    return Material(thickness, lever, lever * arc_left, electrons, loss, loss * loss)


@inner
def _with_sheets(
    total: Material,
    group: int,
    mask: int,
    chord: tuple[Vector, Vector],
    path: float,
    arc: float,
    p: float,
    medium: Medium,
) -> Material:
    """A chord that passes the z axis is taken in two parts, as it may cross a cylinder twice."""
    start, end = chord
    split = closest_to_axis(start, end)
    middle = moved(start, moved(end, start, -1.0), split)
    if radius(middle) > _WELL_INSIDE * min(radius(start), radius(end)):
        split, middle = 0.0, start
    while mask:
        sheet = medium.surfaces[group * GROUP + lowest_bit(mask)]
        mask &= mask - 1
        for part in range(0 if split else 1, 2):
            a, b, low, high = (middle, end, split, 1.0) if part else (start, middle, 0.0, split)
            fraction, slant = chord_through(sheet, a, b, (high - low) * path)
            if fraction >= 0:
                more = _sheet(sheet, slant, (1 - low - fraction * (high - low)) * arc, p, medium)
                total = Material(
                    total.thickness + more.thickness,
                    total.lever + more.lever,
                    total.lever2 + more.lever2,
                    total.electrons + more.electrons,
                    total.loss + more.loss,
                    total.loss2 + more.loss2,
                )
    return total


@inline
def _apply(helix: Helix, onward: float, crossed: Material, medium: Medium, step: Record) -> Helix:
    p, mass, noise = medium.charge * momentum(helix), medium.mass, step.noise
    q, coupling, q_variance = helix.q_over_pt, 0.0, 0.0
    secant2 = 1 + helix.tan_lambda**2
    azimuth = scattering_variance(p, mass, medium.scattering) * secant2
    dip = azimuth * secant2
    if medium.field:
        energy = math.sqrt(p * p + mass * mass)
        loss = min(crossed.loss, medium.largest_loss * (energy - mass))
        ratio, derivative = _slowed(p, energy, mass, math.copysign(loss, onward))
        q *= ratio
        set_row(step.transport, 4, scaled(row_of(step.transport, 4), derivative))
        if noise[4, 4]:  # that of earlier material
            for k in range(5):
                noise[4, k] *= derivative
                noise[k, 4] *= derivative
        straggling = 0.5 * landau_width(p, mass, crossed.electrons) * _LOSS_CUT
        straggling += medium.loss_sigma**2 * crossed.loss2
        # Scattering keeps p, so a change of dip changes pT.
        coupling = q * helix.tan_lambda / secant2
        q_variance = min(straggling * (energy / (p * p)) ** 2, _LARGEST_STRAGGLING) * q * q
    noise[0, 0] += azimuth * crossed.lever2
    noise[1, 1] += dip * crossed.lever2
    noise[2, 2] += azimuth * crossed.thickness
    noise[3, 3] += dip * crossed.thickness
    noise[4, 4] += dip * crossed.thickness * coupling**2 + q_variance
    noise[0, 2] = noise[2, 0] = noise[0, 2] + azimuth * crossed.lever
    noise[1, 3] = noise[3, 1] = noise[1, 3] + dip * crossed.lever
    noise[1, 4] = noise[4, 1] = noise[1, 4] + dip * crossed.lever * coupling
    noise[3, 4] = noise[4, 3] = noise[3, 4] + dip * crossed.thickness * coupling
    return Helix(helix.x, helix.y, helix.z, helix.cos_phi, helix.sin_phi, helix.tan_lambda, q)


@inline
def _slowed(p: float, energy: float, mass: float, loss: float) -> tuple[float, float]:
    """The new q/pT over the old, and the derivative of the one by the other. NaN if it stops.

    The rate of loss goes as 1/beta**2, so it grows by a fraction on the way through the material.
    """
    per_energy = 1 / energy
    growth = 2 * loss * per_energy * (mass / p) ** 2
    loss *= 1 + 0.5 * growth
    ratio = p / math.sqrt(p * p - loss * (2 * energy - loss))
    return ratio, ratio**3 * (1 - loss * per_energy) * (1 + growth)
