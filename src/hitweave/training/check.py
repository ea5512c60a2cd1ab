"""The check that a model must pass: reconstruct held-out events with it, and match to truth."""

from collections.abc import Mapping
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from hitweave.detectors.detector import Detector, load_detector
from hitweave.evaluation.matching import BACKGROUND, GHOST, match_tracks
from hitweave.evaluation.score import grade
from hitweave.evaluation.tallies import Rate
from hitweave.events.events import Events
from hitweave.models.folder import DESCRIPTION, Model
from hitweave.pipeline.detector_kinds import kind_of
from hitweave.pipeline.reconstruct import Reconstruction

_FEWEST_PARTICLES = 20  # a smaller sample decides only if there is no larger one
_LEAST_HIT_WEIGHT = 12  # three strip points or twelve wires, below which few tracks can be fitted


class Outcome(NamedTuple):
    """What a model achieves on one held-out sample."""

    efficiency: Rate
    fakes: Rate
    score: float | None = None  # TrackML's


class Limits(NamedTuple):
    least_efficiency: float
    most_fakes: float


USUAL = Limits(least_efficiency=0.6, most_fakes=0.25)
# The published networks are trained to be compared with, and may rightly do badly.
PUBLISHED = Limits(least_efficiency=0.1, most_fakes=0.9)


def track_outcomes(
    model: Model, detector: Detector, samples: Mapping[str, Events]
) -> dict[str, Outcome]:
    """Through all that `reconstruct` does, with the description that the folder carries, if any."""
    if DESCRIPTION in model.files:
        detector = load_detector(model.folder / DESCRIPTION)
    reconstruction, outcomes = Reconstruction(detector, model.folder), {}
    for name, events in samples.items():
        hits = events.hits.with_columns(hit_id=np.arange(len(events.hits)))
        found = reconstruction(replace(events, hits=hits))
        if kind_of(detector).matching == "points":
            graded = grade(found, detector)
            outcomes[name] = Outcome(graded.efficiency, graded.fakes, graded.score)
        else:
            outcomes[name] = _wire_outcome(found)
    return outcomes


def _wire_outcome(found: Events) -> Outcome:
    assert found.particles is not None
    hits = found.hits.with_columns(particle_id=np.maximum(found.hits["particle_id"], 0))
    matching = match_tracks(replace(found, hits=hits))
    primary = found.particles.columns.get("primary", True)
    wanted = (matching.particles.hit_weight >= _LEAST_HIT_WEIGHT) & primary
    return Outcome(
        Rate.of_flags(matching.particles.track[wanted] >= 0),
        Rate.of_flags(np.isin(matching.tracks.verdict, (GHOST, BACKGROUND))),
    )


def figures_of(outcomes: Mapping[str, Outcome]) -> dict[str, float]:
    """For the card."""
    figures: dict[str, float] = {}
    for sample, (efficiency, fakes, score) in outcomes.items():
        named = {
            "efficiency": efficiency.value,
            "out of": efficiency.total,
            "fakes": fakes.value,
            "TrackML score": score,
        }
        figures |= {f"{sample}: {k}": round(v, 4) for k, v in named.items() if v is not None}
    return figures


def shortfall(outcomes: Mapping[str, Outcome], limits: Limits) -> str | None:
    """Why a model fails, or None if it passes. With nothing to find, it cannot pass."""
    sizes = {name: outcome.efficiency.total for name, outcome in outcomes.items()}
    if not any(sizes.values()):
        return "the held-out events have no particle to check it on"
    fewest = _FEWEST_PARTICLES if max(sizes.values()) >= _FEWEST_PARTICLES else 1
    for name in (name for name, size in sizes.items() if size >= fewest):
        efficiency, fakes = (
            outcomes[name].efficiency.value or 0.0,
            outcomes[name].fakes.value or 0.0,
        )
        where = f"on the held-out events ({name})"
        if efficiency < limits.least_efficiency:
            return f"its efficiency {where} is {efficiency:.2f}, under {limits.least_efficiency}"
        if fakes > limits.most_fakes:
            return f"its fake rate {where} is {fakes:.2f}, over {limits.most_fakes}"
    return None
