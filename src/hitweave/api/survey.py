"""Learn a detector from the hits in files, and keep it."""

from collections.abc import Sequence
from pathlib import Path

from hitweave.detectors.detector import Detector
from hitweave.errors import InputError
from hitweave.execution.inputs import Input, open_inputs
from hitweave.execution.learning import learned
from hitweave.execution.objects import AnyCalibration
from hitweave.formats.registry import UNDESCRIBED
from hitweave.models.survey_folder import require_replaceable, write_survey


def survey(
    inputs: Input | Sequence[Input],
    out: str | Path | None = None,
    *,
    field: float,
    calibration: AnyCalibration | None = None,
) -> Detector:
    """Learn the detector from hits alone, as `reconstruct` does when it is given none.

    `field` is in tesla, and 0 for none. The folder `out` gets a description and a calibration as
    TOML, and serves as a `model` from then on.
    """
    if out is not None:
        require_replaceable(Path(out))
    opened = open_inputs(inputs, f"shipped:{UNDESCRIBED}", calibration, None, field)
    if (detector := learned(opened)) is opened.detector:
        raise InputError("The survey finds no tracks in these hits, and so no detector.")
    if out is not None:
        write_survey(detector, Path(out))
    return detector
