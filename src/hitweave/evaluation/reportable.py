"""What every evaluation, comparison and search can do with its figures."""

from dataclasses import asdict
from functools import singledispatch
from typing import Any


class Reportable:
    def to_dict(self: Any) -> dict[str, Any]:
        """Plain data that is valid JSON: a figure that does not exist is None."""
        return asdict(self, dict_factory=_with_lists)

    def _repr_html_(self) -> str | None:
        return notebook_view(self)


@singledispatch
def notebook_view(result: object) -> str | None:
    """`reporting`, which lies above this layer, registers the view as it is imported."""
    return None


def _with_lists(items: list[tuple[str, Any]]) -> dict[str, Any]:
    return {name: list(value) if isinstance(value, tuple) else value for name, value in items}
