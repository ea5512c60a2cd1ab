"""Grade and time finders on the same events."""

from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from hitweave.detectors.detector import Detector
from hitweave.errors import InputError
from hitweave.evaluation.comparison import WireComparison
from hitweave.formats.selection import Selection
from hitweave.running.comparing import points, wires
from hitweave.running.comparing.sets import Batches, Simulated, read, set_of_each
from hitweave.running.inputs import Input, choose_setup, load_setup, open_inputs


def compare(
    inputs: Input | Sequence[Input] = (),
    *,
    detector: str | Path | None = None,
    models: str | Path | Sequence[str | Path] = (),
    generators: str | Sequence[str] = (),
    refine: bool = False,
    background: float | Sequence[float] = (),
    dead_wires: float | Sequence[float] = (),
    plot: str | Path | None = None,
    calibration: str | Path | None = None,
    field: float | None = None,
    events: Selection = None,
    seed: int = 0,
) -> points.Comparison | WireComparison:
    """Each of `models` on labelled inputs, or on 200 new events of each of `generators`.

    With no argument it gives the REDVID paper's Table 2, and with `detector="belle2"` the BAT
    Finder paper's Table 1. For wires and strips, `refine` adds each finder as weave refines it,
    `background` and `dead_wires` are the points of two scans, and `plot` names a picture to save.
    """
    sources, names = _listed(inputs), _listed(generators)
    if sources and names:
        raise InputError("A comparison takes input files or generators, and not both.")
    opened = open_inputs(sources, detector, calibration, field=field) if sources else None
    setup = choose_setup(detector or "redvid", calibration, field=field)
    loaded = opened.detector if opened else load_setup(setup)
    scans = wires.Scans(_listed(background), _listed(dead_wires), seed)
    sets: dict[str, Batches]
    if not opened:
        sets = {name: Simulated(loaded, name, events, seed) for name in names or _usual(loaded)}
    elif len(loaded.layers):  # their events often come one to a file
        sets = {"input": partial(read, opened, events)}
    else:
        sets = set_of_each(opened, events)

    if len(loaded.layers):
        if scans.background or scans.dead_wires or plot is not None:
            raise InputError(
                f"Scans and the picture need a detector of wires and strips, such as belle2,"
                f" and not '{loaded.name}'."
            )
        return points.compare_points(loaded, sets, _listed(models))
    run = partial(wires.compare_wires, loaded, sets, _listed(models), refine, scans)
    if plot is None:
        return run()

    from hitweave.reporting.comparison import draw_comparison  # matplotlib is slow to import
    from hitweave.reporting.saving import picture_file

    with picture_file(plot) as save:
        comparison = run()
        save(draw_comparison(comparison, loaded))
    return comparison


def _usual(detector: Detector) -> list[str]:
    return points.usual_generators(detector) if len(detector.layers) else wires.usual_generators()


def _listed(given: Any) -> list[Any]:
    return list(given) if isinstance(given, list | tuple | range | np.ndarray) else [given]
