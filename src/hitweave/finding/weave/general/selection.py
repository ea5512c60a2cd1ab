"""Choose the tracks from among the candidates."""

import math

import numpy as np

from hitweave.events.collection import Array, offsets_of
from hitweave.finding.ambiguity import Selection, resolve_ambiguities
from hitweave.finding.weave.general.candidates import Candidates
from hitweave.fitting.paths import STEP

LEAST_SCORE = 2.0
_MOST_SHARED, _FEWEST_HITS = 0.45, 3
_BEYOND_DOUBT, _FEW, _DOUBT = 25.0, 0.15, 2.3  # a score; a share of the expected tracks; a factor


def joined(parts: list[Candidates]) -> Candidates:
    return Candidates(
        offsets_of(np.concatenate([np.zeros(0, np.int64), *(np.diff(p.offsets) for p in parts)])),
        np.concatenate([np.zeros(0, STEP), *(part.steps for part in parts)], dtype=STEP),
        np.concatenate([np.zeros(0), *(part.scores for part in parts)]),
    )


def select(pool: Candidates, n_hits: int, least_score: float) -> Candidates:
    """Best first, each with the score that its own hits leave it."""
    order = np.argsort(-pool.scores, kind="stable")
    prior = pool.scores - np.add.reduceat(pool.steps["gain"], pool.offsets[:-1])
    owner, selection = np.full(n_hits, -1), Selection(_MOST_SHARED, _FEWEST_HITS, least_score)
    kept = resolve_ambiguities(order, pool.offsets, pool.steps, owner, selection, prior)
    offsets = offsets_of(kept.n_hits)
    track = np.repeat(np.arange(len(kept.n_hits)), kept.n_hits)
    return Candidates(
        offsets, kept.steps, prior[kept.accepted] + np.bincount(track, kept.steps["gain"])
    )


def added_doubt(scores: Array, expected: float) -> float:
    """What a track needs beyond the least score, in an event whose hits are mostly not on any."""
    sure = np.count_nonzero(scores > _BEYOND_DOUBT)
    return _DOUBT * max(math.log(_FEW * expected / (sure + 0.1)), 0.0)
