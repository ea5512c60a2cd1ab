"""A plot of time and score against pile-up."""

from collections.abc import Mapping, Sequence

import numpy as np
from matplotlib.figure import Figure

from hitweave.reporting.charts import draw_chart
from hitweave.reporting.report import Chart, Panel, Series
from hitweave.reporting.series import looks


def draw_scaling(
    pileup: Sequence[float], curves: Mapping[str, Sequence[tuple[float, float]]]
) -> Figure:
    """Each curve has the CPU seconds an event and the TrackML score at each pile-up."""
    seconds, scores = (
        [
            Series(look, np.array(pileup), np.array(curves[label])[:, k], kind="line")
            for label, look in looks(curves).items()
        ]
        for k in range(2)
    )
    timing = Panel("Pile-up", "CPU seconds an event, one thread", seconds, log="y")
    return draw_chart(Chart([timing, Panel("Pile-up", "TrackML score", scores)]))
