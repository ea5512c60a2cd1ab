"""A user's own finder, given as `module:Class` or as an object."""

import importlib
import inspect
import re
import sys
from collections.abc import Callable
from copy import deepcopy
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np

from hitweave.detectors.detector import Detector
from hitweave.errors import InputError
from hitweave.events.collection import Array
from hitweave.events.events import Events
from hitweave.finding.finder import Finder, Found

AnyModel: TypeAlias = str | Path | Finder | type[Finder] | Callable[[Events, Detector], Any]


class NamedFinder(str):
    """`<module:Class>`, with the object, which can then go wherever the name of a model does.

    `str` gives the text alone, from which no finder can be loaded by mistake.
    """

    finder: Finder


class _Function:
    def __init__(self, find: Callable[[Events, Detector], Any]) -> None:
        self.find = find


def as_name(model: AnyModel) -> str | Path:
    """An object or a class with a method `find`, or such a function, gets a name of its own."""
    if isinstance(model, str | Path):
        return model
    named: Any = model if inspect.isclass(model) or inspect.isroutine(model) else type(model)
    name = NamedFinder(f"<{named.__module__}:{named.__name__.strip('<>')}>")
    if inspect.isclass(model):
        name.finder = _instance(model, name[1:-1])
    else:
        finder: Any = model if hasattr(model, "find") else _Function(model)
        if not _takes(finder.find, "events", "detector"):
            raise InputError(
                "A model is a name, a folder, an object with a method find(events, detector) or"
                f" such a function, and {named.__name__} is none of these."
            )
        name.finder = finder
    return name


def _takes(function: Any, *arguments: str) -> bool:
    try:
        inspect.signature(function).bind(*arguments)
    except (TypeError, ValueError):
        return False
    return True


def names_users_finder(name: str | Path) -> bool:
    if isinstance(name, NamedFinder):
        return True
    return isinstance(name, str) and re.fullmatch(r"\w+(\.\w+)*:\w+", name) is not None


def load_users_finder(name: str | Path) -> "UsersFinder":
    return UsersFinder(
        name.finder if isinstance(name, NamedFinder) else _imported(*str(name).split(":"))
    )


def _imported(module: str, name: str) -> Finder:
    # An installed command does not look in the working folder, where such a module usually is.
    if "" not in sys.path:
        sys.path.append("")
    try:
        finder_class: Any = getattr(importlib.import_module(module), name, None)
    except ImportError as error:
        raise InputError(f"The finder {module}:{name} cannot be imported: {error}.") from None
    return _instance(finder_class, f"{module}:{name}")


def _instance(finder_class: Any, full_name: str) -> Finder:
    module, _, name = full_name.partition(":")
    if not callable(getattr(finder_class, "find", None)):
        raise InputError(f"{module} has no class {name} with a method find(events, detector).")
    if not _takes(finder_class):
        raise InputError(f"The finder {full_name} must be a class without arguments.")
    return finder_class()


class UsersFinder:
    """A user's finder works on a copy, and its answer is checked before any kernel reads it."""

    def __init__(self, finder: Finder) -> None:
        self.finder = finder

    def find(self, events: Events, detector: Detector) -> Array:
        found: Any = self.finder.find(deepcopy(events), detector)
        if isinstance(found, Found):  # from a finder of ours that the user's one calls
            found = found.labels(len(events.hits))
        flat = getattr(found, "ndim", len(getattr(found, "shape", ()))) == 1 or (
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
