"""unet: a network joins the hits into a 3D mask, whose clusters are the tracks."""

from typing import NamedTuple

import numpy as np

from hitweave.detectors.detector import Detector
from hitweave.events.collection import Array, Collection
from hitweave.finding.published.design import Design
from hitweave.finding.published.redvid.base import LearnedFinder, Thresholds
from hitweave.finding.published.redvid.columns import columns_of
from hitweave.finding.published.redvid.dbscan import dbscan
from hitweave.finding.published.redvid.grid import Grid, Points
from hitweave.models.card import Features

_EPS, _MIN_SAMPLES = 1.5, 1  # as published: voxels that share a face or an edge
_FEWEST_HITS = 3


class Segmented(NamedTuple):
    logits: Array  # by view, slice, slope and angle
    copies: Points
    n_hits: int


def grid_of(design: Design, detector: Detector) -> Grid:
    slopes, angles = (int(design.options[name]) for name in ("slopes", "angles"))
    return Grid(detector, slopes, angles, plain=design.raw)


class UNet(LearnedFinder):
    most_hits = 2048  # with more, most tracks touch another in the grid

    @classmethod
    def features(cls, design: Design) -> dict[str, Features]:
        axes = "layer", "slope", "azimuth" if design.raw else "angle"
        return {"unet": Features(version=1, names={"grids": axes})}

    def infer(self, hits: Collection, detector: Detector) -> Segmented:
        grid = grid_of(self.design, detector)
        points = grid.place(hits)
        grids = grid.draw(points)
        logits = self.segment(grids) if len(grids) else grids.repeat(2, axis=1)
        return Segmented(logits, grid.copies(points), len(hits))

    def segment(self, grids: Array) -> Array:
        return self.model.run("unet", grids=grids)[0]

    def label(self, inferred: Segmented, thresholds: Thresholds) -> Array:
        """A hit joins the cluster at its copies that holds the most copies.

        Unless the grid is plain, it first parts each cluster into its columns.
        """
        copies = inferred.copies
        clusters = dbscan(inferred.logits > thresholds["logit"], _EPS, _MIN_SAMPLES)
        voxels = copies.grid, 2 * copies.layer, copies.slope.astype(int), copies.angle.astype(int)
        cluster = clusters[voxels]
        kept, cluster = copies.take(cluster >= 0), cluster[cluster >= 0]
        if not self.design.raw:
            cluster = columns_of(kept, cluster, inferred.logits.shape[-1])
        order = np.lexsort((-np.bincount(cluster)[cluster], kept.hit))
        hit, best = np.unique(kept.hit[order], return_index=True)
        cluster, labels = cluster[order[best]], np.full(inferred.n_hits, -1)
        labels[hit] = np.where(np.bincount(cluster)[cluster] >= _FEWEST_HITS, cluster, -1)
        return labels
