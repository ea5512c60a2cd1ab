"""Figures as the text of a table's cells."""

from typing import Any

from hitweave.evaluation.axes import Bin
from hitweave.evaluation.tallies import Mean, Rate, Resolution, Score


def of_events(count: int) -> str:
    return f"{count:,} event{'s' * (count != 1)}"


def of_set(name: str, events: int) -> str:
    return f"Set '{name}', {of_events(events)}"


def span(cell: Bin[Any]) -> str:
    return f"{cell.low:g}+" if cell.high is None else f"{cell.low:g}-{cell.high:g}"


def number(value: float | None, spec: str) -> str:
    return "-" if value is None else format(value, spec)


def plus_minus(value: float | None, error: float | None, spec: str) -> str:
    return number(value, spec) + ("" if error is None else f" ± {error:{spec}}")


def estimate(figure: Rate | Mean | Score, spec: str = ".4f") -> str:
    return plus_minus(figure.value, figure.error, spec)


def size(error: Resolution, spec: str) -> str:
    return "infinite" if error.total and error.value is None else number(error.value, spec)
