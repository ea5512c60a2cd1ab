"""An evaluation as tables on the terminal."""

from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text

from hitweave.evaluation.axes import AXES, Axis
from hitweave.evaluation.evaluate import LONG_HIT_WEIGHT, Bin, Evaluation, Figures
from hitweave.evaluation.tallies import PULL_WINDOW, Mean, Rate, Resolution

_PARAMETERS = {
    "u": "u (mm)",
    "z": "z (mm)",
    "phi": "phi (rad)",
    "tan_lambda": "tan lambda",
    "q_over_pt": "q/pT (1/GeV)",
}


def print_evaluation(
    evaluation: Evaluation, *, binned: bool = True, console: Console | None = None
) -> None:
    """Print the overall figures and, unless `binned` is false, the main ones bin by bin."""
    console = console or Console()
    # Text, unlike a string, is never read as markup: the detector's name is the user's.
    console.print(Text(f"{evaluation.events} events in {evaluation.detector}", "bold"))
    console.print(Text(evaluation.matching))
    console.print(_summary(evaluation.overall))
    if evaluation.pull_truth:
        console.print(_fit(evaluation.overall))
        compared = evaluation.overall.compared
        console.print(
            Text(
                f"Pulls use {compared.count} of {compared.total} matched, fitted tracks, within "
                f"|pull| < {PULL_WINDOW:g}. Truth is {'; or '.join(evaluation.pull_truth)}."
            )
        )
    for axis in AXES if binned else ():
        console.print(_against(axis, evaluation.binned[axis.name]))


def _summary(figures: Figures) -> Table:
    table = _table("Figure", "Value", "Count")
    table.add_column("Out of")
    primaries, long = "primaries with a hit", f"matched, hit weight {LONG_HIT_WEIGHT}+"
    for name, rate, out_of in (
        ("Efficiency", figures.efficiency, primaries),
        ("Whole", figures.whole, primaries),
        ("Purity", figures.purity, "tracks"),
        ("Fakes", figures.fakes, "tracks"),
        ("Unfitted", figures.unfitted, "tracks"),
        ("Clones", figures.clones, "matched and clones"),
        ("Charge efficiency", figures.charge_efficiency, "matched"),
        ("pT within 1%", figures.long_within_1_percent, long),
    ):
        table.add_row(name, _estimate(rate), f"{rate.count}/{rate.total}", out_of)
    for name, mean in (("efficiency", figures.hit_efficiency), ("purity", figures.hit_purity)):
        table.add_row(f"Mean hit {name}", _estimate(mean), str(mean.total), "matched")
    for key, out_of in (("pt", "matched"), ("pt_long", long)):
        error = figures.resolutions[key]
        table.add_row("pT error, 68%", _size(error, ".2%"), str(error.total), out_of)
    return table


def _fit(figures: Figures) -> Table:
    table = _table("At the first hit", "Error, 68%", "Pull mean", "Pull width", "Outside")
    for name, pull in figures.pulls.items():
        table.add_row(
            _PARAMETERS[name],
            _size(figures.resolutions[name], ".3g"),
            _plus_minus(pull.mean, pull.mean_error, ".2f"),
            _plus_minus(pull.width, pull.width_error, ".2f"),
            _number(pull.outside.value, ".1%"),
        )
    return table


def _against(axis: Axis, bins: list[Bin]) -> Table:
    table = _table("Bin", "Primaries", "Efficiency", "Whole", "Tracks", "Purity", "pT, 68%")
    table.title = axis.label
    for cell in bins:
        figures = cell.figures
        if figures.efficiency.total or figures.purity.total:
            table.add_row(
                f"{cell.low:g}+" if cell.high is None else f"{cell.low:g}-{cell.high:g}",
                str(figures.efficiency.total),
                _estimate(figures.efficiency, ".3f"),
                _number(figures.whole.value, ".3f"),
                str(figures.purity.total),
                _number(figures.purity.value, ".3f"),
                _size(figures.resolutions["pt"], ".2%"),
            )
    return table


def _table(first: str, *numbers: str) -> Table:
    table = Table(first, box=box.SIMPLE_HEAD, pad_edge=False, title_justify="left")
    for name in numbers:
        table.add_column(name, justify="right", overflow="fold")
    return table


def _number(value: float | None, spec: str) -> str:
    return "-" if value is None else format(value, spec)


def _plus_minus(value: float | None, error: float | None, spec: str) -> str:
    return _number(value, spec) + ("" if error is None else f" ± {error:{spec}}")


def _estimate(figure: Rate | Mean, spec: str = ".4f") -> str:
    return _plus_minus(figure.value, figure.error, spec)


def _size(error: Resolution, spec: str) -> str:
    return "infinite" if error.total and error.value is None else _number(error.value, spec)
