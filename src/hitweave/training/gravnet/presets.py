"""The designs of `bat` and `cat`, and a run from one."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from hitweave.detectors.detector import Detector
from hitweave.errors import InputError
from hitweave.finding.published.bat.hits import STRIP_WEIGHT
from hitweave.finding.published.design import Design
from hitweave.formats.selection import Selection
from hitweave.models.folder import Model, load_model
from hitweave.training.gravnet.pairs import PairSamples
from hitweave.training.gravnet.task import GravNetTask
from hitweave.training.loop import train
from hitweave.training.samples import Samples

_PRESETS: dict[str, dict[str, Any]] = {
    "shipped": {"width": 48, "depth": 4, "learning_rate": 6e-3, "batch": 8},
    "paper": {"width": 126, "depth": 4, "learning_rate": 5e-4, "batch": 16, "optimiser": "adam"},
}


def gravnet_design(kind: str, preset: str = "shipped", **changes: object) -> Design:
    """A preset with changes, as in `gravnet_design("bat", strip_weight=1)`."""
    if preset not in _PRESETS:
        raise InputError(f"The preset '{preset}' is not one of: {', '.join(_PRESETS)}.")
    values = {"kind": kind, "preset": preset, "options": {"strip_weight": float(STRIP_WEIGHT)}}
    return Design.model_validate(values | _PRESETS[preset]).changed(**changes)


def continued_design(kind: str, preset: str | None, start_from: str | Path | None) -> Design:
    """A run from `bat` or `cat` keeps its design. The shipped preset may pass between the two."""
    start = None if start_from is None else load_model(start_from)
    if start is None or start.card.kind == "weave":
        return gravnet_design(kind, preset or "shipped")
    design = Design.of(start)
    passes = design.kind in GravNetTask.related and design.preset == "shipped"
    if preset not in (None, design.preset) or not (passes or design.kind == kind):
        raise InputError(f"The model {start_from} is {design.kind}, preset '{design.preset}'.")
    return design.changed(kind=kind)


def train_gravnet(
    design: Design,
    detector: Detector,
    out: Path,
    *,
    data: Sequence[Path] = (),
    events: Selection = None,
    start_from: str | Path | None = None,
    seed: int = 0,
    tracks: tuple[int, int] | None = None,
    background: float | None = None,
    **options: Any,
) -> Model:
    """`start_from` also gives the link networks. If it is a weave model, it gives those alone.

    With `tracks`, all events are displaced muon pairs, at the level `background`.
    """
    if not len(detector.wire_layers):
        raise InputError(f"{design.kind} needs wires, and '{detector.name}' has none.")
    stem = load_model(start_from or "weave") if design.preset == "shipped" else None
    if stem and stem.card.kind == "weave":
        start_from = None
    if tracks is None:
        samples = Samples(detector, data, events, seed)
    elif data:
        raise InputError(f"With --tracks, {design.kind} simulates all its events: drop --data.")
    else:
        samples = PairSamples(detector, tracks, 1.0 if background is None else background, seed)
    task = GravNetTask(design, samples, stem)
    return train(task, detector, out, seed=seed, start_from=start_from, **options)
