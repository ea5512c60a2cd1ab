"""How well tracks matched by a double majority are fitted, as far as the truth can tell."""

from dataclasses import dataclass

import numpy as np

from hitweave.detectors.detector import Detector
from hitweave.evaluation.axes import OVERALL
from hitweave.evaluation.majority import Majorities, particle_column
from hitweave.evaluation.matching import track_column
from hitweave.evaluation.residuals import PARAMETERS, has_true_states, residuals_of
from hitweave.evaluation.tallies import (
    Pull,
    PullTally,
    Rate,
    RateTally,
    Resolution,
    ResolutionTally,
    Tally,
)
from hitweave.events.collection import Array
from hitweave.events.events import Events
from hitweave.events.indexing import pick
from hitweave.events.schema import FITTED


@dataclass(frozen=True)
class FitFigures:
    """With no field, or an unknown field integral, there is no charge, `pt` or `q_over_pt`."""

    unfitted: Rate  # out of matched tracks
    charge_efficiency: Rate
    compared: Rate  # matched, fitted tracks that enter the pulls
    resolutions: dict[str, Resolution]  # `pt` and the parameters
    pulls: dict[str, Pull]


class FitTally(Tally):
    def __init__(self) -> None:
        self.unfitted, self.charge, self.compared = RateTally(1), RateTally(1), RateTally(1)
        self.resolutions = {name: ResolutionTally(1) for name in ("pt", *PARAMETERS)}
        self.pulls = {name: PullTally(1) for name in PARAMETERS}

    def figures(self, detector: Detector | None) -> FitFigures:
        parameters = fitted_parameters(detector)
        resolved = [*["pt"] * bends(detector), *parameters]
        return FitFigures(
            unfitted=self.unfitted.figure(OVERALL),
            charge_efficiency=self.charge.figure(OVERALL),
            compared=self.compared.figure(OVERALL),
            resolutions={name: self.resolutions[name].figure(OVERALL) for name in resolved},
            pulls={name: self.pulls[name].figure(OVERALL) for name in parameters},
        )

    def add(self, events: Events, matching: Majorities, detector: Detector | None) -> None:
        if events.tracks is None or detector is None:
            return
        tracks, particles = matching.tracks, matching.particles
        row, particle = tracks.row[tracks.matched], tracks.particle[tracks.matched]
        fitted = track_column(events, row, "status") == FITTED
        _add(self.unfitted, ~fitted)
        if bends(detector):
            ours = [track_column(events, row, name) for name in ("charge", "px", "py")]
            true = [particle_column(events, particles, k)[particle] for k in ("charge", "px", "py")]
            _add(self.charge, (ours[0] * true[0] > 0)[np.isfinite(true[0])])
            pt, true_pt = np.hypot(*ours[1:]), np.hypot(*true[1:])
            _add(self.resolutions["pt"], pt[true_pt > 0] / true_pt[true_pt > 0] - 1)
        if events.particles is not None and has_true_states(events):
            listed = particles.row[particle]
            wanted, hit_row = fitted & (listed >= 0), pick(particles.row, matching.hit_particle, -1)
            found = residuals_of(events, row[wanted], listed[wanted], hit_row, detector)
            _add(self.compared, np.arange(fitted.sum()) < len(found.track))
            for k, name in enumerate(fitted_parameters(detector)):
                _add(self.resolutions[name], found.residual[:, k])
                _add(self.pulls[name], found.pull[:, k])


def bends(detector: Detector | None) -> bool:
    return detector is not None and detector.measures_momentum


def fitted_parameters(detector: Detector | None) -> tuple[str, ...]:
    return PARAMETERS if bends(detector) else PARAMETERS[:-1]


def _add(tally: RateTally | ResolutionTally | PullTally, values: Array) -> None:
    tally.add(np.full((len(values), 1), OVERALL), values)
