"""From the name that a user gives to a finder."""

import importlib
import re
import sys
from pathlib import Path
from typing import Any

from hitweave.errors import InputError
from hitweave.finding.finder import Finder
from hitweave.finding.weave.weave import Weave
from hitweave.models.folder import load_model

_KINDS = {"weave": Weave}


def load_finder(name: str | Path) -> tuple[Finder, str]:
    """A shipped model, a model folder or `module:Class`; and what identifies it in the output."""
    if isinstance(name, str) and re.fullmatch(r"[\w.]+:\w+", name):
        return _users_finder(*name.split(":")), name
    model = load_model(name)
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
    return finder_class()
