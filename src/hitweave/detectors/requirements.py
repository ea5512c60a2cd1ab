"""The parts of a detector that a task cannot do without, or a refusal that names them."""

from hitweave.detectors.calorimeter import Calorimeter
from hitweave.detectors.detector import Detector
from hitweave.detectors.reduced import Reduced
from hitweave.errors import InputError


def require_wires(detector: Detector, task: str) -> None:
    if not len(detector.wires):
        raise InputError(f"{task} needs wires, and the detector '{detector.name}' has none.")


def require_layers(detector: Detector, task: str) -> None:
    if not len(detector.layers):
        raise InputError(f"{task} needs layers, and the detector '{detector.name}' has none.")


def require_transport(detector: Detector, task: str) -> None:
    """That simulated particles cross the detector, and leave hits in it."""
    if detector.reduced:
        raise InputError(f"{task} needs particles, and '{detector.name}' is a reduced detector.")
    if not (detector.has_channels or len(detector.layers)):
        raise InputError(f"{task} needs hits, and '{detector.name}' has no layers or wires.")


def calorimeter_of(detector: Detector) -> Calorimeter:
    if detector.calorimeter is None:
        raise InputError(f"Particle flow needs a calorimeter, and '{detector.name}' has none.")
    detector.require_field_axis("Particle flow")
    return detector.calorimeter


def reduced_of(detector: Detector | None, refusal: str) -> Reduced:
    if detector is None or detector.reduced is None:
        raise InputError(refusal)
    return detector.reduced
