"""What a model folder's card says about its networks."""

import re
from typing import Annotated, Self

import numpy as np
from pydantic import AfterValidator, Field, JsonValue, model_validator

from hitweave.detectors.detector import Detector
from hitweave.detectors.settings import Settings
from hitweave.events.schema import SVD


def _inside_folder(name: str) -> str:
    if not re.fullmatch(r"\w[\w.-]*", name):
        raise ValueError("only a plain name is allowed, as a path could lead out of the folder")
    return name


PlainName = Annotated[str, AfterValidator(_inside_folder)]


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
    layers: tuple[tuple[int, float], ...] = ()  # of space points: the kind, and the radius or place
    track_type: str = "physical"  # or that of a reduced detector

    def differences(self, other: Self) -> list[str]:
        """Layers of space points may move a little, as in alignment. Reduced ones may not."""
        differing = [name for name, value in self if value != getattr(other, name)]
        ours, theirs = np.reshape(self.layers, (-1, 2)), np.reshape(other.layers, (-1, 2))
        if (
            self.track_type == "physical"
            and ours.shape == theirs.shape
            and (abs(ours - theirs) <= [0, 1] * (1 + abs(ours) / 50)).all()
        ):
            return [name for name in differing if name != "layers"]
        return differing


def structure_of(detector: Detector) -> Structure:
    layers, sensors = detector.wire_layers, detector.sensors
    flat, reduced = detector.layers, detector.reduced
    places = flat["radius"] + (flat["centre"] * flat["normal"]).sum(axis=1)
    places = places.round(3 if reduced else 1)
    return Structure(
        wires=layers["n_wires"].tolist(),
        superlayers=layers["superlayer"].tolist(),
        stereo=np.sign(layers["twist"]).astype(int).tolist(),
        strip_layers=np.unique(sensors["layer"][sensors["subdetector"] == SVD]).tolist(),
        layers=tuple(zip(flat["kind"].tolist(), places.tolist(), strict=True)),
        track_type=f"{reduced.dimension}D {reduced.track_type}" if reduced else "physical",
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
    networks: dict[PlainName, Network]
    files: dict[PlainName, str] = {}  # noqa: RUF012 (the folder's other files, with their SHA-256)
    # The settings that differ from their defaults. An empty table is no part of the model's hash.
    ckf: dict[str, JsonValue] = Field(default={}, exclude_if=lambda table: not table)

    @model_validator(mode="after")
    def _uses_ckf(self) -> Self:
        if self.ckf and self.kind != "weave":
            raise ValueError("only a weave model for wires and strips takes the table 'ckf'")
        return self
