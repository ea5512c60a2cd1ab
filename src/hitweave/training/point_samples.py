"""Labelled events of space points to train on: simulated, read from files, and mixed anew."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from hitweave.detectors.detector import Detector
from hitweave.detectors.layers import PLANE
from hitweave.events.collection import Collection
from hitweave.events.events import Events
from hitweave.simulation.simulate import simulate_events
from hitweave.training.samples import labelled

_ENOUGH_HITS, _ENOUGH_EVENTS = 600_000, 15  # simulated, for the plan
_HELD_OUT_HITS = 100_000  # of each sample, at most: grading them takes from the training time


class PointSamples:
    """`files` holds each file's events to train on and those held out. `simulate` adds our own."""

    def __init__(
        self, detector: Detector, files: Sequence[tuple[Events, Events]], simulate: bool, seed: int
    ) -> None:
        self.detector, self.seed, self.simulate = detector, seed, simulate
        self.files = [training for training, _ in files]
        self.held_out = {
            Path(held.source).name: _head(held, _HELD_OUT_HITS) for _, held in files if len(held)
        }
        self.known = [_head(events, 4 * _ENOUGH_HITS).hits for events in self.files]
        if simulate:
            size = max(len(self.simulated(range(1)).hits), 500)
            held = -(-_HELD_OUT_HITS // (2 * size))
            planned = max(-(-_ENOUGH_HITS // size), _ENOUGH_EVENTS)
            self.held_out["simulated"] = self.simulated(range(held))
            self.known.append(self.simulated(range(held, held + planned)).hits)
            self.first_unseen = held + planned

    def simulated(self, numbers: range) -> Events:
        return labelled(simulate_events(self.detector, events=numbers, seed=self.seed, vary=True))

    def event(self, number: int, random: np.random.Generator) -> Collection:
        """The hits of one more event."""
        if self.simulate and (not self.files or number % 2):
            first = self.first_unseen + number
            return self.simulated(range(first, first + 1)).hits
        file = self.files[random.integers(len(self.files))]
        return _mixed(file.hits, random, (self.detector.layers["kind"] != PLANE).all())


def _head(events: Events, n_hits: int) -> Events:
    """The first events, up to the one that brings so many hits."""
    return events.slice(0, int(np.searchsorted(events.hits.offsets, n_hits)))


def _mixed(hits: Collection, random: np.random.Generator, turn: bool) -> Collection:
    """Particles and noise from two events, the second turned about z where the layers allow.

    A few events then give endless chance alignments, of which the ranker must learn to beware.
    """
    parts = [hits.slice(k, k + 1) for k in random.integers(len(hits.counts), size=2)]
    if not turn and parts[0]["x"].tobytes() == parts[1]["x"].tobytes():
        parts = parts[:1]
    fraction, first_id = random.uniform(0.35, 0.65) * 2 / len(parts), 1
    for k, part in enumerate(parts):
        ids, particle = np.unique(part["particle_id"], return_inverse=True)
        signal = part["particle_id"] > 0
        kept = (
            np.where(signal, random.random(len(ids))[particle], random.random(len(part))) < fraction
        )
        columns = {"particle_id": np.where(signal, first_id + particle, part["particle_id"])}
        if turn:
            turned = (part["x"] + 1j * part["y"]) * np.exp(2j * np.pi * random.random())
            columns |= {"x": turned.real.copy(), "y": turned.imag.copy()}
        parts[k], first_id = (
            part.with_columns(**columns).take(np.flatnonzero(kept)),
            first_id + len(ids),
        )
    both = Collection.concatenate(parts)
    return replace(both, offsets=both.offsets[[0, -1]])
