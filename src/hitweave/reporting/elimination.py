"""A picture of a design search: who was dropped where, and the front of score against time."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from matplotlib.figure import Figure


class Climber(NamedTuple):
    name: str
    family: str  # those of one family share a colour
    scores: Sequence[float | None]  # on each level that it reached
    final: tuple[float, float] | None  # ms an event, and the score
    on_front: bool


def draw_search(levels: Sequence[str], climbers: Sequence[Climber]) -> Figure:
    figure = Figure(figsize=(11, 4.5), layout="constrained")
    chart, front = figure.subplots(1, 2, width_ratios=(3, 2))
    families = sorted({one.family for one in climbers})
    lines = {}
    for one in climbers:
        colour, scores = f"C{families.index(one.family)}", np.array(one.scores, float)
        (lines[one.family],) = chart.plot(scores, ".-", color=colour, alpha=0.8)
        if one.final is None:
            chart.plot(len(scores) - 1, scores[-1], "x", color=colour, markersize=9)
        else:
            front.plot(*one.final, "o", color=colour, fillstyle="full" if one.on_front else "none")
            front.annotate(one.name, one.final, (5, -12), textcoords="offset points")
    best = sorted(one.final for one in climbers if one.final and one.on_front)
    front.step(*zip(*best, strict=True), where="post", color="grey", zorder=1)
    chart.set_xticks(range(len(levels)), levels)
    chart.set(title="Elimination: a cross ends a dropped design", ylabel="TrackML score")
    chart.legend(lines.values(), lines.keys())
    front.set(title=f"{levels[-1]}, new events", xlabel="CPU ms an event", xscale="log")
    front.margins(0.3)
    for panel in (chart, front):
        panel.grid(alpha=0.25, which="both")
    return figure
