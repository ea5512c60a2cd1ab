"""A track's dE/dx in gas and in silicon: the truncated mean of its hits' charges over paths."""

import math
from typing import NamedTuple

import numpy as np

from hitweave.events.collection import Array, Collection
from hitweave.identification.charges import WIRES
from hitweave.jit.kernel import kernel

MATERIALS = ("gas", "silicon")
_KEPT = 0.6  # of a track's hits, those with the least charge: the others hold Landau's tail


class Dedx(NamedTuple):
    """By track, in one material."""

    log_mean: Array  # NaN unless two of its hits there have different charges
    n_hits: Array
    momentum: Array  # in the middle of those hits
    momentum_error: Array  # relative


def groups_in(material: str, n_groups: int) -> Array:
    """Whether each group of hits is in this material."""
    return np.asarray((np.arange(n_groups) == WIRES) == (material == "gas"))


def measure(tracks: Collection, track_hits: Collection, log_gains: Array) -> Dedx:
    """From the columns of `charges_on_tracks`. A group whose gain is NaN is left out."""
    values = track_hits["log_ionisation"] - log_gains[track_hits["gain_group"]]
    log_mean, n_hits, place = _truncated_means(values, track_hits["charge"], track_hits.offsets)
    first, last = (
        np.sqrt(sum(tracks[f"{end}p{axis}"] ** 2 for axis in "xyz")) for end in ("", "last_")
    )
    size = np.abs(tracks["charge"]).clip(1)
    # The likelihoods are for particles of unit charge.
    momentum = first * (last / first) ** place / size
    # This is the relative error of pT, but for a factor that grows only on steep tracks.
    error = np.sqrt(tracks["covariance"][:, -1]) * np.hypot(tracks["px"], tracks["py"]) / size
    return Dedx(log_mean, n_hits, momentum, error)


@kernel
def _truncated_means(values: Array, charge: Array, offsets: Array) -> tuple[Array, Array, Array]:
    """Also counts the finite values, and gives their mean place on the track, from 0 to 1."""
    means, counts = np.full(len(offsets) - 1, np.nan), np.zeros(len(offsets) - 1)
    places, rising = np.zeros(len(means)), np.empty(len(values))
    for track in range(len(means)):
        start, stop = offsets[track], offsets[track + 1]
        n, rows, low, high = 0, 0.0, math.inf, 0.0
        for i in range(start, stop):
            if math.isfinite(values[i]):
                k = n
                while k > 0 and rising[k - 1] > values[i]:
                    rising[k] = rising[k - 1]
                    k -= 1
                rising[k] = values[i]
                n, rows, low, high = (
                    n + 1,
                    rows + i - start,
                    min(low, charge[i]),
                    max(high, charge[i]),
                )
        if low < high:
            total = 0.0
            for k in range(math.ceil(_KEPT * n)):  # the last counts in part
                total += rising[k] * min(_KEPT * n - k, 1.0)
            means[track], counts[track] = total / (_KEPT * n), n
            places[track] = rows / (n * (stop - start - 1))
    return means, counts, places
