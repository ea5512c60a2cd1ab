"""A 3D U-Net that joins hits into a mask of their tracks."""

from collections.abc import Sequence
from itertools import pairwise
from typing import cast

import torch
from torch import Tensor, nn

_ACROSS = (1, 2, 2)  # there are too few layers to pool along the depth
_EMPTY = -4.0  # the logit to start from: nearly all voxels are background
_LANES = (16, 8, 1)  # channels that a CPU convolves at once; a remainder costs as much as all
_FIRST_WEIGHTS = 0.003  # their standard deviation, in a convolution whose output is normalised


class PlainUNet(nn.Module):
    """The published one: hits are its only input channel, and pooling halves all three axes.

    The published learning rate moves a weight by at most 0.005 in 100 steps. Normalisation makes
    the scale of the weights irrelevant, so they start small enough for that to matter.
    """

    def __init__(self, widths: Sequence[int], convolutions: int) -> None:
        super().__init__()
        widths = [next(width - width % n for n in _LANES if n <= width) for width in widths]
        steps = pairwise([1, *widths])
        self.down = nn.ModuleList(_normalised_block(a, b, convolutions) for a, b in steps)
        self.widen = nn.ModuleList(nn.ConvTranspose3d(b, a, 2, 2) for a, b in pairwise(widths))
        self.up = nn.ModuleList(_normalised_block(2 * a, a, convolutions) for a in widths[:-1])
        self.head = nn.Conv3d(widths[0], 2, 1)
        nn.init.normal_(self.head.weight)
        nn.init.constant_(cast(Tensor, self.head.bias), _EMPTY)

    def forward(self, grids: Tensor) -> Tensor:
        """With the same input and output as `UNet`."""
        x, skipped = grids[:, None], []
        for level, block in enumerate(self.down):
            x = block(_halved(x) if level else x)
            skipped.append(x)
        for level in reversed(range(len(self.up))):
            layers, slopes, angles = skipped[level].shape[2:]
            wide = self.widen[level](x)[:, :, :layers, :slopes, :angles]
            x = self.up[level](torch.cat([skipped[level], wide], 1))
        return self.head(x).transpose(1, 2).flatten(1, 2)


class _AroundConvolution(nn.Conv3d):
    """The last axis is a circle."""

    def forward(self, input: Tensor) -> Tensor:
        around = torch.cat([input[..., -1:], input, input[..., :1]], -1)
        none = input.new_zeros(self.out_channels)  # a missing bias is exported with a wrong shape
        return nn.functional.conv3d(around, self.weight, none, padding=self.padding)


def _normalised_block(inputs: int, width: int, convolutions: int) -> nn.Sequential:
    block = nn.Sequential()
    for k in range(convolutions):
        convolution = _AroundConvolution(width if k else inputs, width, 3, 1, (1, 1, 0), bias=False)
        nn.init.normal_(convolution.weight, std=_FIRST_WEIGHTS)
        block.extend([convolution, nn.GroupNorm(1, width, eps=1e-9), nn.ReLU(inplace=True)])
    return block


def _halved(x: Tensor) -> Tensor:
    """An odd last cell is kept."""
    return nn.functional.max_pool3d(x, [min(n, 2) for n in x.shape[2:]], ceil_mode=True)


class UNet(nn.Module):
    """`widths` are the channels at each resolution, and `convolutions` their number in a block.

    A square of `patch` cells goes in and out as channels, which makes a fine grid cheap.
    """

    def __init__(self, widths: Sequence[int], convolutions: int, patch: int) -> None:
        super().__init__()
        self.patch, steps = patch, pairwise([patch**2 + 2, *widths])
        self.down = nn.ModuleList(_block(a, b, convolutions) for a, b in steps)
        self.widen = nn.ModuleList(
            nn.ConvTranspose3d(coarse, fine, _ACROSS, _ACROSS) for fine, coarse in pairwise(widths)
        )
        self.up = nn.ModuleList(_block(2 * width, width, convolutions) for width in widths[:-1])
        self.head = nn.Conv3d(widths[0], 2 * patch**2, 1)
        nn.init.constant_(cast(Tensor, self.head.bias), _EMPTY)

    def forward(self, grids: Tensor) -> Tensor:
        """From hits by (view, layer, slope, angle) to logits with two slices for each layer:
        the layer itself, and half way to the next."""
        patches = nn.functional.pixel_unshuffle(grids, self.patch)
        x = _with_places(patches.unflatten(1, (grids.shape[1], -1)).movedim(2, -1))
        skipped = []
        for level, block in enumerate(self.down):
            x = block(nn.functional.max_pool3d(x, _ACROSS) if level else x)
            skipped.append(x)
        for level in reversed(range(len(self.up))):
            x = self.up[level](torch.cat([skipped[level], self.widen[level](x)], 1))
        return nn.functional.pixel_shuffle(self.head(x).transpose(1, 2).flatten(1, 2), self.patch)


def _with_places(x: Tensor) -> Tensor:
    """A convolution cannot see where it is, but resolution and false copies depend on that."""
    layer, angle = (torch.linspace(-1, 1, x.shape[k], device=x.device) for k in (1, 3))
    places = (v.expand_as(x[..., :1]) for v in (layer[:, None, None, None], angle[:, None]))
    return torch.cat([4 * x, *places], -1).movedim(-1, 1)  # channels stay last in memory: faster


def _block(inputs: int, width: int, convolutions: int) -> nn.Sequential:
    block = nn.Sequential()
    for k in range(convolutions):
        convolution = nn.Conv3d(width if k else inputs, width, 3, padding=1)
        nn.init.kaiming_normal_(convolution.weight, nonlinearity="relu")
        block.extend([convolution, nn.ReLU(inplace=True)])
    return block
