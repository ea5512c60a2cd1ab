"""The folder that a training writes to. Only the files of an earlier model there are replaced."""

import os
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from tempfile import TemporaryDirectory

from hitweave.errors import InputError
from hitweave.formats.atomic import check_writable, set_permissions, sync
from hitweave.models.card import Card
from hitweave.models.folder import CARD, Model, load_model, network_path, read_card

CHECKPOINT = "hitweave-checkpoint"  # within the output folder, until the model passes its check


def model_in(folder: Path) -> Model | None:
    """Loading it proves that each file which its card lists is still the one that was written."""
    return load_model(folder) if (folder / CARD).exists() else None


def network_files(networks: Iterable[str]) -> list[str]:
    return [network_path(Path(), name).name for name in networks]


def file_names(card: Card) -> list[str]:
    """The card comes last, as it is written last."""
    return [*network_files(card.networks), *card.files, CARD]


def require_replaceable(
    folder: Path, contents: Mapping[str, bytes | None], inputs: Sequence[Path] = ()
) -> None:
    """Refuse unless each of these files may be written. None is a content that is not yet known."""
    present = model_in(folder)
    listed = file_names(present.card) if present else []
    for name, content in contents.items():
        if not os.path.lexists(path := folder / name) or (name in listed and _holds(path, content)):
            continue
        if path.exists() and any(other.exists() and path.samefile(other) for other in inputs):
            raise InputError(f"{path} is an input, so the model needs another folder.")
        if name not in listed:
            raise InputError(
                f"{path} is not part of a model that hitweave wrote, and training would replace"
                " it, so the model needs another folder."
            )
        check_writable(path)


def copy_model(source: Path, folder: Path, inputs: Sequence[Path] = ()) -> None:
    """Files keep their modes, and one that would not change is left alone."""
    contents = {name: (source / name).read_bytes() for name in file_names(read_card(source))}
    require_replaceable(folder, contents, inputs)  # a file may have appeared during the training
    changed = [name for name, content in contents.items() if not _holds(folder / name, content)]
    folder.mkdir(exist_ok=True)
    with TemporaryDirectory(dir=folder, prefix=".saving-") as aside:
        for name in changed:
            Path(aside, name).write_bytes(contents[name])
            sync(Path(aside, name))
            if (folder / name).exists():
                set_permissions(Path(aside, name), (folder / name).stat())
        for name in changed:
            Path(aside, name).replace(folder / name)


def remove_files(folder: Path, names: Iterable[str]) -> None:
    """The folder goes too, unless it holds anything else."""
    for name in names:
        (folder / name).unlink()
    with suppress(OSError):
        folder.rmdir()


def _holds(path: Path, content: bytes | None) -> bool:
    return path.is_file() and path.read_bytes() == content
