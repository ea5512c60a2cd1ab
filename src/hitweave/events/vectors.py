"""Three columns of a collection as rows of vectors."""

import numpy as np

from hitweave.events.collection import Array, Collection


def vectors_of(rows: Collection, prefix: str = "") -> Array:
    """A row of x, y and z for each, from columns such as `px`, `py` and `pz`."""
    return np.stack([rows[prefix + axis] for axis in "xyz"], axis=1, dtype=np.float64)
