"""The reduced simulator: lines and spirals through REDVID's layers, with no physics."""

import math
import re
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from numpy.random import Generator, SeedSequence, default_rng

from hitweave.detectors.reduced import LINEAR, MOST_TRACKS, UNIFORM, Reduced, Shell
from hitweave.errors import InputError
from hitweave.events.collection import Array, Collection, offsets_of
from hitweave.events.events import Events
from hitweave.events.order import measured_order
from hitweave.events.schema import POINT, SIZE_COLUMNS
from hitweave.events.spirals import COEFFS, CONSTS

# The fewest and most tracks, and of how many uniform draws the count is the largest.
SETS = {"10-50": (10, 50, 5), "50-100": (50, 100, 4), "mixture": (1, 100, 1)}
_VARIED = (0.8, 1.25)  # the published smearing is known to about a quarter


@dataclass(frozen=True)
class TrackParameters:
    """What tells tracks apart. Arrays have a row for each particle, a column for each name."""

    continuous: Array
    periodic: Array  # from 0 to 2 pi
    signs: Array  # +1 or -1
    continuous_names: tuple[str, ...]
    periodic_names: tuple[str, ...]
    sign_names: tuple[str, ...]


def track_parameters(particles: Collection, reduced: Reduced) -> TrackParameters:
    """The free parameters of this type of track, without the smearing of its origin.

    `polar` is the angle to the nearer end of the z axis, and `side` says which end. `turn` is the
    azimuth gained in a unit of |z|, or of r in two dimensions, and `sense` is its sign.
    """
    a, d, b = (particles[name] for name in COEFFS)
    continuous, periodic, signs = {}, {}, {}
    if reduced.dimension == 3:
        signs["side"] = np.copysign(1.0, b)
        if reduced.track_type == UNIFORM:
            continuous["radius"] = particles["radial_const"]
        else:
            continuous["polar"] = np.arctan2(a, np.abs(b))
    if reduced.track_type == LINEAR:
        periodic["azimuth"] = particles["azimuthal_const"] % math.tau
    else:
        continuous["turn"] = np.abs(d / (b if reduced.dimension == 3 else a))
        signs["sense"] = np.copysign(1.0, d)
    one, two, three = (
        np.column_stack([np.zeros((len(a), 0)), *kind.values()])
        for kind in (continuous, periodic, signs)
    )
    return TrackParameters(one, two, three, tuple(continuous), tuple(periodic), tuple(signs))


def track_counts(generator: str, reduced: Reduced) -> tuple[int, int, int]:
    """What a generator's name stands for, as in `SETS`."""
    if generator == "source":
        return (*reduced.track_range, reduced.draws)
    if generator in SETS:
        return SETS[generator]
    if found := re.fullmatch(r"([0-9]{1,9})(?:-([0-9]{1,9}))?", generator):
        low, high = int(found[1]), int(found[2] or found[1])
        if 1 <= low <= high <= MOST_TRACKS:
            return low, high, 1
    raise InputError(
        "A reduced detector's generator is source, mixture, or a number of tracks such as 3 or"
        f" 10-50 (from 1 to {MOST_TRACKS:,}), and not '{generator}'."
    )


def reduced_events(
    reduced: Reduced, generator: str, events: range, seed: int, background: float, vary: bool
) -> Events:
    """Each event draws from its own stream; the arithmetic is done for the whole batch."""
    low, high, draws = track_counts(generator, reduced)
    streams = [default_rng(SeedSequence(seed, spawn_key=(event,))) for event in events]

    def draw(method: Callable[..., Array], counts: Array, width: int) -> Array:
        parts = (method(rng, (n, width)) for rng, n in zip(streams, counts.tolist(), strict=True))
        return np.concatenate([np.zeros((0, width)), *parts]).T

    uniform, normal, shells = Generator.random, Generator.standard_normal, reduced.shells
    dice = draw(uniform, np.ones(len(events), int), 1 + draws)
    scale = _VARIED[0] + np.ptp(_VARIED) * dice[0] if vary else np.ones(len(events))
    n_tracks = low + ((high - low + 1) * dice[1:].max(axis=0)).astype(np.int64)
    event = np.repeat(np.arange(len(events)), n_tracks)
    particle_id = np.arange(len(event)) - offsets_of(n_tracks)[event] + 1
    const, coeff = _tracks(reduced, draw(uniform, n_tracks, 6))
    if any(reduced.origin_smearing):
        const += _in_space(reduced, reduced.origin_smearing) * draw(normal, n_tracks, 3)

    t, crosses = _crossings(const, coeff, shells)
    if reduced.efficiency < 1:
        crosses &= reduced.efficiency > draw(uniform, n_tracks, len(shells)).T
    track, layer = np.nonzero(crosses)
    points = const[:, track] + coeff[:, track] * t[track, layer]
    hit_event, owner = event[track], particle_id[track]
    counts = np.bincount(hit_event, minlength=len(events))
    if ratio := background * reduced.noise / (1 - reduced.noise):
        extra = np.array([g.poisson(ratio * n) for g, n in zip(streams, counts, strict=True)], int)
        noise, noise_layer = _noise(reduced, draw(uniform, extra, 3))
        order = np.argsort(np.r_[hit_event, np.repeat(np.arange(len(extra)), extra)], kind="stable")
        points, layer = np.c_[points, noise][:, order], np.r_[layer, noise_layer][order]
        owner, counts = np.r_[owner, np.zeros_like(noise_layer)][order], counts + extra
    spread = _in_space(reduced, reduced.hit_smearing) * np.repeat(scale, counts)
    r, theta, z = points + spread * draw(normal, counts, 3)

    columns = {
        "subdetector": np.full(len(z), POINT, np.int8),
        "layer": layer.astype(np.int32),
        **{"x": r * np.cos(theta), "y": r * np.sin(theta), "z": z},
        **{name: np.full(len(z), -1, np.int32) for name in SIZE_COLUMNS},
        "particle_id": owner,
    }
    hits = Collection(offsets_of(counts), columns)
    hits = hits.take(measured_order(hits))  # so that rows and ids say nothing of the tracks
    hits = hits.with_columns(hit_id=np.arange(len(hits)) - hits.offsets[hits.group])
    truth = dict(zip((*CONSTS, *COEFFS), (*const, *coeff), strict=True))
    particles = Collection(offsets_of(n_tracks), {"particle_id": particle_id, **truth})
    particles = particles.take(np.flatnonzero(crosses.any(axis=1)))
    return Events(generator, np.array(events, np.int64), np.zeros(len(events)), hits, particles)


def _in_space(reduced: Reduced, smearing: tuple[float, float, float]) -> Array:
    return np.array([smearing[0], smearing[1], smearing[2] * (reduced.dimension == 3)])[:, None]


def _sizes(shells: list[Shell]) -> tuple[Array, ...]:
    return tuple(np.array(column) for column in list(zip(*shells, strict=True))[2:])


def _tracks(reduced: Reduced, dice: Array) -> tuple[Array, Array]:
    """The constants and the coefficients, a row each for r, theta and z."""
    which, where, side, pace, sense, azimuth = dice
    aims = reduced.aims
    is_disc, place, extent = (size[(which * len(aims)).astype(int)] for size in _sizes(aims))
    across = extent * (1 - where)  # never 0
    r = np.where(is_disc, across, place)
    z = np.where(is_disc, place, np.copysign(across, side - 0.5) * (reduced.dimension == 3))
    const, coeff = np.zeros((2, 3, len(r)))
    if reduced.track_type == LINEAR:
        pitch, step = np.ones(len(r)), math.radians(reduced.azimuth_step)
        const[1] = step * np.floor(azimuth * math.tau / step) if step else azimuth * math.tau
    else:
        pitch = reduced.pitch[0] + np.ptp(reduced.pitch) * pace
        coeff[1] = np.copysign(1.0, sense - 0.5)
    arrival = (np.abs(z) if reduced.dimension == 3 else r) / pitch
    coeff[2] = np.sign(z) * pitch
    if reduced.track_type == UNIFORM:
        const[0] = r
    else:
        coeff[0] = r / arrival
    return const, coeff


def _crossings(const: Array, coeff: Array, shells: list[Shell]) -> tuple[Array, Array]:
    """For each track and layer: the `t` at which they meet, and whether that is a hit."""
    is_disc, place, extent = _sizes(shells)
    fixed, free = np.where(is_disc, 2, 0), np.where(is_disc, 0, 2)
    with np.errstate(divide="ignore", invalid="ignore"):  # parallel to the layer
        t = (place - const.T[:, fixed]) / coeff.T[:, fixed]
        within = np.abs(const.T[:, free] + coeff.T[:, free] * t) <= extent
    return t, (t > 0) & within


def _noise(reduced: Reduced, dice: Array) -> tuple[Array, Array]:
    """Even over the layers, and in each over the azimuth and the radius or z."""
    layer = (dice[0] * len(reduced.shells)).astype(np.int64)
    is_disc, place, extent = (size[layer] for size in _sizes(reduced.shells))
    r = np.where(is_disc, extent * dice[1], place)
    z = np.where(is_disc, place, extent * (2 * dice[1] - 1) * (reduced.dimension == 3))
    return np.stack([r, math.tau * dice[2], z]), layer
