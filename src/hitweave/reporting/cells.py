"""What all printed tables share."""

from typing import Any

from rich import box
from rich.table import Table

from hitweave.evaluation.axes import Bin
from hitweave.evaluation.tallies import Mean, Pull, Rate, Resolution

_PARAMETERS = {
    "u": "u (mm)",
    "z": "z (mm)",
    "phi": "phi (rad)",
    "tan_lambda": "tan lambda",
    "q_over_pt": "q/pT (1/GeV)",
}


def pull_table(resolutions: dict[str, Resolution], pulls: dict[str, Pull]) -> Table:
    table = new_table("At the first hit", "Error, 68%", "Pull mean", "Pull width", "Outside")
    for name, pull in pulls.items():
        table.add_row(
            _PARAMETERS[name],
            size(resolutions[name], ".3g"),
            plus_minus(pull.mean, pull.mean_error, ".2f"),
            plus_minus(pull.width, pull.width_error, ".2f"),
            number(pull.outside.value, ".1%"),
        )
    return table


def span(cell: Bin[Any]) -> str:
    return f"{cell.low:g}+" if cell.high is None else f"{cell.low:g}-{cell.high:g}"


def new_table(first: str, *numbers: str) -> Table:
    table = Table(first, box=box.SIMPLE_HEAD, pad_edge=False, title_justify="left")
    for name in numbers:
        table.add_column(name, justify="right", overflow="fold")
    return table


def number(value: float | None, spec: str) -> str:
    return "-" if value is None else format(value, spec)


def plus_minus(value: float | None, error: float | None, spec: str) -> str:
    return number(value, spec) + ("" if error is None else f" ± {error:{spec}}")


def estimate(figure: Rate | Mean, spec: str = ".4f") -> str:
    return plus_minus(figure.value, figure.error, spec)


def size(error: Resolution, spec: str) -> str:
    return "infinite" if error.total and error.value is None else number(error.value, spec)
