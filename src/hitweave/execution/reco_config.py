"""A way to reconstruct, as the names that a worker is sent."""

import sys
from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pyarrow as pa

from hitweave.detectors.dedx import DedxCalibration
from hitweave.detectors.detector import Detector
from hitweave.errors import InputError
from hitweave.evaluation.track_truth import with_matched_particles
from hitweave.events.collection import Array
from hitweave.events.events import Events
from hitweave.execution import identity
from hitweave.execution.shipped import named_model
from hitweave.execution.worker import Step
from hitweave.formats.arrow import to_arrow
from hitweave.formats.groups import open_groups, true_groups
from hitweave.formats.stored import StoredEvents
from hitweave.models.folder import is_flow, users_folder
from hitweave.models.survey_folder import surveyed_description
from hitweave.pipeline.analysis import Analysis
from hitweave.pipeline.clear_reconstruction import unreconstructed
from hitweave.pipeline.detector_kinds import kind_of
from hitweave.pipeline.reconstruct import Reconstruction

TRUTH = "truth"
# All that a submission and its summary need, which keeps its parts small.
_SUBMITTED = {
    "hits": ("hit_id", "track_id", "layer", "kind", "sigma_u"),
    "tracks": ("track_id", "chi2", "ndf", "status"),
}


def _submitted(events: pa.Table) -> pa.Table:
    fields = [events.field("source"), events.field("event_id")]
    for name, wanted in _SUBMITTED.items():
        kept = [field for field in events.field(name).type.value_type if field.name in wanted]
        fields.append(pa.field(name, pa.list_(pa.struct(kept))))
    return events.select([field.name for field in fields]).cast(pa.schema(fields))


@dataclass(frozen=True)
class RecoConfig:
    """How to reconstruct, in names and paths."""

    model: str | None
    groups: str | pa.Table | None
    mass: str
    refine: bool | str  # or the weave model that is to refine
    flow_inputs: str | None
    device: str
    analysis: Analysis
    submitted: bool = False
    dedx: DedxCalibration | None = None

    @property
    def is_flow(self) -> bool:
        return self.model is not None and is_flow(self.model)

    def load(self, detector: Detector) -> Any:
        if self.model is None or not self.is_flow:
            return Reconstruction(detector, self.model, self.mass, self.refine, self.device)
        from hitweave.pipeline.flow import FlowReconstruction  # tracking starts sooner without it

        return FlowReconstruction(detector, self.model, self.flow_inputs, self.device)

    def given_groups(self, stack: ExitStack) -> Callable[[Events], Array] | None:
        if self.groups is None:
            return None
        true = isinstance(self.groups, str) and self.groups == TRUTH
        return true_groups if true else stack.enter_context(open_groups(self.groups))

    def step(self, reconstruction: Any, detector: Detector, stack: ExitStack) -> Step:
        groups_of, finds_particles = self.given_groups(stack), self.is_flow
        if self.dedx is not None:
            reconstruction = reconstruction.identifying(constants=self.dedx)

        def table(read: StoredEvents) -> pa.Table:
            has_tracks = len(read.flow.get("helices", ())) or len(read.tracks or ())
            if not len(read.hits) and has_tracks and not finds_particles:
                raise InputError(f"{read.source} has tracks, but no tracker hits to find them in.")
            groups = groups_of(read) if groups_of else None
            events = reconstruction(unreconstructed(read), groups)
            if self.submitted:
                return _submitted(to_arrow(events, read))
            return to_arrow(with_matched_particles(self.analysis(events, detector)), read)

        return table


def chosen_model(
    model: str | Path | None, detector: Detector, groups: bool, refine: bool, start: str | None
) -> str | None:
    """None if given groups are only to be fitted."""
    named = model is not None
    if model is None:
        model = "weave" if groups or refine else kind_of(detector).default_model
    else:
        model = "weave" if surveyed_description(model) else named_model(model)
    if is_flow(model):
        if groups or refine:
            raise InputError(f"--groups and --refine are for tracks, and {model} finds particles.")
    elif start is not None:
        raise InputError(f"--inputs is for particle flow, and {model} finds tracks.")
    elif groups and not refine:
        # A model folder may be there for the detector that it carries.
        if named and model != "weave" and not users_folder(model):
            raise InputError("--groups takes the place of --model, so give only one.")
        return None
    return model


def from_anywhere(model: str) -> str:
    """A folder's full path, which a worker can follow."""
    return str(folder.absolute()) if (folder := users_folder(model)) else model


def users_module(model_hash: str | None) -> str | None:
    """A user's finder is identified by its `module:Class`."""
    module, is_users, _ = (model_hash or "").partition(":")
    return module if is_users else None


def on_worker(
    config: RecoConfig,
    model_hash: str | None,
    root: Path | None,
    code: dict[str, str],
    detector: Detector,
    stack: ExitStack,
) -> Step:
    if root is not None and str(root) not in sys.path:
        sys.path.append(str(root))
    reconstruction, module = config.load(detector), users_module(model_hash)
    own = identity.users_code(module) if module else {}
    if reconstruction.model_hash != model_hash or any(code.get(k, v) != v for k, v in own.items()):
        raise InputError(f"another version of {config.model} is loaded, so restart the workers.")
    return config.step(reconstruction, detector, stack)
