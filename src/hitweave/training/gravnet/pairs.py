"""Simple events to learn on: a chosen number of displaced muon pairs, in a chosen background."""

import numpy as np
from numpy.random import Generator

from hitweave.detectors.detector import Detector
from hitweave.errors import InputError
from hitweave.events.collection import Array
from hitweave.events.events import Events
from hitweave.simulation.batches import collection_of, stream_of
from hitweave.simulation.generators import displaced
from hitweave.simulation.records import PARTICLE
from hitweave.simulation.simulate import simulate_particles
from hitweave.training.samples import Samples, labelled

MOST_TRACKS = 100
_HELD_OUT_TRACKS = 500  # in each held-out sample, which gives an efficiency to about 0.02


class PairSamples(Samples):
    """`tracks` is the least and the most muons in an event. The response is not varied."""

    def __init__(
        self, detector: Detector, tracks: tuple[int, int], background: float, seed: int
    ) -> None:
        low, high = tracks
        if not 2 <= low <= high <= MOST_TRACKS or low % 2 or high % 2:
            raise InputError(
                f"The muons come in pairs, so --tracks takes even numbers from 2 to {MOST_TRACKS},"
                " the smaller first."
            )
        self.detector, self.seed, self.files = detector, seed, []
        self.tracks, self.background = tracks, background
        count = 2 * _HELD_OUT_TRACKS // (low + high)
        self.held_out = {"simulated": self.simulated(0, count), "tuning": self.simulated(1, count)}

    def simulated(self, first: int, count: int) -> Events:
        """Each value of `first` gives other events."""
        random = stream_of(self.seed, first)
        muons = collection_of([self._muons(random) for _ in range(count)], PARTICLE)
        muons = muons.with_columns(particle_id=muons.place + 1)
        seed = int(random.integers(2**63))
        return labelled(
            simulate_particles(self.detector, muons, seed=seed, background=self.background)
        )

    def _muons(self, random: Generator) -> Array:
        pairs = random.integers(self.tracks[0] // 2, self.tracks[1] // 2, endpoint=True)
        return np.concatenate([displaced(random)[:2] for _ in range(pairs)])
