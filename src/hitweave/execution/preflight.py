"""Before a reconstruction, test the field, the alignment and dE/dx on the run's first events."""

from collections.abc import Iterator
from contextlib import ExitStack, closing, suppress
from dataclasses import replace
from itertools import chain, islice
from pathlib import Path
from typing import Any

import numpy as np

from hitweave.detectors.dedx import DedxCalibration
from hitweave.detectors.detector import Detector
from hitweave.detectors.layers import is_stack
from hitweave.errors import InputError
from hitweave.events.events import Events
from hitweave.execution.inputs import Inputs, load_setup
from hitweave.execution.learning import BEAM_ROWS, in_order
from hitweave.execution.lookahead import Lookahead
from hitweave.execution.reco_config import RecoConfig, users_module
from hitweave.formats.folder import Folder
from hitweave.formats.selection import Selection
from hitweave.identification.charges import has_charges
from hitweave.pipeline import field_check
from hitweave.pipeline.alignment_check import better_alignment
from hitweave.pipeline.dedx_check import confirms, dedx_constants
from hitweave.pipeline.detector_kinds import kind_of
from hitweave.pipeline.field_check import CLEAR, SIGNIFICANT, gain_of_uniform, may_be_uniform
from hitweave.pipeline.reconstruct import Reconstruction
from hitweave.pipeline.under_test import tested_layers

_MOST_OTHER_INPUTS = 8
_RUN_APART = "unlike the first input, so reconstruct them apart."
_ALIGNED = (
    "The planes were not aligned, so they were aligned on the first events. `hitweave calibrate`"
    " keeps such constants, for --calibration."
)


def preflight(
    inputs: Inputs, events: Selection, config: RecoConfig, reconstruction: Any, start: Lookahead
) -> tuple[Inputs, dict[str, Any]]:
    """The inputs with the field and the calibration to use, and what the metadata is to say."""
    detector, findings = inputs.detector, dict[str, Any](notes=[])
    if kind_of(detector).has_units:
        findings["field"] = field_check.in_words(detector)
    # A user's finder may keep a state, so it sees each event once, and takes part in no trial.
    is_users = users_module(reconstruction.model_hash) is not None
    # A calibration that the user names stands, and so do the groups that they give.
    is_given = inputs.setup.calibration or config.groups is not None or is_users
    with inputs.downloads.naming_urls(), ExitStack() as stack:
        if may_be_uniform(detector):
            gain = 0.0
            own = _loaded(inputs, "weave") if is_users or config.is_flow else reconstruction
            if own is not None:
                groups_of = config.given_groups(stack)
                gain = gain_of_uniform(start.batches(), own, groups_of)
                for name, batches in _other_inputs(inputs, events):
                    if gain_of_uniform(batches, own, groups_of) * np.sign(gain) <= -CLEAR:
                        field = "a uniform field" if gain < 0 else "the described field"
                        raise InputError(f"{name} was made in {field}, {_RUN_APART}")
            inputs = _with_likelier_field(inputs, gain)
            verdict = "as the hits show" if abs(gain) >= CLEAR else "though the hits leave doubt"
            findings["field"] = f"{field_check.in_words(inputs.detector)}, {verdict}"
        elif is_stack(detector.layers) and not is_given:
            model = str(config.model)
            sample = in_order(inputs, BEAM_ROWS) if events is None else start.batches()
            always = _needs_precision(detector)
            if calibration := better_alignment(
                start.batches(), reconstruction, model, sample, always
            ):
                copy = {"calibration": calibration.name, "calibration_copy": calibration.to_toml()}
                inputs = _with_setup(inputs, **copy)
                findings["notes"].append(_ALIGNED)
            for name, batches in _other_inputs(inputs, events):
                if reconstruction.detector is not inputs.detector:
                    reconstruction = Reconstruction(inputs.detector, model)
                if better_alignment(batches, reconstruction, model):
                    raise InputError(f"{name} has its planes in other places, {_RUN_APART}")
    return inputs, findings


def _needs_precision(detector: Detector) -> bool:
    """Whether raw pixels or planes under test have no alignment yet, and so get the best one."""
    is_raw = detector.calibration.hot_pixels is not None
    return (is_raw or bool(tested_layers(detector))) and not detector.calibration.alignment


def dedx_of_run(
    inputs: Inputs, events: Selection, config: RecoConfig, reconstruction: Any, start: Lookahead
) -> DedxCalibration | None:
    """The calibration's constants, unless the first events refute them. None for no dE/dx."""
    detector, given = inputs.detector, inputs.detector.calibration.dedx
    if config.is_flow or config.submitted or not kind_of(detector).has_units:
        return None
    if inputs.setup.calibration and given:
        return given
    with inputs.downloads.naming_urls(), ExitStack() as stack:
        if not any(has_charges(batch.hits) for batch in islice(start.batches(), 1)):
            return given
        if users_module(reconstruction.model_hash) and config.groups is None:
            reconstruction = _loaded(inputs, "weave")
        groups_of = config.given_groups(stack)
        if reconstruction is None or (
            given and confirms(start.batches(), reconstruction, groups_of)
        ):
            return given
        # Neither the order of a table's rows nor the choice of events is to change the constants.
        if groups_of is None and not (events is None and isinstance(inputs.sources[0], Folder)):
            # A faulty event may be one that the run leaves out.
            with suppress(InputError), closing(in_order(inputs)) as first:
                return dedx_constants(first, reconstruction)
        return dedx_constants(start.batches(), reconstruction, groups_of)


def with_field_of_hits(inputs: Inputs, events: Selection, model: str | Path = "weave") -> Inputs:
    """For the commands that reconstruct on their way, the field that `reconstruct` would take."""
    if not (may_be_uniform(inputs.detector) and (tracking := _loaded(inputs, model))):
        return inputs
    return _with_likelier_field(inputs, gain_of_uniform(inputs.batches(events), tracking))


def _other_inputs(inputs: Inputs, events: Selection) -> Iterator[tuple[str, Iterator[Events]]]:
    """The names and events of a few of the later inputs, evenly spaced and ending with the last."""
    later = [] if isinstance(events, int) else inputs.sources[:0:-1]  # a count may not reach them
    for source in later[:: len(later) // _MOST_OTHER_INPUTS + 1]:
        batches = replace(inputs, sources=[source]).batches(events)
        if (first := next(batches, None)) is not None:
            yield first.source, chain([first], batches)


def _loaded(inputs: Inputs, model: str | Path) -> Reconstruction | None:
    """None if the model does not suit the detector, whose field then stays as described."""
    try:
        return Reconstruction(inputs.detector, model)
    except InputError:
        return None


def _with_likelier_field(inputs: Inputs, gain: float) -> Inputs:
    tesla = float(inputs.detector.nominal_field[2])
    return _with_setup(inputs, field=tesla) if gain > SIGNIFICANT else inputs


def _with_setup(inputs: Inputs, **changes: Any) -> Inputs:
    setup = inputs.setup._replace(**changes)
    return replace(inputs, setup=setup, detector=load_setup(setup))
