"""From plain values to a trained model."""

from collections.abc import Sequence
from pathlib import Path

from hitweave.detectors.detector import Detector
from hitweave.errors import InputError
from hitweave.finding.published.design import ANY_TRACKS, Design
from hitweave.formats.selection import Selection
from hitweave.models.folder import Model, load_model
from hitweave.pipeline.detector_kinds import has_only_barrels_and_discs
from hitweave.training.budget import Budget
from hitweave.training.learned.enccla import EncClaTask
from hitweave.training.learned.encdec import EncDecTask
from hitweave.training.learned.encreg import EncRegTask
from hitweave.training.learned.samples import TrackSamples
from hitweave.training.learned.task import LearnedTask
from hitweave.training.learned.unet import UNetTask
from hitweave.training.loop import train

_TASKS: dict[str, type[LearnedTask]] = {
    "encdec": EncDecTask,
    "enccla": EncClaTask,
    "encreg": EncRegTask,
    "unet": UNetTask,
}


def task_class(kind: str) -> type[LearnedTask]:
    if kind not in _TASKS:
        raise InputError(f"'{kind}' is not one of: {', '.join(_TASKS)}.")
    return _TASKS[kind]


def design_of(kind: str, preset: str = "shipped", **changes: object) -> Design:
    """A preset with changes, as in `design_of("encreg", width=32, learning_rate=0.002)`."""
    presets = task_class(kind).presets
    if preset not in presets:
        raise InputError(f"The preset '{preset}' is not one of: {', '.join(presets)}.")
    return presets[preset].changed(**changes)


def shipped_design(kind: str, detector: Detector) -> Design:
    """The shipped preset, as it is for this detector."""
    changes = task_class(kind).in_solenoid if detector.field[2] and not detector.reduced else {}
    return design_of(kind, "shipped", **changes)


def design_for(
    kind: str,
    preset: str | None,
    start_from: str | Path | None,
    detector: Detector | None = None,
    tracks: tuple[int, int] | None = None,
) -> Design:
    """A run from a model goes on with that model's design."""
    if start_from is None:
        design = design_of(kind, preset or "shipped")
        if detector is not None and not design.published:
            design = shipped_design(kind, detector)
        return task_class(kind).sized(design.changed(tracks=tracks or design.tracks))
    design = Design.of(load_model(start_from))
    if (design.kind, design.preset) != (kind, preset or design.preset):
        raise InputError(f"The model {start_from} is {design.kind}, preset '{design.preset}'.")
    return design.changed(tracks=tracks or design.tracks)


def train_design(
    design: Design,
    detector: Detector,
    out: Path,
    *,
    budget: Budget,
    command: str,
    data: Sequence[Path] = (),
    events: Selection = None,
    start_from: str | Path | None = None,
    seed: int = 0,
    inputs: Sequence[Path] = (),
) -> Model:
    """`start_from` is a model of the same architecture, for this detector or for another."""
    if not has_only_barrels_and_discs(detector):
        raise InputError(f"{design.kind} needs barrels or discs, and '{detector.name}' has others.")
    tracks = None if design.tracks == ANY_TRACKS else design.tracks
    task = task_class(design.kind)(design, TrackSamples(detector, data, events, seed, tracks))
    return train(
        task,
        detector,
        out,
        budget=budget,
        command=command,
        seed=seed,
        start_from=start_from,
        inputs=inputs,
    )
