"""Whether hits were made in a solenoid's falling field, or in a uniform one.

Simulations of one detector differ in this, and their files do not say which they had.
"""

from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np

from hitweave.detectors.detector import Detector
from hitweave.detectors.layers import is_stack
from hitweave.events.collection import Array
from hitweave.events.events import Events
from hitweave.events.schema import FITTED
from hitweave.pipeline.clear_reconstruction import unreconstructed
from hitweave.pipeline.layer_check import check_layers
from hitweave.pipeline.reconstruct import Reconstruction

SAMPLE_HITS = 6000
_OUTLIER_CHI2 = 13.82  # what a point costs that the fit leaves out
_MOST_OF_A_TRACK = 10.0  # chi2, so that no single track decides
_SIGNIFICANT = 6.0  # chi2: the uniform field must be twenty times as likely as the described one


def may_be_uniform(detector: Detector) -> bool:
    """Whether this is a solenoid round the layers, with a profile."""
    along_z = detector.field[2] != 0 and not detector.field[:2].any()
    return bool(len(detector.field_profile) and along_z and not is_stack(detector.layers))


def is_uniform(
    sample: Sequence[Events],
    reconstruction: Reconstruction,
    groups_of: Callable[[Events], Array] | None = None,
) -> bool:
    """Find the sample's tracks once, and fit them in both fields."""
    described = reconstruction.detector
    uniform = replace(described, field_profile=described.field_profile[:0])
    fits = [
        Reconstruction(detector, None, reconstruction.mass) for detector in (described, uniform)
    ]
    gains = [np.zeros(0)]
    for events in map(unreconstructed, sample):
        check_layers(events, described)  # a sector would show less of what is wrong
        rows = _sector(events)
        groups = groups_of(events)[rows] if groups_of else None
        events = replace(events, hits=events.hits.take(rows))
        if groups is None:
            events = reconstruction(events)
            groups = events.hits["track_id"]
        gains.append(np.subtract(*(_chi2(fit(events, groups)) for fit in fits)))
    gain = np.concatenate(gains).clip(-_MOST_OF_A_TRACK, _MOST_OF_A_TRACK)
    return np.nansum(gain) > _SIGNIFICANT


def _sector(events: Events) -> Array:
    """The rows of a small event, or of as wide a range of azimuth as the sample has room for."""
    hits = events.hits
    half_width = np.pi * SAMPLE_HITS / hits.counts[hits.group]
    return np.flatnonzero(np.abs(np.arctan2(hits["y"], hits["x"])) <= half_width)


def _chi2(events: Events) -> Array:
    """Each track's, with its outliers counted. NaN if its fit failed."""
    tracks, hits = events.tracks, events.track_hits
    assert tracks is not None and hits is not None
    outliers = np.bincount(hits.group, 1 - hits["weight"], len(tracks))
    return np.where(tracks["status"] == FITTED, tracks["chi2"] + _OUTLIER_CHI2 * outliers, np.nan)


def in_words(detector: Detector) -> str:
    if not detector.field.any():
        return "none"
    along_z = not detector.field[:2].any()
    tesla = detector.field[2] if along_z else np.linalg.norm(detector.field)
    return f"{'as described, up to' if len(detector.field_profile) else 'uniform,'} {tesla:.4g} T"
