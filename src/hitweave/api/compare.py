"""Grade and time finders, or kinds of particle flow, on the same events."""

from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from hitweave.detectors.detector import Detector
from hitweave.errors import InputError
from hitweave.evaluation.comparison import FlowComparison, PointComparison, WireComparison
from hitweave.execution.inputs import Input, choose_setup, load_setup, open_inputs
from hitweave.execution.preflight import with_field_of_hits
from hitweave.execution.shipped import SHIPPED, named_model
from hitweave.formats.selection import Selection
from hitweave.models.folder import is_flow
from hitweave.pipeline.detector_kinds import kind_of
from hitweave.reporting.reports import Outputs, report_files
from hitweave.studies.comparisons import points, wires
from hitweave.studies.comparisons.sets import Batches, Simulated, read, set_of_each


def compare(
    inputs: Input | Sequence[Input] = (),
    out: Outputs = None,
    *,
    detector: str | Path | None = None,
    models: str | Path | Sequence[str | Path] = (),
    generators: str | Sequence[str] = (),
    refine: bool = False,
    flow_inputs: str | None = None,
    background: float | Sequence[float] = (),
    dead_wires: float | Sequence[float] = (),
    plot: str | Path | None = None,
    calibration: str | Path | None = None,
    field: float | None = None,
    events: Selection = None,
    seed: int = 0,
) -> PointComparison | WireComparison | FlowComparison:
    """Each of `models` on labelled inputs, or on 200 new events of each of `generators`.

    With no argument it gives the REDVID paper's Table 2, with `detector="belle2"` the BAT Finder
    paper's Table 1, and with `detector="cld"` the kinds of particle flow. For wires and strips,
    `refine` adds each finder as weave refines it, and `background` and `dead_wires` are the points
    of two scans. `out` names a page (.html), the figures (.json) or both, and `plot` a picture.
    """
    sources, names = _listed(inputs), _listed(generators)
    chosen = [named_model(model) for model in _listed(models)]
    if sources and names:
        raise InputError("A comparison takes input files or generators, and not both.")
    opened = open_inputs(sources, detector, calibration, field=field) if sources else None
    opened = opened and with_field_of_hits(opened, events)
    usual = "cld" if any(map(is_flow, chosen)) else "redvid"
    setup = choose_setup(detector or SHIPPED + usual, calibration, field=field)
    loaded = opened.detector if opened else load_setup(setup)
    scans = wires.Scans(_listed(background), _listed(dead_wires), seed)
    of_points = kind_of(loaded).matching == "points"
    if of_points and (scans.background or scans.dead_wires):
        raise InputError(
            f"Scans need a detector of wires and strips, such as belle2, and not '{loaded.name}'."
        )
    run: Callable[[dict[str, Batches]], PointComparison | WireComparison | FlowComparison]
    generate: Callable[[], list[str]]
    if _compares_flow(loaded, chosen, flow_inputs, refine):
        from hitweave.studies.comparisons import flow

        run = partial(flow.compare_flow, loaded, models=chosen, inputs=flow_inputs)
        generate = flow.usual_generators
    elif of_points:
        run = partial(points.compare_points, loaded, models=chosen)
        generate = partial(points.usual_generators, loaded)
    else:
        run = partial(wires.compare_wires, loaded, models=chosen, refine=refine, scans=scans)
        generate = wires.usual_generators

    sets: dict[str, Batches]
    if not opened:
        sets = {name: Simulated(loaded, name, events, seed) for name in names or generate()}
    elif of_points:  # their events often come one to a file
        sets = {"input": partial(read, opened, events)}
    else:
        sets = set_of_each(opened, events)
    files = [file for model in chosen for file in Path(model).glob("*")]
    with report_files(out, plot, [*files, *(opened.files if opened else ())]) as save:
        save(comparison := run(sets))
    return comparison


def _compares_flow(
    detector: Detector, models: Sequence[str | Path], flow_inputs: str | None, refine: bool
) -> bool:
    kinds = set(map(is_flow, models)) or {kind_of(detector).particle_flow}
    if len(kinds) > 1:
        raise InputError("A comparison takes track finders or kinds of particle flow, not both.")
    (flow,) = kinds
    if flow and refine:
        raise InputError("--refine is for track finders, and not for particle flow.")
    if flow_inputs is not None and not flow:
        raise InputError("--inputs is for particle flow, and not for track finders.")
    return flow


def _listed(given: Any) -> list[Any]:
    return list(given) if isinstance(given, list | tuple | range | np.ndarray) else [given]
