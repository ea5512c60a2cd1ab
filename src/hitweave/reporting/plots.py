"""Plots of an evaluation."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from scipy.stats import binomtest

from hitweave.evaluation.axes import AXES, POINT_AXES, Axis, Bin
from hitweave.evaluation.evaluate import Evaluation
from hitweave.evaluation.majority import MIN_HITS
from hitweave.evaluation.points import EFFICIENCY_NAMES, PointEvaluation
from hitweave.evaluation.tallies import Rate
from hitweave.events.collection import Array
from hitweave.reporting.saving import save_figure

Style = dict[str, Any]  # Matplotlib's keywords for a line

STYLES = (
    ("o", "#0072b2"),
    ("s", "#e69f00"),
    ("^", "#009e73"),
    ("D", "#cc79a7"),
    ("v", "#d55e00"),
    ("P", "#56b4e9"),
    ("X", "#000000"),
)
_ONE_SIGMA = 0.6827
_SERIES = {"efficiency": "Matched", "whole": "Whole"}


def save_efficiency(evaluation: Evaluation | PointEvaluation, path: str | Path) -> None:
    """Save `draw_efficiency`, in the format that the path's suffix names."""
    save_figure(draw_efficiency(evaluation), path)


def draw_efficiency(evaluation: Evaluation | PointEvaluation) -> Figure:
    """Efficiency along each axis that the truth gives, with 68% Wilson intervals."""
    axes: Sequence[Axis]
    if isinstance(evaluation, PointEvaluation):
        axes = evaluation.known_axes or POINT_AXES[:1]
        series, total = EFFICIENCY_NAMES, evaluation.overall.double_majority.total
        counted = f"particles with {MIN_HITS} or more hits"
    else:
        axes, series, total = AXES, _SERIES, evaluation.overall.efficiency.total
        counted = "primaries with a hit"
    figure = Figure(figsize=(max(4.3 * len(axes), 7), 4.2), layout="constrained")
    panels = figure.subplots(1, len(axes), sharey=True, squeeze=False)[0]
    for panel, axis in zip(panels, axes, strict=True):
        for (name, label), (marker, colour) in zip(series.items(), STYLES, strict=False):
            cells: Sequence[Bin[Any]] = evaluation.binned[axis.name]
            bins = [replace(cell, figures=getattr(cell.figures, name)) for cell in cells]
            draw_bins(panel, bins, {"marker": marker, "color": colour, "label": label, "ls": ""})
        panel.set(xlabel=axis.label, ylim=(-0.02, 1.03))
        panel.grid(alpha=0.25)
    panels[0].set_ylabel(f"Share of {counted}")
    panels[0].legend(loc="best")
    title = f"{evaluation.detector}: {total} {counted} in {evaluation.events} events"
    figure.suptitle(title, parse_math=False)
    return figure


def draw_bins(panel: Axes, bins: Sequence[Bin[Rate]], style: Style) -> None:
    # An open last bin is drawn as wide as the one before it.
    end = 2 * bins[-1].low - bins[-2].low
    low = np.array([cell.low for cell in bins])
    high = np.array([end if cell.high is None else cell.high for cell in bins])
    draw_rates(panel, (low + high) / 2, [cell.figures for cell in bins], style, (high - low) / 2)


def draw_rates(
    panel: Axes, at: Array, rates: Sequence[Rate], style: Style, reach: Array | None = None
) -> None:
    """Those with samples, with 68% Wilson intervals, which do not vanish at 0 or 1."""
    filled = [k for k, rate in enumerate(rates) if rate.total]
    rates = [rates[k] for k in filled]
    value = np.array([rate.value for rate in rates])
    limits = [binomtest(r.count, r.total).proportion_ci(_ONE_SIGMA, "wilson") for r in rates]
    bars = np.abs(np.reshape(limits, (-1, 2)).T - value)
    across = None if reach is None else reach[filled]
    panel.errorbar(at[filled], value, bars, across, ms=4, lw=1, **style)
