"""The terms that both modes minimise, each as a mean over the nodes."""

import numpy as np
import torch
from scipy.special import logit
from torch import Tensor
from torch.nn.functional import binary_cross_entropy_with_logits, cross_entropy

from hitweave.evaluation.pairing import MAX_DR
from hitweave.events.collection import Array
from hitweave.events.indexing import pick, rows_at
from hitweave.flow.jets import RADIUS, is_pileup, without_pileup
from hitweave.flow.kinematics import directions, visible
from hitweave.flow.learned.graph import nearest
from hitweave.networks.flow import Prediction
from hitweave.training.flow.matching import class_on, own_targets
from hitweave.training.flow.samples import Sample

_JET_WEIGHT, _ENERGY_WEIGHT = 7.0, 24.0
_SUM_SCALE = 0.04  # beyond it, the relative error of a sum counts by its logarithm
_GROUPING_WEIGHT = 0.2
_SOFT, _PT_ERROR = 1.5, 0.5  # GeV of pt; in its logarithm


def flow_losses(
    found: Prediction,
    sample: Sample,
    near: Array,
    slots: Array,
    matched: Array,
    wanted: Array,
    sizes: Tensor,
    threshold: float,
) -> dict[str, Tensor]:
    """`matched` is each slot's target or -1, and `wanted` their encoded momenta.

    `sizes` has each slot's pt and energy as found, in GeV.
    """

    def tensor(values: Array) -> Tensor:
        return torch.as_tensor(values.astype(np.float32) if values.dtype == float else values).to(
            sizes.device
        )

    def entropy(logits: Tensor, truth: Array, weight: Array | None = None) -> Tensor:
        weights = None if weight is None else tensor(weight.astype(float))
        return binary_cross_entropy_with_logits(
            logits, tensor(truth.astype(float)), weights, reduction="sum"
        )

    nodes, targets = sample.nodes, sample.targets
    rows = np.flatnonzero(matched >= 0)
    target, seed, at = matched[rows], slots[rows], tensor(rows)
    charges = targets["charge"][target] * nodes["sign"][seed]
    error = found.momentum[at] - tensor(wanted)
    # A soft particle whose momentum cannot be told is better left out. A hard one's energy counts.
    off = error.detach().cpu().numpy()
    lost = (np.abs(off[:, 0]) > _PT_ERROR) | (np.linalg.norm(off[:, 1:4], axis=1) > MAX_DR)
    present = np.zeros(len(slots))
    present[rows] = 1 - lost / (1 + (targets["pt"][target] / _SOFT) ** 2)
    # Absolute errors, since the tails are long. A hard particle matters more.
    error = (error**2 + 1e-6).sqrt() @ tensor(np.array([1.0, 4.0, 3.0, 3.0, 0.5]))
    terms = {
        "presence": entropy(found.presence, present),
        "class": cross_entropy(
            found.classes[at],
            tensor(class_on(nodes["is_track"][seed], targets["pdg"][target])),
            reduction="sum",
        ),
        "charge": entropy(found.flipped[at], charges < 0, charges != 0),
        "pileup": entropy(found.pileup[at], is_pileup(targets)[target]),
        "momentum": error @ tensor(0.5 + 0.5 * np.sqrt(targets["pt"][target].clip(max=50))),
        "grouping": _GROUPING_WEIGHT
        * cross_entropy(
            found.grouping[: len(nodes)],
            tensor(_groups(sample, near, seed, target)),
            reduction="sum",
        ),
    }
    jet, true_pt = tensor(_jets(sample, slots, matched)), tensor(sample.jets["pt"])
    margin = found.presence - float(logit(threshold))
    pt, energy = (sizes * (found.pileup <= 0)[:, None]).T
    terms["jets"] = _JET_WEIGHT * _sum_loss(pt, margin, jet, true_pt)
    total, event = visible(without_pileup(targets))[:, 3], nodes.group[slots]
    summed = tensor(np.where(total[event] > _SOFT, event, -1))
    terms["energy"] = _ENERGY_WEIGHT * _sum_loss(energy, margin, summed, tensor(total))
    return {name: term / len(nodes) for name, term in terms.items()}


def _sum_loss(size: Tensor, margin: Tensor, group: Tensor, truth: Tensor) -> Tensor:
    """The error of each group's sum, where a slot counts whole or not at all, as in the output.

    Presence learns from the exact effect of a switch: a linear estimate of it spoils the training.
    """

    def cost(error: Tensor) -> Tensor:
        return ((error / _SUM_SCALE) ** 2 + 0.04).sqrt().log1p()

    size, margin, group = (values[group >= 0] for values in (size, margin, group))
    fraction = size / truth[group]
    counted = fraction * (margin > 0)
    error = torch.zeros_like(truth).index_add(0, group, counted) - 1
    without = error[group] - counted
    gain, soft = (cost(without + fraction) - cost(without)).detach(), margin.sigmoid()
    return cost(error).sum() + ((soft - soft.detach()) * gain).sum()


def _groups(sample: Sample, near: Array, seed: Array, target: Array) -> Array:
    """For each node: 0 for no particle, else 1 + the neighbour that seeds its particle."""
    seed_of = np.full(len(sample.targets) + 1, -1)
    seed_of[target] = seed
    own = own_targets(sample)
    is_seed = near == seed_of[own][:, None]
    choice = np.where(is_seed.any(axis=1), 1 + is_seed.argmax(axis=1), 0)
    choice[seed] = -100  # which `cross_entropy` ignores
    return choice


def _jets(sample: Sample, slots: Array, matched: Array) -> Array:
    """The jet that each slot would join: its target's, or else the one that it points to."""
    nodes, targets, jets, _ = sample
    units = np.concatenate([directions(rows["eta"], rows["phi"]) for rows in (nodes, jets)])
    event, first = np.concatenate([nodes.group, jets.group]), len(nodes)
    closest = nearest(units, event, slots, first + np.arange(len(jets)), 1)[:, 0]
    within = (closest >= first) & ((units[slots] * units[closest]).sum(axis=1) > np.cos(RADIUS))
    own = rows_at(jets, targets.group, targets["jet"])
    return np.where(matched >= 0, pick(own, matched, -1), np.where(within, closest - first, -1))
