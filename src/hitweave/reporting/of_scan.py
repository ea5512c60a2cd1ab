"""The report of a scan: resolutions and efficiency against momentum and angle, and the material."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace

import numpy as np

from hitweave.evaluation.scan import Scan, ScanPoint
from hitweave.evaluation.tallies import Rate
from hitweave.reporting.report import Block, Chart, Heading, Panel, Report, Series, Table
from hitweave.reporting.series import FRACTION_LIMITS, Estimate, looks, number, percent, points

_AXES = {"pt": "pT (GeV)", "p": "p (GeV)", "theta": "Polar angle (degrees)"}
_VALUES = {"pt": "pT {:g} GeV", "p": "p {:g} GeV", "theta": "{:g}°"}
# The name of each resolution, and its unit as a factor on a percentage of ours.
_ERRORS = {
    "pt": ("pT resolution (%)", 1),
    "p": ("p resolution (%)", 1),
    "d0": ("d0 resolution (µm)", 10),
    "z0": ("z0 resolution (µm)", 10),
}
_MOST_CURVES, _MOST_CHARTS = 7, 3
_METHOD = (
    "A resolution is the size that 68% of the errors stay below, in fits to the true hits. Fitted"
    " is the share of all particles that have such a fit, and found is the share that the finder's"
    " tracks match. Bars are 68% intervals."
)


def report(scan: Scan) -> Report:
    detectors = list(dict.fromkeys(point.detector for point in scan.points))
    blocks: list[Block] = [f"{scan.particles:,} particles at each point. {_METHOD}"]
    for place, species in enumerate(dict.fromkeys(point.species for point in scan.points)):
        own = [point for point in scan.points if point.species == species]
        charts = [*_charts(own, scan.variable, "theta", scan.variable)]
        if len({point.theta for point in own}) > 1:
            charts += _charts(own, "theta", scan.variable, scan.variable)
        blocks += [Heading(f"{species.capitalize()}s"), replace(charts[0], main=not place)]
        blocks += [*charts[1:], *(_table(own, name, scan) for name in detectors)]
    blocks += [Heading("Material"), _material(scan, detectors), _material_table(scan, detectors)]
    return Report(f"A scan of {', '.join(detectors)}", blocks)


def _charts(own: Sequence[ScanPoint], along: str, fixed: str, variable: str) -> Iterator[Chart]:
    """One detector has a curve for each fixed value. Several have a chart for each of a few."""
    values, name = sorted({getattr(point, fixed) for point in own}, reverse=True), _VALUES[fixed]
    if len({point.detector for point in own}) == 1:
        shown = [p for v in _spread(values, _MOST_CURVES) for p in own if getattr(p, fixed) == v]
        yield _chart(shown, along, variable, lambda point: name.format(getattr(point, fixed)), "")
        return
    for value in _spread(values, _MOST_CHARTS):
        shown = [point for point in own if getattr(point, fixed) == value]
        yield _chart(shown, along, variable, lambda point: point.detector, name.format(value))


def _spread(values: Sequence[float], most: int) -> list[float]:
    places = np.unique(np.linspace(0, len(values) - 1, most).round().astype(int))
    return [values[place] for place in places]


def _chart(
    shown: Sequence[ScanPoint],
    along: str,
    variable: str,
    label_of: Callable[[ScanPoint], str],
    title: str,
) -> Chart:
    def curves(figure: Callable[[ScanPoint], Rate | Estimate]) -> list[Series]:
        series = []
        for label, look in looks(map(label_of, shown)).items():
            own = [point for point in shown if label_of(point) == label]
            at = [getattr(point, along) for point in own]
            series.append(replace(points(look, at, [*map(figure, own)]), kind="line"))
        return series

    def resolution(name: str) -> Panel:
        label, factor = _ERRORS[name]
        series = curves(lambda p: tuple(v and factor * v for v in percent(p.resolution[name])))
        return Panel(_AXES[along], label, series, title, f"{log}y")

    log, found = "x" * (along != "theta"), shown[0].efficiency is not None
    shares = curves(lambda point: point.efficiency or point.fitted)
    share = Panel(_AXES[along], "Found" if found else "Fitted", shares, title, log, FRACTION_LIMITS)
    panels = [*map(resolution, (variable, "d0", "z0")), share]
    return Chart([panel for panel in panels if any(len(s.x) for s in panel.series)], columns=2)


def _table(own: Sequence[ScanPoint], detector: str, scan: Scan) -> Table:
    names = (scan.variable, "d0", "z0")

    def cells(point: ScanPoint) -> Iterator[str]:
        yield from (f"{point.theta:g}°", f"{getattr(point, scan.variable):g}", f"{point.hits:.1f}")
        for name in names:
            value = point.resolution[name].value
            yield "-" if value is None else f"{float(f'{100 * _ERRORS[name][1] * value:.3g}'):g}"
        for rate in (point.fitted, point.efficiency):
            yield number(None if rate is None else rate.value, ".3f")

    header = [_ERRORS[name][0].replace(" resolution", "") for name in names]
    header = ["Angle", _AXES[scan.variable], "Hits", *header, "Fitted", "Found"]
    rows = [[*cells(point)] for point in own if point.detector == detector]
    return Table(header, rows, f"Resolutions and efficiency in {detector}")


def _material(scan: Scan, detectors: Sequence[str]) -> Chart:
    series = []
    for name, look in looks(detectors).items():
        own = [(m.theta, 100 * m.radiation_lengths) for m in scan.material if m.detector == name]
        theta, thickness = np.array(own).T
        series.append(Series(look, theta, thickness, kind="curve" if len(own) > 1 else "points"))
    panel = Panel(_AXES["theta"], "Radiation lengths (%)", series, y_limits=(0, None))
    caption = "All that is described, along straight lines from the source, averaged over azimuth."
    return Chart([panel], caption)


def _material_table(scan: Scan, detectors: Sequence[str]) -> Table:
    thickness = {(m.detector, m.theta): 100 * m.radiation_lengths for m in scan.material}
    angles = sorted({point.theta for point in scan.points})
    rows = [[f"{a:g}°", *(f"{thickness[name, a]:.3g}" for name in detectors)] for a in angles]
    return Table(["Angle", *detectors], rows, "Radiation lengths (%)")
