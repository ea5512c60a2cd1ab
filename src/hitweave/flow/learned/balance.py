"""Bring the neutral candidates' sum towards the energy that the network expects of them.

Candidates are kept or dropped whole, so their sum jumps, and lacks all that is too doubtful to be
a particle. The expected energy of a node does neither. Neutral hadrons take the difference, since
a photon is measured too well to give way.
"""

import numpy as np

from hitweave.events.collection import Array, Collection
from hitweave.flow.kinematics import directions
from hitweave.flow.learned.graph import nearest

_TAKERS = 12  # the nearest neutral hadrons, which share a node's excess
_CONE = 1.0  # radians, beyond which a share falls fast
_STOCHASTIC = 0.55  # how far a hadron's energy may give, over its root in GeV
_UNSHARED = 1e-3  # GeV2: the variance of a taker that is no candidate
_TRUST = 0.8  # the expected energy has errors of its own
_MOST = 0.9  # of a candidate's momentum


def balanced(found: Collection, nodes: Collection, expected: Array) -> Collection:
    """`expected` has the GeV in each cluster that no charged candidate accounts for.

    As in a least-squares fit, each hadron takes a share of the excess by its variance.
    """
    neutral = found["charge"] == 0
    if not len(rows := np.flatnonzero(neutral & (found["pdg"] != 22))):
        return found
    seed, energy, n = found["seed"][rows], found["energy"][rows], len(nodes)
    clusters = np.flatnonzero(~nodes["is_track"])
    held = np.bincount(found["seed"][neutral], found["energy"][neutral], n)
    excess, variance = _TRUST * (expected - held)[clusters], _STOCHASTIC**2 * energy

    points = np.append(np.arange(n), seed)
    units = directions(nodes["eta"], nodes["phi"])[points]
    near = nearest(units, nodes.group[points], clusters, np.arange(n, len(points)), _TAKERS)
    apart, taker = ((units[near] - units[clusters, None]) ** 2).sum(axis=2), (near - n).clip(min=0)
    weight = (near >= n) * variance[taker] / (1 + apart / _CONE**2) ** 2
    shares = weight * (excess / (weight.sum(axis=1) + _UNSHARED))[:, None]
    gain, pt = np.bincount(taker.ravel(), shares.ravel(), len(rows)), found["pt"].copy()
    pt[rows] *= 1 + (gain / (pt * np.cosh(found["eta"]))[rows]).clip(-_MOST, _MOST)
    return found.with_columns(pt=pt)
