"""Jets, by the algorithms of the kt family.

Their definitions are FastJet's, and tests hold them to it. FastJet is under the GPL, so it cannot
be required.
"""

import math

import numpy as np

from hitweave.events.collection import Array, Collection, offsets_of
from hitweave.events.indexing import pick
from hitweave.flow.jet_definition import DURHAM, JetDefinition
from hitweave.flow.kinematics import cartesian, polar
from hitweave.flow.recombination import RULE, recombine

RADIUS, LOWEST_PT = 0.4, 5.0  # radians, GeV: as in MLPF's studies of CLD and CLIC
USUAL = JetDefinition.parse("ee-anti-kt", radius=RADIUS, min_pt=LOWEST_PT)


def find_jets(particles: Collection, definition: JetDefinition = USUAL) -> tuple[Collection, Array]:
    """The jets by falling pt, and each particle's jet within its event, or -1."""
    jets, jet = cluster(cartesian(particles), particles.offsets, definition)
    return Collection(jets.offsets, polar(jets["vector"])), jet


def cluster(vectors: Array, offsets: Array, definition: JetDefinition) -> tuple[Collection, Array]:
    """As `find_jets`, from and to a `vector` of px, py, pz, energy. One with a NaN is in no jet."""
    given = Collection(offsets, {"row": np.arange(len(vectors))})
    sound = given.take(np.flatnonzero(np.isfinite(vectors.sum(axis=1))))
    sums, group = np.ascontiguousarray(vectors[sound["row"]], np.float64), sound.group
    rules = _rules(definition)
    limits = _limits(
        definition, rules["reach"][0], np.bincount(group, sums[:, 3], len(offsets) - 1)
    )
    root = recombine(sums, sound.offsets, rules, limits)
    kept = np.flatnonzero(root == np.arange(len(root)))
    made = polar(sums[kept])
    passes = (made["pt"] >= definition.min_pt) & (made["energy"] >= definition.min_energy)
    passes &= np.abs(made["eta"]) <= definition.max_eta
    kept = kept[passes][np.lexsort([-made["pt"][passes], group[kept[passes]]])]
    counts = np.bincount(group[kept], minlength=len(offsets) - 1)
    jets = Collection(offsets_of(counts), {"vector": sums[kept]})
    number, jet = np.full(len(root), -1), np.full(len(vectors), -1)
    number[kept] = jets.place
    jet[sound["row"]] = pick(number, root, -1)
    return jets, jet


def _rules(definition: JetDefinition) -> Array:
    # Durham's beam lies beyond every angle.
    radius = 2 * math.pi if definition.algorithm == DURHAM else definition.radius
    reach = radius**2
    if definition.is_ee:
        reach = 1 - math.cos(radius) if radius <= math.pi else 3 + math.cos(radius)
    exclusive = (definition.n_jets, definition.y_cut, definition.d_cut) != (None, None, None)
    fewest = definition.n_jets or (1 if definition.algorithm == DURHAM else 0)
    return np.array([(definition.is_ee, exclusive, definition.power, radius, reach, fewest)], RULE)


def _limits(definition: JetDefinition, reach: float, visible_energy: Array) -> Array:
    """For each event, the cut on the distance, times the factor by which that is normalised."""
    cut = np.full(len(visible_energy), np.inf if definition.d_cut is None else definition.d_cut)
    if definition.y_cut is not None:
        cut = definition.y_cut * visible_energy.astype(np.float64) ** 2
    return cut * (0.5 if definition.algorithm == DURHAM else reach)


def is_pileup(particles: Collection) -> Array:
    """By a target's label or a candidate's probability. Without either, none is."""
    for name in ("ispu", "pileup"):
        if name in particles:
            return particles[name] > 0.5
    return np.zeros(len(particles), bool)


def without_pileup(particles: Collection) -> Collection:
    return particles.take(np.flatnonzero(~is_pileup(particles)))


def jets_without_pileup(particles: Collection) -> tuple[Collection, Array]:
    """As `find_jets`, with pile-up in no jet."""
    hard, jet = np.flatnonzero(~is_pileup(particles)), np.full(len(particles), -1)
    jets, jet[hard] = find_jets(particles.take(hard))
    return jets, jet
