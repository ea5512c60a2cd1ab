"""Pair particles with their targets, and jets with true jets, by direction and pT, as MLPF does."""

import math

import numpy as np
from scipy.optimize import linear_sum_assignment

from hitweave.evaluation.matching import first_of_each, pick
from hitweave.events.collection import Array, Collection, offsets_of

MAX_DR, MAX_PT_ERROR = 0.1, 0.5
RULE = (
    "Particles are paired one to one, whatever their class, at the least sum of"
    " (dR/0.1)^2 + (log2 of the pT ratio)^2. A pair matches within dR 0.1 and 50% in pT."
    " Jets match one to one within dR 0.1."
)

_LEAST_PT = 1e-8  # GeV: keeps the logarithm finite


def match_particles(found: Collection, targets: Collection) -> tuple[Array, Array]:
    """The rows of the matched particles, and those of their targets.

    The cuts come after the assignment, as in MLPF. So a fake and a lost particle can pull good
    pairs between them apart.
    """
    ours, theirs = _places(found), _places(targets)
    pairs = [np.zeros((2, 0), np.int64)]
    for event in np.flatnonzero(found.counts * targets.counts):
        (a, b), (c, d) = found.offsets[event : event + 2], targets.offsets[event : event + 2]
        one, other = ours[:, a:b, None], theirs[:, None, c:d]
        cost = _dr_squared(one, other) / MAX_DR**2 + (one[2] - other[2]) ** 2
        pairs.append(np.add(linear_sum_assignment(cost), [[a], [c]]))
    row, target = np.concatenate(pairs, axis=1)
    near = _dr_squared(ours[:, row], theirs[:, target]) < MAX_DR**2
    true_pt = targets["pt"][target]
    matched = near & (np.abs(found["pt"][row] - true_pt) < MAX_PT_ERROR * true_pt)
    return row[matched], target[matched]


def match_jets(found: Collection, true: Collection) -> Array:
    """For each true jet, the row of the jet that is its nearest and has it as nearest, or -1."""
    rivals = found.counts[true.group]
    pairs = Collection(offsets_of(rivals), {})
    owner = pairs.group
    row = found.offsets[true.group][owner] + pairs.place
    apart = _dr_squared(_places(found)[:, row], _places(true)[:, owner])
    nearest = first_of_each(owner, len(true), apart)
    mutual = np.isin(np.arange(len(row)), first_of_each(row, len(found), apart))
    return pick(np.where(mutual & (apart < MAX_DR**2), row, -1), nearest, -1)


def _places(rows: Collection) -> Array:
    log_pt = np.log2(np.maximum(rows["pt"], _LEAST_PT))
    return np.stack([rows["eta"], rows["phi"] % math.tau, log_pt], dtype=np.float64)


def _dr_squared(one: Array, other: Array) -> Array:
    turn = np.abs(one[1] - other[1])
    return (one[0] - other[0]) ** 2 + np.minimum(turn, math.tau - turn) ** 2
