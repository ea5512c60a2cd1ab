"""A network proposes, and a well-fitted track has the last word on its own particle."""

import numpy as np

from hitweave.events.collection import Array, Collection
from hitweave.events.indexing import pairs_with
from hitweave.flow.showers import hadron_resolution
from hitweave.physics.angles import wrapped

_OVERRULED = 0.05  # of a track's momentum: a smaller change moves no energy between candidates
# How far from a track's line its shower's clusters lie: mm, and more for each mm of depth.
_SHOWER_RADIUS, _SHOWER_OPENING, _PHOTON_RADIUS = 100.0, 0.25, 30.0
_EXCESS = 2.0  # sigma of a hadron's shower: a smaller remainder is no particle


def with_track_momenta(found: Collection, nodes: Collection, owner: Array) -> Collection:
    """Candidates on well-fitted tracks take the tracks' momenta.

    An electron may have more, as far as its clusters hold the photons that it radiated.
    """
    seed = found["seed"]
    good, prompt, proposed = nodes["well_fitted"][seed], nodes["prompt"][seed], _momenta(found)
    radiated = np.minimum(proposed, _deposits(nodes, owner, len(found))) * (found["pdg"] == 11)
    p, eta, phi = np.maximum(nodes["p"][seed], radiated), nodes["eta"][seed], nodes["phi"][seed]
    # A displaced particle was born somewhere between its perigee and its first hit.
    turn = np.where(prompt, 0, nodes["turn"][seed])
    phi = wrapped(phi + wrapped(found["phi"] - phi).clip(-turn, turn))
    return found.with_columns(
        pt=np.where(good, p / np.cosh(eta), found["pt"]),
        eta=np.where(good, eta, found["eta"]),
        phi=np.where(good, phi, found["phi"]),
        charge=np.where(good & prompt, nodes["sign"][seed], found["charge"]).astype(np.int8),
    )


def without_double_counting(
    found: Collection, gain: Array, nodes: Collection, owner: Array
) -> tuple[Collection, Array]:
    """Take the momentum that each track's candidate has gained from the neutral ones on its path.

    Gives the candidates that remain, and each node's candidate among them.
    """
    p, seed, host = _momenta(found), found["seed"], np.arange(len(found))
    tracks = np.flatnonzero(gain > _OVERRULED * p)
    entry, neutral = pairs_with(found, found.group[tracks])
    track = tracks[entry]
    offset = nodes["place"][seed[neutral]] - nodes["place"][seed[track]]
    ahead = (offset * nodes["heading"][seed[track]]).sum(axis=1)
    aside = np.sqrt(((offset**2).sum(axis=1) - ahead**2).clip(min=0))
    radius = np.where(found["pdg"][neutral] == 22, _PHOTON_RADIUS, _SHOWER_RADIUS)
    miss = aside / (radius + _SHOWER_OPENING * ahead.clip(min=0))
    near = np.flatnonzero((found["charge"][neutral] == 0) & (ahead > -_SHOWER_RADIUS) & (miss < 1))
    left, gain, noise = p.copy(), gain.copy(), _EXCESS * hadron_resolution(p)
    for pair in near[np.argsort(miss[near], kind="stable")].tolist():  # rare
        t, n = track[pair], neutral[pair]
        if host[n] != n or gain[t] <= 0:
            continue
        left[n], gain[t] = left[n] - gain[t], gain[t] - left[n]
        if left[n] < min(noise[t], 0.5 * p[n]):
            host[n] = t
    stays = host == np.arange(len(found))
    row = np.append((np.cumsum(stays) - 1)[host], -1)
    return found.with_columns(pt=found["pt"] * (left / p)).take(np.flatnonzero(stays)), row[owner]


def verified(
    found: Collection, kept: Array, nodes: Collection, owner: Array
) -> tuple[Collection, Array]:
    """`found` has unsigned classes. `kept` is false for the tracks that the network had missed."""
    measured = with_track_momenta(found, nodes, owner)
    gain = _momenta(measured) - _momenta(found) * kept
    return without_double_counting(measured, gain, nodes, owner)


def _momenta(found: Collection) -> Array:
    return np.asarray(found["pt"] * np.cosh(found["eta"]))


def _deposits(nodes: Collection, owner: Array, n: int) -> Array:
    """The energy of each candidate's clusters."""
    return np.bincount(owner + 1, nodes["p"] * ~nodes["is_track"], n + 1)[1:]
