"""Match tracks and hits one to one."""

import numpy as np
from scipy.optimize import linear_sum_assignment

from hitweave.events.collection import Array


def best_pairs(gain: Array) -> Array:
    """The rows and the columns with the greatest sum of `gain`. No pair has a gain of 0 or less."""
    gain = np.maximum(gain, 0)
    pairs = np.array(linear_sum_assignment(gain, maximize=True))
    return pairs[:, gain[*pairs] > 0]
