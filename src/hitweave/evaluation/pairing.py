"""Pair particles with their targets, and jets with true jets, by direction and pT, as MLPF does."""

import math

import numpy as np

from hitweave.events.collection import Array, Collection
from hitweave.events.indexing import first_of_each, pairs_with, pick

MAX_DR, MAX_PT_ERROR = 0.1, 0.5
RULE = (
    "Particles are paired one to one, whatever their class, at the least sum of"
    " (dR/0.1)^2 + (log2 of the pT ratio)^2. A pair matches within dR 0.1 and 50% in pT."
    " Jets match one to one within dR 0.1."
)

_LEAST_PT = 1e-8  # GeV: keeps the logarithm finite


def match_particles(
    found: Collection, targets: Collection, cuts_first: bool = False
) -> tuple[Array, Array]:
    """The rows of the matched particles, and those of their targets.

    In MLPF the cuts come after the assignment, so a fake and a lost particle can pull good pairs
    between them apart. With `cuts_first`, as many pairs as possible pass the cuts.
    """
    from scipy.optimize import linear_sum_assignment  # slow to import, and tracks do without it

    ours, theirs = _places(found), _places(targets)
    pairs = [np.zeros((2, 0), np.int64)]
    for event in np.flatnonzero(found.counts * targets.counts):
        (a, b), (c, d) = found.offsets[event : event + 2], targets.offsets[event : event + 2]
        one, other = ours[:, a:b, None], theirs[:, None, c:d]
        apart = _dr_squared(one, other) / MAX_DR**2
        cost = apart + (one[2] - other[2]) ** 2
        passes = (apart < 1) & (np.abs(one[3] - other[3]) < MAX_PT_ERROR * other[3])
        # A pair that passes costs less than 2, so no saving is worth the loss of one.
        row, target = linear_sum_assignment(
            np.where(passes, cost, 2 * (b - a)) if cuts_first else cost
        )
        pairs.append(np.array([a + row, c + target])[:, passes[row, target]])
    row, target = np.concatenate(pairs, axis=1)
    return row, target


def match_jets(found: Collection, true: Collection) -> Array:
    """For each true jet, the row of the jet that is its nearest and has it as nearest, or -1."""
    owner, row = pairs_with(found, true.group)
    apart = _dr_squared(_places(found)[:, row], _places(true)[:, owner])
    nearest = first_of_each(owner, len(true), apart)
    mutual = np.isin(np.arange(len(row)), first_of_each(row, len(found), apart))
    return pick(np.where(mutual & (apart < MAX_DR**2), row, -1), nearest, -1)


def _places(rows: Collection) -> Array:
    log_pt = np.log2(np.maximum(rows["pt"], _LEAST_PT))
    return np.stack([rows["eta"], rows["phi"] % math.tau, log_pt, rows["pt"]], dtype=np.float64)


def _dr_squared(one: Array, other: Array) -> Array:
    turn = np.abs(one[1] - other[1])
    return (one[0] - other[0]) ** 2 + np.minimum(turn, math.tau - turn) ** 2
