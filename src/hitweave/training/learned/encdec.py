"""Train encdec on true tracks: each point must tell the next, and the last one must stop."""

import math
from collections.abc import Mapping
from typing import Any, NamedTuple, cast

import numpy as np
import torch
from scipy.spatial.distance import cdist
from torch import Tensor

from hitweave.events.collection import Array, offsets_of
from hitweave.events.events import Events
from hitweave.finding.published.design import Design
from hitweave.finding.published.redvid.encdec import (
    LEAST_STEP,
    EncDec,
    Encoded,
    cartesian,
    decoder_inputs,
    encoder_features,
    points_of,
)
from hitweave.networks.encdec import Decoder, Encoder
from hitweave.physics.angles import wrapped
from hitweave.training.learned.samples import padded, particle_rows
from hitweave.training.learned.task import LearnedTask

_LOST = 0.03  # of the hits are left out of their tracks, as the finder may miss them
_STEP_ERROR = 0.05  # of the logarithm; a larger one would let the angles drown it
_TAILS = 8.0  # the degrees of freedom of Student's t
_TRUE_SEED = 3  # hits, in the published accuracy
_SHIPPED = Design(
    kind="encdec", width=32, depth=2, heads=2, learning_rate=3e-3, batch=4, options={"queries": 4}
)
# A step's cost lies in the decoder, so most of the published number of weights go to the encoder.
_PAPER = Design(
    kind="encdec", preset="paper", width=256, depth=2, heads=8, learning_rate=1e-4,
    optimiser="adam", batch=64, options={"queries": 4, "encoder_depth": 7, "inputs": "raw"},
)  # fmt: skip


class Batch(NamedTuple):
    hits: Array  # features by (event, place)
    padding: Array
    event: Array  # of each track
    tracks: Array  # points by (track, place)
    real: Array


def true_tracks(owner: Array, points: Array) -> tuple[Array, Array]:
    """The hits of each owner from 0 up, outward, as `padded` rows."""
    order = np.lexsort((points[:, 0], owner))
    order = order[owner[order] >= 0]
    return padded(order, offsets_of(np.unique(owner[order], return_counts=True)[1]))


class EncDecTask(LearnedTask):
    finder = EncDec
    presets = {"shipped": _SHIPPED, "paper": _PAPER}  # noqa: RUF012
    trials: Mapping[str, tuple[float, ...]] = {"gate": (12.0, 20.0, 35.0)}
    curve_seconds = math.inf  # scoring the published network every minute would take much of it

    def events_in_step(self) -> int:
        """A sample of the published training is one track, with its event."""
        design = self.design
        return max(round(2 * design.batch / sum(design.tracks)), 1) if self.raw else design.batch

    @property
    def raw(self) -> bool:
        return self.design.raw

    def build(self) -> dict[str, torch.nn.Module]:
        design, options = self.design, self.design.options
        self.random = np.random.default_rng(self.samples.seed)
        if self.raw:
            self.trials = {"gate": (20.0,)}  # each further one would decode all the events again
        depth, queries = int(options.get("encoder_depth", design.depth)), int(options["queries"])
        points, hits = self.n_features("decoder"), self.n_features("encoder")
        return {
            "decoder": Decoder(points, design.width, design.depth, design.heads, self.raw),
            "encoder": Encoder(hits, design.width, depth, design.heads, queries, self.raw),
        }

    def n_features(self, network: str) -> int:
        (names,) = self.features[network].names.values()
        return len(names)

    def prepare(self, events: Events) -> Batch:
        hits, owner = events.hits, particle_rows(events)
        points = points_of(hits, self.detector, self.raw)
        rows, real = true_tracks(owner, points)
        if not self.raw:
            owner[rows[:, :-1][real[:, 1:] & (self.random.random(real[:, 1:].shape) < _LOST)]] = -1
            rows, real = true_tracks(owner, points)
        features, present = padded(encoder_features(hits, self.detector, self.raw), hits.offsets)
        return Batch(features, ~present, hits.group[rows[:, 0]], points[rows], real)

    def losses(self, batch: Batch) -> dict[str, Tensor]:
        encoder = cast(Encoder, self.networks["encoder"])
        memory = encoder.padded(self.tensor(batch.hits), self.tensor(batch.padding))
        inputs = {k: self.tensor(v) for k, v in decoder_inputs(batch.tracks, self.raw).items()}
        predicted = self.networks["decoder"](memory[self.tensor(batch.event)], **inputs)
        followed = np.pad(batch.real[:, 1:], ((0, 0), (0, 1)))
        aims, later = predicted[self.tensor(followed)][:, :-1], batch.real[:, 1:]
        if self.raw:
            point = (aims - self.tensor(cartesian(batch.tracks[:, 1:][later]))).norm(dim=1)
        else:
            changes = np.diff(batch.tracks, axis=1)[later].astype(np.float32)
            point = _step_loss(aims, self.tensor(changes))
        stop = torch.nn.functional.binary_cross_entropy_with_logits(
            predicted[..., -1][self.tensor(batch.real)], self.tensor(~followed[batch.real]).float()
        )
        return {"point": point.sum() / max(len(point), 1), "stop": stop}

    def example(self, size: int) -> dict[str, dict[str, Array]]:
        random, tracks = np.random.default_rng(size), 5 * size
        shape = tracks, int(self.design.options["queries"]), self.design.width
        inputs = decoder_inputs(random.random((tracks, 3 * size, 3)).cumsum(axis=1), self.raw)
        return {
            "decoder": {"memory": random.standard_normal(shape, np.float32), **inputs},
            "encoder": {"hits": random.random((7 * size, self.n_features("encoder")), np.float32)},
        }

    def accuracies(self, finder: Any, events: Events, inferred: list[Encoded]) -> dict[str, float]:
        return seeded_accuracies(finder, events, inferred)


def _step_loss(predicted: Tensor, changes: Tensor) -> Tensor:
    step, polar, theta = changes.T
    log_step, polar_step, turn, polar_error, theta_error = predicted.T
    return (
        (log_step - step.clamp(min=LEAST_STEP).log()).abs() / _STEP_ERROR
        + _surprise(polar - polar_step, polar_error)
        + _surprise(wrapped(theta - turn * step), theta_error)
    )


def _surprise(residual: Tensor, error: Tensor) -> Tensor:
    """Minus the log likelihood, but for a constant."""
    return error.log() + (_TAILS + 1) / 2 * torch.log1p((residual / error) ** 2 / _TAILS)


def seeded_accuracies(finder: EncDec, events: Events, inferred: list[Encoded]) -> dict[str, float]:
    """The published diagnostic, which uses truth: tracks start from their first three hits and run
    to their true length, each point snaps to the nearest hit, and that is right or wrong."""
    hits, right = events.hits, []
    for k, event in zip(np.flatnonzero(hits.counts).tolist(), inferred, strict=True):
        wanted, real = true_tracks(hits.slice(k, k + 1)["particle_id"] - 1, event.points)
        tracks, places = wanted.copy(), cartesian(event.points)
        for length in range(_TRUE_SEED, real.shape[1]):
            live = real[:, length]
            predicted = finder.predict(event, tracks[live], np.full(live.sum(), length))
            aim = finder.aims(event.points[tracks[live, length - 1]], predicted)
            tracks[live, length] = cdist(aim, places).argmin(axis=1)
        right.append((tracks == wanted)[:, _TRUE_SEED:][real[:, _TRUE_SEED:]])
    flags = np.concatenate(right)
    return {"accuracy": float(flags.mean())} if len(flags) else {}
