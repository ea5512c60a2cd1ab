"""Reconstruct the tracks or the particles in files."""

import sys
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

import pyarrow as pa

from hitweave.detectors.detector import Detector
from hitweave.errors import InputError
from hitweave.events.collection import Array
from hitweave.events.events import Events
from hitweave.formats.arrow import to_arrow
from hitweave.formats.groups import open_groups, true_groups
from hitweave.formats.read import BATCH_HITS
from hitweave.formats.selection import Selection
from hitweave.formats.stored import StoredEvents
from hitweave.formats.write import is_submission
from hitweave.models.folder import CARD, load_model
from hitweave.pipeline.kinds import is_flow
from hitweave.pipeline.reconstruct import Reconstruction
from hitweave.running import identity
from hitweave.running.inputs import Input, Inputs, open_inputs, run_metadata
from hitweave.running.remote import without_secrets
from hitweave.running.result import Progress, Result
from hitweave.running.runner import Scheduler, produce
from hitweave.running.worker import Step

_TRUTH = "truth"
# All that a submission needs. Its parts would otherwise take a fifth of the run to write and read.
_HIT, _TRACK = ((name, pa.int64()) for name in ("hit_id", "track_id"))
_SUBMITTED = pa.schema(
    [
        ("source", pa.string()),
        ("event_id", pa.int64()),
        ("hits", pa.list_(pa.struct([_HIT, _TRACK]))),
        ("tracks", pa.list_(pa.struct([_TRACK]))),
    ]
)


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
    scheduler: Scheduler = None,
    batch_hits: int = BATCH_HITS,
    progress: Progress | None = None,
) -> Result:
    """Find and fit tracks, or reconstruct particles. Without `out`, the result stays in memory.

    An input is a path, a pattern, a URL, an Arrow table or an earlier result. `model` is a name, a
    model folder or "module:Class"; by default "flow" where the detector has a calorimeter, else
    "weave". `groups`, a table's path or "truth", takes the place of finding. With `refine`,
    the groups of either only seed weave, which follows and resolves them anew. Particle flow
    starts from the `flow_inputs` "objects", "hits" or "chain". `events` is a number (the first so
    many) or a range of event ids. `field`, in tesla, is a uniform one in place of the detector's.
    `scheduler` is the address of a Dask scheduler, or a Client.
    """
    opened = open_inputs(inputs, detector, calibration, model, field)
    job = Job(opened, model, groups, mass, refine, flow_inputs, device, scheduler)
    return job.run(out, events=events, threads=threads, batch_hits=batch_hits, progress=progress)


@dataclass(frozen=True)
class _Method:
    """How to reconstruct, in names and paths."""

    model: str | None
    groups: str | None
    mass: str
    refine: bool
    flow_inputs: str | None
    device: str
    submitted: bool = False

    @property
    def is_flow(self) -> bool:
        return self.model is not None and is_flow(self.model)

    def load(self, detector: Detector) -> Any:
        if self.model is None or not self.is_flow:
            return Reconstruction(detector, self.model, self.mass, self.refine, self.device)
        from hitweave.pipeline.flow import FlowReconstruction  # tracking starts sooner without it

        return FlowReconstruction(detector, self.model, self.flow_inputs, self.device)

    def step(self, reconstruction: Any, _: Detector, stack: ExitStack) -> Step:
        groups_of: Callable[[Events], Array] | None = None
        if self.groups is not None:
            true = self.groups == _TRUTH
            groups_of = true_groups if true else stack.enter_context(open_groups(self.groups))

        def table(read: StoredEvents) -> pa.Table:
            groups = groups_of(read) if groups_of else None
            full = to_arrow(reconstruction(without_tracks(read), groups), read)
            return full.select(_SUBMITTED.names).cast(_SUBMITTED) if self.submitted else full

        return table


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
    ) -> None:
        self.inputs, self.scheduler = inputs, scheduler
        model = _chosen_model(model, inputs.detector, groups is not None, refine, flow_inputs)
        self.options: dict[str, Any] = {"model": model, "inputs": flow_inputs}
        if model is None or not is_flow(model):
            shown = groups and without_secrets(str(groups))
            self.options = {"model": model, "groups": shown, "refine": refine, "mass": mass}
        self.tables = [] if groups is None or groups == _TRUTH else [inputs.fetch(groups)]
        if self.tables and len(inputs.sources) > 1:
            raise InputError(f"{self.options['groups']} can give the groups of one input only.")
        if scheduler is not None and any(map(inputs.downloads.holds, self.tables)):
            raise InputError("With a scheduler, --groups must be a file that the workers can see.")
        groups = str(self.tables[0]) if self.tables else groups and _TRUTH
        self.method = _Method(model, groups, mass, refine, flow_inputs, device)
        # Where workers compute, this machine only checks the model, and may have no GPU.
        here = replace(self.method, device="cpu") if scheduler and device == "cuda" else self.method
        self.reconstruction = here.load(inputs.detector)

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
        method = replace(self.method, submitted=out is not None and is_submission(Path(out)))
        if method.submitted and method.is_flow:
            raise InputError(f"{out} would hold only tracks, so particles need .parquet or .root.")
        metadata = run_metadata(
            inputs.setup, inputs.detector, model_hash, **self.options, events=events
        )
        module = _users_module(model_hash) if out or self.scheduler else None
        code = identity.users_code(module) if module else {}
        state = identity.state_of(self.reconstruction.finder) if module else None
        make = partial(method.step, self.reconstruction)
        if self.scheduler is not None:
            method = replace(method, model=method.model and _from_anywhere(method.model))
            root = identity.import_root(module) if module else None
            make = partial(_on_worker, method, model_hash, root, code)
        return produce(
            inputs,
            events,
            make,
            out,
            metadata,
            batch_hits=batch_hits,
            scheduler=self.scheduler,
            threads=threads,
            progress=progress,
            also_read=self.tables,
            depends_on=(method.device, code, state),
        )


def without_tracks(events: Events) -> Events:
    """Forget an earlier reconstruction."""
    hits = events.hits.only([name for name in events.hits.columns if name != "track_id"])
    return Events(
        events.source, events.event_id, events.t0, hits, events.particles, flow=events.flow
    )


def _chosen_model(
    model: str | Path | None, detector: Detector, groups: bool, refine: bool, start: str | None
) -> str | None:
    """None if given groups are only to be fitted."""
    named = model is not None
    if model is None:
        model = "flow" if detector.calorimeter and not (groups or refine) else "weave"
    if is_flow(model):
        if groups or refine:
            raise InputError(f"--groups and --refine are for tracks, and {model} finds particles.")
    elif start is not None:
        raise InputError(f"--inputs is for particle flow, and {model} finds tracks.")
    elif groups and not refine:
        # A model folder may be there for the detector that it carries.
        if named and model != "weave" and not Path(model, CARD).is_file():
            raise InputError("--groups takes the place of --model, so give only one.")
        return None
    return str(model)


def _from_anywhere(model: str) -> str:
    """A shipped model's name outweighs a folder's."""
    is_folder = Path(model, CARD).is_file() and load_model(model).folder == Path(model)
    return str(Path(model).absolute()) if is_folder else model


def _users_module(model_hash: str | None) -> str | None:
    """A user's finder is identified by its `module:Class`."""
    module, is_users, _ = (model_hash or "").partition(":")
    return module if is_users else None


def _on_worker(
    method: _Method,
    model_hash: str | None,
    root: Path | None,
    code: dict[str, str],
    detector: Detector,
    stack: ExitStack,
) -> Step:
    if root is not None and str(root) not in sys.path:
        sys.path.append(str(root))
    reconstruction, module = method.load(detector), _users_module(model_hash)
    own = identity.users_code(module) if module else {}
    if reconstruction.model_hash != model_hash or any(code.get(k, v) != v for k, v in own.items()):
        raise InputError(f"another version of {method.model} is loaded, so restart the workers.")
    return method.step(reconstruction, detector, stack)
