"""Train a model."""

import math
import time
from collections.abc import Sequence
from pathlib import Path

from hitweave.detectors.detector import Detector, load_detector
from hitweave.errors import InputError
from hitweave.extras import require
from hitweave.formats.defaults import implied_setup
from hitweave.formats.opening import open_source
from hitweave.formats.selection import Selection
from hitweave.formats.table import Table
from hitweave.models.folder import CARD, load_model
from hitweave.pipeline.finders import GRAVNET, LEARNED
from hitweave.pipeline.kinds import FLOW_KINDS
from hitweave.running.inputs import choose_setup, load_setup, open_inputs, trained_for
from hitweave.running.locating import locate

_KINDS = ("weave", "links", "ranker", *GRAVNET, *LEARNED, *FLOW_KINDS)
_EXTRA = ("torch", "lightning", "onnx", "onnxscript")
_FLOW_DETECTORS = ("cld", "clic")


def train(
    kind: str,
    out: str | Path,
    *,
    minutes: float,
    detector: str | Path | None = None,
    calibration: str | Path | None = None,
    field: float | None = None,
    data: str | Path | Sequence[str | Path] = (),
    events: Selection = None,
    start_from: str | Path | None = None,
    preset: str | None = None,
    seed: int = 0,
) -> Path:
    """Train on simulated events, and on the labelled `events` of `data`. Returns the model folder.

    `kind` is "weave" or, for wires and strips, one of its parts: "links" or "ranker". Given
    labelled space points and no `detector`, it works the detector out from them and `field`.
    `start_from` is a model to fine-tune. "enccla", "encreg", "encdec" and "unet" train on `data`
    alone if there is any, and have the `preset` "paper" beside the shipped one, as do "bat"
    and "cat". "flow" and "flow-set" also train on `data` alone; with neither it nor a detector,
    they simulate both CLD and CLICdet.
    """
    started = time.monotonic()
    if kind not in _KINDS:
        raise InputError(
            f"'{kind}' is not a kind of model that can be trained: there are {', '.join(_KINDS)}."
        )
    if not 0 < minutes < math.inf:
        raise InputError(f"Training needs a positive number of minutes, not {minutes}.")
    if seed < 0:
        raise InputError(f"The seed cannot be {seed}.")
    if preset is not None and kind not in (*GRAVNET, *LEARNED):
        raise InputError(f"Only {', '.join([*GRAVNET, *LEARNED])} have presets.")
    if kind in LEARNED and not data and detector is None:
        detector = trained_for(load_model(start_from).folder).detector if start_from else "redvid"
    both = kind in FLOW_KINDS and not data and (detector, calibration, field) == (None, None, None)
    if both and start_from is not None and Path(start_from, CARD).is_file():
        both = trained_for(Path(start_from)).detector == _FLOW_DETECTORS[0]
    detector = _FLOW_DETECTORS[0] if both else detector
    found = locate(data) if data else None  # it holds the copies of URLs
    files = [Path(str(source)) for source in found.sources] if found else []
    loaded = _detector(files, detector, calibration, field, start_from)
    if loaded is not None and loaded.reduced and kind not in (*GRAVNET, *LEARNED, *FLOW_KINDS):
        raise InputError(f"weave needs no training for the reduced detector '{loaded.name}'.")
    require_training()
    from hitweave.training.gravnet.presets import continued_design, train_gravnet
    from hitweave.training.layered import train_layered
    from hitweave.training.learned.designs import design_for, train_design
    from hitweave.training.loop import Budget, command_line
    from hitweave.training.weave import train_weave

    if loaded is None and kind in (*GRAVNET, *LEARNED, *FLOW_KINDS):
        raise InputError(f"{kind} needs the detector of these hits, so name it with -d.")
    if loaded is not None and kind in FLOW_KINDS:
        from hitweave.training.flow.run import train_flow

        named = None if both else loaded
        opened = open_inputs(files, detector, calibration, start_from, field) if files else None
        train_flow(
            kind,
            [*map(load_detector, _FLOW_DETECTORS)] if both else [loaded],
            Path(out),
            budget=Budget(minutes, started),
            command=command_line(kind, named, files, events, start_from, minutes, seed, field),
            data=opened and opened.batches(events),
            start_from=start_from,
            seed=seed,
        )
    elif loaded is not None and kind in (*GRAVNET, *LEARNED):
        design, run = (
            (continued_design, train_gravnet) if kind in GRAVNET else (design_for, train_design)
        )
        run(
            design(kind, preset, start_from),
            loaded,
            Path(out),
            budget=Budget(minutes, started),
            command=command_line(
                kind, loaded, files, events, start_from, minutes, seed, field, preset
            ),
            data=files,
            events=events,
            start_from=start_from,
            seed=seed,
        )
    elif loaded is not None and not len(loaded.layers):
        train_weave(
            loaded,
            Path(out),
            minutes=minutes,
            kind=kind,
            data=files,
            events=events,
            start_from=start_from,
            seed=seed,
        )
    elif kind == "weave":
        train_layered(
            loaded,
            Path(out),
            budget=Budget(minutes, started),
            command=command_line(kind, loaded, files, events, start_from, minutes, seed, field),
            data=files,
            events=events,
            field=field,
            start_from=start_from,
            seed=seed,
        )
    else:
        raise InputError(f"A model for space points has no part '{kind}': train 'weave'.")
    return Path(out)


def require_training(*more: str) -> None:
    require("train", *_EXTRA, *more)


def _detector(
    files: Sequence[Path],
    detector: str | Path | None,
    calibration: str | Path | None,
    field: float | None,
    start_from: str | Path | None,
) -> Detector | None:
    """None for plain space points, of which nothing says where they were measured."""
    tuned = start_from is not None and Path(start_from, CARD).is_file()
    if not files:
        implied = trained_for(Path(start_from or "")) if tuned and detector is None else None
        return load_setup(choose_setup(detector, calibration, implied, field))
    if detector is None and not tuned and all(map(_are_plain_points, files)):
        return None
    return open_inputs(files, detector, calibration, start_from, field).detector


def _are_plain_points(file: Path) -> bool:
    source = open_source(file)
    if not isinstance(source, Table) or implied_setup(source).detector:
        return False
    return not any(name in source for name in ("wire", "tdc", "sensor"))
