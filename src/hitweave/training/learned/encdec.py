"""Train encdec on true tracks: each point must tell the next, and the last one must stop."""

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
    POINT_FEATURES,
    EncDec,
    Encoded,
    decoder_inputs,
    points_of,
)
from hitweave.finding.published.redvid.parameters import HIT_FEATURES, hit_features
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
_PAPER = _SHIPPED.changed(
    preset="paper",
    width=256,
    depth=4,
    heads=8,
    learning_rate=1e-4,
    optimiser="adam",
    batch=64,
    queries=32,
)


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
    trials = {"gate": (12.0, 20.0, 35.0)}  # noqa: RUF012
    most_events = 4

    def build(self) -> dict[str, torch.nn.Module]:
        size = self.design.width, self.design.depth, self.design.heads
        self.random = np.random.default_rng(self.samples.seed)
        return {
            "decoder": Decoder(len(POINT_FEATURES), *size),
            "encoder": Encoder(len(HIT_FEATURES), *size, int(self.design.options["queries"])),
        }

    def prepare(self, events: Events) -> Batch:
        hits, owner = events.hits, particle_rows(events)
        points = points_of(hits, self.detector)
        rows, real = true_tracks(owner, points)
        owner[rows[:, :-1][real[:, 1:] & (self.random.random(real[:, 1:].shape) < _LOST)]] = -1
        rows, real = true_tracks(owner, points)
        features, present = padded(hit_features(hits, self.detector), hits.offsets)
        return Batch(features, ~present, hits.group[rows[:, 0]], points[rows], real)

    def losses(self, batch: Batch) -> dict[str, Tensor]:
        encoder = cast(Encoder, self.networks["encoder"])
        memory = encoder.padded(self.tensor(batch.hits), self.tensor(batch.padding))
        inputs = {name: self.tensor(v) for name, v in decoder_inputs(batch.tracks).items()}
        predicted = self.networks["decoder"](memory[self.tensor(batch.event)], **inputs)
        followed = np.pad(batch.real[:, 1:], ((0, 0), (0, 1)))
        changes = np.diff(batch.tracks, axis=1)[batch.real[:, 1:]]
        step, polar, theta = self.tensor(changes.astype(np.float32)).T
        log_step, polar_step, turn, polar_error, theta_error, _ = predicted[self.tensor(followed)].T
        point = (
            (log_step - step.clamp(min=LEAST_STEP).log()).abs() / _STEP_ERROR
            + _surprise(polar - polar_step, polar_error)
            + _surprise(wrapped(theta - turn * step), theta_error)
        )
        stop = torch.nn.functional.binary_cross_entropy_with_logits(
            predicted[..., -1][self.tensor(batch.real)], self.tensor(~followed[batch.real]).float()
        )
        return {"point": point.sum() / max(len(point), 1), "stop": stop}

    def example(self, size: int) -> dict[str, dict[str, Array]]:
        random, tracks = np.random.default_rng(size), 5 * size
        shape = tracks, int(self.design.options["queries"]), self.design.width
        inputs = decoder_inputs(random.random((tracks, 3 * size, 3)).cumsum(axis=1))
        return {
            "decoder": {"memory": random.standard_normal(shape, np.float32), **inputs},
            "encoder": {"hits": random.random((7 * size, len(HIT_FEATURES)), np.float32)},
        }

    def accuracies(self, finder: Any, events: Events, inferred: list[Encoded]) -> dict[str, float]:
        return seeded_accuracies(finder, events, inferred)


def _surprise(residual: Tensor, error: Tensor) -> Tensor:
    """Minus the log likelihood, but for a constant."""
    return error.log() + (_TAILS + 1) / 2 * torch.log1p((residual / error) ** 2 / _TAILS)


def seeded_accuracies(finder: EncDec, events: Events, inferred: list[Encoded]) -> dict[str, float]:
    """The published diagnostic, which uses truth: tracks start from their first three hits and run
    to their true length, each point snaps to the nearest hit, and that is right or wrong."""
    hits, right = events.hits, []
    for k, event in zip(np.flatnonzero(hits.counts).tolist(), inferred, strict=True):
        wanted, real = true_tracks(hits.slice(k, k + 1)["particle_id"] - 1, event.points)
        tracks, places = wanted.copy(), _cartesian(*event.points.T)
        for length in range(_TRUE_SEED, real.shape[1]):
            live = real[:, length]
            predicted = finder.predict(event, tracks[live], np.full(live.sum(), length))
            distance, polar, theta = event.points[tracks[live, length - 1]].T
            step, polar_step, turn = np.exp(predicted[:, 0]), predicted[:, 1], predicted[:, 2]
            aim = _cartesian(distance + step, polar + polar_step, theta + turn * step)
            tracks[live, length] = cdist(aim, places).argmin(axis=1)
        right.append((tracks == wanted)[:, _TRUE_SEED:][real[:, _TRUE_SEED:]])
    flags = np.concatenate(right)
    return {"accuracy": float(flags.mean())} if len(flags) else {}


def _cartesian(distance: Array, polar: Array, theta: Array) -> Array:
    r = distance * np.sin(polar)
    return np.stack([r * np.cos(theta), r * np.sin(theta), distance * np.cos(polar)], axis=1)
