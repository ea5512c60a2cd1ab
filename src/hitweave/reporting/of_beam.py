"""The report of a test beam."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from hitweave.evaluation.beam import EDGE_SIGMAS, MOST_CHI2, BeamFigures, Map, PlaneFigures
from hitweave.evaluation.widths import WINDOW, Width
from hitweave.reporting.report import (
    Block,
    Chart,
    Heading,
    Image,
    Look,
    Panel,
    Report,
    Series,
    Table,
)
from hitweave.reporting.series import counted, estimate, looks, number, of_events

_UM_PER_MM = 1000.0
_FEWEST = 5  # tracks in a cell of a map that set its colour scale


def report(figures: BeamFigures) -> Report:
    headlines = {"Tracks": f"{figures.tracks:,}"} | {
        f"Efficiency of plane {_name(plane)}": estimate(plane.efficiency.overall)
        for plane in figures.planes
        if plane.efficiency
    }
    title = f"{of_events(figures.events)} in {figures.detector}"
    return Report(title, list(_blocks(figures.planes)), headlines)


def _name(plane: PlaneFigures) -> str:
    return f"{plane.plane} {plane.name}".strip()


def _blocks(planes: list[PlaneFigures]) -> Iterator[Block]:
    rows = [
        (
            _name(plane) + ", under test" * plane.under_test,
            f"{plane.on_tracks.total:,}",
            number(plane.on_tracks.value, ".1%"),
            str(len(plane.hot_pixels)),
        )
        for plane in planes
    ]
    yield Table(("Plane", "Hits", "On tracks", "Hot pixels"), rows)
    masked = [(_name(p), str(column), str(row)) for p in planes for column, row in p.hot_pixels]
    if masked:
        yield Table(("Plane", "Column", "Row"), masked, "Hot pixels", detail=True)
    yield from _residuals(planes)
    for plane in planes:
        yield from _efficiency(plane)
    if not any(plane.under_test for plane in planes):
        yield "For a plane's efficiency, reconstruct with `under_test = true` in its description."
    yield from _correlations(planes)


def _in_um(width: Width, name: str) -> str:
    return f"{_UM_PER_MM * getattr(width, name):.2f}"


def _residuals(planes: list[PlaneFigures]) -> Iterator[Block]:
    yield Heading("Unbiased residuals")
    rows = [
        (
            f"{_name(plane)}, {axis}",
            *(_in_um(width, name) for name in ("median", "width", "rms")),
            f"{plane.pulls[axis].width:.2f}",
        )
        for plane in planes
        for axis, width in plane.residuals.items()
    ]
    yield Table(("Plane", "Median, um", "Width, um", "RMS, um", "Pull width"), rows)
    yield (
        "A residual is the hit less the track that is fitted without it. A width is half the range"
        f" of the central 68%, and the RMS is taken within {WINDOW:g} widths."
    )
    look = looks("uv")
    panels = [
        Panel(
            "Residual (um)",
            "Hits",
            [_histogram(look[axis], width) for axis, width in plane.residuals.items()],
            f"Plane {_name(plane)}",
            y_limits=(0, None),
        )
        for plane in planes
        if plane.residuals
    ]
    yield Chart(panels, "The first and last bins also hold what lies beyond them.", main=True)


def _histogram(look: Look, width: Width) -> Series:
    series = counted(look, width.histogram)
    return replace(series, x=_UM_PER_MM * series.x)


def _efficiency(plane: PlaneFigures) -> Iterator[Block]:
    if (efficiency := plane.efficiency) is None:
        return
    yield Heading(f"Plane {_name(plane)}, under test")
    errors = [f"{_in_um(e, 'median')} um along {k}" for k, e in plane.intercept_errors.items()]
    yield (
        f"Its efficiency is {estimate(efficiency.overall)}, from {efficiency.overall.total:,}"
        f" tracks. The median error of an intercept is {' and '.join(errors) or 'unknown'}."
    )
    maps = {"the sensor": efficiency.on_sensor, "a pixel": efficiency.in_pixel}
    panels = [
        Panel("u (mm)", "v (mm)", [], f"Plane {_name(plane)}, in {where}", image=_fractions(cells))
        for where, cells in maps.items()
        if cells
    ]
    caption = (
        f"Out of the whole tracks with a chi2/ndf up to {MOST_CHI2:g} whose intercept is"
        f" {EDGE_SIGMAS:g} standard deviations from the edge and from masked pixels. A white cell"
        " has no track."
    )
    yield Chart(panels, caption, main=True)


def _fractions(cells: Map) -> Image:
    total = np.array(cells.out_of)
    values = np.array(cells.counts) / np.where(total, total, np.nan)
    lowest = float(np.min(values[total >= _FEWEST], initial=0.99))
    return Image(values, _extent(cells), "Efficiency", (lowest, 1.0))


def _extent(cells: Map) -> tuple[float, float, float, float]:
    left, right, bottom, top = cells.extent
    return left, right, bottom, top


def _correlations(planes: list[PlaneFigures]) -> Iterator[Block]:
    panels = [
        Panel(
            f"{axis} on plane {plane.correlated_with} (mm)",
            f"{axis} on plane {plane.plane} (mm)",
            [],
            image=Image(np.array(cells.counts), _extent(cells), "Pairs of hits"),
        )
        for plane in planes
        for axis, cells in plane.correlations.items()
    ]
    caption = (
        "All pairs of hits in an event, on neighbouring planes and before alignment. Tracks make a"
        " rising line. A mirrored plane makes a falling one, and one that is out of step none."
    )
    if panels:
        yield Chart(panels, caption, columns=4)
