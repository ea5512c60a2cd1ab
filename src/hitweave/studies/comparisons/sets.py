"""The sets of events on which finders are compared. Each can be gone through again and again."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

import numpy as np

from hitweave.detectors.detector import Detector
from hitweave.errors import InputError
from hitweave.events.events import Events
from hitweave.events.schema import CDC
from hitweave.execution.inputs import Inputs
from hitweave.formats.selection import Selection
from hitweave.pipeline.clear_reconstruction import unreconstructed
from hitweave.pipeline.detector_kinds import kind_of
from hitweave.pipeline.simulated import completed
from hitweave.simulation.simulate import simulate_events

Batches = Callable[[], Iterator[Events]]

_EVENTS = 200
_FIRST_EVENT = 10**6  # models tune on events far below this number, and train on those far above


@dataclass(frozen=True)
class Simulated:
    detector: Detector
    generator: str
    events: Selection
    seed: int
    background: float = 1.0  # drawn after the particles have flown, so it does not change them

    def __call__(self) -> Iterator[Events]:
        numbers = _EVENTS if self.events is None else self.events
        if not isinstance(numbers, range):
            numbers = range(_FIRST_EVENT, _FIRST_EVENT + numbers)
        detector, size = self.detector, kind_of(self.detector).comparison_batch
        for start in range(0, len(numbers), size):
            made = simulate_events(
                detector,
                self.generator,
                events=numbers[start : start + size],
                seed=self.seed,
                background=self.background,
            )
            yield completed(made, detector, self.seed, vary=False)


def read(inputs: Inputs, events: Selection) -> Iterator[Events]:
    return map(unreconstructed, inputs.batches(events))


def set_of_each(inputs: Inputs, events: Selection) -> dict[str, Batches]:
    """A set for each input, under its file's name, or its path if that name is not its alone."""
    paths = [
        Path(source if isinstance(source, str | Path) else f"table {number}")
        for number, source in enumerate(inputs.sources, 1)
    ]
    unique = len({path.name for path in paths}) == len(paths)
    return {
        path.name if unique else str(path): partial(read, replace(inputs, sources=[source]), events)
        for path, source in zip(paths, inputs.sources, strict=True)
    }


def with_dead_wires(
    batches: Batches, detector: Detector, fraction: float, seed: int
) -> Iterator[Events]:
    """The same wires are dead in every event, and stay dead at every larger fraction."""
    n_wires = len(detector.wires)
    dead = np.random.default_rng(seed).permutation(n_wires) < round(fraction * n_wires)
    for batch in batches():
        hits, keep = batch.hits, batch.hits["subdetector"] != CDC
        on_wire = np.flatnonzero(~keep)
        first = detector.wire_layers["first_wire"][hits["layer"][on_wire]]
        keep[on_wire] = ~dead[first + hits["wire"][on_wire]]
        yield replace(batch, hits=hits.take(np.flatnonzero(keep)))


def first_batch(name: str, batches: Batches) -> Events:
    """Refuses a bad set before the work."""
    batch = next(filter(len, batches()), None)
    if batch is None:
        raise InputError(f"There is no event to measure on in the set '{name}'.")
    return batch
