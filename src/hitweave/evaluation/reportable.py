"""What every evaluation, comparison and search can do with its figures."""

from dataclasses import asdict, dataclass, field
from functools import singledispatch
from typing import Any


class Reportable:
    def to_dict(self: Any) -> dict[str, Any]:
        """Plain data that is valid JSON: a figure that does not exist is None."""
        return asdict(self, dict_factory=_with_lists)

    def _repr_html_(self) -> str | None:
        return notebook_view(self)


@dataclass(frozen=True)
class Origin:
    inputs: tuple[str, ...]
    finders: tuple[str, ...]


@dataclass(frozen=True)
class OfInputs(Reportable):
    """Equal figures are equal wherever they come from, so only a report shows their `origin`."""

    origin: Origin | None = field(default=None, kw_only=True, compare=False, repr=False)

    def to_dict(self) -> dict[str, Any]:
        return {name: value for name, value in super().to_dict().items() if name != "origin"}


@singledispatch
def notebook_view(result: object) -> str | None:
    """`reporting`, which lies above this layer, registers the view as it is imported."""
    return None


def _with_lists(items: list[tuple[str, Any]]) -> dict[str, Any]:
    return {name: list(value) if isinstance(value, tuple) else value for name, value in items}
