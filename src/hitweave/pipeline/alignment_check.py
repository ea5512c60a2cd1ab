"""Align a stack of planes whose tracks are few or poor, if that is what they lack."""

from collections.abc import Sequence
from copy import copy
from dataclasses import replace

import numpy as np

from hitweave.detectors.calibration import Calibration
from hitweave.errors import InputError
from hitweave.events.events import Events
from hitweave.events.sample import first_events
from hitweave.pipeline.clear_reconstruction import unreconstructed
from hitweave.pipeline.reconstruct import Reconstruction

SAMPLE_HITS = 50_000
_FEWEST_HITS, _TRIAL_HITS = 150, 4000
_GOOD_FRACTION, _GOOD_CHI2 = 0.7, 1.5  # of hits in fits, and the median chi2/ndf: no need to align
_MORE_HITS, _LOWER_CHI2 = 1.05, 0.8  # either factor shows that an alignment helped


def better_alignment(
    sample: Sequence[Events], as_given: Reconstruction, model: str
) -> Calibration | None:
    """None if the tracks are sound as they are, or if aligning does not improve them."""
    if sum(len(events.hits) for events in sample) < _FEWEST_HITS:
        return None
    sample = [*map(unreconstructed, sample)]
    trial = first_events(sample, _TRIAL_HITS)
    fraction, chi2 = _figures([*map(as_given, trial)])
    if fraction >= _GOOD_FRACTION and chi2 <= _GOOD_CHI2:
        return None
    from hitweave.pipeline.align import align_layers  # a sound run starts sooner without it

    try:
        calibration = align_layers(sample, as_given.detector, "aligned in the run", model)
    except InputError:  # the run's own figures will say that something is wrong
        return None
    aligned = copy(as_given)
    aligned.detector = replace(as_given.detector, calibration=calibration)
    new_fraction, new_chi2 = _figures([*map(aligned, trial)])
    helped = new_fraction > _MORE_HITS * fraction or (
        new_fraction >= fraction and new_chi2 < _LOWER_CHI2 * chi2
    )
    return calibration if helped else None


def _figures(batches: Sequence[Events]) -> tuple[float, float]:
    """The fraction of hits that have weight in a fit, and the median chi2/ndf."""
    weight, ratios = 0.0, []
    for events in batches:
        assert events.tracks is not None and events.track_hits is not None
        weight += np.count_nonzero(events.track_hits["weight"] > 0.5)
        tested = events.tracks["ndf"] > 0.5
        ratios += (events.tracks["chi2"][tested] / events.tracks["ndf"][tested]).tolist()
    n_hits = sum(len(events.hits) for events in batches)
    return weight / max(n_hits, 1), float(np.median(ratios)) if ratios else np.inf
