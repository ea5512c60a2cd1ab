"""The reports of track finders side by side."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace

from hitweave.evaluation.axes import AXES, POINT_AXES, Axis
from hitweave.evaluation.comparison import (
    SCANS,
    Performance,
    PointComparison,
    PointPerformance,
    PointRow,
    WireComparison,
    WireRow,
)
from hitweave.evaluation.tallies import Rate
from hitweave.reporting.report import Block, Chart, Heading, Look, Panel, Report, Table
from hitweave.reporting.series import (
    WILSON,
    Estimate,
    against_time,
    binned,
    estimate,
    figures_of,
    fractions_along,
    looks,
    number,
    of_set,
    plus_minus,
    points,
)

_MS = "ms: CPU time an event on one thread, to find and to fit."
_DISPLACEMENT, _PT = AXES[:2]


def wire_report(comparison: WireComparison) -> Report:
    return Report(f"Finders in {comparison.detector}", list(_wire_blocks(comparison)))


def point_report(comparison: PointComparison) -> Report:
    return Report(f"Finders in {comparison.detector}", list(_point_blocks(comparison)))


def _wire_blocks(comparison: WireComparison) -> Iterator[Block]:
    yield f"{comparison.matching} Errors are binomial. {_MS}"
    for name in comparison.sets:
        rows = comparison.rows_of(name)
        title, look = of_set(name, rows[0].figures.events), looks(row.finder for row in rows)
        look = {r.label: _refined(look[r.finder]) if r.refined else look[r.finder] for r in rows}
        yield from (Heading(title), _wire_table(rows, None))
        yield _wire_chart({look[r.label]: r.figures for r in rows}, name, comparison.sensor_radius)
        for scan, words in SCANS.items():
            if rows := comparison.rows_of(name, scan):
                yield replace(_wire_table(rows, scan), title=f"{title}: {words.lower()}")
                yield _scan_chart(rows, look, scan)
    if comparison.published:
        yield Heading("Published: the BAT Finder paper's Table 1, on its own displaced muons")
        table = [
            (finder, *(plus_minus(f[k], f[f"{k}_error"], ".4f") for k in ("efficiency", "purity")))
            for finder, f in comparison.published.items()
        ]
        yield Table(("Finder", "Efficiency", "Purity"), table, dim=range(len(table)))
        yield "Its events and finders are not ours, so it is context and no ratio can be taken."


def _wire_table(rows: Sequence[WireRow], scan: str | None) -> Table:
    labels, table = [row.label for row in rows], []
    for row in sorted(rows, key=lambda row: labels.index(row.label)):
        figures, at = row.figures, [f"{getattr(row.conditions, scan):g}"] if scan else []
        rates = estimate(figures.efficiency), estimate(figures.purity)
        clones = number(figures.clones.value, ".3f")
        table.append((row.label, *at, *rates, clones, f"{figures.ms_per_event:.1f}"))
    return Table(("Finder", *["At"] * bool(scan), "Efficiency", "Purity", "Clones", "ms"), table)


def _wire_chart(finders: Mapping[Look, Performance], name: str, radius: float | None) -> Chart:
    first = next(iter(finders.values()))
    at_origin = first.binned_efficiency[_DISPLACEMENT.name][0].figures.total
    displaced = 2 * at_origin <= first.efficiency.total
    panel = _efficiency(finders, _DISPLACEMENT if displaced else AXES[2], name)
    panels = [
        replace(panel, x_mark=radius if displaced else None),
        _efficiency(finders, _PT, name),
        against_time(
            "Efficiency", {k: (f.ms_per_event, f.efficiency) for k, f in finders.items()}, name
        ),
    ]
    mark = " A grey line marks the outermost sensors." * bool(displaced and radius)
    return Chart(panels, WILSON + mark, main=True)


def _scan_chart(rows: Sequence[WireRow], look: Mapping[str, Look], scan: str) -> Chart:
    panels = []
    for rate in ("efficiency", "purity", "clones"):
        series = []
        for label in look:
            own = [row for row in rows if row.label == label]
            at = [getattr(row.conditions, scan) for row in own]
            drawn = points(look[label], at, [getattr(row.figures, rate) for row in own])
            series.append(replace(drawn, kind="line"))
        panels.append(Panel(SCANS[scan], rate.capitalize(), series, rows[0].set))
    return Chart(panels, WILSON, main=True)


def _point_blocks(comparison: PointComparison) -> Iterator[Block]:
    yield f"{comparison.matching} {_MS}"
    for name in comparison.sets:
        rows = comparison.rows_of(name)
        yield Heading(of_set(name, rows[0].alone.events))
        yield _point_table(rows)
        yield from _point_charts(rows)
    for kind, meaning in comparison.meanings.items():
        yield f"Accuracy of {kind}: {meaning}."
    if any(row.published for row in comparison.rows):
        yield "Published: Table 2 of Odyurt et al. (2023), with other networks on other events."


def _point_table(rows: Sequence[PointRow]) -> Table:
    table: list[tuple[str, ...]] = []
    context: list[int] = []
    for row in rows:
        (score, ms), refined = (
            (plus_minus(side.score, side.error, ".4f"), f"{side.ms_per_event:.2f}")
            if side
            else ("", "")
            for side in (row.alone, row.refined)
        )
        table.append(
            (row.finder, score, number(row.accuracies.get("accuracy"), ".4f"), ms, *refined)
        )
        beside = []
        if row.published:
            paper = (number(row.published.get(name), "g") for name in ("score", "accuracy"))
            beside.append(("  published", *paper))
        if "accuracy_if_empty" in row.accuracies:
            beside.append(("  empty mask", "", f"{row.accuracies['accuracy_if_empty']:.4f}"))
        context += range(len(table), len(table) + len(beside))
        table += [(*cells, "", "", "") for cells in beside]
    return Table(
        ("Finder", "TrackML score", "Accuracy", "ms", "--refine", "ms"), table, dim=context
    )


def _point_charts(rows: Sequence[PointRow]) -> Iterator[Chart]:
    look, name = looks(row.finder for row in rows), rows[0].set
    both: dict[Look, PointPerformance] = {}
    for row in rows:
        both[look[row.finder]] = row.alone
        if row.refined:
            both[_refined(look[row.finder])] = row.refined
    figures: dict[str, Callable[[PointPerformance], Rate | Estimate]] = {
        "TrackML score": lambda one: (one.score, one.error),
        "Efficiency": lambda one: one.efficiency,
        "Fakes": lambda one: one.fakes,
    }
    panels = [
        against_time(label, {k: (f.ms_per_event, figure(f)) for k, f in both.items()}, name)
        for label, figure in figures.items()
    ]
    yield Chart(panels, "A score has its standard error, and a rate its 68% Wilson interval.", True)
    panels = [
        _efficiency({look[row.finder]: row.alone for row in rows}, axis, name)
        for axis in POINT_AXES
        if sum(cell.figures.total > 0 for cell in rows[0].alone.binned_efficiency[axis.name]) > 1
    ]
    if panels:
        yield Chart(panels, WILSON)


def _efficiency(
    finders: Mapping[Look, Performance] | Mapping[Look, PointPerformance], axis: Axis, title: str
) -> Panel:
    series = [
        binned(k, axis, figures_of(f.binned_efficiency[axis.name])) for k, f in finders.items()
    ]
    return fractions_along(axis, "Efficiency", series, title)


def _refined(look: Look) -> Look:
    return Look(f"{look.label} --refine", look.colour, hollow=True)
