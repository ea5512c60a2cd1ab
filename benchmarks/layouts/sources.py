"""The particles that enter a detector: collisions, beams and cosmic muons."""

import numpy as np
from numpy.random import Generator

from .transport import (
    KAON,
    MUON,
    PION,
    PROTON,
    STATE,
    Array,
    advance,
    deflected,
    dot,
    paths_to_cylinders,
    unit,
    vectors_of,
)

K_SHORT, K_SHORT_DECAY_LENGTH = 0.497611, 26.84  # GeV, mm
K_SHORTS_PER_TRACK = 0.04


def particles(
    rng: Generator, event: Array, position: Array, momentum: Array, mass: Array | float = PION
) -> Array:
    """Primaries of either charge, at time 0."""
    states = np.zeros(len(event), STATE)
    states["event"], states["position"], states["mass"] = event, position, mass
    states["direction"], states["p"] = unit(momentum), np.linalg.norm(momentum, axis=1)
    states["charge"], states["primary"] = rng.choice([-1, 1], len(event)), True
    return states


def events_of(counts: Array) -> Array:
    return np.repeat(np.arange(len(counts)), counts)


def log_uniform(rng: Generator, low: float, high: float, n: int) -> Array:
    return np.exp(rng.uniform(np.log(low), np.log(high), n))


def momenta(rng: Generator, pt: Array, eta: tuple[float, float]) -> Array:
    azimuth = np.exp(2j * np.pi * rng.random(len(pt)))
    return vectors_of(pt * azimuth, pt * np.sinh(rng.uniform(*eta, len(pt))))


def vertices(rng: Generator, n: int, length: float, z: float = 0.0) -> Array:
    """Points in a beam spot that lies up to 2 mm off the axis."""
    return rng.normal([*rng.uniform(-1.4, 1.4, 2), z], [0.02, 0.02, length], (n, 3))


def collisions(
    rng: Generator,
    n_events: int,
    n_tracks: float,
    eta: tuple[float, float],
    n_vertices: int = 1,
    length: float = 30.0,
    z: float = 0.0,
) -> Array:
    """Hadrons with a soft spectrum and a hard tail, and the pions of some K0S."""
    event = events_of(rng.poisson(n_tracks * rng.uniform(0.6, 1.4, n_events)))
    n = len(event)
    points = vertices(rng, n_events * n_vertices, length, z)
    vertex = event * n_vertices + (n_vertices * rng.random(n) ** 2).astype(int)
    pt = 0.05 + rng.gamma(2, rng.uniform(0.22, 0.35), n)
    pt += rng.exponential(4, n) * (rng.random(n) < 0.06)
    mass = rng.choice([PION, KAON, PROTON], n, p=[0.82, 0.12, 0.06])
    states = particles(rng, event, points[vertex], momenta(rng, pt, eta), mass)
    neutral = rng.random(n) < K_SHORTS_PER_TRACK
    return np.concatenate([states[~neutral], k_short_decays(rng, states[neutral])])


def k_short_decays(rng: Generator, parents: Array) -> Array:
    """The positive pions of all parents, and then the negative ones."""
    parents["mass"], parents["primary"] = K_SHORT, False
    boost = parents["p"] / K_SHORT
    parents = advance(parents, rng.exponential(K_SHORT_DECAY_LENGTH * boost), 0.0)
    at_rest = unit(rng.normal(size=(len(parents), 3))) * np.sqrt(K_SHORT**2 / 4 - PION**2)
    gain = (np.hypot(1, boost) - 1) * dot(at_rest, parents["direction"])
    apart = at_rest + gain[:, None] * parents["direction"]
    half = parents["direction"] * parents["p"][:, None] / 2
    momentum = np.concatenate([half + apart, half - apart])
    pions = np.tile(parents, 2)
    pions["direction"], pions["p"] = unit(momentum), np.linalg.norm(momentum, axis=1)
    pions["mass"], pions["charge"] = PION, np.repeat([1, -1], len(parents))
    return pions


def secondaries(rng: Generator, interacting: Array) -> Array:
    """Up to three soft pions from each nuclear interaction."""
    states = np.repeat(interacting, rng.integers(0, 4, len(interacting)))
    n = len(states)
    states["p"] *= rng.uniform(0.05, 0.33, n)
    angles = rng.normal(size=(n, 2)) * 0.25 / states["p"][:, None]
    states["direction"] = deflected(states["direction"], angles)
    states["charge"], states["mass"], states["primary"] = rng.choice([-1, 1], n), PION, False
    return states


def gun(rng: Generator, counts: Array, pt: tuple[float, float], eta: float) -> Array:
    """So many pions in each event, from one vertex."""
    event = events_of(counts)
    momentum = momenta(rng, log_uniform(rng, *pt, len(event)), (-eta, eta))
    return particles(rng, event, vertices(rng, len(counts), 5.0)[event], momentum)


def jets(rng: Generator, n_events: int, n_pions: int, cone: float) -> Array:
    """Pions of 5 to 100 GeV, which fill a cone of this half angle."""
    states = gun(rng, np.full(n_events, n_pions), (5, 100), 0.0)
    axes = unit(momenta(rng, np.ones(n_events), (-0.8, 0.8)))
    n = len(states)
    offset = cone * np.sqrt(rng.random(n)) * np.exp(2j * np.pi * rng.random(n))
    states["direction"] = deflected(axes[states["event"]], vectors_of(offset, 0.0)[:, :2])
    return states


def beam(rng: Generator, counts: Array, width: float, divergence: float, p: Array | float) -> Array:
    """Muons that cross z = 0 along +z."""
    event = events_of(counts)
    n = len(event)
    slopes = rng.normal([*rng.normal(0, 0.002, 2), 1], [divergence, divergence, 0], (n, 3))
    position = rng.normal(0, [width, width, 0], (n, 3))
    return particles(rng, event, position, unit(slopes) * np.reshape(p, (-1, 1)), MUON)


def cosmic_muons(
    rng: Generator, n_events: int, target: tuple[float, float], radius: float, field: float
) -> Array:
    """Muons that start at `radius` and fall through y = 0, within the `target` in x and z.

    One event in ten has two. They arrive at any time within 20 ns.
    """
    event = events_of(1 + (rng.random(n_events) < 0.1))
    n = len(event)
    aim = rng.uniform(-1, 1, (n, 3)) * [target[0], 0, target[1]]
    upward = unit(rng.normal([0, 1, 0], [0.45, 0, 0.35], (n, 3)))
    states = particles(rng, event, aim, upward * log_uniform(rng, 1, 50, n)[:, None], MUON)
    states = advance(states, paths_to_cylinders(states, np.array([radius]), field)[:, 0], field)
    states["direction"] *= -1
    states["charge"] *= -1
    states["time"] = rng.uniform(-10, 10, n_events)[event]
    return states
