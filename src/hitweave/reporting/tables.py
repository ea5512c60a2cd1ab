"""An evaluation as tables on the terminal."""

from rich.console import Console
from rich.table import Table
from rich.text import Text

from hitweave.evaluation.axes import AXES, Axis, Bin
from hitweave.evaluation.evaluate import LONG_HIT_WEIGHT, Evaluation, Figures
from hitweave.evaluation.points import PointEvaluation
from hitweave.evaluation.tallies import PULL_WINDOW
from hitweave.reporting.cells import estimate, new_table, number, pull_table, size, span
from hitweave.reporting.point_tables import point_report


def print_evaluation(
    evaluation: Evaluation | PointEvaluation, *, binned: bool = True, console: Console | None = None
) -> None:
    """Print the overall figures and, unless `binned` is false, the main ones bin by bin."""
    console = console or Console()
    # Text, unlike a string, is never read as markup: the detector's name is the user's.
    console.print(Text(f"{evaluation.events} events in {evaluation.detector}", "bold"))
    console.print(Text(evaluation.matching))
    if isinstance(evaluation, PointEvaluation):
        console.print(*point_report(evaluation, binned), sep="\n")
        return
    console.print(_summary(evaluation.overall))
    if evaluation.pull_truth:
        console.print(pull_table(evaluation.overall.resolutions, evaluation.overall.pulls))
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
    table = new_table("Figure", "Value", "Count")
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
        table.add_row(name, estimate(rate), f"{rate.count}/{rate.total}", out_of)
    for name, mean in (("efficiency", figures.hit_efficiency), ("purity", figures.hit_purity)):
        table.add_row(f"Mean hit {name}", estimate(mean), str(mean.total), "matched")
    for key, out_of in (("pt", "matched"), ("pt_long", long)):
        error = figures.resolutions[key]
        table.add_row("pT error, 68%", size(error, ".2%"), str(error.total), out_of)
    return table


def _against(axis: Axis, bins: list[Bin[Figures]]) -> Table:
    table = new_table("Bin", "Primaries", "Efficiency", "Whole", "Tracks", "Purity", "pT, 68%")
    table.title = axis.label
    for cell in bins:
        figures = cell.figures
        if figures.efficiency.total or figures.purity.total:
            table.add_row(
                span(cell),
                str(figures.efficiency.total),
                estimate(figures.efficiency, ".3f"),
                number(figures.whole.value, ".3f"),
                str(figures.purity.total),
                number(figures.purity.value, ".3f"),
                size(figures.resolutions["pt"], ".2%"),
            )
    return table
