"""Train weave for space points, on a described detector or on one worked out from the hits."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from hitweave.calibration.survey.survey import survey
from hitweave.calibration.survey.true_tracks import TRUTH_COLUMNS
from hitweave.detectors.alignment import aligned
from hitweave.detectors.detector import Detector, build_detector
from hitweave.detectors.layers import nearest_layer
from hitweave.errors import InputError
from hitweave.events.events import Events
from hitweave.formats.selection import Selection
from hitweave.models.description import carried
from hitweave.models.folder import Model, shipped_for
from hitweave.training.budget import Budget
from hitweave.training.loop import train
from hitweave.training.point_ranker import PointRankerTask
from hitweave.training.point_samples import PointSamples
from hitweave.training.samples import read_labelled

_SAVING_SECONDS = 6.0
_BASE_SECONDS = 15.0  # that the smallest labelled sample may take
_HITS_A_SECOND = 400  # of labelled hits: with longer training it would learn them by heart


def train_layered(
    detector: Detector | None,
    out: Path,
    *,
    budget: Budget,
    command: str,
    data: Sequence[Path],
    events: Selection,
    field: float | None,
    field_integral: float | None = None,
    start_from: str | Path | None,
    seed: int,
    inputs: Sequence[Path] = (),
) -> Model:
    """With no `detector`, the labelled hits of `data` and the `field` are all that is known."""
    files = [read_labelled(path, detector, events) for path in data]
    described = detector is not None
    if not described and not any(len(held) for _, held in files):
        files = [_split_particles(training) for training, _ in files]
    if detector is None:
        if any("wire" in training.hits for training, _ in files):
            raise InputError("Only a detector of space points can be worked out from its hits.")
        known = Events.concatenate([_bare(training) for training, _ in files])
        description, calibration = survey(known, field, out.resolve().name, field_integral)
        detector = replace(build_detector(description), calibration=calibration)
    # The reconstruction that checks the model aligns the held-out hits itself.
    files = [(_aligned(training, detector), _placed(held, detector)) for training, held in files]
    samples = PointSamples(detector, files, described, seed)
    task = PointRankerTask(samples, carried(detector))

    seconds = budget.seconds_left - _SAVING_SECONDS
    if not described:
        seconds = min(seconds, _BASE_SECONDS + sum(map(len, samples.known)) / _HITS_A_SECOND)
    start = start_from and shipped_for(start_from, detector, "weave-trackml")
    return train(
        task,
        detector,
        out,
        budget=budget.stage(seconds),
        command=command,
        seed=seed,
        start_from=start,
        inputs=inputs,
    )


def _split_particles(event: Events) -> tuple[Events, Events]:
    """Where there is no second event, every fourth particle and noise hit is held out."""
    ids = event.hits["particle_id"]
    number = np.where(ids > 0, np.unique(ids, return_inverse=True)[1], np.arange(len(ids)))
    kept, held = (event.hits.take(np.flatnonzero(rows)) for rows in (number % 4, number % 4 == 0))
    return replace(event, hits=kept), replace(event, hits=held)


def _bare(events: Events) -> Events:
    """The same columns whatever the file has, so that several can be joined."""
    particles = events.particles
    assert particles is not None
    unknown = {
        name: np.full(len(particles), np.nan) for name in TRUTH_COLUMNS if name not in particles
    }
    particles = particles.with_columns(**unknown).only(["particle_id", *TRUTH_COLUMNS])
    return replace(events, hits=events.hits.only([*"xyz", "particle_id"]), particles=particles)


def _placed(events: Events, detector: Detector) -> Events:
    hits = events.hits
    layer = nearest_layer(detector.layers, hits["x"], hits["y"], hits["z"])
    return replace(events, hits=hits.with_columns(layer=layer))


def _aligned(events: Events, detector: Detector) -> Events:
    return replace(events, hits=aligned(_placed(events, detector).hits, detector))
