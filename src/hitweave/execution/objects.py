"""A detector or a calibration that is given as an object, as the setup that stands for it.

Workers, outputs and resuming then treat it as they do the copy that an event file holds.
"""

from collections.abc import Mapping
from dataclasses import fields
from functools import lru_cache
from pathlib import Path
from typing import Any, TypeAlias, TypeGuard

import numpy as np
from pydantic import ValidationError

from hitweave.detectors.calibration import Calibration
from hitweave.detectors.description import Description
from hitweave.detectors.detector import Detector, build_detector
from hitweave.detectors.settings import first_fault
from hitweave.errors import InputError
from hitweave.execution.shipped import is_shipped_detector
from hitweave.execution.stored_setup import COPIED_FROM, copy_of, load_copies
from hitweave.formats.defaults import Setup
from hitweave.pipeline.detector_cache import cached_detector

AnyDetector: TypeAlias = str | Path | Detector | Description | Mapping[str, Any]
AnyCalibration: TypeAlias = str | Path | Calibration


def is_name(given: Any) -> TypeGuard[str | Path]:
    return isinstance(given, str | Path)


def setup_of_object(detector: AnyDetector) -> Setup:
    """The files that a description or a dict names are looked for in the working folder."""
    if isinstance(detector, Detector):
        return COPIED_FROM.get(detector) or _of_loaded(detector)
    if not isinstance(detector, Description | Mapping):
        raise InputError(
            "A detector is a name, a path, a dict or what load_detector returns, and not of the"
            f" type {type(detector).__name__}."
        )
    try:
        description = Description.model_validate(detector)
    except ValidationError as error:
        raise InputError(f"The detector's description: {first_fault(error)}.") from None
    return _built(description, Path.cwd(), _of_description(description, Path.cwd()))


def with_calibration(setup: Setup, calibration: Calibration) -> Setup:
    if not isinstance(calibration, Calibration):
        raise InputError(
            "A calibration is a name, a path or what calibrate returns, and not of the type"
            f" {type(calibration).__name__}."
        )
    return setup._replace(calibration=calibration.name, calibration_copy=calibration.to_toml())


def _of_description(description: Description, folder: Path) -> Setup:
    copy = copy_of(description.model_dump(exclude_unset=True, exclude_none=True), folder)
    return Setup(f"{Path(description.name).name}.toml", detector_copy=copy)


@lru_cache(maxsize=4)
def _built(description: Description, folder: Path, setup: Setup) -> Setup:
    """Its faults are named here, where they cannot be taken for those of an input's copy."""
    build_detector(description, folder / str(setup.detector))
    return setup


@lru_cache(maxsize=4)
def _of_loaded(detector: Detector) -> Setup:
    name, description = detector.name, detector.description
    is_shipped = is_shipped_detector(name) and cached_detector(name).description == description
    setup = Setup(name) if is_shipped else _of_description(description, detector.folder)
    file = description.calibration
    described = Calibration.read(detector.folder / file) if file else Calibration(name="nominal")
    if detector.calibration != described:
        setup = with_calibration(setup, detector.calibration)
    again = load_copies(setup) if setup.copies() else cached_detector(name)
    for key in (field.name for field in fields(detector)):
        own = getattr(detector, key)
        if isinstance(own, np.ndarray) and not np.array_equal(own, getattr(again, key)):
            raise InputError(
                f"The detector '{name}' has other {key} than its description gives, so change the"
                " description, and give or load that."
            )
    return setup
