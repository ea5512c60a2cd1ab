"""The reports of evaluations, comparisons and searches: on a page, the terminal and a picture."""

import csv
import io
from dataclasses import replace
from xml.etree import ElementTree

import numpy as np
import pyarrow as pa
import pytest
from browser import HOSTILE, visit  # noqa: F401
from matplotlib.image import imread
from pyarrow import parquet
from rich.console import Console
from scipy.stats import binomtest

import hitweave
from hitweave.evaluation import comparison
from hitweave.evaluation.axes import AXES
from hitweave.evaluation.evaluate import evaluate_events
from hitweave.evaluation.flow import evaluate_flow
from hitweave.evaluation.points import evaluate_points
from hitweave.evaluation.search import LevelResult, Search, Trial
from hitweave.evaluation.tallies import Rate
from hitweave.events.collection import Collection
from hitweave.events.events import Events
from hitweave.events.schema import CDC
from hitweave.reporting.charts import draw_chart
from hitweave.reporting.plot_numbers import csv_of
from hitweave.reporting.report import Chart, Image, Look, Panel, Table
from hitweave.reporting.reports import picture_of, report_files, report_of
from hitweave.reporting.series import binned, estimate, points
from hitweave.reporting.terminal import print_report

NAME = r"_[/b]:smile: $\no$ <b>&lt; 線"  # short enough to stand whole in a legend


def table(**columns):
    columns = {name: np.array(values) for name, values in columns.items()}
    return Collection(np.array([0, len(next(iter(columns.values())))]), columns)


@pytest.fixture(scope="module")
def results(belle2):
    """One of each kind, in which a particle of two is found and every name is hostile."""
    hits = table(particle_id=[1] * 4 + [2] * 4, track_id=[0] * 4 + [-1] * 4, subdetector=[CDC] * 8)
    truth = {name: [1.0, 0.3] for name in ("px", "py", "pz", "vx", "vy", "vz", "charge")}
    particles = table(particle_id=[1, 2], primary=[True] * 2, **truth)
    targets = table(pt=[9.0] * 2, eta=[0.0] * 2, phi=[0, 2.0], energy=[9.0] * 2)
    targets = targets.with_columns(pdg=np.array([22, 13]), charge=np.array([0, 1]))
    flow = {"candidates": targets.take([0]), "reference": targets, "targets": targets}
    flow |= {"gen_jets": targets, "target_jets": targets}
    events = [Events("", np.zeros(1), np.zeros(1), hits, particles, flow=flow)]
    wires = evaluate_events(events, replace(belle2, name=HOSTILE))
    spots, particle_flow = evaluate_points(events, None), evaluate_flow(events)
    on_wires = comparison.Conditions(1, 0), comparison.Performance.of(wires, 2)
    on_points = [comparison.PointPerformance.of(spots, ms) for ms in (1, 2)]
    wire_rows = [
        comparison.WireRow(NAME, NAME, False, scan, *on_wires) for scan in (None, "dead_wires")
    ]
    point_row = comparison.PointRow(NAME, NAME, None, *on_points, {}, {})
    flow_row = comparison.FlowRow(NAME, NAME, particle_flow.candidates, 1)
    entrants = (
        Trial(name=NAME, visits=[LevelResult(score=0.5)] * 2, final=on_points[0], on_front=True),
        Trial(name="dropped", visits=[LevelResult(failure=HOSTILE)]),
    )
    return {
        "wires": wires,
        "points": replace(spots, detector=HOSTILE),
        "flow": particle_flow,
        "wire finders": comparison.WireComparison(HOSTILE, "", tuple(wire_rows), {}, None),
        "point finders": comparison.PointComparison(HOSTILE, "", (point_row,), {}),
        "flow models": comparison.FlowComparison(HOSTILE, "", (flow_row,), None),
        "search": Search(
            levels=(NAME, "top"), entrants=entrants, best=NAME, ranking_events=1, cpu_seconds=1
        ),
    }


KINDS = {  # a figure that each must show
    "wires": "0.5000 ± 0.3536",
    "points": "0.5000 ± 0.3536",
    "flow": "0.6667 ± 0.3143",
    "wire finders": "0.5000 ± 0.3536",
    "point finders": "0.5000",
    "flow models": "0.6667 ± 0.3143",
    "search": "0.500",
}


@pytest.mark.parametrize("kind", KINDS)
def test_a_page_shows_the_figures_and_keeps_names_as_text(results, visit, tmp_path, kind):  # noqa: F811
    report = report_of(results[kind])
    with report_files(tmp_path / "report.html") as save:
        save(results[kind])
    with visit(tmp_path / "report.html", width=420) as page:
        assert page.title() == page.inner_text("h1") == report.title
        assert page.locator("script, img, a:not([download]), b").count() == 0
        tables = [block for block in report.blocks if isinstance(block, Table)]
        cells = page.locator("tbody th, tbody td").all_text_contents()
        assert cells == [cell for one in tables for row in one.rows for cell in row]
        assert KINDS[kind] in cells
        charts = page.locator("figure svg")
        n_plots = sum(len(block.panels) for block in report.blocks if isinstance(block, Chart))
        assert 3 * charts.count() == page.locator("a[download]").count() == 3 * n_plots > 0
        sizes = page.locator("svg text").evaluate_all(
            "all => all.map(t => parseFloat(t.style.fontSize) * t.ownerSVGElement.getScreenCTM().a)"
        )
        assert min(sizes) > 9  # pixels
        assert (NAME in page.locator("svg text").all_text_contents()) == (NAME in cells)
        assert page.evaluate("document.documentElement.scrollWidth") <= 420


@pytest.mark.parametrize("kind", KINDS)
def test_the_terminal_does_so_too(results, kind):
    output = io.StringIO()
    print_report(results[kind], console=Console(file=output, width=80))
    assert KINDS[kind] in output.getvalue()
    assert (HOSTILE in output.getvalue()) == (kind != "flow")
    assert ("[/b]:smile:" in output.getvalue()) == (kind not in ("wires", "points", "flow"))


def test_flow_is_set_against_its_reference(results):
    figures = results["flow"].reference

    def with_width(width, error):
        response = replace(figures.gen_jets.response, resolution=width, resolution_error=error)
        return replace(figures, gen_jets=replace(figures.gen_jets, response=response))

    for ours, theirs, words in (  # relative errors of 6% and 8% make 10%, here of 0.75
        (0.0036, 0.0064, "-25.0% ± 7.5%"),
        (0.018, 0.032, "-25.0% ± 37.5%, so the two agree within their errors"),
        (None, 0.032, "too few jets to tell"),
    ):
        sides = {"candidates": with_width(0.06, ours), "reference": with_width(0.08, theirs)}
        blocks = report_of(replace(results["flow"], **sides)).blocks
        assert f"Jet IQR / median, candidates against reference: {words}." in blocks


def test_a_page_names_its_input_and_each_plot_can_be_saved(visit, tmp_path):  # noqa: F811
    hits = {"event_id": [0] * 8, "hit_id": range(8), "particle_id": [1] * 3 + [2] * 5}
    parquet.write_table(pa.table(hits), tmp_path / "<i>hits.parquet")
    found = {"event_id": [0] * 8, "hit_id": range(8), "track_id": hits["particle_id"]}
    parquet.write_table(pa.table(found), theirs := tmp_path / "theirs.parquet")
    hitweave.evaluate(tmp_path / "<i>hits.parquet", tmp_path / "report.html", groups=theirs)
    with visit(tmp_path / "report.html") as page:
        origin = "Input: <i>hits.parquet. Finder: the tracks of theirs.parquet."
        assert page.inner_text("h1 + p") == origin
        assert page.locator("dd").all_inner_texts()[1:] == ["1.0000 (-0.3333)", "0.0000 (+0.3333)"]
        for kind in ("SVG", "PNG", "CSV"):
            with page.expect_download() as download:
                page.get_by_role("link", name=kind).click()
            name = download.value.suggested_filename
            assert name == f"efficiency-hits-of-the-particle.{kind.lower()}"
            download.value.save_as(tmp_path / kind)
    assert "Hits of the particle" in "".join(
        ElementTree.parse(tmp_path / "SVG").getroot().itertext()
    )
    assert imread(tmp_path / "PNG", "png").shape[1] == 780
    rows = [*csv.reader((tmp_path / "CSV").read_text().splitlines())]
    assert [row[1:] for row in rows[1:3]] == [
        [k, k, f"{int(k) + 1}", "1", "0.5", "0"] for k in "35"
    ]


def test_a_report_names_the_finder_that_its_input_records(tmp_path):
    events = hitweave.simulate(detector="redvid", events=1, seed=1)
    tracks = hitweave.reconstruct(events, tmp_path / "a.parquet", groups="truth")
    assert (
        report_of(hitweave.evaluate(tracks)).subtitle
        == "Input: a.parquet. Finder: the true tracks."
    )
    found = hitweave.evaluate(hitweave.reconstruct(events))
    assert report_of(found).subtitle.startswith("Input: a table in memory. Finder: weave")
    assert "origin" not in found.to_dict()


def test_a_closed_bin_is_drawn_whole_and_an_open_one_is_saved_as_open():
    angles, momenta = (
        binned(Look("=1+1", 0), axis, [Rate.of(1, 2)] * (len(axis.edges) - 1))
        for axis in (AXES[2], AXES[1])
    )
    assert (angles.x + angles.reach * [[-1], [1]])[:, -1].tolist() == [150, 180]
    last = csv_of(Panel("pT", "Efficiency", [momenta])).splitlines()[-1].split(",")
    assert (last[0], *last[2:5]) == ("'=1+1", "6", "inf", "0.5")


def test_a_map_is_saved_by_the_centres_of_its_cells():
    image = Image(np.array([[0.5], [np.nan]]), (0, 4, 10, 20), "Efficiency")
    assert csv_of(Panel("u", "v", [], image=image)) == "u,v,Efficiency\n1,15,0.5\n3,15,\n"


def test_no_rate_is_printed_with_an_error_of_zero():
    low = binomtest(2, 2).proportion_ci(0.682689, "wilson").low
    assert estimate(Rate.of(2, 2), ".3f") == f"1.000 ({low - 1:.3f})"
    assert estimate(Rate.of(0, 2), ".3f") == f"0.000 (+{1 - low:.3f})"


def test_a_notebook_gets_the_page_without_its_head(results):
    shown = results["search"]._repr_html_()
    assert shown.startswith("<style>") and "<svg" in shown and "<img" not in shown


def test_rates_have_wilsons_interval_which_a_perfect_bin_keeps(results):
    rates = [Rate.of(*counts) for counts in ((0, 3), (0, 0), (7, 9), (50, 50))]
    series = points(Look("", 0), range(4), rates)
    limits = [
        binomtest(r.count, r.total).proportion_ci(0.682689, "wilson") for r in rates if r.total
    ]
    assert series.x.tolist() == [0, 2, 3]
    np.testing.assert_allclose((series.y + series.errors * [[-1], [1]]).T, limits, atol=1e-6)
    drawn = draw_chart(picture_of(report_of(results["wires"]))).axes[1].containers[0]
    np.testing.assert_allclose(drawn[0].get_ydata().astype(float), [0, 1])
    np.testing.assert_allclose(drawn[2][0].get_segments()[1], [[1, 1], [1.5, 1]])
    np.testing.assert_allclose(np.array(drawn[2][1].get_segments()[1])[:, 1], [0.5, 1])


def test_no_events_still_make_a_report(belle2, tmp_path):
    for empty in (evaluate_events([], belle2), evaluate_points([], None), evaluate_flow([])):
        with report_files([tmp_path / "a.html", tmp_path / "a.json"], tmp_path / "a.pdf") as save:
            save(empty)
        assert "0 events" in (tmp_path / "a.html").read_text()
        assert (tmp_path / "a.pdf").read_bytes().startswith(b"%PDF")
