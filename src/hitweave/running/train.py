"""Train a model."""

import math
from collections.abc import Sequence
from importlib.util import find_spec
from pathlib import Path

from hitweave.errors import InputError
from hitweave.formats.selection import Selection
from hitweave.running.inputs import choose_setup, load_setup, open_inputs

_KINDS = ("weave", "links", "ranker")
_EXTRA = ("torch", "lightning", "onnx", "onnxscript")


def train(
    kind: str,
    out: str | Path,
    *,
    minutes: float,
    detector: str | Path | None = None,
    calibration: str | Path | None = None,
    data: str | Path | Sequence[str | Path] = (),
    events: Selection = None,
    start_from: str | Path | None = None,
    seed: int = 0,
) -> Path:
    """Train on simulated events, and on the labelled `events` of `data`. Returns the model folder.

    `kind` is "weave", or one of its parts: "links" or "ranker".
    `start_from` is a model to fine-tune.
    """
    if kind not in _KINDS:
        raise InputError(
            f"'{kind}' is not a kind of model that can be trained: there are {', '.join(_KINDS)}."
        )
    if not 0 < minutes < math.inf:
        raise InputError(f"Training needs a positive number of minutes, not {minutes}.")
    files = [Path(file) for file in ([data] if isinstance(data, str | Path) else data)]
    if files:
        loaded = open_inputs(files, detector, calibration).detector
    else:
        loaded = load_setup(choose_setup(detector, calibration))
    if not all(map(find_spec, _EXTRA)):
        raise InputError("Training needs an extra: in hitweave's folder, pip install '.[train]'.")
    from hitweave.training.weave import train_weave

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
    return Path(out)
