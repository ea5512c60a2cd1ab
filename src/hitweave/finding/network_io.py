"""A network's inputs, which kernels write by name, and its outputs as probabilities."""

from typing import Any

import numpy as np

from hitweave.events.collection import Array


def feature_fields(*names: str) -> list[Any]:
    """Fields for a record of features. Their order is that of the network's columns."""
    return [(name, "f4") for name in names]


def feature_names(record: np.dtype[Any]) -> tuple[str, ...]:
    """The columns as a model's card lists them. `b` within the nested record `a` is `a_b`."""
    names: list[str] = []
    for name in record.names or ():
        names += [f"{name}_{part}" for part in feature_names(record[name])] or [name]
    return tuple(names)


def as_matrix(records: Array) -> Array:
    """A view of records of features, with a last axis of columns."""
    return records.view((np.float32, (records.itemsize // 4,)))


def expit(logit: Array) -> Array:
    """As SciPy's, whose import would take as long as fifty events."""
    return np.asarray(1 / (1 + np.exp(-np.maximum(logit, -80))))
