"""Figures and their errors as a table's cells, and as a chart's series, which skip gaps."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from hitweave.evaluation.axes import Axis, Bin
from hitweave.evaluation.spreads import Histogram
from hitweave.evaluation.tallies import Mean, Rate, Resolution, Score
from hitweave.events.collection import Array
from hitweave.reporting.report import Look, Panel, Series

WILSON = "Vertical bars are 68% Wilson intervals."
FRACTION_LIMITS = (-0.02, 1.03)
Estimate = tuple[float | None, ...]  # a value and its error, or its errors below and above

_LOGARITHMIC = ("pt", "energy")


def looks(labels: Iterable[str]) -> dict[str, Look]:
    return {label: Look(label, k) for k, label in enumerate(dict.fromkeys(labels))}


def points(look: Look, at: Sequence[float] | Array, figures: Sequence[Rate | Estimate]) -> Series:
    value, below, above = np.array([_with_bars(f) for f in figures], float).reshape(-1, 3).T
    known = ~np.isnan(value)
    return Series(
        look, np.array(at, float)[known], value[known], np.array([below, above])[:, known]
    )


def binned(look: Look, axis: Axis, figures: Sequence[Rate | Estimate]) -> Series:
    """An open end is drawn about as wide as the bin beside it."""
    edges = np.array(axis.edges, float) - 0.5 * (axis.name == "hits")  # which are whole numbers
    if axis.name in _LOGARITHMIC:
        edges[0], edges[-1] = edges[1] / 2, 2 * edges[-2]
        centres = np.sqrt(edges[:-1] * edges[1:])
    else:
        if np.isinf(edges[-1]):
            edges[-1] = 2 * edges[-2] - edges[-3]
        centres = (edges[:-1] + edges[1:]) / 2
    series = points(look, centres, figures)
    reach = np.array([centres - edges[:-1], edges[1:] - centres])
    bins, known = np.array([axis.edges[:-1], axis.edges[1:]], float), np.isin(centres, series.x)
    return replace(series, reach=reach[:, known], bins=bins[:, known])


def figures_of(bins: Sequence[Bin[Any]], name: str = "") -> list[Any]:
    """Each bin's figures, or the named one of them."""
    return [getattr(cell.figures, name) if name else cell.figures for cell in bins]


def percent(resolution: Resolution) -> Estimate:
    """Left out where there are too few tracks for an error bar."""
    if resolution.value is None or resolution.interval is None:
        return None, None
    value, (low, high) = resolution.value, resolution.interval
    return 100 * value, 100 * (value - low), 100 * (high - value)


def along(axis: Axis, y_label: str, series: Sequence[Series], title: str = "") -> Panel:
    return Panel(axis.label, y_label, series, title, "x" * (axis.name in _LOGARITHMIC))


def fractions_along(axis: Axis, y_label: str, series: Sequence[Series], title: str = "") -> Panel:
    return replace(along(axis, y_label, series, title), y_limits=FRACTION_LIMITS)


def counted(look: Look, histogram: Histogram) -> Series:
    counts = np.array(histogram.counts)
    edges = np.linspace(histogram.low, histogram.high, len(counts) + 1)
    return Series(look, edges, counts, np.sqrt(counts), kind="histogram")


def _with_bars(figure: Rate | Estimate) -> tuple[float | None, ...]:
    if not isinstance(figure, Rate):
        return figure[0], figure[1], figure[-1]
    if figure.value is None:
        return None, None, None
    # Wilson's interval at one sigma, which does not vanish at 0 or 1.
    value, n = figure.value, figure.total
    centre, half = (n * value + 0.5) / (n + 1), (n * value * (1 - value) + 0.25) ** 0.5 / (n + 1)
    return value, abs(value - centre + half), abs(centre + half - value)


def against_time(
    y_label: str, figures: Mapping[Look, tuple[float, Rate | Estimate]], title: str = ""
) -> Panel:
    """For each look, its CPU time and its figure."""
    series = [points(look, [ms], [figure]) for look, (ms, figure) in figures.items()]
    return Panel("CPU ms an event", y_label, series, title, log="x")


def of_events(count: int) -> str:
    return f"{count:,} event{'s' * (count != 1)}"


def of_set(name: str, events: int) -> str:
    return f"Set '{name}', {of_events(events)}"


def span(cell: Bin[Any]) -> str:
    return f"{cell.low:g}+" if cell.high is None else f"{cell.low:g}-{cell.high:g}"


def number(value: float | None, spec: str) -> str:
    return "-" if value is None else format(value, spec)


def plus_minus(value: float | None, error: float | None, spec: str) -> str:
    """An error of 0 says only that the sample is too small to have a spread, so it is left out."""
    return number(value, spec) + (f" ± {error:{spec}}" if error else "")


def estimate(figure: Rate | Mean | Score, spec: str = ".4f") -> str:
    """The binomial error vanishes at 0 and 1, where a rate gets its one-sided Wilson interval."""
    if isinstance(figure, Rate) and figure.total and figure.count in (0, figure.total):
        value, below, above = _with_bars(figure)
        reach = f"-{below:{spec}}" if figure.count else f"+{above:{spec}}"
        return f"{value:{spec}} ({reach})"
    return plus_minus(figure.value, figure.error, spec)


def size(error: Resolution, spec: str) -> str:
    return "infinite" if error.total and error.value is None else number(error.value, spec)
