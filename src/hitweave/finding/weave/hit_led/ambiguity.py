"""Decide which candidates are tracks, which are pieces of others, and which way they fly."""

from itertools import pairwise
from typing import NamedTuple

import numpy as np

from hitweave.events.collection import Array, offsets_of
from hitweave.finding.finder import Found
from hitweave.finding.logistic import expit
from hitweave.finding.weave.hit_led.candidates import leads
from hitweave.finding.weave.hit_led.ranking import (
    CANDIDATE_FEATURES,
    PAIR_FEATURES,
    RIVALS,
    Evidence,
)
from hitweave.fitting.paths import reverse
from hitweave.kernel import kernel
from hitweave.models.card import Features
from hitweave.models.folder import Model

FEATURES = {
    "ranker": Features(version=1, names={"candidates": CANDIDATE_FEATURES, "pairs": PAIR_FEATURES})
}
_SPREAD = [CANDIDATE_FEATURES.index(name) for name in ("superlayers", "strips")]
_LEAST_SCORE_A_HIT = 2.7  # four in five such tracks have more, and four in five blobs less


class Verdicts(NamedTuple):
    """Probabilities, by candidate."""

    keep: Array  # it is a particle's, and no better candidate is that particle's too
    backwards: Array
    same: Array  # by rival too: one particle made both


def rank(evidence: Evidence, offsets: Array, model: Model) -> Verdicts:
    logits = np.empty((offsets[-1], 2 + RIVALS), np.float32)
    # One event a call, so that rounding cannot depend on the batch.
    for start, stop in pairwise(offsets):
        if stop > start:
            inputs = {name: values[start:stop] for name, values in evidence._asdict().items()}
            (logits[start:stop],) = model.run("ranker", **inputs)
    probability = expit(logits)
    return Verdicts(probability[:, 0], probability[:, 1], probability[:, 2:])


def without_blobs(
    verdicts: Verdicts, candidates: Array, evidence: Evidence, blind: Array
) -> Verdicts:
    """Ask more of a candidate within one superlayer, in the events that are `blind` to amplitudes.

    The ranker learned to tell a blob of background by its large pulses.
    """
    confined = (evidence.candidates[:, _SPREAD] == 0).all(axis=1)
    poor = candidates["score"] < _LEAST_SCORE_A_HIT * (candidates["stop"] - candidates["start"])
    blob = blind[candidates["event"]] & confined & poor
    return verdicts._replace(keep=np.where(blob, 0, verdicts.keep))


def resolve(
    candidates: Array,
    steps: Array,
    offsets: Array,
    rivals: Array,
    verdicts: Verdicts,
    thresholds: dict[str, float],
) -> Found:
    """Keep the sure candidates, and give them the hits of their other pieces."""
    rows = np.arange(len(candidates))
    rivals = rivals + offsets[candidates["event"], None]
    same = np.where(rivals < rows[:, None], verdicts.same, 0.0)
    parent = np.where(same.max(1) > thresholds["merge"], rivals[rows, same.argmax(1)], -1)
    kept = verdicts.keep > thresholds["keep"]
    parent[kept] = rows[kept]
    backwards = verdicts.backwards > 0.5
    step_offsets, joined = _join(candidates, steps.copy(), parent, backwards)
    event = candidates["event"][kept]
    by_event = offsets_of(np.bincount(event, minlength=len(offsets) - 1))
    return Found(by_event, np.arange(len(event)) - by_event[event], step_offsets, joined)


@kernel
def _join(candidates: Array, steps: Array, parent: Array, backwards: Array) -> tuple[Array, Array]:
    """Each track is the path of its earliest fair piece, then the hits of the others, unfitted."""
    n, spare = len(candidates), np.empty(1, steps.dtype)
    root, leader, size = np.full(n, -1), np.arange(n), np.zeros(n, np.int64)
    for i in range(n):
        piece = candidates[i]
        if backwards[i]:
            reverse(steps[piece.start : piece.stop], spare)
        root[i] = i if parent[i] == i else root[parent[i]] if parent[i] >= 0 else -1
        if root[i] >= 0:
            size[root[i]] += piece.stop - piece.start
            if leads(piece, candidates[leader[root[i]]], candidates[root[i]], steps):
                leader[root[i]] = i

    offsets, place, count = np.zeros(n + 1, np.int64), np.zeros(n, np.int64), 0
    for i in range(n):
        if root[i] == i:
            place[i], offsets[count + 1] = offsets[count], offsets[count] + size[i]
            count += 1
    joined = np.empty(offsets[count], steps.dtype)
    for leading in (True, False):
        for i in range(n):
            if root[i] >= 0 and (leader[root[i]] == i) == leading:
                for k in range(candidates[i].start, candidates[i].stop):
                    joined[place[root[i]]] = steps[k]
                    joined[place[root[i]]].reached = leading
                    place[root[i]] += 1
    return offsets[: count + 1], joined
