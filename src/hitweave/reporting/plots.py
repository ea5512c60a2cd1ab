"""Plots of an evaluation."""

from pathlib import Path

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from scipy.stats import binomtest

from hitweave.evaluation.axes import AXES
from hitweave.evaluation.evaluate import Bin, Evaluation
from hitweave.reporting.saving import save_figure

_ONE_SIGMA = 0.6827
_SERIES = (("efficiency", "Matched", "o", "#0072b2"), ("whole", "Whole", "s", "#e69f00"))


def save_efficiency(evaluation: Evaluation, path: str | Path) -> None:
    """Save `draw_efficiency`, in the format that the path's suffix names."""
    save_figure(draw_efficiency(evaluation), path)


def draw_efficiency(evaluation: Evaluation) -> Figure:
    """Efficiency against displacement, pT and polar angle, with 68% Wilson intervals."""
    figure = Figure(figsize=(13, 4.2), layout="constrained")
    panels = figure.subplots(1, len(AXES), sharey=True)
    for panel, axis in zip(panels, AXES, strict=True):
        _draw_bins(panel, evaluation.binned[axis.name])
        panel.set(xlabel=axis.label, ylim=(-0.02, 1.03))
        panel.grid(alpha=0.25)
    panels[0].set_ylabel("Share of primaries with a hit")
    panels[0].legend(loc="lower left")
    primaries = evaluation.overall.efficiency.total
    title = f"{evaluation.detector}: {primaries} primaries in {evaluation.events} events"
    figure.suptitle(title, parse_math=False)
    return figure


def _draw_bins(panel: Axes, bins: list[Bin]) -> None:
    filled = [cell for cell in bins if cell.figures.efficiency.total]
    # An open last bin is drawn as wide as the one before it.
    end = 2 * bins[-1].low - bins[-2].low
    low = np.array([cell.low for cell in filled])
    high = np.array([end if cell.high is None else cell.high for cell in filled])
    for name, label, marker, colour in _SERIES:
        rates = [getattr(cell.figures, name) for cell in filled]
        value = np.array([rate.value for rate in rates])
        # Unlike the plain binomial error, this interval does not vanish at 0 or 1.
        limits = [binomtest(r.count, r.total).proportion_ci(_ONE_SIGMA, "wilson") for r in rates]
        bars = np.abs(np.reshape(limits, (-1, 2)).T - value)
        centre, reach = (low + high) / 2, (high - low) / 2
        panel.errorbar(centre, value, bars, reach, marker, color=colour, label=label, ms=4, lw=1)
