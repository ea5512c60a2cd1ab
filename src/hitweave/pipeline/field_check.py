"""Whether hits were made in a solenoid's falling field, or in a uniform one.

Simulations of one detector differ in this, and their files do not say which they had.
"""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace

import numpy as np

from hitweave.detectors.detector import Detector
from hitweave.detectors.layers import is_stack
from hitweave.events.collection import Array
from hitweave.events.events import Events
from hitweave.events.schema import FITTED
from hitweave.fitting.annealing import OUTLIER_CHI2
from hitweave.formats.grouping import batches as cut
from hitweave.pipeline.clear_reconstruction import unreconstructed
from hitweave.pipeline.layer_check import check_layers
from hitweave.pipeline.reconstruct import Reconstruction

SECTOR_HITS, _MOST_HITS = 6000, 60_000  # taken from one event, and in all
_PIECE_HITS = 3000
_MOST_OF_A_TRACK = 10.0  # chi2, so that no single track decides
SIGNIFICANT = 6.0  # chi2: one field is twenty times as likely as the other
CLEAR = 25.0  # chi2: beyond what an imperfect description of the material can give
_DECISIVE = 50.0  # chi2: further events would not change the choice


def may_be_uniform(detector: Detector) -> bool:
    """Whether this is a solenoid round the layers, with a profile and no map."""
    if detector.field_map:
        return False
    along_z = detector.field[2] != 0 and not detector.field[:2].any()
    return bool(len(detector.field_profile) and along_z and not is_stack(detector.layers))


def gain_of_uniform(
    batches: Iterable[Events],
    reconstruction: Reconstruction,
    groups_of: Callable[[Events], Array] | None = None,
) -> float:
    """By how much a uniform field lowers the tracks' chi2, in as few events as will decide."""
    described = reconstruction.detector
    uniform = replace(described, field_profile=described.field_profile[:0])
    fits = [Reconstruction(one, None, reconstruction.mass) for one in (described, uniform)]
    total, n_hits = 0.0, 0
    for events in _pieces(batches, described):
        rows = sector(events)
        groups = groups_of(events)[rows] if groups_of else None
        sectors = replace(events, hits=events.hits.take(rows))
        if groups is None:
            sectors = reconstruction(sectors)
            groups = sectors.hits["track_id"]
        before, after = (fit(sectors, groups) for fit in fits)
        assert before.tracks is not None
        # A weaker field means less momentum and more scattering, which alone would lower chi2.
        error_ratio = np.exp(_mean_log_error(before) - _mean_log_error(after))
        gains = _chi2(before, error_ratio) - _chi2(after, 1 / error_ratio)
        gains = gains.clip(-_MOST_OF_A_TRACK, _MOST_OF_A_TRACK)
        fitted = np.isfinite(gains)
        by_event = np.bincount(before.tracks.group[fitted], gains[fitted], len(events))
        # It stops at an event, not at a batch, so the size of batches changes nothing.
        for gain, size in zip(by_event.tolist(), sectors.hits.counts.tolist(), strict=True):
            total, n_hits = total + gain, n_hits + max(size, 1)
            if abs(total) >= _DECISIVE or n_hits >= _MOST_HITS:
                return total
    return total


def _pieces(batches: Iterable[Events], detector: Detector) -> Iterator[Events]:
    """A few events at a time, since the first of a batch mostly decide."""
    for events in map(unreconstructed, batches):
        check_layers(events, detector)  # a sector would show less of what is wrong
        for own in cut(events.hits.counts, _PIECE_HITS):
            yield events.slice(own.start, own.stop)


def sector(events: Events) -> Array:
    """The rows of a small event, or of as wide a range of azimuth as has so many hits."""
    hits = events.hits
    half_width = np.pi * SECTOR_HITS / hits.counts[hits.group]
    return np.flatnonzero(np.abs(np.arctan2(hits["y"], hits["x"])) <= half_width)


def _mean_log_error(events: Events) -> Array:
    """By track, of its hits' residuals."""
    hits = events.track_hits
    assert hits is not None
    known = np.flatnonzero(hits["residual_error"] > 0)
    sums = np.bincount(hits.group[known], np.log(hits["residual_error"][known]), len(hits.counts))
    return sums / hits.take(known).counts.clip(min=1)


def _chi2(events: Events, scale: Array) -> Array:
    """Each track's, with its outliers counted. NaN if its fit failed."""
    tracks, hits = events.tracks, events.track_hits
    assert tracks is not None and hits is not None
    outliers = np.bincount(hits.group, 1 - hits["weight"], len(tracks))
    chi2 = scale * tracks["chi2"] + OUTLIER_CHI2[1] * outliers
    return np.where(tracks["status"] == FITTED, chi2, np.nan)


def in_words(detector: Detector) -> str:
    if not detector.field.any():
        return "none"
    if detector.field_map:
        peak = detector.field_map.peak * detector.calibration.field_scale
        return f"from its map, up to {peak:.4g} T"
    along_z = not detector.field[:2].any()
    tesla = detector.field[2] if along_z else np.linalg.norm(detector.field)
    axis = "" if along_z else f" along {'xyz'[abs(detector.field).argmax()]}"
    shape = "as described, up to" if len(detector.field_profile) else "uniform,"
    return f"{shape} {tesla:.4g} T{axis if np.count_nonzero(detector.field) == 1 else ''}"
