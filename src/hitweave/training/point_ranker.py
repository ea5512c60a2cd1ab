"""Train the ranker for space points, on the candidates that its own verdicts lead to."""

import itertools
from collections.abc import Iterator, Mapping

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import binary_cross_entropy_with_logits

from hitweave.evaluation.shared_hits import shared_hits
from hitweave.events.collection import Array, Collection
from hitweave.finding.weave.layer_led.candidates import N_FEATURES, Candidates
from hitweave.finding.weave.layer_led.finder import FEATURES, KIND, PLAN, plan_bytes
from hitweave.finding.weave.layer_led.plan import LINK
from hitweave.finding.weave.layer_led.rounds import find_paths, tracker_of
from hitweave.models.folder import Model
from hitweave.networks.weave import PointRanker
from hitweave.pipeline.detector_kinds import kind_of
from hitweave.training.check import Outcome, track_outcomes
from hitweave.training.point_samples import PointSamples
from hitweave.training.task import Task
from hitweave.training.windows import learn_plan

_BATCH, _POOL = 1024, 2_000_000  # candidates
_USES = 40  # of each candidate, on average: finding one takes as long as that
_TAUGHT = 150  # steps for which the truth decides which candidates are taken
_PURE, _WHOLE = 0.9, 0.7  # a clean track's fractions of its own hits and of its particle's
_EASY, _EASY_FRACTION = 0.999, 0.15  # most candidates are plainly good, and teach little


def verdicts(found: Candidates, particle_id: Array) -> Array:
    """For each candidate: is it clean, and does it match a particle by a double majority?"""
    ids, particle, size = np.unique(particle_id, return_inverse=True, return_counts=True)
    length = found.table["stop"] - found.table["start"]
    shared = shared_hits(
        np.repeat(np.arange(len(length)), length), particle[found.steps["hit"]], size
    )
    match = (ids[shared.particle] > 0) & shared.double_majority
    truth = np.zeros((len(length), 2), np.float32)
    truth[shared.track[match & (shared.purity >= _PURE) & (shared.efficiency >= _WHOLE)], 0] = 1
    truth[shared.track[match], 1] = 1
    return truth


class PointRankerTask(Task):
    kind = architecture = KIND
    features = FEATURES
    learning_rate = 4e-3
    least_steps = 2 * _TAUGHT

    def __init__(self, samples: PointSamples, files: Mapping[str, bytes]) -> None:
        torch.manual_seed(samples.seed)
        self.networks = nn.ModuleDict({"ranker": PointRanker()})
        names = ("x", "y", "z", "layer", "particle_id")
        known = Collection.concatenate([hits.only(names) for hits in samples.known])
        for_flow = kind_of(samples.detector).particle_flow
        self.plan = learn_plan(known, tracker_of(samples.detector, np.zeros(0, LINK)), for_flow)
        self.samples, self.tracker = samples, tracker_of(samples.detector, self.plan.links)
        self.files = {PLAN: plan_bytes(self.plan), **files}
        # Noise on the features keeps it from learning a few tracks by heart.
        self.noise_sigma = 0.0 if samples.simulate else min(20 / np.sqrt(len(known)), 0.2)
        # Compiling the finder belongs to the set-up, not to the learning rate's schedule.
        self._rows(known.slice(0, 1), True, np.random.default_rng(0))

    def batches(self, first_step: int) -> Iterator[Array]:
        random = np.random.default_rng([self.samples.seed, first_step])
        pool, n, step = np.zeros((_POOL, N_FEATURES + 3), np.float32), 0, first_step
        for number in itertools.count(first_step):
            rows = self._rows(self.samples.event(number, random), step < _TAUGHT, random)
            pool[(n + np.arange(len(rows))) % _POOL] = rows
            n += len(rows)
            for _ in range(max(_USES * len(rows) // _BATCH, 1)):
                step += 1
                yield pool[random.integers(min(max(n, 1), _POOL), size=_BATCH)]

    def _rows(self, hits: Collection, taught: bool, random: np.random.Generator) -> Array:
        """An event's candidates: their features, the two verdicts, and a weight."""
        rows = [np.zeros((0, N_FEATURES + 3), np.float32)]

        def judge(found: Candidates) -> Array:
            truth = verdicts(found, hits["particle_id"])
            with torch.no_grad():
                probability = (
                    self.networks["ranker"](self.tensor(found.features)).sigmoid().cpu().numpy()
                )
            easy = (probability[:, 1] > _EASY) & (truth[:, 0] == 1)
            weight = np.where(easy, (random.random(len(easy)) < _EASY_FRACTION) / _EASY_FRACTION, 1)
            rows.append(np.column_stack([found.features, truth, weight])[weight > 0])
            return truth if taught else probability

        find_paths(hits, self.plan, self.tracker, judge)
        return np.concatenate(rows)

    def losses(self, batch: Array) -> dict[str, Tensor]:
        features, truth, weight = self.tensor(batch).split([N_FEATURES, 2, 1], dim=1)
        logits = self.networks["ranker"](features + self.noise_sigma * torch.randn_like(features))
        entropy = binary_cross_entropy_with_logits(logits, truth, weight, reduction="none").mean(0)
        return {"clean": entropy[0], "match": entropy[1]}

    def example(self, size: int) -> dict[str, dict[str, Array]]:
        features = np.random.default_rng(size).standard_normal((20 * size, N_FEATURES), np.float32)
        return {"ranker": {"candidates": features}}

    def check(self, model: Model) -> dict[str, Outcome]:
        return track_outcomes(model, self.samples.detector, self.samples.held_out)
