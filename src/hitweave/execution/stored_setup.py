"""An output holds copies of a user's description and calibration, and none of their paths.

It can then be read on any machine, and says nothing of the one that made it.
"""

import os
import tomllib
from functools import lru_cache
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, TypeAlias
from weakref import WeakKeyDictionary

import tomli_w

from hitweave.detectors.description import FILE_KEYS, Description
from hitweave.detectors.detector import Detector, load_detector
from hitweave.errors import InputError
from hitweave.formats.defaults import Setup

Copy: TypeAlias = tuple[tuple[str, str], ...]  # the texts of a description and its tables, by key

_DESCRIPTION = "description"
_LARGEST_COPY = 1 << 20  # bytes; every part of an output repeats its metadata
# The folder of a detector that was loaded from copies is gone, so these stand for it.
COPIED_FROM = WeakKeyDictionary[Detector, Setup]()


def without_folder(name: Any) -> Any:
    """The last part of an absolute path. Anything else stays as it is."""
    return Path(name).name if isinstance(name, str) and os.path.isabs(name) else name


@lru_cache(maxsize=4)
def stored(setup: Setup, detector: Detector) -> Setup:
    """The setup with copies in place of paths. `detector` is what it loads."""
    if os.path.isabs(setup.detector or ""):
        path = Path(str(setup.detector))
        description = tomllib.loads(path.read_text("utf-8-sig"))
        setup = setup._replace(detector_copy=copy_of(description, path.parent))
    if setup.detector_copy:
        setup = setup._replace(detector_copy=_without_paths(setup.detector_copy))
    if setup.calibration and (setup.detector_copy or os.path.isabs(setup.calibration)):
        setup = setup._replace(calibration_copy=detector.calibration.to_toml())
    return setup._replace(
        detector=without_folder(setup.detector), calibration=without_folder(setup.calibration)
    )


def setup_of(detector: Detector) -> Setup:
    """For a detector that was learned, and so has no files."""
    return Setup(
        detector.name,
        detector.calibration.name,
        detector_copy=((_DESCRIPTION, detector.description.to_toml()),),
        calibration_copy=detector.calibration.to_toml(),
    )


def copy_of(description: dict[str, Any], folder: Path) -> Copy:
    """Each small file that it names is copied, and called by its key. Others get their full path.

    Modules are never copied: they are many, and only a fit needs them.
    """
    description, texts = dict(description), {}
    for key in description.keys() & {*FILE_KEYS, "modules"}:
        file = (folder / description[key]).absolute()
        description[key] = str(file)
        if key in FILE_KEYS and file.is_file() and file.stat().st_size <= _LARGEST_COPY:
            description[key], texts[key] = key, file.read_text("utf-8-sig", "replace")
    return tuple(sorted((texts | {_DESCRIPTION: tomli_w.dumps(description)}).items()))


def _without_paths(copy: Copy) -> Copy:
    texts = dict(copy)
    if _DESCRIPTION not in texts:
        return copy
    description = tomllib.loads(texts[_DESCRIPTION])
    description |= {key: key for key in description.keys() & FILE_KEYS}
    if "modules" in description:
        description["modules"] = without_folder(description["modules"])
    return tuple((texts | {_DESCRIPTION: tomli_w.dumps(description)}).items())


def is_detector_of(setup: Setup, detector: str) -> bool:
    """Whether a shipped name or a full path names the setup's detector, perhaps edited since."""
    if not (setup.detector_copy and os.path.isabs(detector)):
        return detector == setup.detector and not setup.detector_copy
    name_line = tomli_w.dumps({"name": Description.read(Path(detector)).name})
    lines = dict(setup.detector_copy).get(_DESCRIPTION, "").splitlines(keepends=True)
    return Path(detector).name == setup.detector and name_line in lines


def load_copies(setup: Setup) -> Detector:
    names_files = any(os.path.isabs(name or "") for name in (setup.detector, setup.calibration))
    return (_load if names_files else _kept)(setup)  # a file may have changed since the last call


def _load(setup: Setup) -> Detector:
    texts = {k: text for k, text in setup.detector_copy if k in (_DESCRIPTION, *FILE_KEYS)}
    with TemporaryDirectory(prefix="hitweave-") as name:
        folder, detector, calibration = Path(name), str(setup.detector), setup.calibration
        for key, text in texts.items():
            (folder / key).write_text(text, "utf-8")
        if texts:
            detector = str(folder / _DESCRIPTION)
        if setup.calibration_copy is not None:
            calibration = str(folder / "calibration.toml")
            Path(calibration).write_text(setup.calibration_copy, "utf-8")
        try:
            loaded = load_detector(detector, calibration, setup.field)
            COPIED_FROM[loaded] = setup
            return loaded
        except InputError as error:
            if name not in str(error):
                raise
            cause = str(error).replace(name + os.sep, "").rstrip(".")
            raise InputError(
                f"The input's own copy of its detector cannot be used ({cause}), so name"
                f" {setup.detector} with -d, and any calibration with --calibration."
            ) from None


_kept = lru_cache(maxsize=4)(_load)
