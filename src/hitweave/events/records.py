"""Grow and join arrays of records."""

import numpy as np

from hitweave.events.collection import Array
from hitweave.jit.kernel import kernel


@kernel
def with_room(rows: Array, used: int, more: int) -> Array:
    """The array itself, or a longer one that starts with its used rows."""
    if used + more <= len(rows):
        return rows
    longer = np.empty(2 * (used + more), rows.dtype)
    for i in range(used):
        longer[i] = rows[i]
    return longer


def joined(parts: list[Array]) -> Array:
    """Concatenate record arrays as bytes, since NumPy would copy them field by field."""
    return np.concatenate([part.view(np.uint8) for part in parts]).view(parts[0].dtype)
