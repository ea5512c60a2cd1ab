"""The object condensation loss (Kieseler, 2020), on events laid end to end without padding.

Hits are compared with their event's particles, never with each other.
"""

from collections.abc import Sequence

import torch
from torch import Tensor
from torch.nn.functional import binary_cross_entropy_with_logits, softplus

from hitweave.finding.published.bat.tracks import BEFORE, LEADING, SAME_CHARGE
from hitweave.networks.gravnet import Outputs


def condensation_losses(
    beta: Tensor, q: Tensor, cluster: Tensor, particle: Tensor, weight: Tensor, sizes: Sequence[int]
) -> dict[str, Tensor]:
    """`q` is each hit's charge in the potentials. `particle` is 0 for background.

    Each potential is a mean over the hits that feel it, and then over the particles.
    """
    points, hits, targets, fractions, first = [], [], [], [], 0
    with torch.no_grad():
        for size in sizes:
            rows = slice(first, first + size)
            ids = particle[rows].unique()
            own = particle[rows, None] == ids[ids > 0]
            point = first + (q[rows, None] * own).argmax(0) if size else ids.long()
            hit, k = (own | (torch.cdist(cluster[rows], cluster[point]) < 1)).nonzero().T
            members = own.sum(0)[k]
            points.append(point)
            hits.append(first + hit)
            targets.append(point[k])
            fractions.append(1 / torch.where(own[hit, k], members, size - members))
            first += size
    point, hit, target, fraction = map(torch.cat, (points, hits, targets, fractions))
    distance = (cluster.index_select(0, hit) - cluster.index_select(0, target)).norm(dim=1)
    strength = fraction * (weight * q)[hit] * q[target] / max(len(point), 1)
    same, noise = particle[hit] == particle[target], particle == 0
    return {
        "attraction": (strength * distance.square() * same).sum(),
        "repulsion": (strength * (1 - distance).relu() * ~same).sum(),
        "beta": (1 - beta[point]).sum() / max(len(point), 1),
        "noise": weighted_mean(beta, weight * noise),
    }


def parameter_losses(outputs: Outputs, truth: Tensor, weight: Tensor) -> dict[str, Tensor]:
    """`truth` is each hit's momentum, start point and charge, or NaN where it is not known."""
    known = truth.isfinite().all(1)
    beta, _, momentum, start, charge = (values[known] for values in outputs)
    truth, weight = truth[known], weight[known] * (beta.atanh() + 0.1)
    errors = {
        "momentum": (momentum - truth[:, :3]).abs().mean(1),
        "start": (start - truth[:, 3:6]).abs().mean(1) / 1000,
        "charge": cross_entropy(charge, truth[:, 6] > 0),
    }
    return {name: weighted_mean(error, weight) for name, error in errors.items()}


def track_losses(
    outputs: Tensor, same: Tensor, targets: Tensor, truly_same: Tensor
) -> dict[str, Tensor]:
    """Of the shipped preset's last network. A target is NaN where it is not known."""
    verdicts = binary_cross_entropy_with_logits(
        outputs[:, LEADING:], targets[:, LEADING:], reduction="none"
    )
    paired = truly_same.isfinite()
    same = binary_cross_entropy_with_logits(same[paired], truly_same[paired], reduction="none")
    known = targets.isfinite().all(1)
    outputs, targets = outputs[known], targets[known]
    # The errors have long tails, from wrong hits and from scattering before the first one.
    errors = (outputs - targets).abs()
    terms = {
        "leading": verdicts[:, 0],
        "pure": 3 * verdicts[:, 1],
        "same": 8 * same,
        "helix": errors[:, :SAME_CHARGE].log1p().mean(1),
        "sign": softplus(-outputs[:, SAME_CHARGE] * targets[:, SAME_CHARGE]),
        "before": errors[:, BEFORE] / 2,
    }
    return {name: weighted_mean(term, torch.ones_like(term)) for name, term in terms.items()}


def cross_entropy(probability: Tensor, truth: Tensor) -> Tensor:
    """Unlike torch's it passes a NaN on, so that the loop can name the batch."""
    return -torch.where(truth, probability, 1 - probability).log()


def weighted_mean(values: Tensor, weight: Tensor) -> Tensor:
    """Zero if nothing has weight."""
    return (values * weight).sum() / weight.sum().clamp(min=1e-9)
