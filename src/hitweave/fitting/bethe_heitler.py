"""The fraction z of its energy that an electron keeps in t radiation lengths, as a mixture.

By Bethe and Heitler, -ln z follows a gamma law of shape t / ln 2. The range of z is cut into parts,
and each component has the exact weight, mean and variance of its part.
"""

import math
from functools import cache

import numpy as np

from hitweave.events.collection import Array
from hitweave.jit.kernel import inline

COMPONENT = np.dtype([(name, "f8") for name in ("weight", "mean", "variance")])
THINNEST = 0.002  # radiation lengths: less is carried on to the next step
_CUTS = (0.995, 0.95, 0.7)  # in z
_ROWS_AN_OCTAVE, _OCTAVES = 16, 9
_TERMS = 40  # of the series, which is enough up to an argument of 10


@cache
def mixtures() -> Array:
    """A row of `COMPONENT` for each `row_for` a thickness."""
    thickness = THINNEST * 2 ** (np.arange(_OCTAVES * _ROWS_AN_OCTAVE + 1) / _ROWS_AN_OCTAVE)
    shape, moments = thickness[:, None] / math.log(2), []
    for rate in (1, 2, 3):  # z**(rate - 1) times the gamma law is one of this rate
        below = _gamma_probability(shape, -rate * np.log(_CUTS))
        moments.append(np.diff(below, prepend=0.0, append=1.0) / rate**shape)
    table = np.empty(moments[0].shape, COMPONENT)
    table["weight"], table["mean"] = moments[0], moments[1] / moments[0]
    table["variance"] = moments[2] / moments[0] - table["mean"] ** 2
    return table


@inline
def row_for(thickness: float) -> int:
    row = int(_ROWS_AN_OCTAVE * math.log2(thickness / THINNEST) + 0.5)
    return min(max(row, 0), _OCTAVES * _ROWS_AN_OCTAVE)


@inline
def kept_variance(thickness: float) -> float:
    """That of z, to first order in the thickness."""
    return thickness * math.log2(4 / 3)


def _gamma_probability(shape: Array, limit: Array) -> Array:
    """The regularised lower incomplete gamma function. SciPy's would slow the start-up."""
    terms = np.cumprod(limit / (shape + np.arange(1, _TERMS)[:, None, None]), axis=0)
    first = limit**shape * np.exp(-limit) / np.vectorize(math.gamma)(shape + 1)
    return np.asarray(first * (1 + terms.sum(axis=0)))
