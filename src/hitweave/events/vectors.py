"""Three columns that end in x, y and z, as one array and back."""

import numpy as np

from hitweave.events.collection import Array, Collection


def vectors_of(rows: Collection, prefix: str = "") -> Array:
    """A row of x, y and z for each, from columns such as `px`, `py` and `pz`."""
    return np.stack([rows[prefix + axis] for axis in "xyz"], axis=1, dtype=np.float64)


def named_vectors(prefix: str, components: Array) -> dict[str, Array]:
    """Columns from a row of x, one of y and one of z."""
    return {prefix + axis: np.ascontiguousarray(components[k]) for k, axis in enumerate("xyz")}
