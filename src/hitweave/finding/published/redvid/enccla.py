"""EncCla: an encoder puts each hit in a class of binned track parameters. A class is a track.

`edges` has a row for each parameter. A row with fewer bins than the widest repeats its last edge.
"""

from typing import NamedTuple

import numpy as np

from hitweave.detectors.detector import Detector
from hitweave.errors import InputError
from hitweave.events.collection import Array, Collection
from hitweave.finding.published.design import Design
from hitweave.finding.published.redvid.base import LearnedFinder, Thresholds
from hitweave.finding.published.redvid.encoder import as_tracks, encoder_features, encoder_inputs
from hitweave.finding.published.redvid.regions import Inputs, in_regions
from hitweave.models.card import Features

MOST_BINS = 192  # of one parameter
_ROUNDING = 1e-6  # keeps a whole number of bins from falling just below it
_TAIL = 0.002  # the fraction of tracks beyond each outer edge; they belong to the outer bin


def bin_edges(
    parameters: Array, resolutions: Array, classes: int, binning: str, polar_bins: int = 0
) -> Array:
    """At most `classes` combinations, shared out by how many values each parameter resolves.

    With `polar_bins`, the first parameter gets so many, and the others share what is left.
    """
    if binning not in ("equal", "quantile") or classes < 2:
        raise InputError("enccla needs 2 classes or more, and the binning 'equal' or 'quantile'.")
    cells = np.array([len(np.unique(values)) for values in np.rint(parameters / resolutions).T])
    counts = _shared_out(cells, classes)
    if polar_bins > 0 and cells[0] > 1:
        first = min(polar_bins, classes, MOST_BINS)
        counts = np.r_[first, _shared_out(cells[1:], classes // first + _ROUNDING)]
    edges = np.empty((len(cells), MOST_BINS + 1), np.float32)
    for p, count in enumerate(counts):
        fractions = np.linspace(_TAIL, 1 - _TAIL, count + 1)
        row = np.quantile(parameters[:, p], fractions)
        row = np.linspace(row[0], row[-1], count + 1) if binning == "equal" else row
        row[[0, -1]] = (
            (-np.pi, np.pi) if p == 1 else (row[0], max(row[-1], row[0] + resolutions[p]))
        )
        row = np.unique(row.astype(np.float32))
        edges[p] = np.pad(row, (0, MOST_BINS + 1 - len(row)), mode="edge")
    return edges


def _shared_out(cells: Array, classes: float) -> Array:
    shrink = min((classes / cells.prod()) ** (1 / max((cells > 1).sum(), 1)), 0.5)
    return (cells * shrink).astype(int).clip(1, MOST_BINS)


def bin_counts(edges: Array) -> Array:
    return (np.diff(edges) > 0).sum(axis=1)


def bins_of(parameters: Array, edges: Array) -> Array:
    """The bin of each parameter of each row."""
    inner = [row[1:count] for row, count in zip(edges, bin_counts(edges), strict=True)]
    columns = zip(inner, parameters.T, strict=True)
    return np.stack([np.searchsorted(row, values, "right") for row, values in columns], axis=1)


def classes_of(bins: Array, edges: Array) -> Array:
    """One number for each combination of bins."""
    return np.ravel_multi_index(tuple(bins.T), tuple(bin_counts(edges)))


class Classified(NamedTuple):
    classes: Array  # of the hits
    edges: Array


class EncCla(LearnedFinder):
    @classmethod
    def features(cls, design: Design) -> dict[str, Features]:
        return {"classifier": encoder_features(design)}

    def infer(self, hits: Collection, detector: Detector) -> Classified:
        edges = np.zeros(0)

        def classify(inputs: Inputs) -> list[Array]:
            nonlocal edges
            logits, edges = self.model.run("classifier", **inputs)
            return [logits.argmax(axis=-1)]  # of all classes, or of each parameter's bins

        (best,) = in_regions(classify, encoder_inputs(hits, detector, self.design, self.known))
        return Classified(best if best.ndim == 1 else classes_of(best, edges), edges)

    def label(self, inferred: Classified, thresholds: Thresholds) -> Array:
        return as_tracks(inferred.classes)
