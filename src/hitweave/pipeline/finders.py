"""From the name that a user gives to a finder."""

import pkgutil
from collections.abc import Callable
from pathlib import Path

from hitweave.detectors.detector import Detector
from hitweave.errors import InputError
from hitweave.finding.finder import Finder, Refiner
from hitweave.finding.published.baseline import finder as baseline
from hitweave.finding.spirals import finder as spiral
from hitweave.finding.stack import finder as stack
from hitweave.finding.weave.hit_led.finder import Weave
from hitweave.finding.weave.layer_led.finder import KIND, LayeredWeave
from hitweave.models.folder import (
    GENERAL,
    Model,
    load_model,
    read_card,
    require_device,
    shipped_for,
    users_folder,
)
from hitweave.models.survey_folder import surveyed_description
from hitweave.pipeline.detector_kinds import kind_of
from hitweave.pipeline.users_finders import load_users_finder, names_users_finder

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


def load_finder(name: str | Path, detector: Detector, device: str = "cpu") -> tuple[Finder, str]:
    """A shipped model, a model folder or `module:Class`; and what identifies it in the output."""
    require_device(device)
    if names_users_finder(name):
        return load_users_finder(name), str(name)
    if surveyed_description(name):
        name = "weave"
    if name in ("weave", spiral.NAME) and kind_of(detector).finder == "spirals":
        return spiral.SpiralWeave(), spiral.NAME
    if name == baseline.NAME:
        return baseline.Baseline(detector), baseline.NAME
    shipped = shipped_for(name, detector) if kind_of(detector).finder == "layer-led" else name
    if shipped == GENERAL and name == "weave" and stack.suits(detector):
        return stack.StackFinder(), stack.NAME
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


def load_refiner(model: str | Path | None, detector: Detector, device: str = "cpu") -> Refiner:
    """The named weave model; else the one whose folder holds the description, or the shipped."""
    if model is None:
        model = own if (own := users_folder(detector.folder)) and is_weave(own) else "weave"
    try:
        finder = load_finder(model, detector, device)[0]
    except InputError as error:
        if model != "weave":
            raise
        raise InputError(f"{error} Name that model with --refine-with.") from None
    if isinstance(finder, stack.StackFinder):
        finder = load_finder(GENERAL, detector, device)[0]
    if not isinstance(finder, Refiner):
        raise InputError(f"Only a weave model can refine, and {model} is not one.")
    return finder


def is_weave(model: str | Path) -> bool:
    """Whether it is a user's folder with a model that can refine."""
    return (folder := users_folder(model)) is not None and read_card(folder).kind in _KINDS
