"""Optional dependencies."""

from importlib.util import find_spec

from hitweave.errors import InputError


def require(extra: str, *modules: str) -> None:
    """Refuse, with the command that installs the extra, unless its modules are there."""
    if missing := [module for module in modules if find_spec(module) is None]:
        raise InputError(
            f"This needs {missing[0]}: in hitweave's folder, pip install '.[{extra}]'."
        )
