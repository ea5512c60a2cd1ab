"""GravNet's mean and maximum over neighbours, for training on a CPU.

Torch would store every message, and pass over them all several times. These kernels store none.
"""

from typing import Any

import numpy as np
import torch
from torch import Tensor

from hitweave.events.collection import Array
from hitweave.jit.kernel import kernel


@kernel
def _pool(told: Array, index: Array, weight: Array, real: Array) -> tuple[Array, Array, Array]:
    """The sum and the maximum of each row's messages, and the neighbour that gave the maximum."""
    total, most = np.zeros_like(told), np.full_like(told, -np.inf)
    winner = np.zeros(told.shape, np.int32)
    for row in range(len(index)):
        sums, best, place = total[row], most[row], winner[row]
        for k in range(index.shape[1]):
            if real[row, k]:
                values, scale, number = told[index[row, k]], weight[row, k], np.int32(k)
                for f in range(len(values)):
                    message = scale * values[f]
                    sums[f] += message
                    place[f] = number if message > best[f] else place[f]
                    best[f] = message if message > best[f] else best[f]
    return total, most, winner


@kernel
def _unpool(
    told: Array, index: Array, weight: Array, winner: Array, of_total: Array, of_most: Array
) -> tuple[Array, Array]:
    """The gradients of `told` and `weight`, from those of `_pool`'s sum and maximum."""
    of_told, of_weight = np.zeros_like(told), np.zeros_like(weight)
    across = np.empty((told.shape[1], index.shape[1]), told.dtype)
    for row in range(len(index)):
        pull, of_own = of_total[row], of_weight[row]
        for k in range(index.shape[1]):
            values, target, scale = told[index[row, k]], of_told[index[row, k]], weight[row, k]
            for f in range(len(pull)):
                target[f] += scale * pull[f]
            for f in range(len(pull)):
                across[f, k] = values[f]
        for f in range(len(pull)):
            # Summed in this order, the products run in vector registers.
            values, scale = across[f], pull[f]
            for k in range(len(of_own)):
                of_own[k] += scale * values[k]
            k = winner[row, f]
            of_own[k] += of_most[row, f] * values[k]
            of_told[index[row, k], f] += of_most[row, f] * weight[row, k]
    return of_told, of_weight


def _arrays(*tensors: Tensor) -> list[Array]:
    return [tensor.detach().contiguous().numpy() for tensor in tensors]


class Pooling(torch.autograd.Function):
    """The sum and the maximum of `told[index] * weight` over the `real` neighbours.

    The others must have a weight of zero.
    """

    @staticmethod
    def forward(
        ctx: Any, told: Tensor, index: Tensor, weight: Tensor, real: Tensor
    ) -> tuple[Tensor, Tensor]:
        total, most, winner = map(torch.from_numpy, _pool(*_arrays(told, index, weight, real)))
        ctx.save_for_backward(told, index, weight, winner)
        return total, most

    @staticmethod
    def backward(ctx: Any, *gradients: Tensor) -> tuple[Tensor, None, Tensor, None]:
        of_told, of_weight = _unpool(*_arrays(*ctx.saved_tensors, *gradients))
        return torch.from_numpy(of_told), None, torch.from_numpy(of_weight), None
