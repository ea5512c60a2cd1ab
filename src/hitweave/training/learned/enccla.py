"""Train EncCla."""

from collections.abc import Mapping
from typing import Any, ClassVar

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import cross_entropy

from hitweave.evaluation.classes import class_accuracy
from hitweave.events.collection import Array
from hitweave.events.events import Events
from hitweave.finding.published.design import Design
from hitweave.finding.published.redvid.enccla import (
    Classified,
    EncCla,
    bin_counts,
    bin_edges,
    bins_of,
    classes_of,
)
from hitweave.finding.published.redvid.encoder import encoder_inputs
from hitweave.finding.published.redvid.parameters import resolutions
from hitweave.networks.enccla import PairClassifier, PlainClassifier
from hitweave.training.learned.encoder import SOLENOID, Batch, EncoderTask

_CLASSES_A_TRACK, _FEWEST_CLASSES = 80, 240


class EncClaTask(EncoderTask):
    finder = EncCla
    presets: ClassVar[Mapping[str, Design]] = {
        "shipped": Design(
            kind="enccla", width=32, depth=2, heads=4, learning_rate=6e-3, batch=3,
            options={"neighbours": 16, "support": "pairs", "classes": 10_000,
                     "binning": "quantile"},
        ),
        "paper": Design(
            kind="enccla", preset="paper", width=64, depth=4, heads=4,
            learning_rate=1e-3, optimiser="adamw", batch=128,
            options={"hidden": 256, "dropout": 0.0, "classes": 5_500, "binning": "equal",
                     "polar_bins": 120},
        ),
    }  # fmt: skip
    in_solenoid: ClassVar[Mapping[str, object]] = {**SOLENOID, "classes": 200_000}
    renewed = ("head.weight", "head.bias")  # other bins make other classes

    @classmethod
    def sized(cls, design: Design) -> Design:
        """As the paper says, fewer tracks need fewer bins. Each edge of a bin can split a track."""
        if not design.published:
            return design
        classes = max(_CLASSES_A_TRACK * design.tracks[1], _FEWEST_CLASSES)
        return design.changed(classes=min(classes, int(design.options["classes"])))

    def build(self) -> dict[str, torch.nn.Module]:
        classes, binning = int(self.design.options["classes"]), str(self.design.options["binning"])
        polar_bins = int(self.design.options.get("polar_bins", 0))
        edges = bin_edges(self.sample(), resolutions(self.detector), classes, binning, polar_bins)
        if self.published:
            return {
                "classifier": PlainClassifier(self.plain_encoder(), torch.tensor(edges), classes)
            }
        return {
            "classifier": PairClassifier(self.pair_encoder(), torch.tensor(edges), self.units())
        }

    def losses(self, batch: Batch) -> dict[str, Tensor]:
        network: Any = self.networks["classifier"]
        edges, inputs = network.edges.cpu().numpy(), self.tensors(batch.inputs)
        bins, signal = bins_of(batch.truth, edges)[batch.particle], batch.particle >= 0
        if self.published:
            classes = self.tensor(np.where(signal, classes_of(bins, edges), -1))
            return {"classes": cross_entropy(network(**inputs)[0], classes, ignore_index=-1)}
        encoded = network.encoder(**inputs)
        targets = self.tensor(np.where(signal[:, None], bins, -1).ravel())
        loss = cross_entropy(network.logits(encoded).flatten(0, 1), targets, ignore_index=-1)
        return {"classes": 3 * loss, **self.pair_losses(encoded, batch)}

    def example(self, size: int) -> dict[str, dict[str, Array]]:
        hits = self.example_events(size).hits
        return {"classifier": encoder_inputs(hits, self.detector, self.design)}

    def accuracies(
        self, finder: EncCla, events: Events, inferred: list[Classified]
    ) -> dict[str, float]:
        accuracy = class_accuracy(finder, events, self.detector).value
        assert accuracy is not None, "held-out events have particles"
        return {"accuracy": accuracy, "classes": int(bin_counts(inferred[0].edges).prod())}
