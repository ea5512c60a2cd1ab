"""Bring the neutral candidates' sum towards the energy that the network expects of them.

Candidates are kept or dropped whole, so their sum jumps, and lacks all that is too doubtful to be
a particle. The expected energy of a node does neither.
"""

import numpy as np

from hitweave.events.collection import Array, Collection
from hitweave.flow.kinematics import directions
from hitweave.flow.learned.graph import nearest

_TAKERS = 12  # the nearest candidates, which share a node's excess
_CONE = 0.4  # radians, beyond which a share falls fast
_PHOTON, _HADRON = 0.1, 0.55  # how far the energy of each may give, over its root in GeV
_UNSHARED = 1e-3  # GeV2: the variance of a taker that is no candidate
_TRUST = 0.8  # the expected energy has errors of its own
_MOST = 0.5  # of a candidate's momentum


def balanced(found: Collection, nodes: Collection, expected: Array) -> Collection:
    """`expected` has the GeV in each cluster that no charged candidate accounts for.

    As in a least-squares fit, each candidate takes a share of the excess by its variance.
    """
    rows = np.flatnonzero(found["charge"] == 0)
    if not len(rows):
        return found
    seed, energy, n = found["seed"][rows], found["energy"][rows], len(nodes)
    clusters = np.flatnonzero(~nodes["is_track"])
    excess = _TRUST * (expected - np.bincount(seed, energy, n))[clusters]
    variance = np.where(found["pdg"][rows] == 22, _PHOTON, _HADRON) ** 2 * energy

    points = np.append(np.arange(n), seed)
    units = directions(nodes["eta"], nodes["phi"])[points]
    near = nearest(units, nodes.group[points], clusters, np.arange(n, len(points)), _TAKERS)
    apart, taker = ((units[near] - units[clusters, None]) ** 2).sum(axis=2), (near - n).clip(min=0)
    weight = (near >= n) * variance[taker] / (1 + apart / _CONE**2) ** 2
    shares = weight * (excess / (weight.sum(axis=1) + _UNSHARED))[:, None]
    gain, pt = np.bincount(taker.ravel(), shares.ravel(), len(rows)), found["pt"].copy()
    pt[rows] *= 1 + (gain / (pt * np.cosh(found["eta"]))[rows]).clip(-_MOST, _MOST)
    return found.with_columns(pt=pt)
