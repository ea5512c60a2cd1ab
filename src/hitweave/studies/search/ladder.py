"""What a ladder's TOML file may say, and the events of its levels."""

import itertools
from dataclasses import replace
from pathlib import Path
from typing import Annotated, Any, Self

import numpy as np
from pydantic import Field, ValidationError, model_validator

from hitweave.detectors.detector import Detector, build_detector, load_detector
from hitweave.detectors.reduced import Reduced
from hitweave.detectors.requirements import reduced_of
from hitweave.detectors.settings import Settings, first_fault
from hitweave.errors import InputError
from hitweave.events.events import Events
from hitweave.pipeline.detector_kinds import has_only_barrels_and_discs, kind_of
from hitweave.pipeline.finders import LEARNED
from hitweave.simulation.simulate import simulate_events
from hitweave.training.learned.samples import ParticlePool
from hitweave.training.samples import labelled

SHIPPED_LADDER = Path(__file__).with_suffix(".toml")
# The first simulated event of each use. Models tune below these numbers, and train above them.
TUNING, RANKING, FINAL = 10**6, 2 * 10**6, 3 * 10**6

TrackCount = Annotated[int, Field(ge=1, le=500)]
Size = Annotated[float, Field(ge=0.1, le=8)]
Depth = Annotated[int, Field(ge=1, le=8)]
LearningRate = Annotated[float, Field(gt=0, le=1)]


class Level(Settings):
    name: str
    detector: str
    tracks: tuple[TrackCount, TrackCount] = (10, 50)
    data: tuple[str, ...] = ()  # files with truth, in place of the simulation
    reduced: dict[str, Any] = {}  # noqa: RUF012 (changes to the detector's table of that name)

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.tracks[0] > self.tracks[1]:
            raise ValueError("tracks is a range, from the lower end to the higher")
        if self.data and self.reduced:
            raise ValueError("reduced changes the simulation, which a level with data does not use")
        return self


class Ladder(Settings):
    """`docs/search.md` explains each key."""

    levels: Annotated[tuple[Level, ...], Field(min_length=1, max_length=20)]
    kinds: Annotated[tuple[str, ...], Field(min_length=1)] = ("encdec", "enccla", "encreg", "unet")
    sizes: Annotated[tuple[Size, ...], Field(min_length=1)] = (0.5, 1.0, 1.5)
    depths: Annotated[tuple[Depth, ...], Field(min_length=1)] = (1, 2, 3)
    learning_rates: tuple[LearningRate, LearningRate] = (1e-3, 2e-2)
    keep: Annotated[float, Field(gt=0, le=1)] = 0.5
    events: Annotated[int, Field(ge=2, le=1000)] = 30
    final_events: Annotated[int, Field(ge=2, le=10_000)] = 200

    @model_validator(mode="after")
    def _check(self) -> Self:
        if not set(self.kinds) <= LEARNED.keys():
            raise ValueError(f"kinds are among {', '.join(LEARNED)}")
        if self.learning_rates[0] > self.learning_rates[1]:
            raise ValueError("learning_rates is a range, from the lower end to the higher")
        return self


def detector_of(level: Level, ladder: Path) -> Detector:
    """A description's path counts from the ladder's folder."""
    beside, where = ladder.parent / level.detector, f"{ladder}, level '{level.name}'"
    detector = load_detector(beside if beside.is_file() else level.detector)
    if not has_only_barrels_and_discs(detector):
        raise InputError(f"{where}: the networks need barrels or discs, unlike '{detector.name}'.")
    if not level.reduced:
        return detector
    given = reduced_of(detector, f"{where}: '{detector.name}' has no [reduced] table to change.")
    try:
        reduced = Reduced.model_validate(given.model_dump() | level.reduced)
    except ValidationError as error:
        raise InputError(f"{where}: {first_fault(error, 'reduced')}.") from None
    return build_detector(detector.description.model_copy(update={"reduced": reduced}))


def level_events(level: Level, detector: Detector, count: int, first: int, seed: int) -> Events:
    """Simulated particles with their part of the noise, dealt into events of the level's size."""
    random, parts, size = np.random.default_rng([seed, first]), [], kind_of(detector).search_batch
    for start in itertools.count(first, size):
        parts.append(
            labelled(simulate_events(detector, events=range(start, start + size), seed=seed))
        )
        particles = sum(len(part.particles or ()) for part in parts)
        if particles >= count * level.tracks[1]:
            break
        if len(parts) == 1000 and not particles:
            raise InputError(f"No particle of the level '{level.name}' leaves a hit.")
    pool = ParticlePool(Events.concatenate(parts), random)
    return numbered(pool.cut(random, level.tracks).slice(0, count))


def held_out_events(level: Level, held_out: Events, count: int, use: int) -> Events:
    """A part of the events that a level's files hold out. No two uses share a particle."""
    quarter = len(held_out) // 4
    if quarter < 2:
        raise InputError(
            f"The files of the level '{level.name}' hold out particles for only {len(held_out)}"
            f" events of {level.tracks[0]} to {level.tracks[1]} tracks, and a search needs 8."
        )
    start, stop = {TUNING: (0, 1), RANKING: (1, 2), FINAL: (2, 4)}[use]
    return numbered(held_out.slice(start * quarter, min(stop * quarter, start * quarter + count)))


def numbered(events: Events) -> Events:
    hits = events.hits
    return replace(events, hits=hits.with_columns(hit_id=np.arange(len(hits))))
