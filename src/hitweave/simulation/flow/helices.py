"""A stand-in for an experiment's tracking: helices from truth, with the faults of real ones."""

import math

import numpy as np
from numpy.random import Generator

from hitweave.events.collection import Array
from hitweave.events.flow import HELICES, RAW_TRUTH
from hitweave.jit.kernel import Record, inline, kernel
from hitweave.physics.helix import advance, arc_to_point, from_momentum, shifted, turned_round
from hitweave.physics.material import scattering_variance
from hitweave.physics.units import BENDING
from hitweave.simulation.flow.conditions import Conditions
from hitweave.simulation.generators import between
from hitweave.simulation.records import ZERO
from hitweave.simulation.species import ELECTRON

HELIX = np.dtype(list(HELICES.items()))
TRACK_LINK = np.dtype(list(RAW_TRUTH["track_links"].items()))

_LOWEST_PT = 0.06
_VERTEX_DETECTOR, _BEAM_PIPE = 110.0, 8.0  # mm
_FOUND = (0.0, 0.0, 0.0, 0.3, 0.8, 0.9, 0.96)  # by the number of hits
_LATER_ARC = 0.25  # the chance that a curler's next half turn is found too
# Chances for a particle from the beam line, and for one born among the vertex detector's layers.
_LOST, _CLONE, _SPLIT, _OUTER_ONLY = (0.006, 0.03), (0.02, 0.22), (0.015, 0.13), (0.01, 0.22)
_WRONG_HIT, _FAILED = 0.03, 0.001


@kernel
def helices_from(
    rng: Generator, hits: Array, particles: Array, layers: Array, field: float, c: Conditions
) -> tuple[Array, Array]:
    """Helices and their links, from hits in order of particle and then of time."""
    helices, links = np.zeros(len(hits), HELIX), np.zeros(len(hits), TRACK_LINK)
    n = start = ZERO
    while start < len(hits) and field != 0:
        stop = start + 1
        while stop < len(hits) and _same_arc(hits[stop - 1], hits[stop]):
            stop += 1
        particle = particles[hits[start].particle_id - 1]
        later = start > 0 and hits[start - 1].particle_id == particle.particle_id
        arc, start = hits[start:stop], stop
        if later and rng.random() > _LATER_ARC * c.track_faults:
            continue
        for first, last, is_clone in _pieces(rng, arc, particle, c.track_faults):
            if _measure(rng, helices[n], arc[first:last], particle, layers, field, c, is_clone):
                helices[n].track_id = links[n].track_id = n
                links[n].particle = particle.particle_id - 1
                links[n].weight = 1 - is_clone / (last - first)
                n += 1
    return helices[:n], links[:n]


@inline
def _outward(hit: Record) -> bool:
    return hit.true_x * hit.true_px + hit.true_y * hit.true_py > 0


@inline
def _same_arc(hit: Record, following: Record) -> bool:
    """A finder follows a particle until it turns back, or is thrown off by a hard loss."""
    if hit.particle_id != following.particle_id or _outward(hit) != _outward(following):
        return False
    ahead = hit.true_px * following.true_px + hit.true_py * following.true_py
    return ahead > -0.3 * _pt(hit) ** 2 and _pt(following) > 0.5 * _pt(hit)


@inline
def _pt(hit: Record) -> float:
    return math.hypot(hit.true_px, hit.true_py)


@kernel
def _pieces(
    rng: Generator, arc: Array, particle: Record, faults: float
) -> list[tuple[int, int, bool]]:
    """Which hits make tracks, and whether these are clones that took a hit of another particle."""
    pieces = [(0, 0, False)][:0]
    count, origin = len(arc), math.hypot(particle.vx, particle.vy)
    kind = int(_BEAM_PIPE < origin < _VERTEX_DETECTOR)
    found = _FOUND[count] if count < len(_FOUND) else 1.0
    found *= min(1.0, (_pt(arc[0]) - _LOWEST_PT) / (0.05 if origin < _BEAM_PIPE else 0.25))
    if rng.random() > found * (1 - _LOST[kind] * faults):
        return pieces
    inner = 0
    for hit in arc:
        inner += math.hypot(hit.x, hit.y) < _VERTEX_DETECTOR
    cut, draw = inner + between(rng, 0, 1), rng.random() / faults
    if inner >= 2 and count - cut >= 3 and draw < _SPLIT[kind] + _OUTER_ONLY[kind]:
        pieces.append((cut, count, False))
        if draw < _SPLIT[kind] and cut >= 3:
            pieces.append((0, cut, False))
    else:
        pieces.append((0, count, False))
    if inner >= 2 and count >= 5 and rng.random() < _CLONE[kind] * faults:
        pieces.append((0, 3 if rng.random() < 0.6 else between(rng, 4, 5), True))
    return pieces


@kernel
def _measure(
    rng: Generator,
    row: Record,
    hits: Array,
    particle: Record,
    layers: Array,
    field: float,
    conditions: Conditions,
    is_clone: bool,
) -> bool:
    """Smear the state at the innermost hit by Gluckstern's errors, and carry it to the perigee."""
    count, outward = len(hits), _outward(hits[0])
    hit, far = (hits[0], hits[-1]) if outward else (hits[-1], hits[0])
    true = (hit.true_x, hit.true_y, hit.true_z, hit.true_px, hit.true_py, hit.true_pz)
    helix = from_momentum(*true, particle.charge)
    helix = helix if outward else turned_round(helix)  # a finder takes all tracks to fly outward
    lever = math.hypot(far.x - hit.x, far.y - hit.y)
    if lever < 10:
        return False
    layer, pt, secant = layers[hit.layer], _pt(hit), math.hypot(1, helix.tan_lambda)
    matter = sigma = 0.0
    for other in hits:
        matter += layers[other.layer].radiation_lengths / (1 + layers[other.layer].overlap)
        sigma += layers[other.layer].sigma_u / count
    matter *= secant  # supports and cables lie mostly forward
    kick = math.sqrt(scattering_variance(pt * secant, particle.mass, secant)) * secant
    bend = math.hypot(
        1.5 * sigma * math.sqrt(720 / (count + 4)) / lever, 0.8 * kick * math.sqrt(matter)
    )
    angle = kick * math.sqrt(layer.radiation_lengths)
    errors = (
        layer.sigma_u,
        layer.sigma_v,
        math.hypot(angle, 10 * sigma / lever),
        math.hypot(angle, 2 * layer.sigma_v / lever) * secant,
        bend / (BENDING * abs(field) * lever),
    )
    ndf, scale, shift = 2 * count - 5, conditions.track_resolution, 0.0
    chi2 = 2 * rng.standard_gamma(ndf / 2) * math.exp(0.25 * rng.standard_normal())
    if abs(particle.pdg) == ELECTRON:  # the fit knows nothing of radiation
        lost = 1 - min(_pt(hits[(2 * count) // 3]) / _pt(hits[0]), 1.0)
        shift, chi2 = 0.6 * lost / (1 - lost), chi2 * (1 + min(150 * lost, 30.0) * rng.random())
    if is_clone:
        scale, chi2 = 3 * scale, chi2 + 10 ** (2.3 * rng.random())
        shift = rng.standard_normal() * 10 ** (1.2 * rng.random() - 0.6) * max(pt, 1.0)
    elif rng.random() < _WRONG_HIT * conditions.track_faults:
        scale, chi2 = 4 * scale, chi2 + 10 ** (1 + 2.5 * rng.random())
    u, z, phi, dip, q = [scale * error * rng.standard_normal() for error in errors]
    q += shift * helix.q_over_pt
    if rng.random() < _FAILED * conditions.track_faults * (5 if count < 6 else 0.5):
        q = 10 ** (-2 - 3 * rng.random()) * np.sign(rng.random() - 0.5) - helix.q_over_pt
        chi2 = (chi2 + ndf) * 10 ** (1 + 2 * rng.random())  # such a helix misses its own hits
    helix = shifted(helix, u, z, phi, dip, q)
    helix = advance(helix, arc_to_point(helix, 0.0, 0.0, field), field)
    row.pt, row.tan_lambda = 1 / max(abs(helix.q_over_pt), 1e-5), helix.tan_lambda
    row.eta, row.phi = math.asinh(row.tan_lambda), math.atan2(helix.sin_phi, helix.cos_phi)
    row.p = row.pt * math.hypot(1, row.tan_lambda)
    row.omega = math.copysign(BENDING * field / row.pt, helix.q_over_pt)
    row.d0, row.z0 = helix.y * helix.cos_phi - helix.x * helix.sin_phi, helix.z
    row.chi2, row.ndf, row.inner_radius, row.time = chi2, ndf, math.hypot(hit.x, hit.y), -1.0
    return True
