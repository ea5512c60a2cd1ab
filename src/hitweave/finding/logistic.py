"""From a network's logits to probabilities."""

import numpy as np

from hitweave.events.collection import Array


def expit(logit: Array) -> Array:
    """As SciPy's, whose import would take as long as fifty events."""
    return np.asarray(1 / (1 + np.exp(-np.maximum(logit, -80))))
