"""What enccla and encreg share: the inputs of their encoder, and the numbering of their groups."""

import numpy as np

from hitweave.detectors.detector import Detector
from hitweave.events.collection import Array, Collection
from hitweave.finding.published.design import Design
from hitweave.finding.published.redvid.coordinates import extent
from hitweave.finding.published.redvid.pairs import PAIR_INPUTS, pair_inputs
from hitweave.models.card import Features

FEWEST_HITS = 3  # of a track


def encoder_features(design: Design) -> Features:
    if design.preset == "paper":
        return Features(version=1, names={"hits": ("r", "theta", "z")})
    return Features(version=1, names=PAIR_INPUTS)


def encoder_inputs(hits: Collection, detector: Detector, design: Design) -> dict[str, Array]:
    """A row for each hit. The published encoders get its measured coordinates and nothing else."""
    if design.preset != "paper":
        return pair_inputs(hits, detector, int(design.options["neighbours"]))
    x, y, (r_most, z_most) = hits["x"], hits["y"], extent(detector)
    columns = (np.hypot(x, y) / r_most, np.arctan2(y, x) / np.pi, hits["z"] / z_most)
    return {"hits": np.stack(columns, axis=1, dtype=np.float32)}


def as_tracks(groups: Array) -> Array:
    """Number the groups from 0. One with too few hits is no track, and gets -1."""
    _, group, sizes = np.unique(groups, return_inverse=True, return_counts=True)
    kept = sizes >= FEWEST_HITS
    return np.where(kept, np.cumsum(kept) - 1, -1)[group]
