"""Train weave's ranker on the candidates that a trained link network leads to."""

import itertools
from collections import deque
from collections.abc import Iterator
from dataclasses import replace

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import binary_cross_entropy_with_logits

from hitweave.detectors.detector import Detector
from hitweave.evaluation.matching import CLONE, MATCHED, match_tracks
from hitweave.events.collection import Array, Collection
from hitweave.events.events import Events
from hitweave.events.indexing import pick
from hitweave.finding.weave.hit_led.finder import propose
from hitweave.finding.weave.hit_led.links import score_links
from hitweave.finding.weave.hit_led.ranking import (
    CANDIDATE_FEATURES,
    FEATURES,
    PAIR_FEATURES,
    RIVALS,
    RankerInputs,
    rank,
)
from hitweave.finding.weave.hit_led.settings import CkfSettings
from hitweave.models.folder import Model
from hitweave.networks.weave import Ranker
from hitweave.training.check import Outcome, track_outcomes
from hitweave.training.samples import HELD_OUT, Samples, drop_parts
from hitweave.training.task import Task

THRESHOLDS = {"keep": 0.7, "merge": 0.7}
_NEW_EVENTS = 16  # at a time; finding their candidates takes longer than learning from them
# Steps for each lot of new events, and lots in a batch. With more, it learns the events by heart.
_STEPS, _BATCH = 3, 5
_MOST_LOTS = 4000
_FROM_FILES = 0.2


def labelled_candidates(events: Events, detector: Detector, model: Model) -> Collection:
    """The ranker's inputs, with `target` and `known` for each of its outputs."""
    links = score_links(events, detector, model)
    offsets, candidates, steps, inputs = propose(events, detector, links, CkfSettings())
    rows = np.arange(len(candidates))
    track_id = np.full(len(events.hits), -1)
    track_id[steps["hit"]] = np.repeat(rows, candidates["stop"] - candidates["start"])
    tracks = match_tracks(replace(events, hits=events.hits.with_columns(track_id=track_id))).tracks
    pure = np.isin(tracks.verdict, (MATCHED, CLONE))
    particle = np.where(pure, tracks.particle, -1)
    best = np.zeros(len(rows), bool)
    best[np.unique(particle, return_index=True)[1]] = True

    assert events.particles is not None
    q_over_pt = candidates["first"][:, 6]
    charge = pick(events.particles["charge"], particle, np.nan)
    curved = q_over_pt**2 > 4 * candidates["variance"][:, 4]  # or its sign says nothing of flight
    rivals = inputs.rivals + offsets[candidates["event"], None]
    same = pure[:, None] & (particle[rivals] == particle[:, None])
    labels = {
        "target": np.column_stack([pure & best, q_over_pt * charge < 0, same]),
        "known": np.column_stack(
            [rows >= 0, np.isfinite(charge) & curved, rivals != rows[:, None]]
        ),
    }
    return Collection(offsets, inputs._asdict() | labels)


def _inputs(lot: Collection) -> dict[str, Array]:
    """All its events as one."""
    rivals = lot["rivals"] + lot.offsets[lot.group, None]
    return {"candidates": lot["candidates"], "pairs": lot["pairs"], "rivals": rivals}


class RankerTask(Task):
    kind = architecture = "weave"
    features = FEATURES
    learning_rate = 3e-3
    weight_decay = 0.2
    least_steps = 200
    thresholds = {"ranker": THRESHOLDS}  # noqa: RUF012

    def __init__(self, samples: Samples, model: Model) -> None:
        torch.manual_seed(samples.seed)
        self.networks = nn.ModuleDict({"ranker": Ranker()})
        self.samples, self.model = samples, model
        self.held_out = {name: self._lot(events) for name, events in samples.held_out.items()}

    def _lot(self, events: Events) -> Collection:
        return labelled_candidates(events, self.samples.detector, self.model)

    def batches(self, first_step: int) -> Iterator[Collection]:
        random = np.random.default_rng([self.samples.seed, first_step])
        lots: deque[Collection] = deque(maxlen=_MOST_LOTS)
        for first in itertools.count(HELD_OUT + first_step * _NEW_EVENTS, _NEW_EVENTS):
            if self.samples.files and random.random() < _FROM_FILES:
                events = self.samples.from_a_file(_NEW_EVENTS, random)
            else:
                events = self.samples.simulated(first, _NEW_EVENTS)
            lots.append(self._lot(drop_parts(events, random)))
            for _ in range(_STEPS):
                yield Collection.concatenate(
                    [lots[k] for k in random.integers(len(lots), size=_BATCH)]
                )

    def losses(self, batch: Collection) -> dict[str, Tensor]:
        arrays = _inputs(batch) | {
            name: batch[name].astype(np.float32) for name in ("target", "known")
        }
        tensors = {name: self.tensor(values) for name, values in arrays.items()}
        target, known = tensors.pop("target"), tensors.pop("known")
        logits = self.networks["ranker"](**tensors)
        entropy = binary_cross_entropy_with_logits(logits, target, known, reduction="none")
        entropy = entropy.sum(0) / max(len(batch), 1)
        return {"keep": entropy[0], "backwards": 0.3 * entropy[1], "same": 0.5 * entropy[2:].sum()}

    def example(self, size: int) -> dict[str, dict[str, Array]]:
        # Random, since a link network that has barely trained leads to no candidates.
        n, random = 20 * size, np.random.default_rng(size)
        inputs: dict[str, Array] = {
            "candidates": random.standard_normal((n, len(CANDIDATE_FEATURES)), np.float32),
            "pairs": random.standard_normal((n, RIVALS, len(PAIR_FEATURES)), np.float32),
            "rivals": random.integers(n, size=(n, RIVALS)),
        }
        return {"ranker": inputs}

    def check(self, model: Model) -> dict[str, Outcome]:
        return track_outcomes(model, self.samples.detector, self.samples.held_out)

    def figures(self, model: Model) -> dict[str, dict[str, float]]:
        figures = {}
        for sample, lot in self.held_out.items():
            inputs = RankerInputs(*(lot[name] for name in RankerInputs._fields))
            kept = rank(inputs, lot.offsets, model).keep > THRESHOLDS["keep"]
            good = lot["target"][:, 0]
            for name, among in (("good candidates kept", good), ("kept candidates good", kept)):
                if among.any():
                    figures[f"{sample}: {name}"] = round(float((kept & good)[among].mean()), 4)
        return {"ranker": figures}
