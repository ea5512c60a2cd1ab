"""Whether the `bench` extra is installed."""

from importlib.util import find_spec

from hitweave.errors import InputError

INSTALL = "pip install '.[bench]'"


def has_acts() -> bool:
    return all(find_spec(name) for name in ("acts", "pandas"))


def require_generator() -> None:
    if not (has_acts() and find_spec("pythia8mc")):
        raise InputError(f"Events from Pythia and ACTS need: {INSTALL}")
