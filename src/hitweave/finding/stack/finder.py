"""Follow seeds with the described beam, and then with ever wider ones through the hits left."""

from typing import NamedTuple

import numpy as np

from hitweave.detectors.detector import Detector
from hitweave.events.collection import Array, Collection, offsets_of
from hitweave.events.events import Events
from hitweave.finding.ambiguity import Selection, resolve_ambiguities
from hitweave.finding.finder import Found
from hitweave.finding.stack.ckf import STACK_STEP, follow_seeds
from hitweave.finding.stack.geometry import Stack, stack_of
from hitweave.fitting.paths import STEP

NAME = "weave-stack"
# Chance gives a seed a score of s less often than once in exp(s).
_LEAST_SCORE, _PER_WIDER_BEAM = 3.0, 1.5
_ROUNDS = 3  # a candidate that loses a hit to a better one is sought again
# Free hits on a plane, among which tracks beside a known beam are sought, and then any tracks.
_MOST_STRAYS = (30, 6)
_ANY_NUMBER = 2**62
_NO_SHARING = Selection(max_shared=0.0)


class StackTracks(NamedTuple):
    """By event, and in each the best first."""

    score: Array
    offsets: Array
    steps: Array  # a step's `hit` is a row of the stack's hits


def find_tracks(stack: Stack, hits: Array, n_events: int, stride: int = 1) -> StackTracks:
    """`hits` are as `Stack.hits` gives them. With a `stride`, it finds only a sample."""
    n_planes, knows_beam = (
        len(stack.planes),
        stack.detector.description.source.direction is not None,
    )
    cells = np.bincount(hits["event"] * n_planes + hits["plane"], minlength=n_events * n_planes)
    starts, owner = offsets_of(cells), np.full(len(hits), -1)
    parts = [(np.zeros(0), np.zeros(0, np.int64), np.zeros(0, STACK_STEP))]
    for number, beam in enumerate(stack.beams):
        events = np.flatnonzero(np.bincount(hits["event"][owner < 0]) >= 3)
        limits = (
            _LEAST_SCORE + _PER_WIDER_BEAM * min(number, 2),
            _MOST_STRAYS[beam is stack.beams[-1]] if number and knows_beam else _ANY_NUMBER,
        )
        for _ in range(_ROUNDS if stride == 1 else 1):
            scores, offsets, steps = follow_seeds(
                hits, starts, owner, events, stack.planes, stack.bend, beam, *limits, stride
            )
            order = np.argsort(-scores, kind="stable")
            taken = resolve_ambiguities(order, offsets, steps, owner, _NO_SHARING)
            parts.append((scores[taken.accepted], taken.n_hits, taken.steps))
            lost = np.ones(len(scores), bool)
            lost[taken.accepted] = False
            if not len(events := np.unique(hits["event"][steps["hit"][offsets[:-1][lost]]])):
                break
    score, n_hits, steps = map(np.concatenate, zip(*parts, strict=True))
    first = offsets_of(n_hits)[:-1]
    order = np.lexsort((-score, hits["event"][steps["hit"][first]]))
    ordered = Collection(offsets_of(n_hits[order]), {})
    return StackTracks(
        score[order], ordered.offsets, steps[first[order][ordered.group] + ordered.place]
    )


def suits(detector: Detector) -> bool:
    """Whether a beam crosses its planes. A source with a size and no direction is of collisions."""
    source, layers = detector.description.source, detector.description.layers
    is_beam = source.direction is not None or not any(source.spread)
    return is_beam and all(one.kind != "wire" for one in layers) and stack_of(detector) is not None


class StackFinder:
    """What `weave` runs on a stack of planes that has no trained model."""

    def find(self, events: Events, detector: Detector) -> Array | Found:
        stack = stack_of(detector)
        assert stack is not None
        hits = stack.hits(events)
        _, offsets, steps = find_tracks(stack, hits, len(events))
        event = hits["event"][steps["hit"][offsets[:-1]]]
        tracks = Collection(offsets_of(np.bincount(event, minlength=len(events))), {})
        path = _path(stack, steps, offsets)
        path["hit"] = hits["row"][steps["hit"]]
        found = Found(tracks.offsets, tracks.place, offsets, path)
        # A track that runs along the field has no helix to start from.
        return (
            found if len(stack.bend) or not detector.field.any() else found.labels(len(events.hits))
        )


def _path(stack: Stack, steps: Array, offsets: Array) -> Array:
    point = stack.in_field_frame(steps["point"])
    heading = stack.in_field_frame(np.column_stack([steps["slope"], np.ones(len(steps))]))
    heading /= np.hypot(heading[:, 0], heading[:, 1])[:, None]
    path = np.zeros(len(steps), STEP)
    path["trusted"] = path["reached"] = True
    path["helix"] = np.column_stack(
        [point, heading, steps["q_over_p"] * np.hypot(1, heading[:, 2])]
    )
    # A sum over the whole batch would round differently for each batch.
    chords, counts = np.hypot(*np.diff(point[:, :2], axis=0).T), np.diff(offsets)
    for place in range(1, counts.max(initial=0)):
        rows = offsets[:-1][counts > place] + place
        path["arc"][rows] = path["arc"][rows - 1] + chords[rows - 1]
    return path
