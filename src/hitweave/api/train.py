"""Train a model."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from hitweave.detectors.detector import Detector, load_detector
from hitweave.errors import InputError
from hitweave.execution.inputs import Input, choose_setup, load_setup, open_inputs, trained_for
from hitweave.execution.locating import listed, locate
from hitweave.execution.objects import AnyCalibration, AnyDetector, is_name
from hitweave.execution.shipped import SHIPPED, is_shipped_detector, named_model
from hitweave.extras import require
from hitweave.formats.defaults import implied_setup
from hitweave.formats.opening import open_source
from hitweave.formats.points import names_wires_or_strips
from hitweave.formats.selection import Selection
from hitweave.formats.table import Table
from hitweave.models.folder import FLOW_KINDS, load_model, users_folder
from hitweave.pipeline.detector_kinds import kind_of
from hitweave.pipeline.finders import GRAVNET, LEARNED
from hitweave.training.budget import Budget
from hitweave.training.request import Request

_WEAVE, _PUBLISHED = ("weave", "links", "ranker"), (*GRAVNET, *LEARNED)
_EXTRA = ("torch", "lightning", "onnx", "onnxscript")
_FLOW_DETECTORS = ("cld", "clic")


def train(
    kind: str,
    out: str | Path | None = None,
    *,
    minutes: float = 10,
    steps: int | None = None,
    detector: AnyDetector | None = None,
    calibration: AnyCalibration | None = None,
    field: float | None = None,
    field_integral: float | None = None,
    data: Input | Sequence[Input] = (),
    events: Selection = None,
    start_from: str | Path | None = None,
    simulate: bool = False,
    preset: str | None = None,
    tracks: tuple[int, int] | None = None,
    background: float | None = None,
    seed: int = 0,
) -> Path:
    """Train on simulated events, and on the labelled `events` of `data`. Returns the model folder.

    `out` is by default a new folder, `KIND-model`. `steps`, a number of batches, takes the place
    of `minutes`. A model that fails its check on held-out events is not written.
    `kind` is "weave" or, for wires and strips, one of its parts: "links" or "ranker". Given
    labelled space points and no `detector`, it works the detector out from them and `field`,
    and from `field_integral` (T m) if a magnet stands between its planes.
    `start_from` is a model to fine-tune. "enccla", "encreg", "encdec" and "unet" train on `data`
    alone if there is any, and have the `preset` "paper" beside the shipped one, as do "bat"
    and "cat". For all six, `tracks` is the least and the most in an event, to train on and to hold
    out. "bat" and "cat" then see only displaced muon pairs, at the level `background`, or else 1.
    "flow" and "flow-set" also train on `data` alone; with neither it nor a detector,
    they simulate both CLD and CLICdet. With `simulate`, they add simulated events to `data`: those
    of both detectors if it is CLD's or CLICdet's.
    """
    if kind not in (kinds := (*_WEAVE, *_PUBLISHED, *FLOW_KINDS)):
        raise InputError(
            f"'{kind}' is not a kind of model that can be trained: there are {', '.join(kinds)}."
        )
    budget = Budget(minutes, steps)
    if seed < 0:
        raise InputError(f"The seed cannot be {seed}.")
    if preset is not None and kind not in _PUBLISHED:
        raise InputError(f"Only {', '.join(_PUBLISHED)} have presets.")
    if tracks is not None and kind not in _PUBLISHED:
        raise InputError(f"--tracks is only for {', '.join(_PUBLISHED)}.")
    if background is not None and (kind not in GRAVNET or tracks is None):
        raise InputError(f"--background is only for {' and '.join(GRAVNET)}, with --tracks.")
    if simulate and kind not in FLOW_KINDS:
        raise InputError(f"--simulate is only for {' and '.join(FLOW_KINDS)}.")
    folder = Path(f"{kind}-model" if out is None else out)
    if out is None and folder.exists():
        raise InputError(f"{folder} exists: give it with -o to resume or replace it, or another.")
    start_from = None if start_from is None else named_model(start_from)
    given = listed(data)
    found = locate(given) if given else None  # it holds the copies of URLs and of tables
    files = found.as_files() if found else []
    inputs = [*files, *(Path(name) for name in (detector, calibration) if name and is_name(name))]
    request = Request(
        kind, minutes, files, events, start_from, calibration, field, preset, seed, steps, inputs
    )
    request = replace(request, simulate=simulate, tracks=tracks, background=background)
    if field_integral is not None:
        if kind != "weave" or _detector(request, detector) is not None:
            raise InputError("--field-integral is only for a detector that weave works out itself.")
        request = replace(request, field_integral=field_integral)
    family = _weave if kind in _WEAVE else _flow if kind in FLOW_KINDS else _published
    family(request, detector, folder, budget)
    return folder


def require_training(*more: str) -> None:
    require("train", *_EXTRA, *more)


def _weave(request: Request, named: AnyDetector | None, out: Path, budget: Budget) -> None:
    detector = _detector(request, named)
    finder = "layer-led" if detector is None else kind_of(detector).finder
    if detector is not None and finder == "spirals":
        raise InputError(f"weave needs no training for the reduced detector '{detector.name}'.")
    require_training()
    from hitweave.training.layered import train_layered
    from hitweave.training.weave import train_weave

    kind, options = request.kind, _options(request, detector)
    if detector is not None and finder == "hit-led":
        train_weave(detector, out, budget=budget, kind=kind, **options)
    elif kind == "weave":
        options |= {"field": request.field, "field_integral": request.field_integral}
        train_layered(detector, out, budget=budget, **options)
    else:
        raise InputError(f"A model for space points has no part '{kind}': train 'weave'.")


def _published(request: Request, named: AnyDetector | None, out: Path, budget: Budget) -> None:
    kind, start_from = request.kind, request.start_from
    if kind in LEARNED and not request.data and named is None:
        usual = trained_for(load_model(start_from).folder).detector if start_from else "redvid"
        named = f"{SHIPPED}{usual}" if is_shipped_detector(str(usual)) else usual
    detector = _described_detector(request, named)
    require_training()
    from hitweave.training.gravnet.presets import continued_design, train_gravnet
    from hitweave.training.learned.designs import design_for, train_design

    options = _options(request, detector)
    if kind in GRAVNET:
        design = continued_design(kind, request.preset, start_from)
        options |= {"tracks": request.tracks, "background": request.background}
    else:
        design = design_for(kind, request.preset, start_from, detector, request.tracks)
    run = train_gravnet if kind in GRAVNET else train_design
    run(design, detector, out, budget=budget, **options)


def _flow(request: Request, named: AnyDetector | None, out: Path, budget: Budget) -> None:
    calibration, start_from, field = request.calibration, request.start_from, request.field
    both = not request.data and (named, calibration, field) == (None, None, None)
    if both and (tuned := users_folder(start_from)):
        both = trained_for(tuned).detector == _FLOW_DETECTORS[0]
    detectors = (
        [*map(load_detector, _FLOW_DETECTORS)] if both else [_described_detector(request, named)]
    )
    if request.simulate and request.data and detectors[0].name in _FLOW_DETECTORS:
        detectors += [load_detector(k) for k in _FLOW_DETECTORS if k != detectors[0].name]
    require_training()
    from hitweave.training.flow.run import train_flow

    batches = None
    if request.data:
        opened = open_inputs(request.data, named, calibration, start_from, field)
        batches = opened.batches(request.events)
    train_flow(
        request.kind,
        detectors,
        out,
        budget=budget,
        command=request.command(None if both else detectors[0]),
        data=batches,
        start_from=start_from,
        seed=request.seed,
        inputs=request.inputs,
        simulate=request.simulate,
    )


def _options(request: Request, detector: Detector | None) -> dict[str, Any]:
    """Those that the training of every finder takes."""
    return {
        "command": request.command(detector),
        "data": request.data,
        "events": request.events,
        "start_from": request.start_from,
        "seed": request.seed,
        "inputs": request.inputs,
    }


def _described_detector(request: Request, named: AnyDetector | None) -> Detector:
    if (detector := _detector(request, named)) is None:
        raise InputError(f"{request.kind} needs the detector of these hits, so name it with -d.")
    return detector


def _detector(request: Request, named: AnyDetector | None) -> Detector | None:
    """None for plain space points, of which nothing says where they were measured."""
    calibration, field, tuned = request.calibration, request.field, users_folder(request.start_from)
    if not request.data:
        implied = trained_for(tuned) if tuned and named is None else None
        return load_setup(choose_setup(named, calibration, implied, field))
    if named is None and not tuned and all(map(_is_from_nowhere, request.data)):
        return None
    return open_inputs(request.data, named, calibration, request.start_from, field).detector


def _is_from_nowhere(file: Path) -> bool:
    source = open_source(file)
    if not isinstance(source, Table) or implied_setup(source).detector:
        return False
    return not names_wires_or_strips(source)
