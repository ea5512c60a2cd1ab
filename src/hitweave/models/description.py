"""The description of its detector that a model folder may carry."""

from functools import lru_cache
from pathlib import Path

from hitweave.detectors.description import Description
from hitweave.errors import InputError
from hitweave.models.card import Card
from hitweave.models.folder import DESCRIPTION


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
