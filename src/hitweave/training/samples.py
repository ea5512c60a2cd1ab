"""Labelled events to train on: read from files, and varied at random."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from hitweave.detectors.detector import Detector
from hitweave.errors import InputError
from hitweave.events.collection import Collection, offsets_of
from hitweave.events.events import Events
from hitweave.events.hit_kinds import require_points
from hitweave.events.order import measured_order
from hitweave.events.schema import CDC, OBSERVED, TRUE_STATE
from hitweave.finding.amplitudes import standard_amplitudes
from hitweave.formats.read import read_events
from hitweave.formats.selection import Selection
from hitweave.simulation.simulate import simulate_events

MAX_HITS = 20_000_000  # of one file, which is held in memory
HELD_OUT = 100  # events at the end of a file, but at most a quarter of it


class Samples:
    """Varied simulated events without end, and the events of labelled files."""

    def __init__(
        self, detector: Detector, data: Sequence[Path], events: Selection, seed: int
    ) -> None:
        self.detector, self.seed = detector, seed
        files = [read_labelled(Path(path), detector, events) for path in data]
        self.files = [training for training, _ in files]
        self.held_out = {"simulated": self.simulated(0, HELD_OUT)}
        self.held_out |= {Path(held.source).name: held for _, held in files if len(held)}

    def simulated(self, first: int, count: int) -> Events:
        """Numbers below `HELD_OUT` are not for training."""
        numbers = range(first, first + count)
        return labelled(
            simulate_events(self.detector, "mixture", events=numbers, seed=self.seed, vary=True)
        )

    def from_a_file(self, count: int, random: np.random.Generator) -> Events:
        file = self.files[random.integers(len(self.files))]
        chosen = random.integers(len(file), size=count)
        return roughen(Events.concatenate([file.slice(k, k + 1) for k in chosen]), random)


def labelled(events: Events) -> Events:
    """The hits as a finder gets them, with their truth."""
    require_points(events, "training")
    hits = events.hits.only([*OBSERVED, "particle_id", "weight", *TRUE_STATE])
    hits = hits.take(measured_order(hits))
    particles = _named(hits) if events.particles is None else events.particles
    events = Events(events.source, events.event_id, events.t0, hits, particles)
    return standard_amplitudes(events) if "wire" in hits else events


def _named(hits: Collection) -> Collection:
    """The particles that hits name, where no table says more. Their charge is unknown."""
    pairs = np.unique(np.stack([hits.group, hits["particle_id"]], axis=1), axis=0)
    event, particle_id = pairs[pairs[:, 1] > 0].T
    columns = {"particle_id": particle_id, "charge": np.full(len(event), np.nan)}
    return Collection(offsets_of(np.bincount(event, minlength=len(hits.counts))), columns)


def read_labelled(
    path: Path, detector: Detector | None, events: Selection
) -> tuple[Events, Events]:
    """The events to train on, and those held out."""
    parts, n_hits = [], 0
    for part in read_events(path, detector, events=events):
        if "particle_id" not in part.hits:
            raise InputError(f"{path} has no column 'particle_id', which training needs.")
        if (n_hits := n_hits + len(part.hits)) > MAX_HITS:
            raise InputError(f"{path} has over {MAX_HITS:,} hits to train on; select fewer events.")
        parts.append(labelled(part))
    if not n_hits:
        raise InputError(f"{path} has no hits in the selected events.")
    whole = Events.concatenate(parts)
    if not (whole.hits["particle_id"] > 0).any():
        raise InputError(f"{path} has no labels: no hit has a 'particle_id' above 0.")
    split = len(whole) - min(max(len(whole) // 4, len(whole) > 1), HELD_OUT)
    return whole.slice(0, split), whole.slice(split, len(whole))


def drop_parts(events: Events, random: np.random.Generator) -> Events:
    """Take the strips, the wires or the time over threshold from some events."""
    hits, event = events.hits, events.hits.group
    setup = random.random(len(events))
    no_strips, no_wires = setup < 0.15, setup > 0.97
    no_tot = random.random(len(events)) < np.where(no_strips, 0.7, 0.1)
    lost = np.where(hits["subdetector"] == CDC, no_wires[event], no_strips[event])
    hits = hits.with_columns(tot=np.where(no_tot[event], -1, hits["tot"]))
    return replace(events, hits=hits.take(np.flatnonzero(~lost)))


def roughen(events: Events, random: np.random.Generator) -> Events:
    """Another gain, clock and noise, and fewer wires, so that no event is learned by heart."""
    hits, event, n = events.hits, events.hits.group, len(events)
    on_wire = hits["subdetector"] == CDC
    rough = random.random(n) < 0.25
    noise = random.standard_normal((2, len(hits)))
    gain = random.lognormal(0, 0.05 + 0.15 * rough)[event] * (1 + 0.05 * noise[0])
    jitter = (1.5 + rough * random.uniform(0, 8, n))[event] * noise[1]
    lost = random.random(len(hits)) < (0.01 + rough * random.uniform(0, 0.06, n))[event]
    hits = hits.with_columns(
        adc=np.where(on_wire, np.rint(hits["adc"] * gain), -1).astype(np.int32),
        tdc=np.where(on_wire, np.rint(hits["tdc"] + jitter), -1).astype(np.int32),
    )
    t0 = events.t0 + random.normal(0, 1 + 3 * rough)
    return replace(events, t0=t0, hits=hits.take(np.flatnonzero(~lost)))
