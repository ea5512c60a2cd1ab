"""The median and the quartiles of a response, from every sample."""

from dataclasses import dataclass

import numpy as np

from hitweave.events.collection import Array

_LEVELS = np.array([0.25, 0.5, 0.75])
_FEWEST = 10  # samples, for an error
_N_BINS = 50


@dataclass(frozen=True)
class Spread:
    """`iqr` is the upper quartile less the lower, and `resolution` is that over the median."""

    median: float | None = None
    median_error: float | None = None
    iqr: float | None = None
    iqr_error: float | None = None
    resolution: float | None = None
    resolution_error: float | None = None
    total: int = 0

    @classmethod
    def of(cls, values: Array, ratio: bool = True) -> "Spread":
        """Only a `ratio` has a resolution."""
        if len(values) < 2:
            return cls(float(values[0]) if len(values) else None, total=len(values))
        values = values.astype(np.float64)
        lower, median, upper = np.quantile(values, _LEVELS).tolist()
        covariance, iqr = _covariance(values), upper - lower

        def error(*slopes: float) -> float | None:
            variance = np.array(slopes) @ covariance @ slopes
            return float(np.sqrt(variance)) if len(values) >= _FEWEST else None

        relative: tuple[float | None, float | None] = None, None
        if ratio and median > 0:
            relative = iqr / median, error(-1 / median, -iqr / median**2, 1 / median)
        return cls(median, error(0, 1, 0), iqr, error(-1, 0, 1), *relative, len(values))


@dataclass(frozen=True)
class Histogram:
    """Equal bins. Samples beyond the ends are in the first and the last."""

    low: float
    high: float
    counts: list[int]

    @classmethod
    def of(cls, values: Array, low: float, high: float) -> "Histogram":
        counts = np.histogram(values.clip(low, high), _N_BINS, (low, high))[0]
        return cls(low, high, counts.tolist())


def _covariance(values: Array) -> Array:
    """Of the three quartiles in a large sample, with the density read from quantiles nearby."""
    reach = min(0.2, 0.7 * len(values) ** (-1 / 3))
    below, above = np.quantile(values, [_LEVELS - reach, _LEVELS + reach])
    sparsity = (above - below) / (2 * reach)
    shares = np.minimum.outer(_LEVELS, _LEVELS) - np.outer(_LEVELS, _LEVELS)
    return shares * np.outer(sparsity, sparsity) / len(values)
