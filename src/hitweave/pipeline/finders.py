"""From the name that a user gives to a finder."""

import importlib
import inspect
import pkgutil
import re
import sys
from collections.abc import Callable
from copy import deepcopy
from pathlib import Path
from typing import Any

import numpy as np

from hitweave.detectors.detector import Detector
from hitweave.errors import InputError
from hitweave.events.collection import Array
from hitweave.events.events import Events
from hitweave.finding.finder import Finder
from hitweave.finding.published.baseline import finder as baseline
from hitweave.finding.spirals import finder as spiral
from hitweave.finding.weave.hit_led.finder import Weave
from hitweave.finding.weave.layer_led.finder import KIND, LayeredWeave
from hitweave.models.folder import GENERAL, Model, load_model, require_device, shipped_for
from hitweave.models.survey_folder import surveyed_description
from hitweave.pipeline.detector_kinds import kind_of

_KINDS: dict[str, Callable[[Model], Finder]] = {"weave": Weave, KIND: LayeredWeave}
# These are imported on use.
GRAVNET = {
    "bat": "hitweave.finding.published.bat.finder:Bat",
    "cat": "hitweave.finding.published.bat.finder:Cat",
}
LEARNED = {
    "encdec": "hitweave.finding.published.redvid.encdec:EncDec",
    "enccla": "hitweave.finding.published.redvid.enccla:EncCla",
    "encreg": "hitweave.finding.published.redvid.encreg:EncReg",
    "unet": "hitweave.finding.published.redvid.unet:UNet",
}


def names_users_finder(name: str | Path) -> bool:
    return isinstance(name, str) and re.fullmatch(r"\w+(\.\w+)*:\w+", name) is not None


def load_finder(name: str | Path, detector: Detector, device: str = "cpu") -> tuple[Finder, str]:
    """A shipped model, a model folder or `module:Class`; and what identifies it in the output."""
    require_device(device)
    if names_users_finder(name):
        return UsersFinder(_users_finder(*str(name).split(":"))), str(name)
    if surveyed_description(name):
        name = "weave"
    if name in ("weave", spiral.NAME) and kind_of(detector).finder == "spirals":
        return spiral.SpiralWeave(), spiral.NAME
    if name == baseline.NAME:
        return baseline.Baseline(detector), baseline.NAME
    shipped = shipped_for(name, detector) if kind_of(detector).finder == "layer-led" else name
    if shipped == GENERAL:
        from hitweave.finding.weave.general.finder import GeneralWeave  # others start sooner

        return GeneralWeave(detector), GENERAL
    model = load_model(shipped, [baseline.NAME], device)
    model.require({}, detector)
    if place := (LEARNED | GRAVNET).get(model.card.kind):
        return pkgutil.resolve_name(place)(model), model.hash
    if model.card.kind not in _KINDS:
        raise InputError(f"The model {name} is of the unknown kind '{model.card.kind}'.")
    return _KINDS[model.card.kind](model), model.hash


def _users_finder(module: str, name: str) -> Finder:
    # An installed command does not look in the working folder, where such a module usually is.
    if "" not in sys.path:
        sys.path.append("")
    try:
        finder_class: Any = getattr(importlib.import_module(module), name, None)
    except ImportError as error:
        raise InputError(f"The finder {module}:{name} cannot be imported: {error}.") from None
    if not callable(getattr(finder_class, "find", None)):
        raise InputError(f"{module} has no class {name} with a method find(events, detector).")
    try:
        inspect.signature(finder_class).bind()
    except TypeError:
        raise InputError(f"The finder {module}:{name} must be a class without arguments.") from None
    return finder_class()


class UsersFinder:
    """A user's finder works on a copy, and its answer is checked before any kernel reads it."""

    def __init__(self, finder: Finder) -> None:
        self.finder = finder

    def find(self, events: Events, detector: Detector) -> Array:
        found: Any = self.finder.find(deepcopy(events), detector)
        flat = isinstance(found, np.ndarray) or (
            isinstance(found, list | tuple) and all(map(np.isscalar, found))
        )
        labels = np.asarray(found if flat else None)
        whole = labels.dtype.kind in "iu" and (labels <= np.iinfo(np.int64).max).all()
        if labels.shape != (len(events.hits),) or not (whole or labels.size == 0):
            raise InputError(
                f"A finder must give one array, with one integer for each of the batch's "
                f"{len(events.hits)} hits."
            )
        return labels.astype(np.int64)
