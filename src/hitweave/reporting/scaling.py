"""A plot of time and score against pile-up."""

from collections.abc import Mapping, Sequence

from matplotlib.figure import Figure

from hitweave.reporting.plots import STYLES


def draw_scaling(
    pileup: Sequence[float], curves: Mapping[str, Sequence[tuple[float, float]]]
) -> Figure:
    """Each curve has the CPU seconds an event and the TrackML score at each pile-up."""
    figure = Figure(figsize=(10, 4.2), layout="constrained")
    panels = figure.subplots(1, 2)
    for (label, points), (marker, colour) in zip(curves.items(), STYLES, strict=False):
        for panel, values in zip(panels, zip(*points, strict=True), strict=True):
            panel.plot(pileup, values, marker=marker, color=colour, label=label)
    panels[0].set(ylabel="CPU seconds an event, one thread", yscale="log")
    panels[1].set(ylabel="TrackML score")
    for panel in panels:
        panel.set_xlabel("Pile-up")
        panel.grid(alpha=0.25, which="both")
    panels[0].legend()
    return figure
