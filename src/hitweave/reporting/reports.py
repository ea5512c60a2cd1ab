"""The report of each kind of result, and the files that it can be saved as."""

import json
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any, TypeAlias

from hitweave.evaluation.beam import BeamFigures
from hitweave.evaluation.comparison import FlowComparison, PointComparison, WireComparison
from hitweave.evaluation.evaluate import Evaluation
from hitweave.evaluation.flow import FlowEvaluation
from hitweave.evaluation.points import PointEvaluation
from hitweave.evaluation.reportable import Origin, Reportable, notebook_view
from hitweave.evaluation.scan import Scan
from hitweave.evaluation.search import Search
from hitweave.formats.atomic import atomic_output
from hitweave.formats.authorship import PICTURE_METADATA
from hitweave.reporting import of_beam, of_finders, of_flow, of_points, of_scan, of_search, of_wires
from hitweave.reporting.of_vertices import vertex_blocks
from hitweave.reporting.report import Chart, Report
from hitweave.reporting.report_page import article, page
from hitweave.reporting.saving import PAGE, PICTURES, with_suffix_among

Outputs: TypeAlias = str | Path | Sequence[str | Path] | None

_NAMED = 3  # inputs in a subtitle
_REPORTS: dict[type, Callable[[Any], Report]] = {
    Evaluation: of_wires.report,
    PointEvaluation: of_points.report,
    FlowEvaluation: of_flow.evaluation_report,
    WireComparison: of_finders.wire_report,
    PointComparison: of_finders.point_report,
    FlowComparison: of_flow.comparison_report,
    BeamFigures: of_beam.report,
    Scan: of_scan.report,
    Search: of_search.report,
}


def report_of(result: Reportable) -> Report:
    report = _REPORTS[type(result)](result)
    if origin := getattr(result, "origin", None):
        report = replace(report, subtitle=_in_words(origin))
    if vertexing := getattr(result, "vertexing", None):
        return replace(report, blocks=[*report.blocks, *vertex_blocks(vertexing)])
    return report


def _in_words(origin: Origin) -> str:
    def few(names: Sequence[str]) -> str:
        more = len(names) - _NAMED
        return ", ".join(names[:_NAMED]) + f" and {more:,} more" * (more > 0)

    return f"Input: {few(origin.inputs)}. Finder: {few(origin.finders)}."


notebook_view.register(Reportable, lambda result: article(report_of(result)))


def picture_of(report: Report) -> Chart:
    """The main charts as one."""
    charts = [block for block in report.blocks if isinstance(block, Chart) and block.main]
    panels = [panel for chart in charts for panel in chart.panels]
    return Chart(panels)


@contextmanager
def report_files(
    out: Outputs, plot: str | Path | None = None, inputs: Iterable[Path] = ()
) -> Iterator[Callable[[Reportable], None]]:
    """A function that saves a result as each suffix says. A bad path is refused before the work."""
    paths, inputs = report_paths(out, plot), list(inputs)
    with ExitStack() as stack:
        partials = [stack.enter_context(atomic_output(path, inputs)) for path in paths]

        def save(result: Reportable) -> None:
            for partial in partials:
                _write(result, partial)

        yield save


def report_paths(out: Outputs, plot: str | Path | None) -> list[Path]:
    paths = [Path(path) for path in ([out] if isinstance(out, str | Path) else out or ())]
    for path in paths:
        with_suffix_among(path, "a report", (PAGE, ".json", *PICTURES))
    return paths if plot is None else [*paths, with_suffix_among(plot, "a picture", PICTURES)]


def _write(result: Reportable, path: Path) -> None:
    if path.suffix.lower() == ".json":
        path.write_text(json.dumps(result.to_dict(), indent=1, allow_nan=False) + "\n", "utf-8")
    elif path.suffix.lower() == PAGE:
        path.write_text(page(report_of(result)), "utf-8", "replace")
    else:
        from hitweave.reporting.charts import draw_chart

        report = report_of(result)
        figure = draw_chart(picture_of(report), f"{report.title}\n{report.subtitle}".strip())
        figure.savefig(path, dpi=150, metadata=dict(PICTURE_METADATA))
