"""The files with which a model folder needs no other description of its detector."""

from hitweave.detectors.detector import Detector, is_shipped
from hitweave.models.folder import CALIBRATION, DESCRIPTION


def carried(detector: Detector) -> dict[str, bytes]:
    """None for a shipped detector, whose name is enough, nor for one that names a user's tables."""
    if is_shipped(detector) or detector.description.wire_layers or detector.description.sensors:
        return {}
    if detector.reduced:  # it has no calibration
        return {DESCRIPTION: detector.description.to_toml().encode()}
    description = detector.description.model_copy(update={"calibration": CALIBRATION})
    return {
        DESCRIPTION: description.to_toml().encode(),
        CALIBRATION: detector.calibration.to_toml().encode(),
    }
