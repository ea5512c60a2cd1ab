"""Derive a calibration from files."""

import logging
from collections.abc import Sequence
from contextlib import nullcontext
from dataclasses import replace
from itertools import islice
from pathlib import Path

import tomli_w
from threadpoolctl import threadpool_limits

from hitweave.calibration.energy_scale import energy_scales
from hitweave.detectors.calibration import Calibration
from hitweave.detectors.detector import Detector
from hitweave.detectors.toml_text import compact
from hitweave.errors import InputError
from hitweave.execution.hot_pixels import with_hot_pixels
from hitweave.execution.inputs import Input, Inputs, open_inputs
from hitweave.execution.objects import AnyCalibration, AnyDetector
from hitweave.execution.preflight import with_field_of_hits
from hitweave.execution.shipped import named_model
from hitweave.formats.atomic import atomic_output
from hitweave.formats.selection import Selection
from hitweave.identification.charges import has_charges
from hitweave.pipeline.calibrate import calibrate as calibrate_batches
from hitweave.pipeline.clear_reconstruction import unreconstructed
from hitweave.pipeline.dedx_check import dedx_constants
from hitweave.pipeline.detector_kinds import kind_of
from hitweave.pipeline.reconstruct import Reconstruction
from hitweave.pipeline.users_finders import AnyModel

_DEDX_TRACKS = 2000
_log = logging.getLogger("hitweave")


def calibrate(
    inputs: Input | Sequence[Input],
    out: str | Path | None = None,
    *,
    detector: AnyDetector | None = None,
    model: AnyModel = "shipped:weave",
    calibration: AnyCalibration | None = None,
    field: float | None = None,
    name: str | None = None,
    events: Selection = None,
) -> Calibration:
    """Derive a drift chamber's constants, or the alignment of layers, without truth.

    It starts from `calibration`. `out` is a TOML file, whose stem is the default `name`.
    Constants that fit held-out events no better are not taken. Calorimeter cells that have truth
    also give the energy scales.
    """
    if out is not None and Path(out).suffix.lower() != ".toml":
        raise InputError(f"{out}: a calibration's name must end in .toml.")
    model = named_model(model)
    opened = open_inputs(inputs, detector, calibration, model, field)
    if kind_of(opened.detector).calibration is None:
        raise InputError(f"The reduced detector '{opened.detector.name}' has no calibration.")
    opened = with_field_of_hits(with_hot_pixels(opened), events, model)
    name = name or (Path(out).stem if out else "derived")
    with (
        atomic_output(Path(out), opened.files) if out else nullcontext() as partial,
        threadpool_limits(1),
    ):
        batches = map(unreconstructed, opened.batches(events))
        derived = calibrate_batches(batches, opened.detector, name, model)
        derived = _with_dedx(derived, opened, events, model)
        if opened.detector.calorimeter is not None:
            derived = derived.model_copy(update=energy_scales(opened.batches(events)))
        if partial is not None:
            partial.write_text(_in_full(derived, opened.detector), "utf-8")
    fitted = {"time_offset", "drift", "alignment", "dedx", "ecal_scale", "hcal_scale"}
    if derived.model_dump(include=fitted) == opened.detector.calibration.model_dump(include=fitted):
        _log.warning("No new constants fit other events better, so the old ones are kept.")
    return derived


def _with_dedx(
    calibration: Calibration, inputs: Inputs, events: Selection, model: str | Path
) -> Calibration:
    if not any(has_charges(batch.hits) for batch in islice(inputs.batches(events), 1)):
        return calibration
    reconstruction = Reconstruction(replace(inputs.detector, calibration=calibration), model)
    dedx = dedx_constants(inputs.batches(events), reconstruction, n_tracks=_DEDX_TRACKS)
    return calibration.model_copy(update={"dedx": dedx})


def _in_full(calibration: Calibration, detector: Detector) -> str:
    """As TOML in which each layer's constants stand even if they are zero."""
    if kind_of(detector).calibration != "alignment":
        return calibration.to_toml()
    alignment = calibration.model_dump(include={"alignment"}, exclude_none=True)
    return compact(tomli_w.dumps(calibration.model_dump(exclude_defaults=True) | alignment))
