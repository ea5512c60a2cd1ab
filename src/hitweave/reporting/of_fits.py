"""The part of a report that shows whether a fit's errors are right."""

from collections.abc import Iterator

from hitweave.evaluation.evaluate import Figures
from hitweave.evaluation.point_fits import FitFigures
from hitweave.evaluation.tallies import PULL_WINDOW
from hitweave.reporting.report import Block, Chart, Look, Panel, Table
from hitweave.reporting.series import number, plus_minus, points, size

_PARAMETERS = {
    "u": ("u", " (mm)"),
    "z": ("z", " (mm)"),
    "phi": ("phi", " (rad)"),
    "tan_lambda": ("tan lambda", ""),
    "q_over_pt": ("q/pT", " (1/GeV)"),
}


def pull_blocks(figures: Figures | FitFigures, truth: str = "") -> Iterator[Block]:
    pulls, compared = figures.pulls, figures.compared
    if compared.count:
        rows = [
            (
                "".join(_PARAMETERS[name]),
                size(figures.resolutions[name], ".3g"),
                plus_minus(pull.mean, pull.mean_error, ".2f"),
                plus_minus(pull.width, pull.width_error, ".2f"),
                number(pull.outside.value, ".1%"),
            )
            for name, pull in pulls.items()
        ]
        yield Table(("At the first hit", "Error, 68%", "Pull mean", "Pull width", "Outside"), rows)
    if compared.total:
        yield (
            f"Pulls use {compared.count} of {compared.total} matched, fitted tracks, within"
            f" |pull| < {PULL_WINDOW:g}.{truth}"
        )
    if compared.count:
        ticks, panels = [_PARAMETERS[name][0] for name in pulls], []
        for name, ideal in (("mean", 0), ("width", 1)):
            values = [(getattr(p, name), getattr(p, f"{name}_error")) for p in pulls.values()]
            series = [points(Look("", 0), range(len(ticks)), values)]
            panels.append(Panel("", f"Pull {name}", series, ticks=ticks, y_mark=ideal))
        yield Chart(panels, "A fit with the right errors has means of 0 and widths of 1.")
