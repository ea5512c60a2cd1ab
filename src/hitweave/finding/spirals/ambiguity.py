"""Ambiguity resolution by auction, layer by layer, so that all tracks together are likeliest."""

import numpy as np

from hitweave.events.collection import Array
from hitweave.finding.spirals.following import (
    NONE,
    add_hit,
    gain_of,
    predict_hit,
    update_track,
    window,
)
from hitweave.finding.spirals.index import FREE
from hitweave.jit.kernel import Record, inline, inner

_CHOICES = 8
# The hits that a track would have on one layer, and what it gains from each over a hole.
BIDDER = np.dtype(
    [("n", "i8"), ("held", "i8"), ("point", "i8", _CHOICES), ("gain", "f8", _CHOICES)]
)
_RAISE = 0.02  # the auction ends within this of the best sum, for each track


@inner
def reassign(
    tracks: Array, hits: Array, shells: Array, points: Array, bidders: Array, prices: Array
) -> int:
    """One sweep over the layers, which renews the scores too. Gives the number of changes.

    Each track predicts without its own hit on the layer, so that its residual is unbiased.
    """
    changes = 0
    for n in range(len(tracks)):
        tracks[n].score = 0.0
    for k in range(len(shells)):
        shell = shells[k]
        for i in range(shell.start, shell.stop):
            points[i].owner, prices[i] = FREE, 0.0
        for n in range(len(tracks)):
            if hits[n, k].point != NONE:
                update_track(tracks[n], hits[n, k], -1)
            _list_choices(bidders[n], tracks[n], shell, points)
        auction(bidders[: len(tracks)], points, prices)
        for n in range(len(tracks)):
            track, held = tracks[n], bidders[n].held
            changes += held != hits[n, k].point
            hits[n, k].point = NONE
            if held != NONE:
                at = predict_hit(track, shell)
                track.score += gain_of(at, points[held]) + at.hole
                add_hit(track, hits[n, k], at, shell, points, held)
    return changes


@inline
def _list_choices(bidder: Record, track: Record, shell: Record, points: Array) -> None:
    bidder.n, bidder.held = 0, NONE
    at = predict_hit(track, shell)
    if at.s <= 0 or track.n_hits == 0:
        return
    track.score -= at.hole
    i, last = window(at, shell, points)
    while i < shell.stop and points[i].key <= last:
        gain = gain_of(at, points[i]) + at.hole
        if gain > 0:
            slot = bidder.n
            if slot < _CHOICES:
                bidder.n, bidder.gain[slot] = slot + 1, 0.0
            else:
                slot = 0
                for j in range(_CHOICES):
                    slot = j if bidder.gain[j] < bidder.gain[slot] else slot
            if gain > bidder.gain[slot]:
                bidder.point[slot], bidder.gain[slot] = i, gain
        i += 1


@inner
def auction(bidders: Array, points: Array, prices: Array) -> None:
    """Bertsekas's auction: a bidder takes its best buy, and whom it outbids goes next."""
    for first in range(len(bidders)):
        n = first
        while n != FREE:
            bidder, best, most, second = bidders[n], NONE, 0.0, 0.0
            for j in range(bidder.n):
                profit = bidder.gain[j] - prices[bidder.point[j]]
                if profit > most:
                    best, most, second = bidder.point[j], profit, most
                else:
                    second = max(second, profit)
            bidder.held = best
            if best == NONE:
                break
            prices[best] += most - second + _RAISE
            points[best].owner, n = n, points[best].owner


@inner
def claim(hits: Array, points: Array, owner: int) -> None:
    for k in range(len(hits)):
        if hits[k].point != NONE:
            points[hits[k].point].owner = owner


@inner
def drop_weak(tracks: Array, hits: Array, points: Array, least: float) -> int:
    """Free the hits of tracks that no longer pay for their holes. Gives the number left."""
    kept = 0
    for n in range(len(tracks)):
        stays = tracks[n].n_hits > 1 and tracks[n].score > least
        claim(hits[n], points, kept if stays else FREE)
        if stays and kept < n:
            tracks[kept] = tracks[n]
            for k in range(hits.shape[1]):
                hits[kept, k] = hits[n, k]
        kept += stays
    return kept
