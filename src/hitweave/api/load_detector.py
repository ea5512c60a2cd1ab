"""Load a detector, to look at it or to hand it to the other functions."""

from hitweave.detectors.detector import Detector
from hitweave.execution.inputs import choose_setup, load_setup
from hitweave.execution.objects import AnyCalibration, AnyDetector


def load_detector(
    detector: AnyDetector, calibration: AnyCalibration | None = None, field: float | None = None
) -> Detector:
    """From a shipped name, a TOML file, or a dict with the keys of such a file.

    `field`, in tesla, is a uniform one in place of the described. Callers may share the result, so
    do not change its arrays.
    """
    return load_setup(choose_setup(detector, calibration, field=field))
