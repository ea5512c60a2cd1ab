"""Bring the neutral candidates' sum towards the energy that the network expects of them.

Candidates are kept or dropped whole, so their sum jumps, and lacks all that is too doubtful to be
a particle. The expected energy of a node does neither. Neutral hadrons take the difference, since
a photon is measured too well to give way. What they cannot take becomes one more of them.
"""

import numpy as np

from hitweave.events.collection import Array, Collection, offsets_of
from hitweave.events.indexing import first_of_each, marked
from hitweave.flow.kinematics import K_LONG_MASS, directions, on_mass_shell
from hitweave.flow.learned.graph import nearest

_TAKERS = 12  # the nearest neutral hadrons, which share a node's excess
_CONE = 1.0  # radians, beyond which a share falls fast
_STOCHASTIC = 0.55  # how far a hadron's energy may give, over its root in GeV
_UNSHARED = 1e-3  # GeV2: the variance of a taker that is no candidate
_TRUST = 0.8  # the expected energy has errors of its own
_MOST = 0.9  # of a candidate's momentum
_LEAST_REMAINDER = 1.5  # GeV: smaller ones cost more in fakes than they gain in resolution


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
    return on_mass_shell(found.with_columns(pt=pt))


def remainders(
    before: Collection, after: Collection, nodes: Collection, expected: Array
) -> Collection:
    """At most one neutral hadron an event, with the excess that balancing did not place.

    Its `seed` is the cluster with the most expected energy among those that gave no candidate.
    """
    n_events, clusters = len(nodes.counts), ~nodes["is_track"]

    def neutral(found: Collection) -> Array:
        return np.bincount(found.group, found["energy"] * (found["charge"] == 0), n_events)

    excess = np.bincount(nodes.group, expected * clusters, n_events) - neutral(before)
    spare = expected * (clusters & ~marked(before["seed"], len(nodes)))
    energy = _TRUST * excess - (neutral(after) - neutral(before))
    energy = np.minimum(energy, np.bincount(nodes.group, spare, n_events))
    is_made = energy > _LEAST_REMAINDER
    seed, energy = first_of_each(nodes.group, n_events, -spare)[is_made], energy[is_made]
    eta, phi = nodes["eta"][seed], nodes["phi"][seed]
    columns = {"pdg": np.full(len(seed), 130), "charge": np.zeros(len(seed), np.int8), "seed": seed}
    columns |= {"pt": np.sqrt(energy**2 - K_LONG_MASS**2) / np.cosh(eta), "eta": eta, "phi": phi}
    return Collection(offsets_of(is_made), columns | {"energy": energy})
