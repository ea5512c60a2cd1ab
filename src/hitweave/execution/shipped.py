"""A name that a user gives may be that of something shipped, or a path. If both, it is refused.

Past these functions, a bare shipped name always means what is shipped.
"""

import os
from pathlib import Path

from hitweave import detectors
from hitweave.errors import InputError
from hitweave.models.folder import shipped_names, users_folder
from hitweave.pipeline.users_finders import AnyModel, NamedFinder, as_name

SHIPPED = "shipped:"  # before a name, it passes over any file or folder
_DETECTORS = Path(detectors.__file__).parent


def named_model(model: AnyModel) -> str:
    """A `Path` is always a folder: it cannot hold the dot of `./weave`."""
    if isinstance(model := as_name(model), NamedFinder):
        return model
    name = str(model)
    if isinstance(model, Path):
        return os.path.join(".", name) if name in shipped_names() or ":" in name else name
    bare = name.removeprefix(SHIPPED)
    if bare not in shipped_names():
        if bare != name:
            raise InputError(f"The shipped models are: {', '.join(sorted(shipped_names()))}.")
        return name
    if bare == name and users_folder(Path(name)):
        raise _ambiguous(name, "model", "folder")
    return bare


def named_detector(detector: str | Path) -> str:
    """A shipped one's name, or a file's full path, which later commands can follow."""
    return _named_file(detector, "detector", is_shipped_detector(_bare(detector)))


def named_calibration(calibration: str | Path, detector: str) -> str:
    """`detector` is as `named_detector` gives it."""
    return _named_file(calibration, "calibration", bool(_beside(detector, _bare(calibration))))


def unshadowed_calibration(calibration: str, detector: str) -> str | Path:
    """Loading would prefer a file of the working folder to the detector's own calibration."""
    return (os.path.isfile(calibration) and _beside(detector, calibration)) or calibration


def is_shipped_detector(name: str) -> bool:
    return name in os.listdir(_DETECTORS) and (_DETECTORS / name / "detector.toml").is_file()


def _beside(detector: str, calibration: str) -> Path | None:
    folder = _DETECTORS / detector if is_shipped_detector(detector) else Path(detector).parent
    path = folder / f"{calibration}.toml"
    return path if Path(calibration).name == calibration and path.is_file() else None


def _bare(given: str | Path) -> str:
    return str(Path(given)).removeprefix(SHIPPED)


def _named_file(given: str | Path, what: str, is_shipped: bool) -> str:
    name, path = _bare(given), Path(given)
    if is_shipped and given == SHIPPED + name:
        return name
    if is_shipped and given == name and path.is_file():
        raise _ambiguous(name, what, "file")
    if path.is_file():
        return str(path.resolve())
    if is_shipped and given != name and (isinstance(given, str) or path.exists()):
        raise InputError(f"The {what} '{given}' is not a TOML file.")
    return str(given)


def _ambiguous(name: str, what: str, kind: str) -> InputError:
    return InputError(
        f"'{name}' is both a shipped {what} and a {kind} here: write ./{name} for the {kind},"
        f" or {SHIPPED}{name} for the shipped {what}."
    )
