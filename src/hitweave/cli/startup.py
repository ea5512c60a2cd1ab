"""Keep the program from loading what it does not use."""

import sys
from importlib.abc import MetaPathFinder


class _NoPandas(MetaPathFinder):
    def find_spec(self, name: str, path: object = None, target: object = None) -> None:
        if name == "pandas":
            raise ModuleNotFoundError(name=name)


def load_arrow_without_pandas() -> None:
    """Arrow imports pandas, if it can, at its first conversion: 45 MB and 0.2 s for nothing.

    It looks again only when pandas is asked for, so a user's finder may still use both.
    """
    import pyarrow as pa

    sys.meta_path.insert(0, hidden := _NoPandas())
    try:
        pa.array([0])
    finally:
        sys.meta_path.remove(hidden)
