"""The reports of particle flow. An evaluation and a comparison both set results side by side."""

import math
from collections.abc import Callable, Iterator, Mapping
from typing import Any, TypeAlias

from hitweave.evaluation.comparison import FlowComparison
from hitweave.evaluation.flow import FlowEvaluation, FlowFigures
from hitweave.evaluation.flow_sums import TRUE_JETS
from hitweave.evaluation.spreads import Spread
from hitweave.events.flow import CLASS_NAMES
from hitweave.reporting import flow_charts
from hitweave.reporting.report import Block, Heading, Report, Table
from hitweave.reporting.series import estimate, number, of_events, of_set, plus_minus, size

Sides: TypeAlias = Mapping[str, FlowFigures]
Rows: TypeAlias = list[tuple[str, ...]]

_REFERENCE = (
    "The reference is the input's own result, ycand: Pandora's particles, or in hitweave's"
    " simulation those of flow-rules."
)
_SIGNIFICANT = 2.0  # standard errors
_FRACTIONS = {
    "right_class": "Right class",
    "right_charge": "Right charge",
    "pileup_found": "Pile-up found",
    "pileup_lost": "Called pile-up wrongly",
}
_TRUTHS = {"gen_jets": "the generator's", "target_jets": "the targets'"}
_SUMS = {
    "visible_energy": "Visible energy / true",
    "visible_mass": "Visible mass / true",
    "missing_pt": "Missing pT - true, GeV",
    "missing_momentum": "Missing p error, GeV",
}


def evaluation_report(evaluation: FlowEvaluation) -> Report:
    sides, headlines = evaluation.sides, {}
    blocks: list[Block] = [evaluation.matching + f" {_REFERENCE}" * ("reference" in sides)]
    for name, figures in sides.items():
        whose = "" if name == "candidates" else f", {name}"
        headlines[f"Particle F1{whose}"] = estimate(figures.particles.f1, ".3f")
        if (jets := getattr(figures, _true_jets(sides)).response).resolution is not None:
            headlines[f"Jet IQR / median{whose}"] = _of(jets, "resolution")
    if sides:
        blocks += _blocks(sides)
    return Report(f"Particle flow in {of_events(evaluation.events)}", blocks, headlines)


def comparison_report(comparison: FlowComparison) -> Report:
    blocks: list[Block] = [comparison.matching]
    blocks.append("ms: CPU time an event on one thread, from the model's inputs to the jets.")
    blocks += [_REFERENCE] * any(row.ms_per_event is None for row in comparison.rows)
    if comparison.inputs == "hits" and any(row.model == "flow-rules" for row in comparison.rows):
        blocks.append("flow-rules needs tracks and clusters, so it takes the chain's.")
    for name in comparison.sets:
        rows = comparison.rows_of(name)
        sides = {row.model: row.figures for row in rows}
        summary = [
            (
                row.model,
                estimate(row.figures.particles.f1),
                _of(getattr(row.figures, _true_jets(sides)).response, "resolution"),
                number(row.figures.visible_energy.spread.median, ".4f"),
                number(row.ms_per_event, ".2f"),
            )
            for row in rows
        ]
        blocks.append(Heading(of_set(name, rows[0].figures.events)))
        blocks.append(Table(("Model", "F1", "Jet IQR / median", "Visible energy", "ms"), summary))
        blocks += [b for b in _blocks(sides, name, detail=True) if not isinstance(b, Heading)]
    inputs = f", from {comparison.inputs}" if comparison.inputs else ""
    return Report(f"Particle flow in {comparison.detector}{inputs}", blocks)


def _blocks(sides: Sides, title: str = "", detail: bool = False) -> Iterator[Block]:
    def table(name: str, rows: Rows, minor: bool = False) -> Table:
        return Table(("Figure", *sides), rows, name, detail=detail or minor)

    truth = _true_jets(sides)
    if any(getattr(figures, truth).matched.total for figures in sides.values()):
        yield Heading("Jets")
        yield flow_charts.jets(sides, truth, _TRUTHS[truth], title)
        yield from _gains(sides, truth)
    for name, words in _TRUTHS.items():
        jets = [getattr(figures, name) for figures in sides.values()]
        if any(one.matched.total for one in jets):
            rows = _spread("", [one.response for one in jets])
            rows.append(_row("True jets matched", jets, lambda one: estimate(one.matched)))
            rows.append(_row("Jets with no match", jets, lambda one: estimate(one.unmatched)))
            rows.append(_row("Matches", jets, lambda one: str(one.response.total)))
            yield table(f"Jet pT over that of {words} jets", rows, name != truth)

    yield Heading("Particles")
    yield flow_charts.particles(sides, title)
    rows = _matches([figures.particles for figures in sides.values()])
    for name, label in _FRACTIONS.items():
        rates = [getattr(figures, name) for figures in sides.values()]
        if any(rate.total for rate in rates):
            rows.append(_row(label, rates, estimate))
    rows.append(("If the cuts come first", *[""] * len(sides)))
    for name in ("f1", "right_class", "right_charge"):
        cells = (estimate(getattr(figures.cuts_first, name)) for figures in sides.values())
        rows.append((f"  {_FRACTIONS.get(name, 'F1')}", *cells))
    yield table("All particles, with the class ignored", rows)
    yield flow_charts.classes(sides)
    rows = []
    for name in CLASS_NAMES[1:]:
        of_class = [figures.classes[name] for figures in sides.values()]
        if any(one.f1.value is not None for one in of_class):
            rows.append((name.capitalize(), *[""] * len(sides)))
            rows += [(f"  {label}", *cells) for label, *cells in _matches(of_class)]
    yield table("By class, with the class right", rows, True)

    yield Heading("Events")
    yield flow_charts.sums(sides)
    rows = []
    for name, label in _SUMS.items():
        spreads = [getattr(figures, name).spread for figures in sides.values()]
        if any(spread.total for spread in spreads):
            rows += [(label, *[""] * len(sides)), *_spread("  ", spreads)]
    yield table("Sums over each event", rows)


def _gains(sides: Sides, truth: str) -> Iterator[str]:
    spreads = {name: getattr(one, truth).response for name, one in sides.items()}
    rival = next((name for name in ("reference", "flow-rules") if name in spreads), "")
    for name, spread in spreads.items():
        if rival and name != rival:
            yield f"Jet IQR / median, {name} against {rival}: {_gain(spread, spreads[rival])}."


def _gain(ours: Spread, theirs: Spread) -> str:
    """The errors are added as if independent, which overstates them for the same events."""
    if not (
        ours.resolution and theirs.resolution and ours.resolution_error and theirs.resolution_error
    ):
        return "too few jets to tell"
    ratio = ours.resolution / theirs.resolution
    error = math.hypot(ours.resolution_error, ratio * theirs.resolution_error) / theirs.resolution
    apart = math.hypot(ours.resolution_error, theirs.resolution_error)
    agree = abs(ours.resolution - theirs.resolution) < _SIGNIFICANT * apart
    return f"{ratio - 1:+.1%} ± {error:.1%}" + ", so the two agree within their errors" * agree


def _true_jets(sides: Sides) -> str:
    """The generator's, where the events have them."""
    first = next(iter(sides.values()))
    return TRUE_JETS[0] if first.gen_jets.matched.total else TRUE_JETS[1]


def _matches(sides: list[Any]) -> Rows:
    return [
        _row(
            "Particles / targets", sides, lambda one: f"{one.fakes.total} / {one.efficiency.total}"
        ),
        _row("Efficiency", sides, lambda one: estimate(one.efficiency)),
        _row("Fakes", sides, lambda one: estimate(one.fakes)),
        _row("F1", sides, lambda one: estimate(one.f1)),
        _row("pT error, 68%", sides, lambda one: size(one.pt_error, ".2%")),
    ]


def _spread(indent: str, spreads: list[Spread]) -> Rows:
    names = {"median": "Median", "iqr": "IQR", "resolution": "IQR / median"}
    return [
        (indent + label, *(_of(spread, name) for spread in spreads))
        for name, label in names.items()
        if any(getattr(spread, name) is not None for spread in spreads)
    ]


def _row(label: str, sides: list[Any], cell: Callable[[Any], str]) -> tuple[str, ...]:
    return (label, *map(cell, sides))


def _of(spread: Spread, name: str) -> str:
    return plus_minus(getattr(spread, name), getattr(spread, f"{name}_error"), ".4f")
