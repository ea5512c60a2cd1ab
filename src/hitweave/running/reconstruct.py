"""Reconstruct the tracks or the particles in files."""

from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, closing, nullcontext
from pathlib import Path

import pyarrow as pa

from hitweave.errors import InputError
from hitweave.events.collection import Array
from hitweave.events.events import Events
from hitweave.formats.arrow import to_arrow
from hitweave.formats.groups import open_groups, true_groups
from hitweave.formats.read import BATCH_HITS
from hitweave.formats.selection import Selection
from hitweave.formats.stored import StoredEvents
from hitweave.formats.write import is_submission
from hitweave.pipeline.kinds import is_flow
from hitweave.pipeline.reconstruct import Reconstruction
from hitweave.running.inputs import Input, Inputs, open_inputs, run_metadata
from hitweave.running.result import Progress, Result, save
from hitweave.running.threads import ordered_map


def reconstruct(
    inputs: Input | Sequence[Input],
    out: str | Path | None = None,
    *,
    detector: str | Path | None = None,
    model: str | Path | None = None,
    groups: str | Path | None = None,
    refine: bool = False,
    flow_inputs: str | None = None,
    mass: str = "pion",
    calibration: str | Path | None = None,
    field: float | None = None,
    events: Selection = None,
    threads: int = 1,
    device: str = "cpu",
    batch_hits: int = BATCH_HITS,
    progress: Progress | None = None,
) -> Result:
    """Find and fit tracks. Without `out`, the result stays in memory.

    An input is a path, an Arrow table or an earlier result. `model` is a name, a model folder or
    "module:Class". `groups`, a table's path or "truth", takes the place of finding. With `refine`,
    the groups of either only seed weave, which follows and resolves them anew. `events` is
    a number (the first so many) or a range of event ids. `field`, in tesla, is a uniform one in
    place of the detector's.
    """
    opened = open_inputs(inputs, detector, calibration, model, field)
    job = Job(opened, model, groups, mass, refine, flow_inputs, device)
    return job.run(out, events=events, threads=threads, batch_hits=batch_hits, progress=progress)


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
    ) -> None:
        self.inputs, self.groups = inputs, groups
        if model is None:
            tracking = groups is not None or refine or not inputs.detector.calorimeter
            model = "weave" if tracking else "flow"
        self.flow = is_flow(model)
        if self.flow:
            if groups is not None or refine:
                raise InputError(
                    f"--groups and --refine are for tracks, and {model} finds particles."
                )
            from hitweave.pipeline.flow import FlowReconstruction

            self.reconstruction = FlowReconstruction(inputs.detector, model, flow_inputs, device)
            self.options = {"model": str(model), "inputs": flow_inputs}
            return
        if flow_inputs is not None:
            raise InputError(f"--inputs is for particle flow, and {model} finds tracks.")
        finder = str(model) if groups is None or refine else None
        self.reconstruction = Reconstruction(
            inputs.detector,
            finder,
            mass=mass,
            refine=refine,
            **({} if device == "cpu" else {"device": device}),
        )
        self.options = {
            "model": finder,
            "groups": groups and str(groups),
            "refine": refine,
            "mass": mass,
        }

    def run(
        self,
        out: str | Path | None,
        *,
        events: Selection = None,
        threads: int = 1,
        batch_hits: int = BATCH_HITS,
        progress: Progress | None = None,
    ) -> Result:
        if self.flow and out is not None and is_submission(Path(out)):
            raise InputError(f"{out}: particles need an output whose name ends in .parquet.")
        inputs, model_hash = self.inputs, self.reconstruction.model_hash
        metadata = run_metadata(
            inputs.setup, inputs.detector, model_hash, **self.options, events=events
        )
        files = [*inputs.files, *([Path(self.groups)] if self.groups else [])]
        with self._groups() as groups_of, closing(inputs.batches(events, batch_hits)) as batches:
            work = ((batch, groups_of(batch)) for batch in batches)
            with closing(ordered_map(self._batch, work, threads)) as tables:
                return save(tables, out, metadata, inputs=files, progress=progress)

    def _groups(self) -> AbstractContextManager[Callable[[Events], Array | None]]:
        if self.groups is None:
            return nullcontext(lambda events: None)
        if self.groups == "truth":
            return nullcontext(true_groups)
        if len(self.inputs.sources) > 1:
            raise InputError(f"{self.groups} can give the groups of one input only.")
        return open_groups(self.groups)

    def _batch(self, work: tuple[StoredEvents, Array | None]) -> pa.Table:
        read, groups = work
        return to_arrow(self.reconstruction(without_tracks(read), groups), read)


def without_tracks(events: Events) -> Events:
    """Forget an earlier reconstruction."""
    hits = events.hits.only([name for name in events.hits.columns if name != "track_id"])
    return Events(
        events.source, events.event_id, events.t0, hits, events.particles, flow=events.flow
    )
