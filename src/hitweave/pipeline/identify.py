"""After the fit: dE/dx, and the fits of the same paths with other masses."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from hitweave.detectors.dedx import DedxCalibration
from hitweave.detectors.detector import Detector
from hitweave.events.collection import Array, Collection
from hitweave.events.hypotheses import LIKELIEST, prefixed
from hitweave.events.indexing import ranges
from hitweave.events.schema import FITTED
from hitweave.finding.finder import Found
from hitweave.fitting.helix_fit import fit_paths
from hitweave.fitting.medium import medium_of
from hitweave.fitting.tracks import track_columns
from hitweave.identification.charges import charges_on_tracks, n_groups
from hitweave.identification.identify import dedx_columns, likeliest_mass
from hitweave.physics.hypothesis import mass_and_charge
from hitweave.physics.units import MASSES
from hitweave.propagation.medium import Medium


class Fitted(NamedTuple):
    """What a fit of paths took and gave."""

    found: Found
    fits: Array
    fitted_hits: Array
    hits: Collection
    measurements: Array


@dataclass(frozen=True)
class Identification:
    detector: Detector
    further_masses: Sequence[str] = ()
    constants: DedxCalibration | None = None
    keeps_charges: bool = False  # on the tracks' hits, for a calibration

    def __call__(
        self, tracks: Collection, track_hits: Collection, fitted: Fitted, medium: Medium
    ) -> tuple[Collection, Collection]:
        columns = {"dedx": np.full(len(tracks), np.nan)}
        if self.keeps_charges:
            return tracks, self._charges(track_hits, fitted)
        if self.constants is not None:
            charges = self._charges(track_hits, fitted)
            columns = dedx_columns(tracks, charges, self.constants, n_groups(self.detector))
            masses = likeliest_mass(columns, medium.mass)
            columns |= prefixed(LIKELIEST, self._likeliest(masses, fitted, medium))
        for place, name in enumerate(self.further_masses, 2):
            other = medium_of(self.detector, *mass_and_charge(name))
            fits = _refit(fitted, np.arange(len(tracks)), other)
            columns |= prefixed(name if name in MASSES else f"mass{place}", self._of(fits, other))
        return tracks.with_columns(**columns), track_hits

    def _charges(self, track_hits: Collection, fitted: Fitted) -> Collection:
        found, fits, fitted_hits, hits, measurements = fitted
        columns = charges_on_tracks(
            found.steps, found.step_offsets, fits, fitted_hits, hits, measurements, self.detector
        )
        return track_hits.with_columns(**columns)

    def _likeliest(self, masses: Array, fitted: Fitted, medium: Medium) -> dict[str, Array]:
        """A track whose fit with the other mass fails keeps its own."""
        fits = fitted.fits.copy()
        for mass in np.unique(masses[masses != medium.mass]).tolist():
            rows = np.flatnonzero(masses == mass)
            refits = _refit(fitted, rows, medium_of(self.detector, mass, 1))
            good = refits["status"] == FITTED
            fits[rows[good]], masses[rows[~good]] = refits[good], medium.mass
        return self._of(fits, medium) | {"mass": masses}

    def _of(self, fits: Array, medium: Medium) -> dict[str, Array]:
        """A fit that failed shows it by its NaN alone."""
        columns = track_columns(fits, medium, self.detector.measures_momentum)
        return {name: values for name, values in columns.items() if name != "status"}


def _refit(fitted: Fitted, tracks: Array, medium: Medium) -> Array:
    offsets = fitted.found.step_offsets
    rows = ranges(offsets[tracks], np.diff(offsets)[tracks])
    return fit_paths(
        fitted.found.steps.take(rows["row"]), rows.offsets, fitted.measurements, medium
    )[0]
