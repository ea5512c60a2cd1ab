"""The core of `flow-rules`: which clusters each track explains, and what energy is left over."""

import math
from typing import NamedTuple

import numpy as np

from hitweave.events.collection import Array
from hitweave.flow.merging import off_track
from hitweave.jit.kernel import Record, inner, kernel

# `size` is the root mean square distance of a cluster's cells from its centre.
BLOB = np.dtype(
    [
        ("centre", "f8", 3),
        *[(name, "f8") for name in ("energy", "measured", "size", "muon_hits")],
        ("photon", "?"),
    ]
)
HADRON, ELECTRON, MUON = 211, 11, 13
_MUON_ENERGY = 4.5  # GeV: what a muon's cluster is corrected to
_ELECTROMAGNETIC = 0.17  # the ECAL's resolution at 1 GeV


class LinkCuts(NamedTuple):
    """Lengths are in units of a link's usual miss. Tuned for jets, on simulated events."""

    link: float = 3.0  # a track's own cluster is nearer than this
    fragment: float = 6.5  # and its fragments are
    bonus: float = 4.5  # by how much the nearest fragment may worsen the chi2 of the energies
    photon_penalty: float = 2.5  # how much farther a cluster counts if it looks like a photon
    excess: float = 1.8  # sigma: a larger excess over the tracks is a neutral particle
    least_hadron: float = 0.4  # GeV
    least_photon: float = 0.1
    hadron_scale: float = 1.05
    photon_scale: float = 1.01
    prompt_radius: float = 200.0  # mm: a track that starts later must have a cluster
    worst_chi2: float = 6.0  # for each degree of freedom: a worse one must have one too


@inner
def _miss(track: Record, blob: Record) -> float:
    along, aside = off_track(track, blob.centre)
    if along < -50 - blob.size:
        return np.inf
    miss = aside / (15 + 15 / track.energy + 0.08 * max(along, 0.0) + 0.4 * blob.size)
    return float(miss + max(along - 2 * blob.size, 0.0) / 700)


@kernel
def link(
    tracks: Array, sure: Array, arrives: Array, blobs: Array, cuts: LinkCuts
) -> tuple[Array, Array, Array, Array]:
    """One event. Gives each track's kind (0: no particle) and own cluster, and for each cluster
    the track that explains it and the neutral energy that remains.

    Tracks that share a cluster share one balance of energy, which is kept under that cluster.
    """
    misses = np.full((len(tracks), len(blobs)), np.inf)
    own, owner = np.full(len(tracks), -1), np.full(len(blobs), -1)
    kind = np.where(sure, HADRON, 0)
    expected, variance = np.zeros(len(blobs)), np.zeros(len(blobs))
    held, neutral = blobs["energy"].copy(), blobs["energy"].copy()
    for t in np.argsort(-tracks["energy"]):
        track, least = tracks[t], cuts.link
        for c in range(len(blobs) if arrives[t] else 0):
            misses[t, c] = _miss(track, blobs[c])
            if blobs[c].photon and misses[t, c] > 0.5:
                misses[t, c] += (cuts.photon_penalty - 1) * (misses[t, c] - 0.5)
            if misses[t, c] < least:
                own[t], least = c, misses[t, c]
        c = own[t]
        if c < 0:
            continue
        kind[t] = _identify(track, blobs[c], expected[c], misses[t, c])
        short = expected[c] + track.energy > held[c] + 2.5 * track.sigma
        if short and not sure[t] and (kind[t] != MUON or owner[c] >= 0):
            kind[t], own[t] = 0, -1
            continue
        expected[c] += min(track.energy, _MUON_ENERGY) if kind[t] == MUON else track.energy
        if kind[t] == ELECTRON:
            variance[c] += _ELECTROMAGNETIC**2 * track.energy
        else:
            variance[c] += 1.0 if kind[t] == MUON else track.sigma**2
        if owner[c] < 0:
            owner[c], neutral[c] = t, 0.0

    # A track with no cluster of its own has a balance too: its shower may have started off line.
    balance = np.where(own >= 0, own, len(blobs) + np.arange(len(tracks)))
    held = np.concatenate(((held - expected) * (expected > 0), -tracks["energy"]))
    variance = np.concatenate((variance, tracks["sigma"] ** 2))
    near = np.flatnonzero(misses.ravel() < cuts.fragment)
    for pair in near[np.argsort(misses.ravel()[near])]:
        t, c = pair // len(blobs), pair % len(blobs)
        if owner[c] >= 0 or kind[t] == 0 or kind[t] == ELECTRON:
            continue
        before, after = held[balance[t]], held[balance[t]] + neutral[c]
        allowed = cuts.bonus * (1 - 2 * misses[t, c] / cuts.fragment)
        if after * after - before * before < allowed * variance[balance[t]]:
            owner[c], neutral[c], held[balance[t]] = t, 0.0, after

    _join_balances(held, balance, misses, kind, 2 * cuts.link)
    for c in range(len(blobs)):
        if expected[c] > 0 and held[c] > cuts.excess * math.sqrt(variance[c]):
            neutral[c] = held[c]
    return kind, own, owner, neutral


@inner
def _join_balances(held: Array, balance: Array, misses: Array, kind: Array, reach: float) -> None:
    """Where showers touch, one track's shortfall is the likeliest cause of another's excess."""
    for t in range(len(kind)):
        for c in range(misses.shape[1] if kind[t] == HADRON else 0):
            if misses[t, c] < reach and held[balance[t]] < 0 < held[c]:
                moved = min(held[c], -held[balance[t]])
                held[c] -= moved
                held[balance[t]] += moved


@inner
def _identify(track: Record, blob: Record, explained: float, miss: float) -> int:
    """`explained` is the energy of the harder tracks that have the same cluster."""
    rest, energy = blob.energy - explained, track.energy
    passes = blob.measured < 4.5 + 0.06 * energy
    if blob.muon_hits >= 3 and energy > 2.5:
        lighter = blob.muon_hits >= 5 and rest < (energy + _MUON_ENERGY) / 2 - track.sigma
        lighter |= blob.muon_hits >= 8 and rest < energy < 30  # hadrons this soft do not get there
        if miss < 1.5 and (passes or (lighter and explained == 0)):
            return MUON
    if blob.measured < 4.5 and miss < 1 and energy > 10 and blob.size > 350:
        return MUON  # the muon system has gaps
    width = 3 * _ELECTROMAGNETIC * math.sqrt(energy) + 0.05 * energy
    if blob.photon and miss < 0.7 and energy > 1 and -0.7 * width < rest - energy < 2 * width:
        return ELECTRON
    return HADRON
