"""How well a track's dE/dx suits each kind of particle at its momentum."""

import math
from typing import NamedTuple

import numpy as np

from hitweave.events.collection import Array
from hitweave.events.hypotheses import SPECIES
from hitweave.identification.dedx import Dedx
from hitweave.jit.kernel import inline, kernel
from hitweave.physics.material import energy_loss
from hitweave.physics.units import MASSES

SPECIES_MASSES = np.array([MASSES[name] for name in SPECIES])
DEGREES = 6.0  # of Student's t: overlapping tracks and wrong hits give wide tails
# The mean excitation energy in GeV, and the beta gamma at which the density effect ends the rise.
_MEDIA = {"gas": (40e-9, 200.0), "silicon": (173e-9, 7.0)}
_SOFT_COLLISIONS = 1e-5  # GeV: a truncated mean sees none that are harder
_MINIMUM = 3.5  # beta gamma
_MOMENTUM_SPREAD = 0.08  # relative: the fit had another mass, and the momentum falls on the way
_LEAST_ERROR = 0.03  # relative, however many hits a track has


class Expected(NamedTuple):
    """A row for each of the `SPECIES`, and a column for each track."""

    log_mean: Array  # 0 for a minimum-ionising particle
    variance: Array  # from the error of the momentum


def expected(material: str, dedx: Dedx) -> Expected:
    beta_gamma = dedx.momentum / SPECIES_MASSES[:, None]
    log_mean = _log_bethe(beta_gamma.ravel(), *_MEDIA[material]).reshape(beta_gamma.shape)
    slope = 2 / (1 + beta_gamma**2)  # that of log(1/beta**2) by log(p)
    return Expected(log_mean, slope**2 * (dedx.momentum_error**2 + _MOMENTUM_SPREAD**2))


def measured_variance(n_hits: Array, resolution: float) -> Array:
    return np.asarray(resolution**2 / n_hits.clip(1) + _LEAST_ERROR**2)


def pulls(dedx: Dedx, curve: Expected, power: float, resolution: float) -> tuple[Array, Array]:
    """For each species and track, the pull of log(dE/dx), and the variance in that pull."""
    variance = measured_variance(dedx.n_hits, resolution) + power**2 * curve.variance
    return (dedx.log_mean - power * curve.log_mean) / np.sqrt(variance), variance


def log_density(pull: Array, variance: Array) -> Array:
    """Student's, without its constant."""
    return np.asarray(-0.5 * ((DEGREES + 1) * np.log1p(pull**2 / DEGREES) + np.log(variance)))


@kernel
def _log_bethe(beta_gamma: Array, excitation: float, plateau: float) -> Array:
    values, least = np.empty(len(beta_gamma)), _loss(_MINIMUM, excitation, plateau)
    for i in range(len(values)):
        values[i] = math.log(_loss(beta_gamma[i], excitation, plateau) / least)
    return values


@inline
def _loss(beta_gamma: float, excitation: float, plateau: float) -> float:
    screened = beta_gamma / math.sqrt(1 + (beta_gamma / plateau) ** 2)
    return energy_loss(screened, 1.0, 1.0, excitation, _SOFT_COLLISIONS)
