"""Train unet: weighted cross-entropy against a mask that is interpolated between a track's hits."""

from typing import Any

import numpy as np
import torch
from torch import Tensor

from hitweave.errors import InputError
from hitweave.events.collection import Array
from hitweave.events.events import Events
from hitweave.finding.published.design import Design
from hitweave.finding.published.redvid.grid import Grid
from hitweave.finding.published.redvid.unet import Segmented, UNet, grid_of
from hitweave.networks import unet
from hitweave.training.learned.task import LearnedTask

_ALONG = np.linspace(0, 1, 16)[:, None]  # from a hit to the next
_MOST_CELLS = 20_000  # of a layer's slice, over the events that are in memory at once
_SHIPPED = Design(
    kind="unet",
    width=16,
    depth=3,
    learning_rate=6e-3,
    optimiser="adamw",
    batch=1,
    options={"convolutions": 1, "weight": 4.0, "patch": 2, "slopes": 96, "angles": 96},
)
_PAPER = Design(
    kind="unet",
    preset="paper",
    width=9,
    depth=6,
    learning_rate=5e-5,
    optimiser="adam",
    batch=10,
    options={"convolutions": 2, "weight": 1000.0, "slopes": 64, "angles": 16, "inputs": "raw"},
)


def true_masks(events: Events, grid: Grid) -> Array:
    """Straight lines between the successive hits of each particle, in the network's output grid."""
    points = grid.place(events.hits)
    layers, slopes, angles = grid.shape
    masks = np.zeros((points.grid.max(initial=-1) + 1, 2 * layers, slopes, angles), bool)
    owner = events.hits["particle_id"][points.hit]
    order = np.lexsort((points.layer, owner, points.grid))
    order = order[owner[order] > 0]
    points, owner = points.take(order), owner[order]
    starts = (np.diff(owner, prepend=-1) != 0) | (np.diff(points.grid, prepend=-1) != 0)
    if grid.plain:
        angle = np.unwrap(points.angle, period=angles)  # the short way from each hit to the next
    else:
        # The first hit has not gone round yet, and the others' true copies are those nearest to it.
        first = points.angle[starts][np.cumsum(starts) - 1]
        angle = points.angle + points.period * np.rint((first - points.angle) / points.period)
    before = np.arange(len(order)) - ~starts
    depth, slope, angle = (
        np.floor(values[before] + _ALONG * (values - values[before])).astype(int)
        for values in (2 * points.layer + 0.5, points.slope, angle)
    )
    masks[points.grid, depth, slope, angle % angles] = True
    return masks


class UNetTask(LearnedTask):
    finder = UNet
    presets = {"shipped": _SHIPPED, "paper": _PAPER}  # noqa: RUF012
    trials = {"logit": (-4.0, -3.0, -2.0, -1.0, 0.0, 1.0, 2.0, 3.0, 4.0, 6.0)}  # noqa: RUF012
    bfloat16 = True

    def build(self) -> dict[str, torch.nn.Module]:
        design = self.design
        self.grid = grid_of(design, self.detector)
        self.architecture = self.architecture, self.grid.shape  # the graph has the layers' number
        widths = [design.width * 2**level for level in range(design.depth)]
        convolutions = int(design.options["convolutions"])
        if design.raw:
            return {"unet": unet.PlainUNet(widths, convolutions)}
        patch = int(design.options["patch"])
        if patch < 1 or any(cells % (patch << design.depth - 1) for cells in self.grid.shape[1:]):
            raise InputError("unet: slopes and angles must be multiples of patch x 2^(depth - 1).")
        return {"unet": unet.UNet(widths, convolutions, patch)}

    def most_events(self) -> int:
        _, slopes, angles = grid_of(self.design, self.detector).shape
        return max(_MOST_CELLS // (slopes * angles), 1)

    def prepare(self, events: Events) -> tuple[Array, Array]:
        return self.grid.draw(self.grid.place(events.hits)), true_masks(events, self.grid)

    def losses(self, batch: tuple[Array, Array]) -> dict[str, Tensor]:
        grids, masks = map(self.tensor, batch)
        logits = self.networks["unet"](grids).float()
        weight = logits.new_tensor(float(self.design.options["weight"]))
        entropy = torch.nn.functional.binary_cross_entropy_with_logits
        return {"mask": entropy(logits, masks.float(), pos_weight=weight)}

    def example(self, size: int) -> dict[str, dict[str, Array]]:
        grids = np.random.default_rng(size).random((1 + size, *self.grid.shape), np.float32) ** 20
        return {"unet": {"grids": grids}}

    def accuracies(
        self, finder: Any, events: Events, inferred: list[Segmented]
    ) -> dict[str, float]:
        return voxel_accuracies(finder, events, inferred, self.grid)


def voxel_accuracies(
    finder: UNet, events: Events, inferred: list[Segmented], grid: Grid
) -> dict[str, float]:
    """The fraction of right voxels; the same for an empty mask; and intersection over union."""
    wanted = true_masks(events, grid)
    found = np.concatenate([one.logits > finder.thresholds["logit"] for one in inferred])
    return {
        "accuracy": float(np.mean(found == wanted)),
        "accuracy_if_empty": float(np.mean(~wanted)),
        "overlap": float((found & wanted).sum() / max((found | wanted).sum(), 1)),
    }
