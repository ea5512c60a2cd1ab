"""The centre and width of residuals of any size, in a fixed amount of memory."""

from dataclasses import dataclass

import numpy as np

from hitweave.evaluation.spreads import Histogram
from hitweave.evaluation.tallies import Tally
from hitweave.events.collection import Array

# Bins are 1% wide, but for those near zero. They end at about 1,000.
_SMALL, _STEPS, _LAST = 1e-4, 100, 1700
_EDGES = _SMALL * np.sinh(np.arange(-_LAST, _LAST + 1) / _STEPS)
_ONE_SIGMA = (0.15865, 0.5, 0.84135)
WINDOW, _N_BINS = 5.0, 50  # widths on either side of the median


@dataclass(frozen=True)
class Width:
    total: int
    median: float
    width: float  # half the range of the central 68%
    rms: float  # about the median, within `WINDOW` widths of it
    histogram: Histogram


class WidthTally(Tally):
    def __init__(self, values: Array) -> None:
        """NaN is left out."""
        bins = np.floor(_STEPS * np.arcsinh(values[~np.isnan(values)] / _SMALL)) + _LAST
        self._counts = np.bincount(bins.clip(0, 2 * _LAST - 1).astype(int), minlength=2 * _LAST)

    def figure(self) -> Width | None:
        below = np.r_[0, np.cumsum(self._counts)]
        if not (total := int(below[-1])):
            return None
        low, median, high = np.interp(np.multiply(_ONE_SIGMA, total), below, _EDGES).tolist()
        width, centres = (high - low) / 2, (_EDGES[1:] + _EDGES[:-1]) / 2
        reach = abs(median) + WINDOW * width  # of the histogram, which has zero in its middle
        is_near = (_EDGES[1:] > median - WINDOW * width) & (_EDGES[:-1] < median + WINDOW * width)
        rms = np.sqrt(np.average((centres - median) ** 2, weights=self._counts * is_near))
        inner = np.interp(np.linspace(-reach, reach, _N_BINS + 1)[1:-1], _EDGES, below)
        counts = np.diff(np.r_[0, inner.round(), total]).astype(int).tolist()
        return Width(total, median, width, float(rms), Histogram(-reach, reach, counts))
