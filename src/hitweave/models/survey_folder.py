"""What a survey learned, as a folder of TOML files that the user may correct. It has no card."""

import hashlib
import os
from pathlib import Path
from tempfile import TemporaryDirectory

from hitweave.detectors.description import Description
from hitweave.detectors.detector import Detector
from hitweave.detectors.toml_text import compact
from hitweave.errors import InputError
from hitweave.models.folder import CALIBRATION, CARD, DESCRIPTION, shipped_names


def surveyed_description(model: str | Path | None) -> Path | None:
    """The description in this folder, if it is a survey's. It may name only files beside it."""
    if model is None or model in shipped_names() or Path(model, CARD).exists():
        return None
    if not (path := Path(model, DESCRIPTION)).is_file():
        return None
    for name in Description.read(path).files:
        if Path(name).name != name:
            raise InputError(f"{path} names '{name}', which is not a file of that folder.")
    return path


def require_replaceable(folder: Path) -> None:
    """A survey replaces only its own files, and only if nobody has corrected them."""
    if (folder.exists() and not folder.is_dir()) or not folder.absolute().parent.is_dir():
        raise InputError(f"{folder} cannot be made a folder.")
    if (folder / CARD).exists():
        raise InputError(f"{folder} holds a trained model, so the survey needs another folder.")
    for path in filter(os.path.lexists, (folder / DESCRIPTION, folder / CALIBRATION)):
        content = path.read_bytes() if path.is_file() else b""
        if content != _signed(content.partition(b"\n")[2]):
            raise InputError(
                f"{path} is not as a survey wrote it, so remove it or name another folder."
            )


def write_survey(detector: Detector, folder: Path) -> None:
    require_replaceable(folder)
    description = detector.description.model_copy(update={"calibration": CALIBRATION})
    texts = {CALIBRATION: detector.calibration.to_toml(), DESCRIPTION: description.to_toml()}
    folder.mkdir(exist_ok=True)
    with TemporaryDirectory(dir=folder, prefix=".saving-") as aside:
        for name, text in texts.items():
            Path(aside, name).write_bytes(_signed(compact(text).encode()))
        for name in texts:
            Path(aside, name).replace(folder / name)


def _signed(text: bytes) -> bytes:
    checksum = hashlib.sha256(text).hexdigest()[:12]
    return f"# From `hitweave survey` ({checksum}). You may correct it.\n".encode() + text
