"""Cache the last few detectors, so that a call for one event need not build its own.

A detector is cached under the contents of its files, so an edit is never missed.
"""

from functools import lru_cache
from os.path import dirname, isfile, join
from pathlib import Path

from hitweave import detectors
from hitweave.detectors.description import Description
from hitweave.detectors.detector import Detector, load_detector

_SHIPPED = dirname(detectors.__file__)


def cached_detector(
    name: str | Path, calibration: str | Path | None = None, field: float | None = None
) -> Detector:
    """What `load_detector` gives. Callers share it, so none may change its arrays."""
    path = next(filter(isfile, [join(_SHIPPED, name, "detector.toml"), str(name)]), None)
    if path is None:
        return load_detector(name, calibration, field)  # which says what is wrong
    text = _content(path)
    files = [join(dirname(path), file) for file in _named_in(path, text)]
    if calibration is not None:
        files += [str(calibration), join(dirname(path), f"{calibration}.toml")]
    return _load(name, calibration, field, (text, *map(_content, files)))


def _content(path: str) -> bytes | None:
    try:
        return Path(path).read_bytes() if isfile(path) else None
    except OSError:
        return None


@lru_cache(maxsize=8)
def _named_in(path: str, content: bytes | None) -> list[str]:
    return Description.read(Path(path)).files


@lru_cache(maxsize=4)
def _load(
    name: str | Path,
    calibration: str | Path | None,
    field: float | None,
    contents: tuple[bytes | None, ...],
) -> Detector:
    return load_detector(name, calibration, field)
