"""What a run depends on. A rerun resumes, and a worker takes part, only if it is all the same."""

import hashlib
import json
import os
import pickle
import sys
from collections.abc import Iterator
from pathlib import Path
from secrets import token_hex
from typing import Any

import hitweave
from hitweave.detectors.detector import Detector
from hitweave.formats.defaults import Setup

_PACKAGE = Path(hitweave.__file__).parent
_imported: dict[int, tuple[Any, str]] = {}  # each module's spec, and its source when first seen


def digest(*values: Any) -> str:
    return hashlib.sha256(json.dumps(values, default=str).encode()).hexdigest()


def stamp(path: Path) -> tuple[Any, ...]:
    """A tool can put a rewritten file's size and modification time back, but not its ctime."""
    if not path.is_file():
        return (path.resolve(),)
    status = path.stat()
    return path.resolve(), status.st_size, status.st_mtime_ns, status.st_ctime_ns


def content(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def tables_of(setup: Setup, detector: Detector) -> list[Path]:
    """The tables that a user's description names."""
    folder, description = Path(setup.detector or "").parent, detector.description
    names = (
        description.wire_layers,
        description.sensors,
        description.modules,
        description.field_map,
    )
    return [path for name in names if name and (path := folder / name).is_absolute()]


def described_detector(setup: Setup, detector: Detector) -> str:
    """Its description and calibration as loaded, and its tables."""
    settings = (detector.description.model_dump(), detector.calibration.model_dump())
    return digest(hitweave.__version__, *settings, *map(content, tables_of(setup, detector)))


def installed_package() -> str:
    """Code and shipped data: two installations from git may have one version number."""
    return digest(sorted(_stamps_within(_PACKAGE)))


def _stamps_within(folder: str | Path) -> Iterator[tuple[str, int, int, int]]:
    with os.scandir(folder) as entries:  # `Path` and `resolve` would take twenty times as long
        for entry in entries:
            if entry.is_file():
                status = entry.stat()
                yield entry.path, status.st_size, status.st_mtime_ns, status.st_ctime_ns
            elif entry.is_dir(follow_symlinks=False) and entry.name != "__pycache__":
                yield from _stamps_within(entry.path)


def import_root(module: str) -> Path | None:
    """The folder from which a loaded module was imported, if it has a file."""
    file = getattr(sys.modules.get(module), "__file__", None)
    if file is None:
        return None
    depth = module.count(".") + (Path(file).stem == "__init__")
    parents = Path(file).absolute().parents
    return parents[min(depth, len(parents) - 1)]


def users_code(module: str) -> dict[str, str]:
    """The source of a loaded module and of the user's others beside it, as imported and as now."""
    if (root := import_root(module)) is None:
        return {module: token_hex()}  # typed into a notebook, so nothing tells if it has changed
    package, installed, sources = module.partition(".")[0], root.name.endswith("-packages"), {}
    for name, loaded in sorted(sys.modules.items()):
        file = getattr(loaded, "__dict__", {}).get("__file__")
        if not (isinstance(file, str) and file.startswith(str(root)) and os.path.isfile(file)):
            continue
        beside = not installed and not name.startswith("__") and import_root(name) == root
        if beside or name.partition(".")[0] == package:
            now, spec = content(Path(file)), loaded.__spec__  # a reload makes a new spec
            sources[name] = now + _imported.setdefault(id(spec), (spec, now))[1]
    return sources


def state_of(finder: object) -> str:
    """What a user's finder has loaded, such as its weights."""
    try:
        return hashlib.sha256(pickle.dumps(finder)).hexdigest()
    except Exception:  # whatever the user's objects raise
        return token_hex()
