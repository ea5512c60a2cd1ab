"""A 3D U-Net that joins hits into a mask of their tracks."""

from collections.abc import Sequence
from itertools import pairwise

import torch
from torch import Tensor, nn

_ACROSS = (1, 2, 2)  # there are too few layers to pool along the depth


class UNet(nn.Module):
    """`widths` are the channels at each resolution, and `convolutions` their number in a block."""

    def __init__(self, widths: Sequence[int], convolutions: int) -> None:
        super().__init__()
        self.down = nn.ModuleList(_block(a, b, convolutions) for a, b in pairwise([3, *widths]))
        self.widen = nn.ModuleList(
            nn.ConvTranspose3d(coarse, fine, _ACROSS, _ACROSS) for fine, coarse in pairwise(widths)
        )
        self.up = nn.ModuleList(_block(2 * width, width, convolutions) for width in widths[:-1])
        self.head = nn.Conv3d(widths[0], 2, 1)

    def forward(self, grids: Tensor) -> Tensor:
        """From hits by (view, layer, slope, angle) to logits with two slices for each layer:
        the layer itself, and half way to the next."""
        x = _with_places(grids)
        skipped = []
        for level, block in enumerate(self.down):
            x = block(nn.functional.max_pool3d(x, _ACROSS) if level else x)
            skipped.append(x)
        for level in reversed(range(len(self.up))):
            x = self.up[level](torch.cat([skipped[level], self.widen[level](x)], 1))
        return self.head(x).transpose(1, 2).flatten(1, 2)


def _with_places(grids: Tensor) -> Tensor:
    """A convolution cannot see where it is, but resolution and false copies depend on that."""
    layer, angle = (torch.linspace(-1, 1, grids.shape[k], device=grids.device) for k in (1, 3))
    channels = 4 * grids, layer[:, None, None].expand_as(grids), angle.expand_as(grids)
    return torch.stack(channels, -1).permute(0, 4, 1, 2, 3)  # channels last is faster


def _block(inputs: int, width: int, convolutions: int) -> nn.Sequential:
    block = nn.Sequential()
    for k in range(convolutions):
        convolution = nn.Conv3d(width if k else inputs, width, 3, padding=1)
        nn.init.kaiming_normal_(convolution.weight, nonlinearity="relu")
        block.extend([convolution, nn.ReLU(inplace=True)])
    return block
