"""Find and fit the tracks in files."""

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
from hitweave.pipeline.reconstruct import Reconstruction
from hitweave.running.inputs import Input, Inputs, open_inputs, run_metadata
from hitweave.running.result import Progress, Result, save
from hitweave.running.threads import ordered_map


def reconstruct(
    inputs: Input | Sequence[Input],
    out: str | Path | None = None,
    *,
    detector: str | Path | None = None,
    model: str | Path = "weave",
    groups: str | Path | None = None,
    refine: bool = False,
    mass: str = "pion",
    calibration: str | Path | None = None,
    field: float | None = None,
    events: Selection = None,
    threads: int = 1,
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
    job = Job(open_inputs(inputs, detector, calibration, model, field), model, groups, mass, refine)
    return job.run(out, events=events, threads=threads, batch_hits=batch_hits, progress=progress)


class Job:
    """A reconstruction with its start-up behind it."""

    def __init__(
        self,
        inputs: Inputs,
        model: str | Path = "weave",
        groups: str | Path | None = None,
        mass: str = "pion",
        refine: bool = False,
    ) -> None:
        self.inputs, self.groups = inputs, groups
        finder = str(model) if groups is None or refine else None
        self.reconstruction = Reconstruction(inputs.detector, finder, mass=mass, refine=refine)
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
