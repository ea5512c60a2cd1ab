"""The constants of dE/dx, from the tracks of a run's first events."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from typing import TypeAlias

import numpy as np

from hitweave.detectors.dedx import DedxCalibration
from hitweave.events.collection import Array, Collection
from hitweave.events.events import Events
from hitweave.events.hit_kinds import is_line
from hitweave.identification.charges import n_groups
from hitweave.identification.gains import calibrated
from hitweave.pipeline.clear_reconstruction import unreconstructed
from hitweave.pipeline.field_check import SECTOR_HITS, sector
from hitweave.pipeline.reconstruct import Reconstruction

Groups: TypeAlias = Callable[[Events], Array] | None

_PORTION, _MOST_HITS = 4000, 200_000  # hits between two counts of the tracks so far; in all
_TRACKS_TO_CONFIRM, _TRACKS_TO_FIT = 20, 300


def confirms(batches: Iterable[Events], reconstruction: Reconstruction, groups_of: Groups) -> bool:
    """Whether a few tracks agree with the constants of the detector's calibration."""
    constants = dedx_constants(batches, reconstruction, groups_of, _TRACKS_TO_CONFIRM)
    return constants is reconstruction.detector.calibration.dedx


def dedx_constants(
    batches: Iterable[Events],
    reconstruction: Reconstruction,
    groups_of: Groups = None,
    n_tracks: int = _TRACKS_TO_FIT,
) -> DedxCalibration | None:
    """Those of the detector's calibration, unless the first tracks clearly prefer others."""
    detector, reconstruction = (
        reconstruction.detector,
        reconstruction.identifying(keeps_charges=True),
    )
    parts: list[Events] = []
    for events, n_hits in _portions(batches):
        parts.append(_reconstructed(events, reconstruction, groups_of))
        if n_hits and (n_hits >= _MOST_HITS or sum(len(p.tracks or ()) for p in parts) >= n_tracks):
            break
    given = detector.calibration.dedx
    return calibrated(*_joined(parts), n_groups(detector), given) if parts else given


def _portions(batches: Iterable[Events]) -> Iterator[tuple[Events, int]]:
    """Runs of events, each with the count of hits so far if it ends a portion, and else with 0.

    Portions end at an event, not at a batch, so the size of batches changes nothing.
    """
    before = 0
    for events in batches:
        totals = before + np.cumsum(events.hits.counts.clip(1, SECTOR_HITS))
        stops = np.flatnonzero(np.diff(totals // _PORTION, prepend=before // _PORTION)) + 1
        start = 0
        for stop in stops.tolist():
            yield events.slice(start, stop), int(totals[stop - 1])
            start = stop
        if start < len(events):
            yield events.slice(start, len(events)), 0
        before = int(totals.max(initial=before))


def _reconstructed(events: Events, reconstruction: Reconstruction, groups_of: Groups) -> Events:
    events = unreconstructed(events)
    groups = groups_of(events) if groups_of else None
    if not reconstruction.detector.has_channels:
        rows = np.union1d(sector(events), np.flatnonzero(is_line(events.hits)))
        events = replace(events, hits=events.hits.take(rows))
        groups = None if groups is None else groups[rows]
    return reconstruction(events, groups)


def _joined(parts: list[Events]) -> tuple[Collection, Collection]:
    tracks, track_hits = (
        Collection.concatenate([getattr(part, name) for part in parts])
        for name in ("tracks", "track_hits")
    )
    return tracks, track_hits
