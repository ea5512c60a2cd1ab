"""Check new constants on events that were not used to derive them."""

import numpy as np
from scipy.special import stdtrit

from hitweave.events.collection import Array
from hitweave.events.events import Events

_EVERY = 4  # one event in so many is held out
_CHANCE = 0.02  # per mm: the density of the residuals of hits that do not belong
_ONE_SIGMA = 0.8413  # the probability of a Gaussian's values below it


def hold_out(events: Events) -> tuple[Events, Events]:
    """Those to derive constants from, and those to check them on. The others are left empty.

    They alternate, since conditions drift during a run. A single event has to serve for both.
    """
    hits = events.hits
    filled = np.flatnonzero(hits.counts)
    if len(filled) < 2:
        return events, events
    held = np.isin(hits.group, filled[1::_EVERY])
    used, checked = (
        Events(events.source, events.event_id, events.t0, hits.take(np.flatnonzero(rows)))
        for rows in (~held, held)
    )
    return used, checked


def fits_better(gains: Array) -> bool:
    """Whether independent gains in likelihood add up to more than their error."""
    if (n := len(gains)) < 2:
        return bool(gains.sum() > 0)
    # A few gains say little of their own error, which Student's t allows for.
    return bool(gains.sum() > stdtrit(n - 1, _ONE_SIGMA) * np.sqrt(n) * gains.std(ddof=1))


def residual_likelihood(events: Events) -> Array:
    """For each reconstructed event, the log-likelihood of its residuals against chance hits.

    It rises with the number of hits on tracks, and is highest if their errors are the true ones.
    """
    tracks, on_track = events.tracks, events.track_hits
    assert tracks is not None and on_track is not None
    error = on_track["residual_error"]
    density = np.exp(-0.5 * (on_track["residual"] / error) ** 2) / (np.sqrt(2 * np.pi) * error)
    fitted = np.isfinite(density)
    event = tracks.group[on_track.group[fitted]]
    return np.bincount(event, np.log1p(density[fitted] / _CHANCE), len(events))
