"""The first events of a stream of batches."""

from collections.abc import Iterable

import numpy as np

from hitweave.events.events import Events


def first_events(batches: Iterable[Events], n_hits: int) -> list[Events]:
    """Whole events until they hold `n_hits`, however they are batched. An empty one counts 1."""
    sample = []
    for batch in batches:
        sizes = np.maximum(batch.hits.counts, 1)
        sample.append(batch.slice(0, int(np.searchsorted(np.cumsum(sizes), n_hits)) + 1))
        if (n_hits := n_hits - int(sizes.sum())) <= 0:
            break
    return sample
