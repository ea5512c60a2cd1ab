"""Where tracks are expected to come from: the prior of a track's parameters."""

import math
from typing import NamedTuple

import numpy as np

from hitweave.detectors.description import Source as DescribedSource
from hitweave.events.collection import Array
from hitweave.fitting.paths import helix_of
from hitweave.jit.kernel import Record, inline, inner, kernel
from hitweave.physics.helix import Helix, advance, arc_to_point, momentum
from hitweave.physics.material import scattering_variance
from hitweave.physics.vectors import Vector, moved, radius, vector
from hitweave.propagation.medium import Medium
from hitweave.propagation.parameters import to_detector

_PROMPT, _DISPLACED, _FAR, _ANYWHERE = 0.65, 0.2, 0.12, 0.03  # the shares of tracks
_USUAL_Q_OVER_PT, _ETA_RANGE = 2.5, 7.0  # 1/GeV; units of pseudorapidity
_BEAM_PIPE = 0.01  # radiation lengths
_USUAL_SOURCE = (1.0, 150.0)  # mm across and along the beam, for a description that gives none
_LEAST_SOURCE = (0.05, 2.0)
WIDEST_SOURCE = 30.0  # mm: beyond this, tracks are taken to come from anywhere


class Source(NamedTuple):
    """A luminous region along the z axis of its own frame, which is the field's if there is one."""

    turn: Array  # rows are the axes of the tracks' frame, in this one
    centre: Vector
    width: float  # mm, as a sigma; infinite if tracks have no common source
    length: float


class Perigee(NamedTuple):
    arc: float  # the transverse path to it, in the track's frame
    d0: float
    z0: float  # from the source's centre
    helix: Helix  # there, in the source's frame and from its centre


def source_of(described: DescribedSource, medium: Medium) -> Source:
    own_frame = medium.frame if medium.field else np.eye(3)
    x, y, z = np.abs(own_frame) @ described.spread
    width, length = np.maximum((max(x, y), z), _LEAST_SOURCE) if x or y or z else _USUAL_SOURCE
    centre = tuple((own_frame @ described.centre).tolist())
    width = math.inf if width > WIDEST_SOURCE else width
    return Source(medium.frame @ own_frame.T, centre, float(width), float(length))


@inner
def perigee_of(helix: Helix, source: Source, field: float) -> Perigee:
    x, y, z = to_detector((helix.x, helix.y, helix.z), source.turn)
    c, s, dip = to_detector((helix.cos_phi, helix.sin_phi, helix.tan_lambda), source.turn)
    size = max(math.hypot(c, s), 1e-9)
    x, y, z = x - source.centre[0], y - source.centre[1], z - source.centre[2]
    own = Helix(x, y, z, c / size, s / size, dip / size, helix.q_over_pt)
    arc = arc_to_point(own, 0.0, 0.0, field)
    own = advance(own, arc, field)
    return Perigee(arc / size, own.y * own.cos_phi - own.x * own.sin_phi, own.z, own)


@kernel
def perigees_of(helices: Array, source: Source, field: float) -> Array:
    """Rows of d0, z0, and the cosine and sine of the azimuth."""
    rows = np.empty((len(helices), 4))
    for i in range(len(helices)):
        _, rows[i, 0], rows[i, 1], helix = perigee_of(helix_of(helices[i]), source, field)
        rows[i, 2], rows[i, 3] = helix.cos_phi, helix.sin_phi
    return rows


@inner
def log_prior(
    variances: Array, helix: Helix, source: Source, size: float, field: float, mass: float
) -> float:
    """The density in the five parameters of a track that starts here. `size` is the detector's."""
    perigee = perigee_of(helix, source, field)
    own_secant2, secant2 = 1 + helix.tan_lambda**2, 1 + perigee.helix.tan_lambda**2
    path = abs(perigee.arc) * math.sqrt(own_secant2)
    angle2 = variances[2] / own_secant2 + scattering_variance(momentum(helix), mass, _BEAM_PIPE)
    place = 1 / size**2
    if math.isfinite(source.width):
        blur2, across = variances[0] + angle2 * path**2, path / math.sqrt(secant2)
        prompt = student(perigee.d0, source.width**2 + blur2)
        prompt *= student(perigee.z0, source.length**2 + blur2 * secant2)
        displaced = student(perigee.d0, source.width**2 + blur2 + (0.15 * across) ** 2)
        displaced *= student(perigee.z0, source.length**2 + blur2 * secant2 + (0.25 * path) ** 2)
        # Decays in flight, and tracks that have curled back.
        far = student(perigee.d0, blur2 + (0.05 * size) ** 2)
        far *= student(perigee.z0, source.length**2 + blur2 * secant2 + (0.15 * size) ** 2)
        place = _ANYWHERE * place + _PROMPT * prompt + _DISPLACED * displaced + _FAR * far
    density = place / (2 * math.pi * _ETA_RANGE * math.sqrt(secant2)) * (secant2 / own_secant2) ** 2
    if field:
        density *= student(helix.q_over_pt, _USUAL_Q_OVER_PT**2)
    return math.log(density)


@inline
def log_per_eta_phi(point: Record, around: Record, source: Source) -> float:
    """Of the number of tracks that would give the density around a point in every direction."""
    across = radius(moved(to_detector(vector(point.origin), source.turn), source.centre, -1.0))
    return float(around.log_density + math.log(2 * math.pi * _ETA_RANGE * across**2 + 1e-9))


@inline
def student(x: float, scale2: float) -> float:
    """Student's density with two degrees of freedom, whose tails forgive a wrong scale."""
    spread = 2 * scale2 + x * x
    return scale2 / (spread * math.sqrt(spread))
