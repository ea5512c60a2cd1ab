"""A model is a folder: `card.json`, an ONNX file for each network, and the tables it names."""

import hashlib
import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cache, lru_cache
from pathlib import Path

import onnxruntime
from pydantic import ValidationError

from hitweave.detectors.detector import Detector
from hitweave.detectors.settings import first_fault
from hitweave.errors import InputError
from hitweave.events.collection import Array
from hitweave.models.card import Card, Features, Structure, structure_of

CARD, DESCRIPTION, CALIBRATION = "card.json", "detector.toml", "calibration.toml"
DEVICES = {"cpu": "CPUExecutionProvider", "cuda": "CUDAExecutionProvider"}
_SHIPPED = Path(__file__).parent
_NO_CUDA = (
    "ONNX Runtime cannot use CUDA here: --device cuda needs an NVIDIA GPU, CUDA's libraries, and "
    "the package onnxruntime-gpu in place of onnxruntime."
)
RULES = "flow-rules"
FLOW_KINDS = ("flow", "flow-set")
GENERAL = "weave-general"
_FAMILIES = ("weave", "enccla", "encreg")
_WITHOUT_WEIGHTS = ("baseline", "weave-spiral", GENERAL, RULES)


@dataclass(frozen=True, eq=False)
class Model:
    """Threads may share one. It does not pickle, so send a worker its name or path."""

    folder: Path
    card: Card
    hash: str  # of the card, which holds the hash of every network
    sessions: Mapping[str, onnxruntime.InferenceSession]
    files: Mapping[str, bytes]

    @property
    def is_shipped(self) -> bool:
        return self.folder.parent == _SHIPPED

    def run(self, network: str, /, **inputs: Array) -> list[Array]:
        """The network's outputs, in their order."""
        return self.sessions[network].run(None, inputs)

    def require(self, features: Mapping[str, Features], detector: Detector | None) -> None:
        """Refuse unless the named networks were trained on these features and these layers."""
        for name, expected in features.items():
            if name not in self.card.networks:
                raise InputError(f"The model {self.folder} has no '{name}' network.")
            if self.card.networks[name].features != expected:
                raise InputError(
                    f"The '{name}' network of {self.folder} was trained on other features than "
                    "this version of hitweave computes, so it must be trained again."
                )
        if detector and (differing := _differences(self.card.structure, detector)):
            raise InputError(
                f"The model {self.folder} was trained for the layers of '{self.card.detector}', "
                f"and those of the detector '{detector.name}' differ in: {', '.join(differing)};"
                f" `hitweave train {self.card.kind.partition('-')[0]}` makes a model for them."
            )


@cache
def shipped_models() -> frozenset[str]:
    return frozenset(card.parent.name for card in _SHIPPED.glob(f"*/{CARD}"))


def load_model(name: str | Path, others: Sequence[str] = (), device: str = "cpu") -> Model:
    """Load a shipped model by name, or a model folder. A refusal also offers `others`."""
    folder = _SHIPPED / name if name in shipped_models() else Path(name)
    if not (folder / CARD).is_file():
        names = ", ".join(sorted([*shipped_models(), *others]))
        raise InputError(f"The model '{name}' is neither a folder with {CARD} nor one of: {names}.")
    with os.scandir(folder) as entries:
        states = {entry.name: entry.stat() for entry in entries if entry.is_file()}
    stamps = frozenset((file, s.st_size, s.st_ctime_ns) for file, s in states.items())
    return _kept_model(folder, device, (folder / CARD).read_bytes(), stamps)


@lru_cache(maxsize=4)
def _kept_model(folder: Path, device: str, content: bytes, stamps: frozenset[object]) -> Model:
    """The card's content fixes that of every other file. Their stamps show a damaged one."""
    card = read_card(folder)
    sessions = {
        network: open_session(_checked(network_path(folder, network), entry.sha256), device)
        for network, entry in card.networks.items()
    }
    files = {name: _checked(folder / name, sha256) for name, sha256 in card.files.items()}
    digest = hashlib.sha256(card.model_dump_json().encode()).hexdigest()[:16]
    return Model(folder, card, digest, sessions, files)


@lru_cache(maxsize=8)
def _differences(structure: Structure, detector: Detector) -> list[str]:
    return structure.differences(structure_of(detector))


def shipped_for(name: str | Path, detector: Detector, otherwise: str = GENERAL) -> str | Path:
    """A family's name means its shipped model for the detector's layers of points, if any."""
    if name not in _FAMILIES:
        return name
    structure = structure_of(detector)
    suited = (k for k, own in _members(name).items() if not own.differences(structure))
    return next(suited, otherwise if name == "weave" else name)


@cache
def _members(family: str) -> dict[str, Structure]:
    folders = sorted(card.parent for card in _SHIPPED.glob(f"{family}-*/{CARD}"))
    return {folder.name: read_card(folder).structure for folder in folders}


def _checked(path: Path, sha256: str) -> bytes:
    content = path.read_bytes() if path.is_file() else b""
    if hashlib.sha256(content).hexdigest() != sha256:
        raise InputError(f"{path} is missing, or is not the file that its card describes.")
    return content


def network_path(folder: Path, network: str) -> Path:
    return folder / f"{network}.onnx"


def read_card(folder: Path) -> Card:
    try:
        return Card.model_validate_json((folder / CARD).read_bytes())
    except ValidationError as error:
        raise InputError(f"{folder / CARD}: {first_fault(error)}.") from None


def require_device(device: str) -> None:
    if device not in DEVICES:
        raise InputError(f"The device '{device}' is not one of: {', '.join(DEVICES)}.")
    if device == "cuda":
        onnxruntime.preload_dlls()  # pip puts CUDA's libraries where the system does not look
    if DEVICES[device] not in onnxruntime.get_available_providers():
        raise InputError(_NO_CUDA)


def open_session(weights: bytes, device: str = "cpu") -> onnxruntime.InferenceSession:
    """A session that computes on its caller's thread, so that sums keep one order."""
    require_device(device)
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = options.inter_op_num_threads = 1
    options.enable_mem_pattern = False  # it would keep a plan for every size of event
    options.log_severity_level = 3  # errors only: it warns of each constant that it cannot fold
    # TF32, which is on unless refused, keeps ten bits of each factor: enough to flip cuts.
    provider = (DEVICES[device], {"use_tf32": "0"} if device == "cuda" else {})
    session = onnxruntime.InferenceSession(weights, options, providers=[provider])
    if DEVICES[device] not in session.get_providers():  # it falls back on the CPU by itself
        raise InputError(_NO_CUDA)
    session.disable_fallback()
    return session


def shipped_names() -> frozenset[str]:
    return shipped_models().union(_WITHOUT_WEIGHTS)


def users_folder(model: str | Path | None) -> Path | None:
    """The model's folder, if it is not a shipped one. `./weave` and any `Path` name a folder."""
    if model is None or model in shipped_names() or not Path(model, CARD).is_file():
        return None
    return Path(model)


def is_flow(model: str | Path) -> bool:
    if folder := users_folder(model):
        return read_card(folder).kind in FLOW_KINDS
    return model in (*FLOW_KINDS, RULES)
