"""Muon in float32. Torch's own works in bfloat16, which many CPUs only emulate, very slowly."""

from collections import defaultdict
from collections.abc import Iterable

import torch
from torch import Tensor

_MOMENTUM = 0.95
_COEFFICIENTS = (3.4445, -4.775, 2.0315)  # of the Newton-Schulz iteration
_ITERATIONS = 5
_ADAMW_RMS = 0.2  # of an update, so that both optimisers can share a learning rate


def orthogonalised(matrices: Tensor) -> Tensor:
    """A stack of matrices, with every singular value brought near to 1."""
    if matrices.shape[1] > matrices.shape[2]:
        return orthogonalised(matrices.mT).mT
    (a, b, c), x = _COEFFICIENTS, matrices / matrices.norm(dim=(1, 2), keepdim=True).clamp(min=1e-7)
    for _ in range(_ITERATIONS):
        gram = x @ x.mT
        x = torch.baddbmm(x, torch.baddbmm(gram, gram, gram, beta=b, alpha=c), x, beta=a)
    return x


class Muon(torch.optim.Optimizer):
    """With Nesterov momentum and decoupled weight decay. Matrices of one shape go together."""

    def __init__(self, matrices: Iterable[Tensor], weight_decay: float) -> None:
        super().__init__(matrices, {"lr": 1e-3, "weight_decay": weight_decay})

    @torch.no_grad()
    def step(self, closure: None = None) -> None:  # type: ignore[override]
        (group,), by_shape = self.param_groups, defaultdict(list)
        for matrix in group["params"]:
            if matrix.grad is not None:
                state = self.state[matrix]
                if not state:
                    state["mean"] = torch.zeros_like(matrix)
                mean = state["mean"].lerp_(matrix.grad, 1 - _MOMENTUM)
                by_shape[matrix.shape].append((matrix, matrix.grad.lerp(mean, _MOMENTUM)))
        for shape, own in by_shape.items():
            matrices, directions = zip(*own, strict=True)
            rate = group["lr"] * _ADAMW_RMS * max(shape) ** 0.5
            updates = orthogonalised(torch.stack(directions))
            for matrix, update in zip(matrices, updates, strict=True):
                matrix.mul_(1 - group["lr"] * group["weight_decay"]).sub_(update, alpha=rate)
