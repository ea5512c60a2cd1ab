"""The numbers behind a plot, as CSV."""

import csv
import io
from collections.abc import Iterator
from typing import Any

import numpy as np

from hitweave.reporting.report import Image, Panel, Series

_FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r")


def csv_of(panel: Panel) -> str:
    """A row for each point or bin. A cell is empty where the plot has no such number."""
    names = (panel.x_label or "x", panel.y_label)
    header = ["series", names[0], "bin_low", "bin_high", names[1], "error_below", "error_above"]
    rows = [row for series in panel.series for row in _rows(series, panel)]
    if panel.image is not None:
        header, rows = [*names, panel.image.label], [*_cells(panel.image)]
    text = io.StringIO()
    csv.writer(text, lineterminator="\n").writerows(map(_cell, row) for row in [header, *rows])
    return text.getvalue()


def _rows(series: Series, panel: Panel) -> Iterator[tuple[Any, ...]]:
    if series.look is None or series.kind == "cross":
        return  # these only mark points of other series
    x, bins, absent = series.x, series.bins, np.full((2, len(series.y)), np.nan)
    if series.kind == "histogram":
        x, bins = (x[:-1] + x[1:]) / 2, np.array([x[:-1], x[1:]])
    errors = absent if series.errors is None else np.broadcast_to(series.errors, absent.shape)
    places = [panel.ticks[int(at)] for at in x] if panel.ticks else x
    for row in zip(places, *(absent if bins is None else bins), series.y, *errors, strict=True):
        yield series.name or series.look.label, *row


def _cells(image: Image) -> Iterator[tuple[Any, ...]]:
    """Each by its centre."""
    (left, right, bottom, top), (n_x, n_y) = image.extent, image.values.shape
    for (i, j), value in np.ndenumerate(image.values):
        yield (
            left + (right - left) * (i + 0.5) / n_x,
            bottom + (top - bottom) * (j + 0.5) / n_y,
            value,
        )


def _cell(value: Any) -> str:
    if isinstance(value, str):  # a spreadsheet must not run a user's name as a formula
        return "'" * value.startswith(_FORMULA_STARTS) + value
    return "" if np.isnan(value) else f"{value:.10g}"
