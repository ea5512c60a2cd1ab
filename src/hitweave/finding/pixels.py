"""Attach pixel hits to fitted tracks, and fit those tracks again."""

from dataclasses import replace

import numpy as np

from hitweave.detectors.detector import Detector
from hitweave.events.collection import Array, Collection, offsets_of
from hitweave.events.schema import FITTED, PXD
from hitweave.finding.finder import Found
from hitweave.finding.weave.hit_led.inward import Extensions, extend_inward, log_signal_by_density
from hitweave.fitting.helix_fit import fit_paths
from hitweave.propagation.medium import Medium

_MIN_SCORE = 3.0  # the log of the odds that a track's pixel hits are not there by chance


def attach_pixels(
    found: Found,
    fits: Array,
    fitted_hits: Array,
    hits: Collection,
    measurements: Array,
    detector: Detector,
    medium: Medium,
) -> tuple[Found, Array, Array]:
    """The first three arguments, with pixels. A track that has some already is left as it is."""
    pixel = hits["subdetector"] == PXD
    if not pixel.any():
        return found, fits, fitted_hits
    free, rows = pixel.copy(), found.steps["hit"]
    free[rows] = False
    log_signal = log_signal_by_density(hits, free, detector)
    track, steps = extend_inward(found, fits, hits, measurements, log_signal, medium, _MIN_SCORE)
    wanted = ~np.isin(track, _track_of_steps(found)[pixel[rows]])
    track, steps = track[wanted], steps[wanted]

    trial, gained = _extended(found, Extensions(track, steps)), np.unique(track)
    paths = trial.steps[np.isin(_track_of_steps(trial), gained)]
    lengths = np.diff(trial.step_offsets)[gained]
    refits, refitted_hits = fit_paths(paths, offsets_of(lengths), measurements, medium)

    # A track whose second fit fails keeps its first, and gains no hit.
    good = refits["status"] == FITTED
    kept = np.isin(track, gained[good])
    longer, fits = _extended(found, Extensions(track[kept], steps[kept])), fits.copy()
    fits[gained[good]] = refits[good]
    refitted = np.isin(_track_of_steps(longer), gained[good])
    all_hits = np.empty(len(refitted), fitted_hits.dtype)
    all_hits[refitted] = refitted_hits[np.repeat(good, lengths)]
    all_hits[~refitted] = fitted_hits[~np.isin(_track_of_steps(found), gained[good])]
    return longer, fits, all_hits


def _track_of_steps(found: Found) -> Array:
    return np.repeat(np.arange(len(found.track_id)), np.diff(found.step_offsets))


def _extended(found: Found, extensions: Extensions) -> Found:
    added = offsets_of(np.bincount(extensions.track, minlength=len(found.track_id)))
    steps = np.insert(found.steps, found.step_offsets[extensions.track], extensions.steps)
    return replace(found, step_offsets=found.step_offsets + added, steps=steps)
