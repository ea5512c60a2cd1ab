"""The report of an evaluation of wires and strips."""

from collections.abc import Iterator
from dataclasses import replace

from hitweave.evaluation.axes import AXES, Axis, Bin
from hitweave.evaluation.evaluate import LONG_HIT_WEIGHT, Evaluation, Figures
from hitweave.reporting.of_fits import pull_blocks
from hitweave.reporting.report import Block, Chart, Heading, Look, Report, Table
from hitweave.reporting.series import (
    WILSON,
    along,
    binned,
    estimate,
    figures_of,
    fractions_along,
    number,
    of_events,
    percent,
    size,
    span,
)

_PRIMARIES = "primaries with a hit"


def report(evaluation: Evaluation) -> Report:
    overall, error = evaluation.overall, evaluation.overall.resolutions["pt"]
    rates = {"Efficiency": overall.efficiency, "Purity": overall.purity, "Fakes": overall.fakes}
    headlines = {name: estimate(rate) for name, rate in rates.items()}
    headlines |= {"pT error, 68%": size(error, ".2%")} if error.total else {}
    title = f"{of_events(evaluation.events)} in {evaluation.detector}"
    return Report(title, list(_blocks(evaluation)), headlines)


def _blocks(evaluation: Evaluation) -> Iterator[Block]:
    overall = evaluation.overall
    fitted = bool(overall.whole.total or overall.unfitted.total)
    yield evaluation.matching
    names = {"efficiency": "Matched", **({"whole": "Whole"} if fitted else {})}
    caption = f"Efficiency, out of {overall.efficiency.total:,} {_PRIMARIES}."
    caption += " A whole particle has half of its hits or more on a track of its charge." * fitted
    yield _rates(evaluation, names, "Efficiency", caption, main=True)
    yield _summary(overall)
    names = {"fakes": "Fakes", "clones": "Clones"}
    yield _rates(evaluation, names, "Fraction of tracks", "A track is binned with its main source.")
    if fitted:
        yield Heading("The fit")
        yield _pt_errors(evaluation)
        truth = f" Truth is {'; or '.join(evaluation.pull_truth)}."
        yield from pull_blocks(overall, truth)
    for axis in AXES:
        yield _against(axis, evaluation.binned[axis.name])


def _rates(
    evaluation: Evaluation, names: dict[str, str], y_label: str, caption: str, main: bool = False
) -> Chart:
    looks = {name: Look(label, k + 2 * (not main)) for k, (name, label) in enumerate(names.items())}
    panels = [
        (fractions_along if main else along)(
            axis,
            y_label,
            [binned(looks[k], axis, figures_of(evaluation.binned[axis.name], k)) for k in names],
        )
        for axis in AXES
    ]
    return Chart(panels, f"{caption} {WILSON}", main)


def _pt_errors(evaluation: Evaluation) -> Chart:
    panels = []
    for axis in AXES:
        errors = [cell.figures.resolutions["pt"] for cell in evaluation.binned[axis.name]]
        series = binned(Look("", 0), axis, [percent(error) for error in errors])
        panel = along(axis, "pT error, 68% (%)", [series])
        panels.append(replace(panel, log=panel.log + "y"))
    caption = "The relative error in pT that 68% of matched tracks do not exceed."
    return Chart(panels, f"{caption} Vertical bars are 68% intervals.")


def _summary(figures: Figures) -> Table:
    long = f"matched, hit weight {LONG_HIT_WEIGHT}+"
    rows = [
        (name, estimate(rate), f"{rate.count}/{rate.total}", out_of)
        for name, rate, out_of in (
            ("Efficiency", figures.efficiency, _PRIMARIES),
            ("Whole", figures.whole, _PRIMARIES),
            ("Purity", figures.purity, "tracks"),
            ("Fakes", figures.fakes, "tracks"),
            ("Unfitted", figures.unfitted, "tracks"),
            ("Clones", figures.clones, "matched and clones"),
            ("Charge efficiency", figures.charge_efficiency, "matched"),
            ("pT within 1%", figures.long_within_1_percent, long),
        )
        if rate.total or name in ("Efficiency", "Purity")
    ]
    for name, mean in (("efficiency", figures.hit_efficiency), ("purity", figures.hit_purity)):
        rows.append((f"Mean hit {name}", estimate(mean), str(mean.total), "matched"))
    for key, out_of in (("pt", "matched"), ("pt_long", long)):
        if (error := figures.resolutions[key]).total:
            rows.append(("pT error, 68%", size(error, ".2%"), str(error.total), out_of))
    return Table(("Figure", "Value", "Count", "Out of"), rows, words_last=True)


def _against(axis: Axis, bins: list[Bin[Figures]]) -> Table:
    rows = [
        (
            span(cell),
            str(figures.efficiency.total),
            estimate(figures.efficiency, ".3f"),
            number(figures.whole.value, ".3f"),
            str(figures.purity.total),
            number(figures.purity.value, ".3f"),
            size(figures.resolutions["pt"], ".2%"),
        )
        for cell in bins
        if (figures := cell.figures).efficiency.total or figures.purity.total
    ]
    header = ("Bin", "Primaries", "Efficiency", "Whole", "Tracks", "Purity", "pT, 68%")
    return Table(header, rows, f"Bin by bin: {axis.label}", detail=True)
