"""Draw a chart. Matplotlib is slow to import, so import this only to draw."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.text import Text
from matplotlib.ticker import LogLocator, NullFormatter

from hitweave.reporting.report import Chart, Image, Look, Panel, Series
from hitweave.reporting.series import looks

# Okabe and Ito's colours, which the colour-blind can tell apart.
_COLOURS = ("#0072b2", "#e69f00", "#009e73", "#cc79a7", "#d55e00", "#56b4e9", "#000000")
_MARKERS = "os^DvPX<"
_WIDTH, _HEIGHT = 3.9, 3.1  # inches a panel
_LONGEST = 40  # characters of a name


def draw_chart(chart: Chart, title: str = "", least_width: float = 6.0) -> Figure:
    n_panels = max(len(chart.panels), 1)
    rows = math.ceil(n_panels / chart.columns)
    columns = math.ceil(n_panels / rows)
    looks = list(dict.fromkeys(s.look for p in chart.panels for s in p.series if s.look))
    labels = [_short(look.label) for look in looks]
    width = max(_WIDTH * columns, least_width)
    across = max(1, int(width / (0.5 + 0.08 * max(map(len, labels), default=0))))
    lines = math.ceil(len(looks) / across) if any(labels) else 0
    figure = Figure((width, _HEIGHT * rows + 0.25 * lines + 0.3 * len(title.splitlines())))
    figure.set_layout_engine("constrained", wspace=0.05, hspace=0.05, h_pad=0.08)
    for number, panel in enumerate(chart.panels, 1):
        _draw_panel(figure.add_subplot(rows, columns, number), panel)
    if lines:
        # The handles are given, since Matplotlib would pass over a label that starts with "_".
        handles = [Line2D([], [], ls="", **_style(look)) for look in looks]
        tight: dict[str, Any] = {"columnspacing": 1.0, "handletextpad": 0.2, "frameon": False}
        figure.legend(handles, labels, loc="outside lower center", ncols=across, **tight)
    if title:
        figure.suptitle(title, wrap=True)
    for text in figure.findobj(Text):
        text.set_parse_math(False)
    return figure


def _draw_panel(axes: Axes, panel: Panel) -> None:
    for number, series in enumerate(panel.series):
        _draw_series(axes, _aside(series, (2 * number + 1) / len(panel.series) - 1))
    for mark, draw in ((panel.x_mark, axes.axvline), (panel.y_mark, axes.axhline)):
        if mark is not None:
            draw(mark, color="grey", lw=0.8, zorder=1)
    for name in panel.log:
        values = [value for series in panel.series for value in getattr(series, name) if value > 0]
        if values and max(values) > 4 * min(values):  # a shorter span would have hardly a tick
            axes.set(**{f"{name}scale": "log"})
            _plain_ticks(getattr(axes, f"{name}axis"))
    if panel.ticks:
        _named_ticks(axes, [_short(name) for name in panel.ticks])
    if any(series.name for series in panel.series):
        axes.margins(0.3, 0.15)
    axes.set(xlabel=panel.x_label, ylabel=panel.y_label, ylim=panel.y_limits)
    axes.set_title(_short(panel.title), fontsize="medium")
    axes.tick_params(which="both", direction="in", top=True, right=True)
    if panel.image is None:
        axes.grid(alpha=0.2)
    else:
        _draw_image(axes, panel.image)


def _draw_image(axes: Axes, image: Image) -> None:
    shown = axes.imshow(
        image.values.T, origin="lower", extent=image.extent, aspect="auto", interpolation="none"
    )
    shown.set_clim(*image.limits)
    axes.set(xlim=image.extent[:2], ylim=image.extent[2:])
    axes.figure.colorbar(shown, ax=axes, label=image.label)


def _aside(series: Series, place: float) -> Series:
    """Move points along their bins, by a `place` from -1 to 1, so that none hides another."""
    if series.reach is None:
        return series
    shift = 0.6 * place * series.reach[int(place > 0)]
    return replace(series, x=series.x + shift, reach=series.reach + np.array([shift, -shift]))


def _draw_series(axes: Axes, series: Series) -> None:
    x, y = series.x, series.y
    if series.look is None:
        axes.step(x, y, where="post", color="grey", lw=0.8, zorder=1)
        return
    style, line = _style(series.look), "--" if series.look.hollow else "-"
    if series.kind == "histogram":
        axes.stairs(y, x, color=style["color"], ls=line)
        axes.errorbar((x[1:] + x[:-1]) / 2, y, series.errors, ls="", lw=0.7, color=style["color"])
    elif series.kind == "curve":
        axes.plot(x, y, ls=line, lw=1.2, color=style["color"])
    elif series.kind == "cross":
        axes.plot(x, y, "x", color=style["color"], ms=10)
    else:
        line = line if series.kind == "line" else ""
        axes.errorbar(x, y, series.errors, series.reach, ls=line, lw=1, **style)
    if series.name and len(x):
        place: dict[str, Any] = {"xytext": (6, -10), "textcoords": "offset points"}
        axes.annotate(_short(series.name), (x[-1], y[-1]), fontsize="small", **place)


def _style(look: Look) -> dict[str, Any]:
    colour, marker = _COLOURS[look.colour % len(_COLOURS)], _MARKERS[look.colour % len(_MARKERS)]
    return {"color": colour, "marker": marker, "ms": 4.5, "mfc": "white" if look.hollow else colour}


def _plain_ticks(axis: Axis) -> None:
    """As 0.1, since powers of ten would need Matplotlib's markup."""
    low, high = axis.get_view_interval()
    steps = (1,) if high > 1e4 * low else (1, 3) if high > 20 * low else (1, 2, 3, 5, 7)
    axis.set_major_locator(LogLocator(subs=steps))
    axis.set_major_formatter("{x:g}")
    axis.set_minor_formatter(NullFormatter())


def _named_ticks(axes: Axes, names: Sequence[str]) -> None:
    crowded = max(map(len, names)) * len(names) > 50
    slant: dict[str, Any] = {"rotation": 25, "ha": "right"} if crowded else {}
    axes.set_xticks(np.arange(len(names)), names, **slant)
    axes.set_xlim(-0.5, len(names) - 0.5)


def _short(name: str) -> str:
    """A path keeps its end."""
    return name if len(name) <= _LONGEST else "…" + name[1 - _LONGEST :]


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
