"""The terms that the hits' particle numbers teach, each as a mean over the nodes."""

import numpy as np
import torch
from torch import Tensor

from hitweave.events.collection import Array
from hitweave.events.indexing import pick, rows_at
from hitweave.flow.kinematics import directions
from hitweave.networks.flow import Prediction
from hitweave.training.flow.matching import own_targets
from hitweave.training.flow.samples import Sample

_MEMBERSHIP_WEIGHT, _NEUTRAL_WEIGHT = 0.06, 1.5  # for a hit; for a GeV
_MOST_UNSEEN = 4.0  # the ratio of a target's energy to its cells' that is still made up for
_TINY = 1e-3  # GeV
_DECAY_CONE = 0.1  # radians


def hit_losses(
    found: Prediction, sample: Sample, asked: Array, choices: Array, charged: Array
) -> dict[str, Tensor]:
    nodes, hits, device = sample.nodes, sample.hits, found.neutral.device
    target = rows_at(sample.targets, hits.group, hits["target"])
    offered = np.column_stack([np.full(len(asked), -1), own_targets(sample)[choices]])
    right = offered == target[asked, None]
    right[:, 0] |= ~right.any(axis=1)
    odds = found.membership.log_softmax(1).masked_fill(~torch.as_tensor(right).to(device), -1e4)

    # Poisson's deviance is least at the mean, so sums of these energies have no bias.
    judged = ~nodes["is_track"] & (hits.counts > 0)[nodes.group]
    wanted, own = (
        torch.as_tensor(values[judged], dtype=torch.float32, device=device)
        for values in (untracked_energies(sample, target, charged) + _TINY, nodes["p"])
    )
    energy = found.neutral[torch.as_tensor(judged).to(device)] * own + _TINY
    deviance = energy - wanted - wanted * (energy / wanted).log()
    return {
        "membership": -_MEMBERSHIP_WEIGHT * odds.logsumexp(1).sum() / len(nodes),
        "neutral": _NEUTRAL_WEIGHT * deviance.sum() / len(nodes),
    }


def untracked_energies(sample: Sample, target: Array, charged: Array) -> Array:
    """For each node, its hits' part of the targets' energy that the `charged` candidates lack.

    `target` is each hit's, and `charged` has the GeV of each node's charged candidate, or 0.
    """
    nodes, targets, _, hits = sample
    tracks = np.flatnonzero(charged)
    own = own_targets(sample)[tracks]
    left = targets["energy"] - np.bincount(own + 1, charged[tracks], len(targets) + 1)[1:]
    # A hyperon's track has no target, and stands for the daughters that fly its way.
    ways = directions(targets["eta"], targets["phi"])
    for track in tracks[own < 0].tolist():  # under one in an event
        rows = np.arange(*targets.offsets[nodes.group[track] :][:2])
        way = directions(nodes["eta"][[track]], nodes["phi"][[track]])[0]
        rows = rows[ways[rows] @ way > np.cos(_DECAY_CONE)]
        if len(rows):
            left[rows[np.abs(left[rows] - charged[track]).argmin()]] -= charged[track]
    deposit = np.bincount(target + 1, hits["energy"], len(targets) + 1)[1:]
    scale = (left / deposit.clip(min=_TINY)).clip(0, _MOST_UNSEEN)
    node = nodes.offsets[hits.group] + hits["node"]
    return np.bincount(node, hits["energy"] * pick(scale, target, 0.0), len(nodes))
