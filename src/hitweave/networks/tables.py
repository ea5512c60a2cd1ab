"""Gather and sum through padded tables of rows, without a scatter in either direction.

A scatter is slow on a CPU, and ONNX exporters get its sum wrong. A padded table counts rows from 1,
and its 0 stands for a row of zeros.
"""

from functools import cached_property
from typing import Any

import torch
from torch import Tensor
from torch.nn.functional import embedding, embedding_bag


class PaddedTable:
    """Indices into `rows` rows, in groups along the last axis."""

    def __init__(self, index: Tensor, rows: int, padded: bool = True) -> None:
        self.index, self.rows, self.padded = index, rows, padded

    def gather(self, values: Tensor) -> Tensor:
        """`values[index]`."""
        return _Gather.apply(values, self) if values.requires_grad else self.lookup(values)

    def sum(self, values: Tensor) -> Tensor:
        """`values[index].sum(1)`, for a table of two axes."""
        if values.requires_grad:
            return _Sum.apply(values, self)
        # ONNX Runtime sums several times faster by a matrix product, and along the first axis.
        terms = PaddedTable(self.index.T, self.rows, self.padded).lookup(values)
        return (terms.new_ones(1, terms.shape[0]) @ terms.flatten(1)).view(-1, values.shape[1])

    def lookup(self, values: Tensor) -> Tensor:
        if self.padded:
            values = torch.cat([values.new_zeros(1, values.shape[1]), values])
        return embedding(self.index, values)

    @cached_property
    def entries(self) -> tuple[Tensor, Tensor]:
        """The flat positions that are not padding, and the rows that they read."""
        read = self.index.flatten() - int(self.padded)
        positions = (read >= 0).nonzero()[:, 0]
        return positions, read.index_select(0, positions).long()

    @cached_property
    def groups(self) -> tuple[Tensor, Tensor]:
        """The indices without padding, and where each group of them starts."""
        counts = (self.index >= int(self.padded)).sum(1)
        return self.entries[1], counts.cumsum(0) - counts

    @cached_property
    def readers(self) -> tuple[Tensor, Tensor]:
        """The flat positions that read each row, and where those of each row start."""
        positions, read = self.entries
        counts = torch.bincount(read, minlength=self.rows)
        return positions.index_select(0, read.argsort(stable=True)), counts.cumsum(0) - counts


def _bags(values: Tensor, index: Tensor, starts: Tensor) -> Tensor:
    return embedding_bag(index, values.detach().contiguous(), starts, mode="sum")


class _Gather(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, values: Tensor, table: PaddedTable) -> Tensor:
        context.table = table
        return table.lookup(values)

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> tuple[Tensor, None]:
        return _bags(gradient.flatten(end_dim=-2), *context.table.readers), None


class _Sum(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, values: Tensor, table: PaddedTable) -> Tensor:
        context.table = table
        return _bags(values, *table.groups)

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> tuple[Tensor, None]:
        positions, starts = context.table.readers
        return _bags(gradient, positions // context.table.index.shape[1], starts), None
