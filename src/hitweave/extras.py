"""Optional dependencies."""

from importlib import import_module
from importlib.util import find_spec
from types import ModuleType

from hitweave.errors import InputError

INSTALL_BENCH = "pip install '.[bench]'"


def require(extra: str, *modules: str) -> None:
    """Refuse, with the command that installs the extra, unless its modules are there."""
    if missing := [module for module in modules if find_spec(module) is None]:
        raise InputError(
            f"This needs {missing[0]}: in hitweave's folder, pip install '.[{extra}]'."
        )


def require_library(name: str) -> ModuleType:
    """One that belongs to no extra, because only those who use it anyway can ask for it."""
    if find_spec(name) is None:
        raise InputError(f"This needs {name}: pip install {name}.")
    return import_module(name)


def has_acts() -> bool:
    return all(find_spec(name) for name in ("acts", "pandas"))


def require_generator() -> None:
    if not (has_acts() and find_spec("pythia8mc")):
        raise InputError(f"Events from Pythia and ACTS need: {INSTALL_BENCH}")
