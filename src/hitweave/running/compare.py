"""Score and time finders on the same events."""

import logging
from collections.abc import Callable, Iterator, Sequence
from dataclasses import asdict, dataclass
from functools import partial
from pathlib import Path
from typing import Any

import pyarrow as pa

from hitweave.detectors.detector import Detector, is_shipped
from hitweave.errors import InputError
from hitweave.events.events import Events
from hitweave.finding.learned.base import LearnedFinder
from hitweave.formats.selection import Selection
from hitweave.pipeline.finders import LEARNED
from hitweave.pipeline.reconstruct import Reconstruction
from hitweave.running.accuracies import accuracies
from hitweave.running.inputs import Input, choose_setup, load_setup, open_inputs
from hitweave.running.measure import Measured, measure
from hitweave.running.reconstruct import without_tracks
from hitweave.simulation.simulate import simulate_events

Batches = Callable[[], Iterator[Events]]

_EVENTS = 200
_FIRST_EVENT = 10**6  # models tune on events far below this number, and train on those far above
# Table 2 of Odyurt et al., Connecting the Dots 2023, on the authors' own helical sets.
_PUBLISHED: dict[str, dict[str, dict[str, float]]] = {
    "10-50": {
        "encdec": {"accuracy": 0.85},
        "enccla": {"accuracy": 0.88, "score": 0.98},
        "encreg": {"score": 0.87},
    },
    "1-20": {
        "encdec": {"accuracy": 0.92},
        "enccla": {"accuracy": 0.88, "score": 0.98},
        "encreg": {"score": 0.94},
        "unet": {"accuracy": 0.977},
    },
    "3": {
        "enccla": {"accuracy": 0.89, "score": 0.98},
        "encreg": {"score": 0.99},
        "unet": {"accuracy": 0.997},
    },
}

_log = logging.getLogger("hitweave")


@dataclass(frozen=True)
class Row:
    """One finder on one set of events."""

    set: str
    finder: str
    kind: str | None  # of a network
    alone: Measured
    refined: Measured  # with `--refine`; the time includes the finder's
    accuracies: dict[str, float]
    published: dict[str, float]  # for that kind, on the authors' set of that size


@dataclass(frozen=True)
class Comparison:
    detector: str
    rows: tuple[Row, ...]

    def to_dict(self) -> dict[str, Any]:
        return {"detector": self.detector, "rows": [asdict(row) for row in self.rows]}

    def to_arrow(self) -> pa.Table:
        return pa.Table.from_pylist(self.to_dict()["rows"])


def compare(
    inputs: Input | Sequence[Input] = (),
    *,
    detector: str | Path | None = None,
    models: str | Path | Sequence[str | Path] = (),
    generators: str | Sequence[str] = (),
    calibration: str | Path | None = None,
    field: float | None = None,
    events: Selection = None,
    seed: int = 0,
) -> Comparison:
    """Each of `models` on labelled space points, or on 200 new events of each of `generators`.

    With no argument it gives the REDVID paper's Table 2 for the shipped networks, and weave.
    """
    sources, names = _listed(inputs), _listed(generators)
    if sources and names:
        raise InputError("A comparison takes input files or generators, and not both.")
    opened = open_inputs(sources, detector, calibration, field=field) if sources else None
    setup = choose_setup(detector or "redvid", calibration, field=field)
    loaded = opened.detector if opened else load_setup(setup)
    if not len(loaded.layers):
        raise InputError(f"A comparison needs a detector with layers, unlike '{loaded.name}'.")
    of_paper = loaded.name == "redvid" and is_shipped(loaded)
    sets: dict[str, Batches]
    if opened:
        sets = {"input": lambda: map(without_tracks, opened.batches(events))}
    else:
        names = names or (list(_PUBLISHED) if of_paper else ["source"])
        sets = {name: partial(_simulated, loaded, name, events, seed) for name in names}
    for batches in sets.values():  # a bad name is refused before the work
        next(batches(), None)
    finders = {
        str(model): (Reconstruction(loaded, model), Reconstruction(loaded, model, refine=True))
        for model in _listed(models) or [*(LEARNED if of_paper else ()), "weave"]
    }
    rows = []
    for name, batches in sets.items():
        published = _PUBLISHED.get(name, {}) if of_paper else {}
        for model, (alone, refined) in finders.items():
            kind = alone.finder.design.kind if isinstance(alone.finder, LearnedFinder) else None
            measured = measure(alone, batches()), measure(refined, batches())
            own = accuracies(alone.finder, batches(), loaded)
            rows.append(Row(name, model, kind, *measured, own, published.get(kind or "", {})))
            _log.info("Measured %s on the set '%s'.", model, name)
    return Comparison(loaded.name, tuple(rows))


def _simulated(
    detector: Detector, generator: str, events: Selection, seed: int
) -> Iterator[Events]:
    if not isinstance(events, range):
        events = range(_FIRST_EVENT, _FIRST_EVENT + (_EVENTS if events is None else events))
    size = 50 if detector.reduced else 1
    for start in range(0, len(events), size):
        yield simulate_events(detector, generator, events=events[start : start + size], seed=seed)


def _listed(given: Any) -> list[Any]:
    return list(given) if isinstance(given, list | tuple) else [given]
