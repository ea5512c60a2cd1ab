"""The report of an evaluation of space points. It leaves out what the truth cannot give."""

from collections.abc import Iterator

from hitweave.evaluation.axes import POINT_AXES, Axis, Bin
from hitweave.evaluation.majority import MIN_HITS
from hitweave.evaluation.point_fits import FitFigures
from hitweave.evaluation.points import EFFICIENCY_NAMES, Efficiencies, PointEvaluation
from hitweave.reporting.of_fits import pull_blocks
from hitweave.reporting.report import Block, Chart, Heading, Report, Table
from hitweave.reporting.series import (
    WILSON,
    binned,
    estimate,
    figures_of,
    fractions_along,
    looks,
    of_events,
    size,
    span,
)

_OF_TRACKS = {"fakes": "Fakes", "duplicates": "Duplicates"}


def report(evaluation: PointEvaluation) -> Report:
    headlines = {
        "TrackML score": estimate(evaluation.score),
        "Efficiency": estimate(evaluation.overall.double_majority),
        "Fakes": estimate(evaluation.overall.fakes),
    }
    place = f" in {evaluation.detector}" if evaluation.detector else ""
    return Report(of_events(evaluation.events) + place, list(_blocks(evaluation)), headlines)


def _blocks(evaluation: PointEvaluation) -> Iterator[Block]:
    yield evaluation.matching
    if unlabelled := evaluation.unlabelled.count:
        yield (
            f"{unlabelled} of {evaluation.unlabelled.total} hits have no truth and are left out,"
            f" as are tracks with fewer than {MIN_HITS} others."
        )
    weights = "; or ".join(evaluation.weights) or "-"
    yield f"TrackML score {estimate(evaluation.score)}. Weights: {weights}."
    yield _efficiencies(evaluation)
    yield _cuts(evaluation)
    if evaluation.fit.unfitted.total:
        yield from (Heading("The fit"), _fit(evaluation.fit), *pull_blocks(evaluation.fit))
    for axis in evaluation.known_axes:
        yield _against(axis, evaluation.binned[axis.name])


def _efficiencies(evaluation: PointEvaluation) -> Chart:
    look, panels = looks(EFFICIENCY_NAMES.values()), []
    for axis in evaluation.known_axes or POINT_AXES[:1]:
        series = [
            binned(look[label], axis, figures_of(evaluation.binned[axis.name], name))
            for name, label in EFFICIENCY_NAMES.items()
        ]
        panels.append(fractions_along(axis, "Efficiency", series))
    total = evaluation.overall.double_majority.total
    caption = (
        f"Out of {total:,} particles with {MIN_HITS} or more hits. A perfect track has all of its"
        f" particle's hits and no other. An LHC track is over 75% pure. {WILSON}"
    )
    return Chart(panels, caption, main=True)


def _cuts(evaluation: PointEvaluation) -> Table:
    columns = {"Any pT": evaluation.overall} | {
        f"Over {cut.low:g} GeV": cut.figures
        for cut in evaluation.pt_cuts
        if cut.figures.double_majority.total or cut.figures.fakes.total
    }
    rows = []
    for out_of, names in (
        (f"Particles, {MIN_HITS}+ hits", EFFICIENCY_NAMES),
        ("Tracks", _OF_TRACKS),
    ):
        rates = {label: [getattr(f, k) for f in columns.values()] for k, label in names.items()}
        rows.append((out_of, *(str(rate.total) for rate in next(iter(rates.values())))))
        rows += [(f"  {label}", *map(estimate, row)) for label, row in rates.items()]
    return Table(("Figure", *columns), rows)


def _fit(fit: FitFigures) -> Table:
    rates = {"Unfitted": fit.unfitted, "Right charge": fit.charge_efficiency}
    rows = [(name, estimate(rate), str(rate.total)) for name, rate in rates.items() if rate.total]
    if (error := fit.resolutions.get("pt")) and error.total:
        rows.append(("pT error, 68%", size(error, ".2%"), str(error.total)))
    return Table(("Matched tracks", "Value", "Out of"), rows)


def _against(axis: Axis, bins: list[Bin[Efficiencies]]) -> Table:
    rows = [
        (span(cell), str(total), *(estimate(rate, ".3f") for rate in vars(cell.figures).values()))
        for cell in bins
        if (total := cell.figures.double_majority.total)
    ]
    header = ("Bin", "Particles", *EFFICIENCY_NAMES.values())
    return Table(header, rows, f"Bin by bin: {axis.label}", detail=True)
