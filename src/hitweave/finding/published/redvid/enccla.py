"""EncCla: an encoder puts each hit in a class of binned track parameters. A class is a track."""

from typing import NamedTuple

from hitweave.detectors.detector import Detector
from hitweave.events.collection import Array, Collection
from hitweave.finding.published.design import Design
from hitweave.finding.published.redvid.base import LearnedFinder, Thresholds
from hitweave.finding.published.redvid.bins import classes_of
from hitweave.finding.published.redvid.encoder import as_tracks, encoder_features, encoder_inputs
from hitweave.models.card import Features


class Classified(NamedTuple):
    classes: Array  # of the hits
    edges: Array


class EncCla(LearnedFinder):
    @classmethod
    def features(cls, design: Design) -> dict[str, Features]:
        return {"classifier": encoder_features(design)}

    def infer(self, hits: Collection, detector: Detector) -> Classified:
        logits, edges = self.model.run("classifier", **encoder_inputs(hits, detector, self.design))
        best = logits.argmax(axis=-1)  # of all classes, or of each parameter's bins
        return Classified(best if best.ndim == 1 else classes_of(best, edges), edges)

    def label(self, inferred: Classified, thresholds: Thresholds) -> Array:
        return as_tracks(inferred.classes)
