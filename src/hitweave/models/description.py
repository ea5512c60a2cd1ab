"""The description of its detector that a model folder may carry."""

from functools import lru_cache
from pathlib import Path

from hitweave.detectors.description import Description
from hitweave.detectors.detector import Detector, is_shipped
from hitweave.errors import InputError
from hitweave.models.card import Card
from hitweave.models.folder import CALIBRATION, DESCRIPTION

_FIELD_MAP = "field_map.txt"


def carried(detector: Detector) -> dict[str, bytes]:
    """None for a shipped detector, whose name is enough, nor for one that names a user's tables."""
    if is_shipped(detector) or detector.description.wire_layers or detector.description.sensors:
        return {}
    if detector.reduced:  # it has no calibration
        return {DESCRIPTION: detector.description.to_toml().encode()}
    names = {"calibration": CALIBRATION}
    files = {CALIBRATION: detector.calibration.to_toml().encode()}
    if detector.field_map:
        names["field_map"], files[_FIELD_MAP] = _FIELD_MAP, detector.field_map.text
    if table := detector.modules_file:
        names["modules"] = "modules.csv.gz" if table.suffix == ".gz" else "modules.csv"
        files[names["modules"]] = table.read_bytes()
    return {DESCRIPTION: detector.description.model_copy(update=names).to_toml().encode(), **files}


def carried_description(folder: Path, card: Card) -> Path | None:
    """It may name only the model's own files, or a stranger's model could have any file read."""
    if DESCRIPTION not in card.files:
        return None
    if not (path := folder / DESCRIPTION).is_file():
        raise InputError(f"{path} is missing.")
    for name in _files_named(path, path.read_bytes()):
        if name not in card.files:
            raise InputError(f"{path} names '{name}', which is not a file of that model.")
    return path


@lru_cache(maxsize=4)
def _files_named(path: Path, content: bytes) -> list[str]:
    return Description.read(path).files
