"""A reconstruction of some inputs: loaded once, then run here or on workers."""

import logging
from dataclasses import asdict, replace
from functools import partial
from pathlib import Path
from secrets import token_hex
from typing import Any

import pyarrow as pa

from hitweave.detectors.detector import Detector
from hitweave.errors import InputError
from hitweave.evaluation.diagnosis import diagnosis
from hitweave.evaluation.run_quality import RunQuality
from hitweave.execution import identity
from hitweave.execution.chunks import chunks_of
from hitweave.execution.hot_pixels import with_hot_pixels
from hitweave.execution.inputs import Input, Inputs, run_metadata
from hitweave.execution.learning import with_learned_detector
from hitweave.execution.lookahead import Lookahead
from hitweave.execution.objects import is_name
from hitweave.execution.preflight import dedx_of_run, preflight
from hitweave.execution.reco_config import (
    TRUTH,
    RecoConfig,
    chosen_model,
    from_anywhere,
    on_worker,
    users_module,
)
from hitweave.execution.result import Progress, Result
from hitweave.execution.runner import produce
from hitweave.execution.scheduler import Scheduler
from hitweave.execution.shipped import named_model
from hitweave.execution.skipping import skipped_events
from hitweave.execution.urls import without_secrets
from hitweave.formats.authorship import is_submission
from hitweave.formats.read import BATCH_HITS
from hitweave.formats.selection import Selection
from hitweave.formats.table import IN_MEMORY
from hitweave.models.folder import is_flow
from hitweave.physics.hypothesis import Masses, hypotheses
from hitweave.pipeline.analysis import Analysis
from hitweave.pipeline.detector_kinds import kind_of
from hitweave.pipeline.reconstruct import Reconstruction
from hitweave.pipeline.users_finders import NamedFinder


class Job:
    """A reconstruction with its start-up behind it."""

    def __init__(
        self,
        inputs: Inputs,
        model: str | Path | None = None,
        groups: Input | None = None,
        mass: Masses = "pion",
        refine: bool | str | Path = False,
        flow_inputs: str | None = None,
        device: str = "cpu",
        scheduler: Scheduler = None,
        analysis: Analysis | None = None,
    ) -> None:
        mass = " ".join(hypotheses(mass))
        refine = named_model(refine) if is_name(refine) else bool(refine)
        if model is None and isinstance(refine, str):
            model, refine = refine, True
        model = chosen_model(model, inputs.detector, groups is not None, bool(refine), flow_inputs)
        inputs = with_hot_pixels(inputs)
        if model == "weave" or refine:
            inputs = with_learned_detector(inputs)
        self.inputs, self.scheduler = inputs, scheduler
        self.options: dict[str, Any] = {"model": model, "inputs": flow_inputs}
        if model is None or not is_flow(model):
            shown = {"model": model and str(model), "groups": _shown(groups)}
            self.options = shown | {"refine": refine, "mass": mass}
        analysis = analysis or Analysis()
        self.options |= analysis.options()
        given = _given(groups, inputs)
        self.tables = [given] if isinstance(given, Path) else []
        if scheduler is not None and any(map(inputs.downloads.holds, self.tables)):
            raise InputError("With a scheduler, --groups must be a file that the workers can see.")
        given = str(given) if self.tables else given
        self.config = RecoConfig(model, given, mass, refine, flow_inputs, device, analysis)
        self.reconstruction = self._load(self.config, inputs.detector)

    def _load(self, config: RecoConfig, detector: Detector) -> Any:
        # Where workers compute, this machine only checks the run, and may have no GPU.
        only_checks = self.scheduler and config.device == "cuda"
        return (replace(config, device="cpu") if only_checks else config).load(detector)

    def run(
        self,
        out: str | Path | None,
        *,
        events: Selection = None,
        threads: int = 1,
        batch_hits: int = BATCH_HITS,
        progress: Progress | None = None,
    ) -> Result:
        reconstruction = _for_one_run(self.reconstruction)
        model_hash = reconstruction.model_hash
        config = replace(self.config, submitted=out is not None and is_submission(Path(out)))
        if config.submitted and config.is_flow:
            raise InputError(f"{out} would hold only tracks, so particles need .parquet or .root.")
        start = Lookahead(chunks_of(self.inputs, events, batch_hits), self.inputs.detector)
        inputs, findings = preflight(self.inputs, events, config, reconstruction, start)
        if inputs is not self.inputs:
            reconstruction = _for_one_run(self._load(config, inputs.detector))
        if dedx := dedx_of_run(inputs, events, config, reconstruction, start):
            config, findings["dedx"] = (
                replace(config, dedx=dedx),
                dedx.model_dump(exclude_none=True),
            )
        metadata = run_metadata(
            inputs.setup, inputs.detector, model_hash, **self.options, events=events
        )
        metadata |= skipped_events(inputs)
        is_object = isinstance(config.model, NamedFinder)
        module = users_module(model_hash) if (out or self.scheduler) and not is_object else None
        code = identity.users_code(module) if module else {}
        state = identity.state_of(reconstruction.finder) if module else None
        if is_object or isinstance(config.groups, pa.Table):
            state = token_hex()  # nothing tells whether it has changed, so no run resumes
        if refiner := getattr(config.refine and reconstruction.refiner, "model", None):
            state = f"{state} {refiner.hash}"
        make = partial(config.step, reconstruction)
        if self.scheduler is not None:
            config = replace(config, model=config.model and from_anywhere(config.model))
            if isinstance(config.refine, str):
                config = replace(config, refine=from_anywhere(config.refine))
            root = identity.import_root(module) if module else None
            make = partial(on_worker, config, model_hash, root, code)
        return produce(
            inputs,
            events,
            make,
            out,
            metadata | findings,
            batch_hits=batch_hits,
            chunks=start.chunks(),
            review=partial(_reviewed, findings["notes"], inputs.detector, config.groups is None),
            scheduler=self.scheduler,
            threads=threads,
            progress=progress,
            also_read=self.tables,
            depends_on=(config.device, code, state),
        )


def _for_one_run(reconstruction: Any) -> Any:
    """Particle flow stays as it is, since its checks search with a reconstruction of their own."""
    finds_tracks = isinstance(reconstruction, Reconstruction)
    return reconstruction.for_one_run() if finds_tracks else reconstruction


def _shown(groups: Input | None) -> str | None:
    if groups is None:
        return None
    return without_secrets(str(groups)) if is_name(groups) else IN_MEMORY


def _given(groups: Input | None, inputs: Inputs) -> Any:
    """None, `TRUTH`, a file or a table."""
    if groups is None or (isinstance(groups, str) and groups == TRUTH):
        return groups
    if len(inputs.sources) > 1:
        raise InputError(f"{_shown(groups)} can give the groups of one input only.")
    return inputs.groups(groups)


def _reviewed(
    notes: list[str], detector: Detector, finds_tracks: bool, quality: RunQuality
) -> dict[str, Any]:
    """The metadata's figures of quality, and its notes, which the user also hears."""
    kind = kind_of(detector)
    if quality.n_hits and not kind.needs_layers:
        quality = replace(quality, hits_on_no_layer=0.0, n_hits_on_no_layer=0)
    notes = [*notes, *diagnosis(quality, detector, kind.matching, finds_tracks)]
    for note in notes:
        logging.getLogger("hitweave").warning(note)
    return {"quality": asdict(quality), "notes": notes}
