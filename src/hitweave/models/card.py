"""What a model folder's card says about its networks."""

import numpy as np

from hitweave.detectors.detector import Detector
from hitweave.detectors.settings import Settings
from hitweave.events.schema import SVD


class Features(Settings):
    """The names of the columns of each input."""

    version: int
    names: dict[str, tuple[str, ...]]


class Structure(Settings):
    """What the weights assume of a detector. Calibration, material and alignment may change."""

    wires: tuple[int, ...]
    superlayers: tuple[int, ...]
    stereo: tuple[int, ...]
    strip_layers: tuple[int, ...]


def structure_of(detector: Detector) -> Structure:
    layers, sensors = detector.wire_layers, detector.sensors
    return Structure(
        wires=layers["n_wires"].tolist(),
        superlayers=layers["superlayer"].tolist(),
        stereo=np.sign(layers["twist"]).astype(int).tolist(),
        strip_layers=np.unique(sensors["layer"][sensors["subdetector"] == SVD]).tolist(),
    )


class Training(Settings):
    """One run of the training loop. It can be resumed while `progress` is under 1."""

    command: str
    seed: int
    hardware: str
    progress: float
    steps: int


class Network(Settings):
    """The file `NAME.onnx`."""

    sha256: str
    parameters: int
    features: Features
    thresholds: dict[str, float] = {}  # noqa: RUF012 (pydantic copies defaults)
    training: tuple[Training, ...]  # the runs that made these weights, the latest last
    figures: dict[str, float] = {}  # noqa: RUF012


class Card(Settings):
    kind: str
    detector: str
    structure: Structure
    networks: dict[str, Network]
