"""Train weave's ranker on the candidates that a trained link network leads to."""

import itertools
from collections import deque
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import binary_cross_entropy_with_logits

from hitweave.detectors.detector import Detector
from hitweave.evaluation.matching import CLONE, MATCHED, match_tracks, pick
from hitweave.events.collection import Array, Collection
from hitweave.events.events import Events
from hitweave.finding.weave.evidence import Evidence
from hitweave.finding.weave.links import score_links
from hitweave.finding.weave.resolve import FEATURES, rank
from hitweave.finding.weave.weave import propose
from hitweave.models.folder import Model
from hitweave.networks.ranker import Ranker
from hitweave.simulation.simulate import simulate_events
from hitweave.training.samples import HELD_OUT, drop_parts, labelled, roughen
from hitweave.training.task import Task

THRESHOLDS = {"keep": 0.7, "merge": 0.7}
_NEW_EVENTS = 16  # at a time; finding their candidates takes longer than learning from them
_STEPS, _BATCH = 8, 6  # for each lot of new events; lots in a batch
_MOST_LOTS = 4000
_FROM_FILES = 0.2


def labelled_candidates(events: Events, detector: Detector, model: Model) -> Collection:
    """The ranker's inputs, with `target` and `known` for each of its outputs."""
    links = score_links(events, detector, model)
    offsets, candidates, steps, evidence = propose(events, detector, links)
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
    backwards = q_over_pt * pick(events.particles["charge"], particle, 0.0) < 0
    curved = q_over_pt**2 > 4 * candidates["variance"][:, 4]  # or its sign says nothing of flight
    rivals = evidence.rivals + offsets[candidates["event"], None]
    same = pure[:, None] & (particle[rivals] == particle[:, None])
    labels = {
        "target": np.column_stack([pure & best, backwards, same]),
        "known": np.column_stack([rows >= 0, pure & curved, rivals != rows[:, None]]),
    }
    return Collection(offsets, evidence._asdict() | labels)


def _inputs(lot: Collection) -> dict[str, Array]:
    """All its events as one."""
    rivals = lot["rivals"] + lot.offsets[lot.group, None]
    return {"candidates": lot["candidates"], "pairs": lot["pairs"], "rivals": rivals}


class RankerTask(Task):
    kind = "weave"
    features = FEATURES
    learning_rate = 3e-3
    thresholds = {"ranker": THRESHOLDS}  # noqa: RUF012

    def __init__(
        self, detector: Detector, files: Sequence[tuple[Events, Events]], seed: int, model: Model
    ) -> None:
        torch.manual_seed(seed)
        self.networks = nn.ModuleDict({"ranker": Ranker()})
        self.detector, self.seed, self.model = detector, seed, model
        self.files = [training for training, _ in files]
        held_out = {"simulated": self._simulate(0, HELD_OUT)}
        held_out |= {Path(held.source).name: held for _, held in files if len(held)}
        self.held_out = {k: labelled_candidates(v, detector, model) for k, v in held_out.items()}

    def _simulate(self, first: int, count: int) -> Events:
        numbers = range(first, first + count)
        return labelled(
            simulate_events(self.detector, "mixture", events=numbers, seed=self.seed, vary=True)
        )

    def batches(self, first_step: int) -> Iterator[Collection]:
        random = np.random.default_rng([self.seed, first_step])
        lots: deque[Collection] = deque(maxlen=_MOST_LOTS)
        for first in itertools.count(HELD_OUT + first_step * _NEW_EVENTS, _NEW_EVENTS):
            if self.files and random.random() < _FROM_FILES:
                file = self.files[random.integers(len(self.files))]
                chosen = random.integers(len(file), size=_NEW_EVENTS)
                events = roughen(Events.concatenate([file.slice(k, k + 1) for k in chosen]), random)
            else:
                events = self._simulate(first, _NEW_EVENTS)
            lots.append(labelled_candidates(drop_parts(events, random), self.detector, self.model))
            for _ in range(_STEPS):
                yield Collection.concatenate(
                    [lots[k] for k in random.integers(len(lots), size=_BATCH)]
                )

    def losses(self, batch: Collection) -> dict[str, Tensor]:
        device = next(self.networks.parameters()).device
        arrays = _inputs(batch) | {
            name: batch[name].astype(np.float32) for name in ("target", "known")
        }
        tensors = {name: torch.as_tensor(values, device=device) for name, values in arrays.items()}
        target, known = tensors.pop("target"), tensors.pop("known")
        logits = self.networks["ranker"](**tensors)
        entropy = binary_cross_entropy_with_logits(logits, target, known, reduction="none")
        entropy = entropy.sum(0) / max(len(batch), 1)
        return {"keep": entropy[0], "backwards": 0.3 * entropy[1], "same": 0.5 * entropy[2:].sum()}

    def example(self, size: int) -> dict[str, dict[str, Array]]:
        return {"ranker": _inputs(self.held_out["simulated"].slice(0, 10 * size))}

    def figures(self, model: Model) -> dict[str, dict[str, float]]:
        figures = {}
        for sample, lot in self.held_out.items():
            evidence = Evidence(*(lot[name] for name in Evidence._fields))
            kept = rank(evidence, lot.offsets, model).keep > THRESHOLDS["keep"]
            good = lot["target"][:, 0]
            for name, among in (("good candidates kept", good), ("kept candidates good", kept)):
                if among.any():
                    figures[f"{sample}: {name}"] = round(float((kept & good)[among].mean()), 4)
        return {"ranker": figures}
