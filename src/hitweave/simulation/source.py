"""The particles of a description's `[source]`. What it leaves out is chosen to suit the layers."""

import math

import numpy as np
from numpy.random import Generator

from hitweave.detectors.description import plane_axes
from hitweave.detectors.detector import Detector
from hitweave.detectors.layers import BARREL, PLANE, is_stack
from hitweave.detectors.requirements import require_layers
from hitweave.errors import InputError
from hitweave.events.collection import Array
from hitweave.jit.kernel import kernel
from hitweave.physics.angles import unit
from hitweave.physics.field import strength_between
from hitweave.physics.units import BENDING
from hitweave.physics.vectors import vector
from hitweave.simulation.generators import add_particle, add_v0
from hitweave.simulation.layers import point_on
from hitweave.simulation.records import PARTICLE, ZERO
from hitweave.simulation.species import (
    ELECTRON,
    K_SHORT,
    KAON,
    LAMBDA,
    MUON,
    PHOTON,
    PION,
    PROTON,
)

MOST_PARTICLES = 200_000  # an event, on average
# As in proton collisions. K0S and Lambda count only if they decay to charged particles.
_HADRONS = {
    PION: 0.756, KAON: 0.095, PROTON: 0.045, ELECTRON: 0.004, K_SHORT: 0.04, LAMBDA: 0.015,
    PHOTON: 0.045,
}  # fmt: skip
BEAMS = {"electron": ELECTRON, "muon": MUON, "pion": PION, "kaon": KAON, "proton": PROTON}
_LOWEST_PT, _PT_SCALE, _PT_POWER = 0.15, 1.0, 6.5  # dN/dpT is pT (1 + pT / scale) ** -power
_V0_HARDER = 1.5
_JETS, _JET_PARTICLES, _JET_PT, _JET_WIDTH, _JET_FLIGHT = 6, 9, 4.0, 0.08, 3.0  # GeV, rad, mm
_HIGHEST_ETA = 5.0


class Emitter:
    """Call it for the particles of one event."""

    def __init__(self, detector: Detector, pileup: float | None = None) -> None:
        require_layers(detector, "The generator 'source', like pile-up,")
        self.source = source = detector.description.source
        self.layers = layers = detector.layers
        self.pileup = source.pileup if pileup is None else pileup
        self.in_stack = is_stack(layers)
        self.count = source.particles or (20.0 if self.in_stack else 100.0)
        self.per_event = self.count * (1 if self.pileup is None else 1 + self.pileup)
        if not (self.per_event <= MOST_PARTICLES and (self.pileup or 0) >= 0):
            raise InputError(
                f"Pile-up cannot be negative, nor give over {MOST_PARTICLES:,} particles an event."
            )
        self.momentum, self.eta = source.momentum, source.eta
        if self.momentum is None and not detector.field.any():
            self.momentum = (0.8, 1.25)  # the fit then assumes 1 GeV
        elif self.momentum is None and self.in_stack:
            self.momentum = _spectrometer_range(detector)
        if self.eta is None and source.direction is None and (layers["kind"] != PLANE).any():
            self.eta = _eta_covered(layers[layers["kind"] != PLANE], source.centre[2])
        # Tracks through the narrowest planes of a stack cross the others too.
        self.aims = _half_angles(layers, source.centre) ** (-4.0 if self.in_stack else 0.0)

    def __call__(self, rng: Generator) -> Array:
        vertex = self._vertices(rng)
        pdg = self._species(rng, len(vertex))
        direction = self._directions(rng, vertex)
        if self.momentum is not None:
            low, high = self.momentum
            size = low * (high / low) ** rng.random(len(pdg))
        else:
            pt = _minimum_bias_pt(rng, len(pdg))
            pt[np.isin(np.abs(pdg), (K_SHORT, LAMBDA))] *= _V0_HARDER
            if self.pileup is not None:
                _make_jets(rng, vertex, direction, pt)
            size = pt / np.hypot(direction[:, 0], direction[:, 1]).clip(1 / math.cosh(_HIGHEST_ETA))
        return _create(rng, pdg, vertex, direction * size[:, None])

    def _vertices(self, rng: Generator) -> Array:
        """With pile-up the particles of a collision share one, and the first is a busy one."""
        if self.pileup is None:
            counts = np.ones(rng.poisson(self.count), int)
        else:
            counts = rng.geometric(1 / (1 + self.count), 1 + rng.poisson(self.pileup)) - 1
            counts[0] = rng.poisson(self.count) + (self.momentum is None) * _JETS * _JET_PARTICLES
        points = rng.normal(self.source.centre, self.source.spread, (len(counts), 3))
        return np.repeat(points, counts, axis=0)

    def _species(self, rng: Generator, n: int) -> Array:
        if self.source.species != "hadrons":
            pdg = np.full(n, BEAMS[self.source.species])
        else:
            pdg = rng.choice(list(_HADRONS), n, p=list(_HADRONS.values()))
        return np.where(np.isin(pdg, (K_SHORT, PHOTON)), pdg, pdg * rng.choice((-1, 1), n))

    def _directions(self, rng: Generator, vertex: Array) -> Array:
        n = len(vertex)
        if self.source.direction is not None:
            u, v, axis = plane_axes(self.source.direction)
            direction = axis + rng.normal(0, self.source.divergence, (n, 2)) @ np.array([u, v])
        elif self.eta is not None:
            phi, eta = rng.uniform(-np.pi, np.pi, n), rng.uniform(*self.eta, n)
            direction = np.column_stack([np.cos(phi), np.sin(phi), np.sinh(eta)])
        else:
            rows = rng.choice(len(self.layers), n, p=self.aims / self.aims.sum())
            direction = _targets(rng, self.layers, rows) - vertex
        return unit(direction)


def _minimum_bias_pt(rng: Generator, n: int) -> Array:
    """A ratio of two gamma variables has that spectrum."""
    pt = np.zeros(n)
    while (soft := pt < _LOWEST_PT).any():
        left = int(soft.sum())
        pt[soft] = _PT_SCALE * rng.gamma(2, size=left) / rng.gamma(_PT_POWER - 2, size=left)
    return pt


def _make_jets(rng: Generator, vertex: Array, direction: Array, pt: Array) -> None:
    """Gather the first particles into jets. Those of every third start where a B hadron decayed."""
    n = _JETS * _JET_PARTICLES
    axis = np.repeat(direction[:_JETS], _JET_PARTICLES, axis=0)
    width = _JET_WIDTH * np.hypot(axis[:, :1], axis[:, 1:2])
    bundle = axis + width * rng.standard_normal((n, 3))
    direction[:n] = unit(bundle)
    pt[:n] += rng.exponential(_JET_PT, n)
    flight = rng.exponential(_JET_FLIGHT, _JETS) * (np.arange(_JETS) % 3 == 0)
    vertex[:n] += np.repeat(flight, _JET_PARTICLES)[:, None] * axis


def _eta_covered(layers: Array, z_source: float) -> tuple[float, float]:
    """As far as three barrels or discs reach."""
    ends, barrel = np.array([layers["t_low"], layers["t_high"]]), layers["kind"] == BARREL
    z = np.where(barrel, ends, layers["centre"][:, 2]) - z_source
    eta = np.arcsinh(z / np.where(barrel, layers["radius"], ends).clip(1e-9))
    eta = eta.clip(-_HIGHEST_ETA, _HIGHEST_ETA)
    third = min(2, (len(layers) - 1) // 2)
    return np.sort(eta.min(axis=0))[third], np.sort(eta.max(axis=0))[-1 - third]


def _half_angles(planes: Array, source: tuple[float, ...]) -> Array:
    size = np.sqrt((planes["s_high"] - planes["s_low"]) * (planes["t_high"] - planes["t_low"]))
    return np.arctan2(0.5 * size, np.linalg.norm(planes["centre"] - source, axis=1))


def _spectrometer_range(detector: Detector) -> tuple[float, float]:
    """From the momentum that the field just leaves in the acceptance, to twenty times that."""
    source, centres = np.array(detector.description.source.centre), detector.layers["centre"]
    last = centres[np.linalg.norm(centres - source, axis=1).argmax()]
    strength = strength_between(detector.field_profile, source[2], last[2])[0]
    kick = BENDING * abs(strength) * np.linalg.norm(np.cross(detector.field, last - source))
    lowest = max(kick / min(_half_angles(detector.layers, tuple(source)).min(), 0.3), 0.5)
    return lowest, 20 * lowest


@kernel
def _targets(rng: Generator, layers: Array, rows: Array) -> Array:
    points = np.empty((len(rows), 3))
    for i in range(len(rows)):
        point = point_on(layers[rows[i]], rng.random(), rng.random(), 0.0)
        points[i, 0], points[i, 1], points[i, 2] = point
    return points


@kernel
def _create(rng: Generator, pdg: Array, vertex: Array, momentum: Array) -> Array:
    particles, n = np.empty(2 * len(pdg), PARTICLE), ZERO
    for i in range(len(pdg)):
        if pdg[i] == K_SHORT or abs(pdg[i]) == LAMBDA:
            n = add_v0(rng, particles, n, pdg[i], vector(vertex[i]), vector(momentum[i]))
        else:
            n = add_particle(particles, n, pdg[i], vector(vertex[i]), vector(momentum[i]), 0.0)
    return particles[:n]
