"""What the tasks of enccla and encreg share: targets, batches and the encoder's own losses."""

from functools import cached_property
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import binary_cross_entropy_with_logits

from hitweave.errors import InputError
from hitweave.events.collection import Array
from hitweave.events.events import Events
from hitweave.finding.published.redvid.encoder import encoder_features, encoder_inputs
from hitweave.finding.published.redvid.parameters import resolutions, true_parameters
from hitweave.networks.encoders import Encoded, PairEncoder, PlainEncoder, short_way
from hitweave.training.learned.samples import padded, particle_rows
from hitweave.training.learned.task import LearnedTask

SOLENOID = {"support": "triplets", "tracks": (10, 500), "batch": 1}
_SAMPLE_EVENTS = 400  # that show how the parameters are distributed


class Batch(NamedTuple):
    events: Events
    inputs: dict[str, Array]
    particle: Array  # of each hit: its row in `truth`, or -1
    truth: Array


class EncoderTask(LearnedTask):
    @property
    def published(self) -> bool:
        return self.design.published

    def plain_encoder(self) -> PlainEncoder:
        design, options = self.design, self.design.options
        sizes = (design.width, design.depth, design.heads, int(options["hidden"]))
        hits = encoder_inputs(self._sample_events.hits, self.detector, design)["hits"]
        return PlainEncoder(torch.tensor(hits), *sizes, float(options["dropout"]))

    def pair_encoder(self) -> PairEncoder:
        design = self.design
        if int(design.options["neighbours"]) < 2:
            raise InputError(f"{design.kind} needs 2 neighbours or more.")
        if design.options.get("support", "pairs") not in ("pairs", "triplets"):
            raise InputError(f"The support of {design.kind} is 'pairs' or 'triplets'.")
        if design.uses_triplets and self.detector.reduced:
            raise InputError(f"Triplets are for a solenoid, and '{self.detector.name}' is reduced.")
        sizes = (design.width, design.depth, design.heads)
        names = encoder_features(design).names
        return PairEncoder(len(names["hits"]), len(names["pairs"]), *sizes)

    def units(self) -> Tensor:
        return torch.tensor(resolutions(self.detector), dtype=torch.float32)

    def sample(self) -> Array:
        """The parameters of many tracks to train on."""
        return self.truth(self._sample_events)

    @cached_property
    def _sample_events(self) -> Events:
        return next(self.samples.stream(0, _SAMPLE_EVENTS, (50, 50)))

    def truth(self, events: Events) -> Array:
        assert events.particles is not None
        return true_parameters(events.particles, self.detector).astype(np.float32)

    def prepare(self, events: Events) -> Batch:
        inputs = encoder_inputs(events.hits, self.detector, self.design)
        if self.published:
            inputs["hits"], inputs["real"] = padded(inputs["hits"], events.hits.offsets)
        return Batch(events, inputs, particle_rows(events), self.truth(events))

    def example_events(self, size: int) -> Events:
        return next(self.samples.stream(0, 1, (5 * size, 5 * size)))

    def tensors(self, inputs: dict[str, Array]) -> dict[str, Tensor]:
        return {name: self.tensor(values) for name, values in inputs.items()}

    def pair_losses(self, encoded: Encoded, batch: Batch) -> dict[str, Tensor]:
        """Which neighbours share a hit's track, and its first estimates, teach the encoder most."""
        particle, neighbours = batch.particle[:, None], batch.inputs["neighbours"]
        same = (particle[neighbours, 0] == particle) & (particle >= 0)
        same[:, 0] = True  # itself
        target = self.tensor(same.T.astype(np.float32))
        counted = self.tensor(1 - batch.inputs["pairs"][..., 0].T)
        links = [binary_cross_entropy_with_logits(x, target, counted) for x in encoded.links]
        drafts = [self.miss(draft, batch) for draft in encoded.drafts]
        return {"links": 10 * torch.stack(links).sum(), "drafts": torch.stack(drafts).mean() / 2}

    def miss(self, parameters: Tensor, batch: Batch) -> Tensor:
        """A loss that grows slowly, since a hit on the wrong track is far off."""
        gaps = short_way((parameters - self.tensor(batch.truth[batch.particle])).T).T
        squares = (gaps / self.units().to(gaps.device)).square()
        return squares.log1p().sum(1)[self.tensor(batch.particle >= 0)].mean()
