"""Put the rows of several collections together, event by event."""

from collections.abc import Sequence

import numpy as np

from hitweave.events.collection import Collection


def joined(parts: Sequence[Collection]) -> Collection:
    """Each event has the rows of every part in turn, with the first part's columns."""
    order = np.argsort(np.concatenate([part.group for part in parts]), kind="stable")
    columns = {k: np.concatenate([part[k] for part in parts])[order] for k in parts[0].columns}
    return Collection(np.sum([part.offsets for part in parts], axis=0), columns)
