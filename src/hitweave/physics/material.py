"""What matter does to a particle of unit charge (Review of Particle Physics, chapter 34)."""

import math

import numpy as np

from hitweave.jit.kernel import Record, inline, inner
from hitweave.physics.units import ELECTRON_MASS

CYLINDER, Z_PLANE = range(2)

# A thin sheet. A cylinder lies round z, with radius `position + slope * (z - low)` for z from `low`
# to `high`. A plane lies at z = `position`, for radii from `low` to `high`: a disc is one too.
SURFACE = np.dtype(
    [
        ("kind", "i8"),
        *[(name, "f8") for name in ("position", "slope", "low", "high")],
        ("radiation_lengths", "f8"),  # at normal incidence
        ("electrons", "f8"),  # mass thickness times Z/A, g/cm2
        ("excitation", "f8"),  # mean excitation energy, GeV
    ]
)
# A tube of gas; its material is per mm of path.
GAS = np.dtype(
    [
        *[(name, "f8") for name in ("r_inner", "r_outer", "z_low", "z_high")],
        *[(name, "f8") for name in ("radiation_lengths", "electrons", "excitation")],
    ]
)

_BETHE = 0.307075e-3  # GeV cm2/mol


@inline
def scattering_variance(momentum: float, mass: float, radiation_lengths: float) -> float:
    """Highland's variance of the projected angle, without the logarithm, so that steps add up."""
    return 0.0136**2 * radiation_lengths * (momentum**2 + mass**2) / momentum**4


@inline
def highland_factor(momentum: float, mass: float, radiation_lengths: float) -> float:
    """The logarithmic correction to `scattering_variance`, for a whole layer of this thickness."""
    per_beta2 = 1 + (mass / momentum) ** 2
    return (1 + 0.038 * math.log(max(radiation_lengths * per_beta2, 1e-5))) ** 2


@inline
def landau_width(momentum: float, mass: float, electrons: float) -> float:
    """The scale xi of the energy loss and of its fluctuations."""
    return 0.5 * _BETHE * electrons * (1 + (mass / momentum) ** 2)


@inner
def energy_loss(
    momentum: float, mass: float, electrons: float, excitation: float, cut: float
) -> float:
    """Bethe's mean loss in collisions that transfer less than `cut`, with no density effect."""
    beta_gamma2 = (momentum / mass) ** 2
    beta2 = beta_gamma2 / (1 + beta_gamma2)
    reach = 2 * ELECTRON_MASS * beta_gamma2
    ratio = ELECTRON_MASS / mass
    largest = reach / (1 + 2 * ratio * math.sqrt(1 + beta_gamma2) + ratio**2)
    upper = min(largest, cut)
    stopping = math.log(reach * upper / excitation**2) - beta2 * (1 + upper / largest)
    return landau_width(momentum, mass, electrons) * max(stopping, 1.0)


@inline
def crossing(surface: Record, r_from: float, z_from: float, r_to: float, z_to: float) -> float:
    """The fraction of a short step at which it passes through a surface, or -1."""
    if surface.kind == CYLINDER:
        before = r_from - surface.position - surface.slope * (z_from - surface.low)
        after = r_to - surface.position - surface.slope * (z_to - surface.low)
        along_from, along_to = z_from, z_to
    else:
        before, after = z_from - surface.position, z_to - surface.position
        along_from, along_to = r_from, r_to
    if (before < 0) == (after < 0):
        return -1.0
    fraction = before / (before - after)
    along = along_from + fraction * (along_to - along_from)
    return fraction if surface.low <= along <= surface.high else -1.0


@inline
def path_factor(surface: Record, radial: float, axial: float) -> float:
    """Path over thickness, for a unit direction with these components along r and z."""
    cosine = axial
    if surface.kind == CYLINDER:
        cosine = (radial - surface.slope * axial) / math.sqrt(1 + surface.slope**2)
    return 1 / max(abs(cosine), 0.05)  # a curved sheet is never grazed for long


@inline
def radial_thickness(gas: Record) -> float:
    """The radiation lengths of a whole chamber, which set Highland's logarithm in its gas."""
    return (gas.r_outer - gas.r_inner) * gas.radiation_lengths


@inline
def inside(gas: Record, r: float, z: float) -> bool:
    return gas.r_inner <= r <= gas.r_outer and gas.z_low <= z <= gas.z_high
