"""A reconstruction of some inputs: loaded once, then run here or on workers."""

import logging
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from hitweave.detectors.detector import Detector
from hitweave.errors import InputError
from hitweave.evaluation.diagnosis import diagnosis
from hitweave.evaluation.run_quality import RunQuality
from hitweave.execution import identity
from hitweave.execution.chunks import chunks_of
from hitweave.execution.inputs import Inputs, run_metadata
from hitweave.execution.learning import with_learned_detector
from hitweave.execution.lookahead import Lookahead
from hitweave.execution.preflight import preflight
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
from hitweave.execution.skipping import skipped_events
from hitweave.execution.urls import without_secrets
from hitweave.formats.authorship import is_submission
from hitweave.formats.read import BATCH_HITS
from hitweave.formats.selection import Selection
from hitweave.models.folder import is_flow
from hitweave.pipeline.analysis import Analysis
from hitweave.pipeline.detector_kinds import kind_of


class Job:
    """A reconstruction with its start-up behind it."""

    def __init__(
        self,
        inputs: Inputs,
        model: str | Path | None = None,
        groups: str | Path | None = None,
        mass: str = "pion",
        refine: bool = False,
        flow_inputs: str | None = None,
        device: str = "cpu",
        scheduler: Scheduler = None,
        analysis: Analysis | None = None,
    ) -> None:
        model = chosen_model(model, inputs.detector, groups is not None, refine, flow_inputs)
        if model == "weave":
            inputs = with_learned_detector(inputs)
        self.inputs, self.scheduler = inputs, scheduler
        self.options: dict[str, Any] = {"model": model, "inputs": flow_inputs}
        if model is None or not is_flow(model):
            shown = groups and without_secrets(str(groups))
            self.options = {"model": model, "groups": shown, "refine": refine, "mass": mass}
        analysis = analysis or Analysis()
        self.options |= analysis.options()
        self.tables = [] if groups is None or groups == TRUTH else [inputs.fetch(groups)]
        if self.tables and len(inputs.sources) > 1:
            raise InputError(f"{self.options['groups']} can give the groups of one input only.")
        if scheduler is not None and any(map(inputs.downloads.holds, self.tables)):
            raise InputError("With a scheduler, --groups must be a file that the workers can see.")
        given = str(self.tables[0]) if self.tables else None if groups is None else TRUTH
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
        reconstruction, model_hash = self.reconstruction, self.reconstruction.model_hash
        config = replace(self.config, submitted=out is not None and is_submission(Path(out)))
        if config.submitted and config.is_flow:
            raise InputError(f"{out} would hold only tracks, so particles need .parquet or .root.")
        start = Lookahead(chunks_of(self.inputs, events, batch_hits), self.inputs.detector)
        inputs, findings = preflight(self.inputs, events, config, reconstruction, start)
        if inputs is not self.inputs:
            reconstruction = self._load(config, inputs.detector)
        metadata = run_metadata(
            inputs.setup, inputs.detector, model_hash, **self.options, events=events
        )
        metadata |= skipped_events(inputs)
        module = users_module(model_hash) if out or self.scheduler else None
        code = identity.users_code(module) if module else {}
        state = identity.state_of(reconstruction.finder) if module else None
        make = partial(config.step, reconstruction)
        if self.scheduler is not None:
            config = replace(config, model=config.model and from_anywhere(config.model))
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


def _reviewed(
    notes: list[str], detector: Detector, finds_tracks: bool, quality: RunQuality
) -> dict[str, Any]:
    """The metadata's notes, which the user also hears."""
    notes = [*notes, *diagnosis(quality, detector, kind_of(detector).matching, finds_tracks)]
    for note in notes:
        logging.getLogger("hitweave").warning(note)
    return {"notes": notes}
