"""Carry particles on helices from one thin shell of material to the next."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.random import Generator

Array = np.ndarray

LIGHT = 299.792458  # mm/ns
GEV_PER_TESLA_MM = LIGHT * 1e-6
MUON, PION, KAON, PROTON = 0.105658, 0.139570, 0.493677, 0.938272  # GeV
LOSS_PER_RADIATION_LENGTH = 0.036  # GeV, for a fast particle in silicon
INTERACTIONS_PER_RADIATION_LENGTH = 0.2
TAIL_SHARE, TAIL_WIDTH = 0.02, 3.0  # of scatters and of measurements; in core widths
LEAST_MOMENTUM = 0.03  # GeV
LEAST_STEP = 1e-3  # mm, so that a particle does not meet again the shell that it is on
MOST_TURNS = 3

STATE = np.dtype(
    [
        *[(name, "i8") for name in ("event", "particle", "charge")],
        *[(name, "f8", 3) for name in ("position", "direction")],
        *[(name, "f8") for name in ("p", "mass", "time")],
        ("primary", "?"),
    ]
)


class Shell(NamedTuple):
    """A cylinder at radius `place` with an `extent` in z, or a plane at z with one in radius."""

    cylinder: bool
    place: float
    extent: tuple[float, float] = (-np.inf, np.inf)
    radiation_lengths: float = np.inf  # which absorbs
    side: int = 0  # if not 0, there is material only where x has this sign


class Paths(NamedTuple):
    """Pieces of helix. Each runs from `start` to `end`, where its shell turns it into `after`."""

    start: Array
    end: Array
    after: Array
    length: Array
    shell: Array  # -1 if the piece ends beside the shell's extent
    interacted: Array


def dot(a: Array, b: Array) -> Array:
    return np.einsum("...i,...i", a, b)


def unit(vectors: Array) -> Array:
    return vectors / np.linalg.norm(vectors, axis=-1, keepdims=True)


def transverse(vectors: Array) -> Array:
    """x + iy."""
    return vectors[..., 0] + 1j * vectors[..., 1]


def vectors_of(xy: Array | complex, z: Array | float) -> Array:
    return np.stack(np.broadcast_arrays(np.real(xy), np.imag(xy), z), axis=-1).astype(float)


def with_tails(rng: Generator, n: int, columns: int) -> Array:
    """Normal deviates, of which a few rows are wider."""
    return rng.normal(size=(n, columns)) * np.where(rng.random((n, 1)) < TAIL_SHARE, TAIL_WIDTH, 1)


def beta(states: Array) -> Array:
    return states["p"] / np.hypot(states["p"], states["mass"])


def turn_rate(states: Array, field: float) -> Array:
    """The change of azimuth along the path, in rad/mm."""
    return -states["charge"] * GEV_PER_TESLA_MM * field / states["p"]


def advance(states: Array, path: Array, field: float) -> Array:
    half_turn = turn_rate(states, field) * path / 2
    phase = np.exp(1j * half_turn)
    heading, climb = transverse(states["direction"]), states["direction"][:, 2]
    moved = states.copy()
    moved["position"] += vectors_of(
        heading * phase * path * np.sinc(half_turn / np.pi), climb * path
    )
    moved["direction"] = vectors_of(heading * phase**2, climb)
    moved["time"] += path / (LIGHT * beta(states))
    return moved


def paths_to_cylinders(states: Array, radii: Array, field: float) -> Array:
    """For each state and radius, the path to the next crossing, or infinity. It needs a field."""
    rate = turn_rate(states, field)[:, None]
    arm = transverse(states["direction"])[:, None] / (1j * rate)
    centre = transverse(states["position"])[:, None] - arm
    cosine = (radii**2 - abs(centre) ** 2 - abs(arm) ** 2) / (2 * abs(centre * arm))
    opening, now = np.arccos(cosine.clip(-1, 1)), np.angle(arm / centre)
    both = (np.stack([opening, -opening]) - now) / rate
    path = ((both - LEAST_STEP) % (2 * np.pi / abs(rate))).min(axis=0) + LEAST_STEP
    return np.where(abs(cosine) <= 1, path, np.inf)


def deflected(directions: Array, angles: Array) -> Array:
    """Turn each direction by two small angles, about axes perpendicular to it."""
    first = vectors_of(1j * np.exp(1j * np.angle(transverse(directions))), 0.0)
    return unit(directions + angles[:, :1] * first + angles[:, 1:] * np.cross(directions, first))


def through_material(rng: Generator, states: Array, thickness: Array) -> Array:
    """Highland's scattering and a skewed energy loss, for a `thickness` in radiation lengths."""
    speed, after = beta(states), states.copy()
    logarithm = np.log(np.maximum(thickness, 1e-6) / speed**2)
    width = 0.0136 / (speed * states["p"]) * np.sqrt(thickness) * (1 + 0.038 * logarithm)
    after["direction"] = deflected(
        states["direction"], width[:, None] * with_tails(rng, len(states), 2)
    )
    straggling = 0.7 + 0.3 * rng.lognormal(-0.5, 1, len(states))  # with a mean of 1
    loss = LOSS_PER_RADIATION_LENGTH * thickness * straggling / speed**1.6
    energy = np.maximum(np.hypot(states["p"], states["mass"]) - loss, states["mass"])
    after["p"] = np.sqrt(energy**2 - states["mass"] ** 2).clip(LEAST_MOMENTUM / 2)
    return after


def transport(rng: Generator, states: Array, shells: Sequence[Shell], field: float) -> Paths:
    """Follow each particle until it stops, interacts, is absorbed or has no shell ahead."""
    cylinder, place, extent, material, side = map(np.array, zip(*shells, strict=True))
    turned, pieces = np.zeros(len(states)), []
    while len(states):
        ahead = (place - states["position"][:, 2:]) / states["direction"][:, 2:]
        ahead[ahead < LEAST_STEP] = np.inf
        if cylinder.any():
            ahead[:, cylinder] = paths_to_cylinders(states, place[cylinder], field)
        going = np.isfinite(ahead).any(axis=1)
        states, turned, ahead = states[going], turned[going], ahead[going]
        shell, length = ahead.argmin(axis=1), ahead.min(axis=1)
        end = advance(states, length, field)
        turned = turned + abs(turn_rate(states, field)) * length

        xy, z = transverse(end["position"]), end["position"][:, 2]
        along = np.where(cylinder[shell], z, abs(xy))
        inside = (extent[shell, 0] <= along) & (along <= extent[shell, 1])
        absorbed = inside & np.isinf(material[shell])
        radial = (transverse(end["direction"]) / np.exp(1j * np.angle(xy))).real
        incidence = abs(np.where(cylinder[shell], radial, end["direction"][:, 2])).clip(0.1)
        crossed = inside & ~absorbed & (side[shell] * xy.real >= 0)
        thickness = np.where(crossed, material[shell], 0) / incidence
        after = through_material(rng, end, thickness)
        chance = INTERACTIONS_PER_RADIATION_LENGTH * thickness * (end["mass"] > MUON)
        interacted = rng.random(len(end)) < chance
        pieces.append((states, end, after, length, np.where(inside, shell, -1), interacted))

        stopped = (after["p"] < LEAST_MOMENTUM) | (turned > 2 * np.pi * MOST_TURNS)
        alive = ~(absorbed | interacted | stopped)
        states, turned = after[alive], turned[alive]
    return Paths(*map(np.concatenate, zip(*pieces, strict=True)))
