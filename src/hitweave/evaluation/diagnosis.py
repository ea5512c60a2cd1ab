"""What a run's own figures say may be wrong with it, and what to try."""

from collections.abc import Iterator
from typing import NamedTuple

from hitweave.detectors.detector import Detector
from hitweave.evaluation.run_quality import RunQuality

_FEWEST_HITS, _FEWEST_TRACKS = 200, 10  # below these, a share or a median says nothing
_MOST_ON_NO_LAYER = 0.25
_LOWEST_CHI2_NDF = 0.1
_LEAST_FITTED = 0.7
_LEAST_WITH_NO_LAYERS = 0.1  # the share of hits on tracks; in recorded LHC collisions it is 0.3


class _Limits(NamedTuple):
    least_on_tracks: float  # a share of all hits
    highest_chi2_ndf: float
    constants: str  # what `calibrate` derives


_LIMITS = {
    "points": _Limits(0.3, 2.0, "alignment"),
    # A drift chamber's hits are mostly background: at Belle II's highest, a tenth are on tracks.
    # Wires that are numbered wrongly by one give 1.8, as the fit drops the hits that disagree most.
    "wires": _Limits(0.04, 1.5, "drift relation and time offset"),
}


def _from_hits_alone(quality: RunQuality) -> Iterator[str]:
    advice = "Check the field, that lengths are in mm, and that each event has its own event_id."
    if not quality.n_tracks:
        yield f"These hits hold no tracks that could be told from chance. {advice}"
    elif (used := quality.hits_on_tracks or 0) < _LEAST_WITH_NO_LAYERS:
        yield f"Only {used:.1%} of the hits are on tracks, so the rest may be noise. {advice}"


def diagnosis(
    quality: RunQuality, detector: Detector, hits: str, finds_tracks: bool
) -> Iterator[str]:
    """Sentences for the user. The figures may have an innocent cause, such as much noise.

    `hits` is "wires" or "points".
    """
    least, highest, constants = _LIMITS[hits]
    if quality.n_hits >= _FEWEST_HITS:
        if (stray := quality.hits_on_no_layer or 0) > _MOST_ON_NO_LAYER:
            yield (
                f"{stray:.0%} of the hits lie on no layer of the detector '{detector.name}', and"
                " were not used. Unless they are noise, check its layers' places and sizes."
            )
        elif finds_tracks and not (len(detector.layers) or detector.has_channels):
            yield from _from_hits_alone(quality)
        elif finds_tracks and (used := quality.hits_on_tracks) is not None and used < least:
            yield (
                f"Only {used:.1%} of the hits are on tracks. Unless the rest are noise, check the"
                f" detector and its field, and derive the {constants} with `hitweave calibrate`."
            )
    if quality.n_tracks < _FEWEST_TRACKS:
        return
    if (fitted := quality.n_fitted_tracks / quality.n_tracks) < _LEAST_FITTED:
        yield f"Only {fitted:.0%} of the tracks could be fitted. Their `status` says why."
    if quality.n_fitted_tracks < _FEWEST_TRACKS or (median := quality.median_chi2_ndf) is None:
        return
    if median > highest:
        yield (
            f"The median chi2/ndf is {median:.2g}, and should be near 1. Check the field, the"
            f" geometry and the resolutions, and derive the {constants} with `hitweave calibrate`."
        )
    elif median < _LOWEST_CHI2_NDF:
        yield (
            f"The median chi2/ndf is {median:.2g}, and should be near 1. The detector's resolutions"
            " or its material are probably too large, and so are the tracks' errors."
        )
