"""Align a stack of planes whose tracks are few or poor, if that is what they lack."""

import logging
from collections.abc import Iterable, Sequence
from copy import copy
from dataclasses import replace
from itertools import tee
from typing import NamedTuple

import numpy as np

from hitweave.detectors.calibration import Calibration
from hitweave.detectors.detector import Detector
from hitweave.detectors.layers import nearest_layer
from hitweave.errors import InputError
from hitweave.events.events import Events
from hitweave.events.sample import first_events
from hitweave.formats.rows import find_rows
from hitweave.pipeline.clear_reconstruction import unreconstructed
from hitweave.pipeline.reconstruct import Reconstruction
from hitweave.pipeline.under_test import tested_layers

_SAMPLE_HITS, _MOST_HITS = 50_000, 1_000_000  # in events that may hold a track; in all
_FEWEST_HITS, _TRIAL_HITS = 150, 4000
_GOOD_FRACTION, _GOOD_CHI2 = 0.7, 1.5  # of hits in fits, and the median chi2/ndf: no need to align
_GOOD_BALANCE = 0.6  # the worst plane's fraction of hits in fits, over the median plane's
_FEWEST_ON_A_PLANE = 25
_MORE_HITS, _LOWER_CHI2 = 1.05, 0.8  # either factor shows that an alignment helped
_MM_PER_CM, _NEARLY_ALL = 10.0, 0.95
# Median chi2/ndf: one that only positions in cm explain, and one that they do in a narrow beam.
_TINY_CHI2, _SMALL_CHI2 = 0.05, 0.5
_NARROW = 0.2  # a beam's width over the described one


class _Figures(NamedTuple):
    fraction: float  # of the hits that have weight in a fit
    balance: float
    chi2: float  # the median chi2/ndf


def better_alignment(
    batches: Iterable[Events],
    as_given: Reconstruction,
    model: str,
    others: Iterable[Events] | None = None,
    always: bool = False,
) -> Calibration | None:
    """None if the tracks are sound as they are, or if aligning does not improve them.

    The planes are aligned with any `others`. With `always`, any significant change is taken.
    """
    head, batches = tee(map(unreconstructed, batches))
    trial = first_events(head, _TRIAL_HITS)
    if sum(len(events.hits) for events in trial) < _FEWEST_HITS:
        return None
    before = _figures(trial, as_given)
    _refuse_centimetres(trial, before.chi2, as_given.detector)
    sound = before.fraction >= _GOOD_FRACTION and before.balance >= _GOOD_BALANCE
    if sound and before.chi2 <= _GOOD_CHI2 and not always:
        return None
    # A sound run starts sooner without these.
    from hitweave.calibration.beam.sample import with_three_layers
    from hitweave.pipeline.align import align_layers

    batches = batches if others is None else map(unreconstructed, others)
    useful = map(with_three_layers, first_events(batches, _MOST_HITS))
    sample = first_events(filter(len, useful), _SAMPLE_HITS * (1 + always))
    try:
        calibration = align_layers(sample, as_given.detector, "aligned in the run", model)
    except InputError as error:  # otherwise the run's own figures will say that something is wrong
        if always:
            logging.getLogger("hitweave").warning("The planes stay as described. %s", error)
        return None
    if always:
        is_new = calibration.alignment != as_given.detector.calibration.alignment
        return calibration if is_new else None
    aligned = copy(as_given)
    aligned.detector = replace(as_given.detector, calibration=calibration)
    before, after = _figures(sample, as_given), _figures(sample, aligned)
    is_closer = after.fraction >= before.fraction and after.chi2 < _LOWER_CHI2 * before.chi2
    return calibration if is_closer or after.fraction > _MORE_HITS * before.fraction else None


def _figures(batches: Sequence[Events], reconstruction: Reconstruction) -> _Figures:
    n_layers = len(reconstruction.detector.layers)
    present, used, ratios = np.zeros(n_layers + 1), np.zeros(n_layers + 1), []
    for events in map(reconstruction, batches):
        hits, tracks, listed = events.hits, events.tracks, events.track_hits
        assert tracks is not None and listed is not None
        rows = find_rows(tracks.group[listed.group], listed["hit_id"], hits.group, hits["hit_id"])
        present += np.bincount(hits["layer"] + 1, minlength=n_layers + 1)
        used += np.bincount(hits["layer"][rows] + 1, listed["weight"] > 0.5, n_layers + 1)
        tested = tracks["ndf"] > 0.5
        ratios += (tracks["chi2"][tested] / tracks["ndf"][tested]).tolist()
    if not ratios:
        return _Figures(0.0, 0.0, np.inf)
    present[np.array(tested_layers(reconstruction.detector), int) + 1] = 0
    busy = np.flatnonzero(present[1:] >= _FEWEST_ON_A_PLANE) + 1
    fractions = used[busy] / present[busy] if len(busy) else np.ones(1)
    balance = fractions.min() / max(np.median(fractions), 1e-9)
    return _Figures(used.sum() / present.sum(), balance, float(np.median(ratios)))


def _refuse_centimetres(trial: Sequence[Events], chi2: float, detector: Detector) -> None:
    """Hits whose x and y are ten times too small still lie on the planes, and fit far too well."""
    if chi2 >= _SMALL_CHI2:
        return
    x, y, z = (np.concatenate([events.hits[axis] for events in trial]) for axis in "xyz")
    would_fit = (nearest_layer(detector.layers, _MM_PER_CM * x, _MM_PER_CM * y, z) >= 0).mean()
    is_narrow = np.hypot(x.std(), y.std()) < _NARROW * np.hypot(
        *detector.description.source.spread[:2]
    )
    if would_fit > _NEARLY_ALL and (chi2 < _TINY_CHI2 or is_narrow):
        raise InputError(
            f"{trial[0].source}: the hits fill a tenth of the planes' width and their tracks have a"
            f" median chi2/ndf of {chi2:.2g}, so x and y are probably in centimetres, and must be"
            " in millimetres."
        )
