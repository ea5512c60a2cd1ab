"""Which target each node or slot answers for."""

import numpy as np
from scipy.optimize import linear_sum_assignment
from scipy.special import log_expit, log_softmax

from hitweave.events.collection import Array
from hitweave.events.flow import CLASSES
from hitweave.events.indexing import rows_at
from hitweave.formats.mlpf.classes import particle_class
from hitweave.training.flow.labels import mismatch
from hitweave.training.flow.samples import Sample

_KIN = 3.0  # off the cost, where a slot's seed belongs to the target: it keeps the matching steady
_FARTHEST = 3.0  # in `mismatch`, for any other slot
_NEVER = 1e3
_COLUMN = np.zeros(max(CLASSES) + 1, np.int64)
_COLUMN[list(CLASSES[1:])] = range(len(CLASSES) - 1)


def class_on(is_track: Array, pdg: Array) -> Array:
    """The column of the class logits."""
    return _COLUMN[particle_class(pdg, is_track)]


def own_targets(sample: Sample) -> Array:
    """For each node, the row of the target that it belongs to, or -1."""
    nodes = sample.nodes
    return rows_at(sample.targets, nodes.group, nodes["target"])


def hungarian(
    sample: Sample, slots: Array, presence: Array, classes: Array, momentum: Array
) -> Array:
    """For each slot, the row of its target or -1, at the least sum of MLPF's costs.

    A target that no slot has seen anything of stays unmatched.
    """
    nodes, targets = sample.nodes, sample.targets
    event, own, is_track = nodes.group[slots], own_targets(sample)[slots], nodes["is_track"][slots]
    chosen = nodes["representative"][slots] & (slots == np.arange(len(slots)))
    log_probability = log_expit(presence)[:, None] + log_softmax(classes, axis=1)
    phi, matched = np.arctan2(momentum[:, 2], momentum[:, 3]), np.full(len(slots), -1)
    for number in range(len(nodes.counts)):
        rows = np.flatnonzero(event == number)[:, None]
        target = np.arange(*targets.offsets[number : number + 2])
        apart = mismatch(momentum[rows, 0], momentum[rows, 1], phi[rows], targets, target)
        kin = own[rows] == target
        cost = (
            apart.clip(max=8)
            - log_probability[rows, class_on(is_track[rows], targets["pdg"][target])]
        )
        cost -= _KIN * kin * (1 + chosen[rows])
        cost[(apart > _FARTHEST) & ~(kin & chosen[rows])] = _NEVER
        slot, column = linear_sum_assignment(cost)
        possible = cost[slot, column] < _NEVER
        matched[rows[slot[possible], 0]] = target[column[possible]]
    return matched
