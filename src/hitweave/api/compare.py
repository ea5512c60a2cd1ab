"""Grade and time finders, or kinds of particle flow, on the same events."""

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from itertools import chain, count
from pathlib import Path
from typing import Any

import numpy as np

from hitweave.detectors.detector import Detector
from hitweave.errors import InputError
from hitweave.evaluation.comparison import FlowComparison, PointComparison, WireComparison
from hitweave.execution.inputs import Input, choose_setup, load_setup, open_inputs, trained_for
from hitweave.execution.locating import listed
from hitweave.execution.objects import AnyCalibration, AnyDetector, is_name
from hitweave.execution.preflight import with_field_of_hits
from hitweave.execution.shipped import named_model
from hitweave.formats.defaults import Setup
from hitweave.formats.selection import Selection
from hitweave.models.folder import is_flow, users_folder
from hitweave.pipeline.detector_kinds import kind_of
from hitweave.pipeline.finders import is_weave
from hitweave.pipeline.users_finders import AnyModel, NamedFinder
from hitweave.reporting.reports import Outputs, report_files
from hitweave.studies.comparisons import points, wires
from hitweave.studies.comparisons.sets import Batches, Simulated, read, set_of_each


def compare(
    inputs: Input | Sequence[Input] = (),
    out: Outputs = None,
    *,
    detector: AnyDetector | None = None,
    models: AnyModel | Sequence[AnyModel] | Mapping[str, AnyModel] = (),
    generators: str | Sequence[str] = (),
    refine: bool | str | Path = False,
    flow_inputs: str | None = None,
    background: float | Sequence[float] = (),
    dead_wires: float | Sequence[float] = (),
    plot: str | Path | None = None,
    calibration: AnyCalibration | None = None,
    field: float | None = None,
    events: Selection = None,
    seed: int = 0,
) -> PointComparison | WireComparison | FlowComparison:
    """Each of `models` on labelled inputs, or on 200 new events of each of `generators`.

    With no argument it gives the REDVID paper's Table 2, with `detector="belle2"` the BAT Finder
    paper's Table 1, and with `detector="cld"` the kinds of particle flow. For wires and strips,
    `refine` adds each finder as weave refines it, and `background` and `dead_wires` are the points
    of two scans. `out` names a page (.html), the figures (.json) or both, and `plot` a picture.
    A model may be a finder object, and a dict of models gives them their names in the report.
    """
    sources, names = listed(inputs), _listed(generators)
    entered = _by_name(models)
    chosen = list(entered.values())
    refiner = named_model(refine) if is_name(refine) else next(filter(is_weave, chosen), None)
    # As in `reconstruct`, a model folder brings its detector.
    trained = refiner or next(filter(users_folder, chosen), None)
    if sources and names:
        raise InputError("A comparison takes input files or generators, and not both.")
    opened = open_inputs(sources, detector, calibration, trained, field) if sources else None
    opened = opened and with_field_of_hits(opened, events)
    usual = "cld" if any(map(is_flow, chosen)) else "redvid"
    if opened:
        loaded = opened.detector
    else:
        folder = users_folder(trained) if detector is None else None
        implied = trained_for(folder) if folder else Setup(usual)
        loaded = load_setup(choose_setup(detector, calibration, implied, field))
    scans = wires.Scans(_listed(background), _listed(dead_wires), seed)
    of_points = kind_of(loaded).matching == "points"
    if of_points and (scans.background or scans.dead_wires):
        raise InputError(
            f"Scans need a detector of wires and strips, such as belle2, and not '{loaded.name}'."
        )
    run: Callable[[dict[str, Batches]], PointComparison | WireComparison | FlowComparison]
    generate: Callable[[], list[str]]
    if _compares_flow(loaded, chosen, flow_inputs, bool(refine)):
        from hitweave.studies.comparisons import flow

        run = partial(flow.compare_flow, loaded, models=entered, inputs=flow_inputs)
        generate = flow.usual_generators
    elif of_points:
        run = partial(points.compare_points, loaded, models=entered, refiner=refiner)
        generate = partial(points.usual_generators, loaded)
    else:
        run = partial(
            wires.compare_wires,
            loaded,
            models=entered,
            refine=bool(refine),
            scans=scans,
            refiner=refiner,
        )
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


def _by_name(models: Any) -> dict[str, str]:
    """An object is shown under the name of its class, with a number if another has that too."""
    if isinstance(models, Mapping):
        return {str(name): named_model(model) for name, model in models.items()}
    entered: dict[str, str] = {}
    for model in map(named_model, _listed(models)):
        name = str(model)
        if isinstance(model, NamedFinder):
            name = name[:-1].partition(":")[2]
            names = chain([name], (f"{name} {number}" for number in count(2)))
            name = next(free for free in names if free not in entered)
        entered[name] = model
    return entered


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
