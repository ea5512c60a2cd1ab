"""Learn a detector from the hits in files, and keep it."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from threadpoolctl import threadpool_limits

from hitweave.calibration.beam.described import surveyed_stack
from hitweave.detectors.detector import Detector, build_detector
from hitweave.errors import InputError
from hitweave.execution.hot_pixels import with_hot_pixels
from hitweave.execution.inputs import Input, Inputs, open_inputs
from hitweave.execution.learning import BEAM_ROWS, learned, sample
from hitweave.execution.objects import AnyCalibration, AnyDetector
from hitweave.formats.registry import UNDESCRIBED
from hitweave.models.survey_folder import require_replaceable, write_survey


def survey(
    inputs: Input | Sequence[Input],
    out: str | Path | None = None,
    *,
    field: float | None = None,
    detector: AnyDetector | None = None,
    calibration: AnyCalibration | None = None,
) -> Detector:
    """Learn the detector from hits alone, as `reconstruct` does when it is given none.

    `field` is in tesla, and 0 for none. The folder `out` gets a description and a calibration as
    TOML, and serves as a `model` from then on. The survey of a test beam may start from a
    `detector`, as it must for raw pixels.
    """
    if field is None and detector is None:
        raise InputError("A survey needs the field, from --field TESLA (0 for none), or -d.")
    if out is not None:
        require_replaceable(Path(out))
    opened = open_inputs(inputs, detector or f"shipped:{UNDESCRIBED}", calibration, None, field)
    opened = with_hot_pixels(opened)
    if (found := _described(opened) if detector else learned(opened)) is opened.detector:
        raise InputError("The survey finds no tracks in these hits, and so no detector.")
    if out is not None:
        write_survey(found, Path(out))
    return found


def _described(inputs: Inputs) -> Detector:
    if (events := sample(inputs, BEAM_ROWS)) is None:
        return inputs.detector
    with threadpool_limits(1):
        found = surveyed_stack(events, inputs.detector)
    description = found.description.model_copy(update={"calibration": None})
    return replace(build_detector(description), calibration=found.calibration)
