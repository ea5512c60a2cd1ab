"""A picture of finders side by side: efficiency bin by bin, and along each scan."""

from collections.abc import Sequence
from itertools import product

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from hitweave.detectors.detector import Detector
from hitweave.evaluation.axes import AXES
from hitweave.evaluation.comparison import SCANS, WireComparison, WireRow
from hitweave.reporting.plots import STYLES, Style, draw_bins, draw_rates

_DISPLACEMENT, _PT = AXES[:2]


def draw_comparison(comparison: WireComparison, detector: Detector) -> Figure:
    """A row of panels for each set, or one row for all if there is no scan."""
    sets = comparison.sets
    scans = [scan for scan in SCANS if comparison.rows_of(sets[0], scan)]
    along = list(product(scans, ("efficiency", "purity")))
    high, wide = (len(sets), 1 + len(along)) if along else (1, len(sets))
    figure = Figure(figsize=(max(4.3 * wide, 7), 3.6 * high + 1), layout="constrained")
    grid = np.reshape(figure.subplots(high, wide, squeeze=False), (len(sets), -1))
    styles = _styles(comparison.rows)
    for name, (first, *others) in zip(sets, grid, strict=True):
        _draw_binned(first, comparison.rows_of(name), styles, detector)
        for panel, (scan, rate) in zip(others, along, strict=True):
            _draw_scan(panel, comparison.rows_of(name, scan), styles, scan, rate)
        for panel in (first, *others):
            panel.set_title(name, parse_math=False, fontsize="medium")
            panel.grid(alpha=0.25)
    # The handles are given, since Matplotlib would pass over a label that starts with "_".
    legend = figure.legend(
        grid[0, 0].containers, styles, loc="outside upper center", ncols=min(len(styles), 4)
    )
    for text in legend.get_texts():
        text.set_parse_math(False)
    return figure


def _styles(rows: Sequence[WireRow]) -> dict[str, Style]:
    """A finder keeps its colour when it is refined, and its marker is then hollow."""
    finders = list(dict.fromkeys(row.finder for row in rows))
    styles = {}
    for row in rows:
        marker, colour = STYLES[finders.index(row.finder) % len(STYLES)]
        styles[row.label] = {"marker": marker, "color": colour}
        styles[row.label] |= {"mfc": "white", "ls": "--"} if row.refined else {"ls": "-"}
    return styles


def _draw_binned(
    panel: Axes, rows: Sequence[WireRow], styles: dict[str, Style], detector: Detector
) -> None:
    """Against displacement, or against pT if most particles start at the origin."""
    figures = rows[0].figures
    at_origin = figures.binned_efficiency[_DISPLACEMENT.name][0].figures.total
    axis = _PT if 2 * at_origin > figures.efficiency.total else _DISPLACEMENT
    for row in rows:
        draw_bins(panel, row.figures.binned_efficiency[axis.name], styles[row.label])
    if axis is _PT:  # finders differ at low pT
        panel.set_xscale("symlog", linthresh=0.1, linscale=0.5)
        panel.set_xticks([0, 0.1, 0.3, 1, 3], ["0", "0.1", "0.3", "1", "3"])
    elif len(detector.sensors):
        panel.axvline(np.hypot(*detector.sensors["centre"].T[:2]).max(), color="grey", lw=1)
    panel.set(xlabel=axis.label, ylabel="Track efficiency", ylim=(-0.02, 1.03))


def _draw_scan(
    panel: Axes, rows: Sequence[WireRow], styles: dict[str, Style], scan: str, rate: str
) -> None:
    for label, style in styles.items():
        own = [row for row in rows if row.label == label]
        at = np.array([getattr(row.conditions, scan) for row in own])
        draw_rates(panel, at, [getattr(row.figures, rate) for row in own], style)
    panel.set(xlabel=SCANS[scan], ylabel=f"Track {rate}")
