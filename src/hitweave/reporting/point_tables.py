"""An evaluation of space points as tables on the terminal."""

from collections.abc import Iterator

from rich.table import Table
from rich.text import Text

from hitweave.evaluation.axes import Axis, Bin
from hitweave.evaluation.majority import MIN_HITS
from hitweave.evaluation.point_fits import FitFigures
from hitweave.evaluation.points import EFFICIENCY_NAMES, Efficiencies, PointEvaluation
from hitweave.evaluation.tallies import PULL_WINDOW
from hitweave.reporting.cells import estimate, new_table, pull_table, size, span

_OF_TRACKS = {"fakes": "Fakes", "duplicates": "Duplicates"}


def point_report(evaluation: PointEvaluation, binned: bool) -> Iterator[Table | Text]:
    """Only what the truth allows: a figure with no entries is left out."""
    if unlabelled := evaluation.unlabelled.count:
        yield Text(
            f"{unlabelled} of {evaluation.unlabelled.total} hits have no truth and are left out, "
            f"as are tracks with fewer than {MIN_HITS} others."
        )
    yield Text(f"\nTrackML score {estimate(evaluation.score)}", "bold")
    yield Text(f"Weights: {'; or '.join(evaluation.weights) or '-'}.")
    yield _cuts(evaluation)
    yield from _fit(evaluation.fit)
    for axis in evaluation.known_axes if binned else ():
        yield _against(axis, evaluation.binned[axis.name])


def _cuts(evaluation: PointEvaluation) -> Table:
    columns = {"Any pT": evaluation.overall} | {
        f"Over {cut.low:g} GeV": cut.figures
        for cut in evaluation.pt_cuts
        if cut.figures.double_majority.total or cut.figures.fakes.total
    }
    table = new_table("Figure", *columns)
    for out_of, names in (
        (f"Particles, {MIN_HITS}+ hits", EFFICIENCY_NAMES),
        ("Tracks", _OF_TRACKS),
    ):
        rates = {label: [getattr(f, k) for f in columns.values()] for k, label in names.items()}
        table.add_row(out_of, *(str(rate.total) for rate in next(iter(rates.values()))))
        for label, row in rates.items():
            table.add_row(f"  {label}", *map(estimate, row))
    return table


def _fit(fit: FitFigures) -> Iterator[Table | Text]:
    if fit.unfitted.total:
        table = new_table("Matched tracks", "Value", "Out of")
        for name, rate in (("Unfitted", fit.unfitted), ("Right charge", fit.charge_efficiency)):
            if rate.total:
                table.add_row(name, estimate(rate), str(rate.total))
        if (error := fit.resolutions.get("pt")) and error.total:
            table.add_row("pT error, 68%", size(error, ".2%"), str(error.total))
        yield table
    if fit.compared.total:
        yield pull_table(fit.resolutions, fit.pulls)
        yield Text(
            f"Pulls use {fit.compared.count} of {fit.compared.total} matched, fitted tracks, "
            f"within |pull| < {PULL_WINDOW:g}.\n"
        )


def _against(axis: Axis, bins: list[Bin[Efficiencies]]) -> Table:
    table = new_table("Bin", "Particles", *EFFICIENCY_NAMES.values())
    table.title = axis.label
    for cell in bins:
        if total := cell.figures.double_majority.total:
            rates = (getattr(cell.figures, name) for name in EFFICIENCY_NAMES)
            table.add_row(span(cell), str(total), *(estimate(rate, ".3f") for rate in rates))
    return table
