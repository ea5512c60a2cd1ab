import json
import sys
from functools import cache

import numpy as np
import pyarrow.parquet as pq
import pytest
from typer.testing import CliRunner

import hitweave
from hitweave.cli.main import app
from hitweave.evaluation.axes import Bin
from hitweave.events.schema import CDC
from hitweave.execution.inputs import load_setup
from hitweave.pipeline.finders import load_finder
from hitweave.reporting.charts import draw_chart
from hitweave.reporting.reports import picture_of, report_of
from hitweave.reporting.terminal import print_report
from hitweave.studies.comparisons.sets import Simulated, with_dead_wires
from hitweave.studies.comparisons.wires import usual_finders, usual_generators

FINDERS = ["baseline", "weave"]


class Nothing:
    seen = 0

    def find(self, events, detector):
        Nothing.seen += len(events)
        return np.full(len(events.hits), -1)


@pytest.fixture(scope="module", autouse=True)
def one_detector():
    """Each newly loaded detector takes a second to transport its background."""
    once = cache(load_setup)
    with pytest.MonkeyPatch.context() as patch:
        for module in ("compare", "simulate"):
            patch.setattr(f"hitweave.api.{module}.load_setup", once)
        yield


@pytest.fixture(scope="module")
def scanned():
    return hitweave.compare(
        detector="belle2",
        models=FINDERS,
        generators=["displaced", "prompt"],
        refine=True,
        background=[3, 1],
        dead_wires=np.array([0.4]),
        events=range(4),
        seed=5,
    )


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    return [
        hitweave.simulate(
            tmp_path_factory.mktemp(name) / "events.parquet", generator=name, events=6, seed=5
        ).path
        for name in ("displaced", "prompt")
    ]


@pytest.mark.parametrize(("scan", "level"), [(None, 1), ("background", 3)])
def test_a_row_is_what_reconstruct_and_evaluate_give(scanned, files, scan, level):
    events = hitweave.simulate(events=4, seed=5, background=level) if scan else files[0]
    rows = [r for r in scanned.rows_of("displaced", scan) if r.conditions.background == level]
    assert [r.label for r in rows] == ["baseline", "baseline --refine", "weave", "weave --refine"]
    for row in rows[:1] if scan else rows[1:3]:
        tracks = hitweave.reconstruct(events, model=row.finder, refine=row.refined, events=4)
        graded = hitweave.evaluate(tracks)
        for name in ("efficiency", "purity", "fakes", "clones"):
            assert getattr(row.figures, name) == getattr(graded.overall, name)
        assert row.figures.binned_efficiency["displacement"] == [
            Bin(b.low, b.high, b.figures.efficiency) for b in graded.binned["displacement"]
        ]


def test_the_background_changes_no_particle(belle2):
    quiet, busy = (next(Simulated(belle2, "prompt", 5, 0, level)()) for level in (0.0, 4.0))
    assert len(busy.hits) > len(quiet.hits) + 4000
    momenta = [events.particles["px"][events.particles["primary"]] for events in (quiet, busy)]
    np.testing.assert_array_equal(*momenta)


def test_dead_wires_take_their_share_of_wire_hits_and_stay_dead(belle2):
    batch = next(Simulated(belle2, "prompt", 10, 0, 4.0)())

    def hits(share):
        left = next(with_dead_wires(lambda: iter([batch]), belle2, share, 0)).hits
        on_wire = left["subdetector"] == CDC
        wires = zip(left["layer"][on_wire], left["wire"][on_wire], strict=True)
        return list(wires), np.count_nonzero(~on_wire)

    wires, others = zip(*map(hits, (0, 0.1, 0.3, 1)), strict=True)
    assert len(wires[0]) + others[0] == len(batch.hits) and len(set(others)) == 1
    assert [len(left) / len(wires[0]) for left in wires] == pytest.approx(
        [1, 0.9, 0.7, 0], abs=0.02
    )
    alive = set(wires[2])
    assert alive < set(wires[1]) and wires[2] == [wire for wire in wires[0] if wire in alive]


def test_each_file_is_a_set_and_the_range_applies_to_each(scanned, files):
    words = ["compare", *map(str, files), "--model", "weave", "--events", "0:4", "--json"]
    printed = json.loads(
        CliRunner().invoke(app, [*words, "--dead-wires", "0.4", "--seed", "5"]).stdout
    )
    expected = [r for r in scanned.rows if r.label == "weave" and r.scan != "background"]
    assert [row["set"] for row in printed["rows"]] == [str(f) for f in files for _ in range(2)]
    for read, row in zip(printed["rows"], expected, strict=True):
        assert read["conditions"] == {"background": None, "dead_wires": row.conditions.dead_wires}
        assert read["figures"]["events"] == 4
        assert read["figures"]["efficiency"] == vars(row.figures.efficiency)


def test_the_picture_shows_the_figures(scanned):
    panels = np.reshape(draw_chart(picture_of(report_of(scanned))).axes, (2, 9))
    assert [p.get_xlabel() for p in panels[0, :2]] == ["Transverse displacement (mm)", "pT (GeV)"]
    bins = scanned.rows[0].figures.binned_efficiency["displacement"]
    drawn = panels[0, 0].containers[0].lines[0].get_ydata()
    assert list(drawn) == [cell.figures.value for cell in bins if cell.figures.total]
    assert panels[0, 0].lines[-1].get_xdata()[0] == pytest.approx(135, abs=3)  # the last strips
    rows = [row for row in scanned.rows_of("prompt", "background") if row.label == "weave"]
    drawn = panels[1, 4].containers[2].lines[0].get_xydata().tolist()
    assert drawn == [[1, rows[0].figures.purity.value], [3, rows[1].figures.purity.value]]


def test_the_tables_mark_the_published_figures(scanned, capsys):
    print_report(scanned)
    printed = capsys.readouterr().out
    ours, published = printed.split("on its own displaced muons")
    rate = scanned.rows[-1].figures.efficiency
    assert "Set 'prompt', 4 events: fraction of dead wires" in ours
    assert (
        f"{rate.value:.4f} {'±' if rate.error else '('}" in ours and "0.7469 ± 0.0007" in published
    )
    assert scanned.to_arrow().num_rows == 2 * 4 * 4


def test_a_users_finder_without_tracks_has_no_purity(tmp_path):
    found = hitweave.compare(
        detector="belle2",
        models=f"{__name__}:Nothing",
        generators="prompt",
        dead_wires=1,
        events=2,
        plot=tmp_path / "picture.png",
    )
    assert [(r.figures.efficiency.value, r.figures.purity.value) for r in found.rows] == [
        (0, None)
    ] * 2
    assert found.published == {} and (tmp_path / "picture.png").read_bytes()[1:4] == b"PNG"


def test_a_finder_runs_once_for_both_of_its_rows(monkeypatch):
    monkeypatch.setattr(Nothing, "seen", 0)
    options = {"models": f"{__name__}:Nothing", "generators": "prompt", "refine": True, "events": 5}
    assert len(hitweave.compare(detector="belle2", **options).rows) == 2
    assert Nothing.seen == 5 + 2  # two events load the kernels


def test_the_usual_finders_are_all_that_load(belle2):
    def loads(name):
        try:
            return bool(load_finder(name, belle2))
        except hitweave.InputError:
            return False

    assert usual_finders(belle2) == list(filter(loads, ["baseline", "cat", "bat", "weave"]))


def test_b_pairs_are_left_out_aloud_without_pythia(monkeypatch, caplog):
    monkeypatch.setitem(sys.modules, "pythia8mc", None)
    assert usual_generators() == ["displaced", "prompt"]
    assert "B pairs are left out" in caplog.text


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"dead_wires": 10}, "from 0 to 1, and not 10"),
        ({"dead_wires": float("nan")}, "from 0 to 1"),
        ({"background": [1, -1]}, "level must be from 0"),
        ({"generators": "muons"}, "'muons' is not one of"),
        ({"events": 0}, "no event"),
        ({"plot": "picture.gif"}, "must end in"),
    ],
)
def test_bad_options(options, message):
    with pytest.raises(hitweave.InputError, match=message):
        hitweave.compare(**{"detector": "belle2", "generators": "prompt", "events": 1, **options})


def test_bad_files_leave_no_picture(files, tmp_path):
    blind = pq.read_table(files[0]).drop_columns("particles")
    for inputs, options, message in (
        (files, {"background": 2}, "needs simulated events"),
        (files, {"events": range(400, 700)}, "no event"),
        ([files[1], blind], {}, "table 2 has no truth"),
    ):
        with pytest.raises(hitweave.InputError, match=message):
            hitweave.compare(inputs, plot=tmp_path / "picture.png", **options)
    assert not list(tmp_path.iterdir())


def test_events_that_are_found_again_at_another_time_are_graded_as_in_a_run():
    events = hitweave.simulate(generator="v0", events=4)
    hits, particles = events.to_pandas("hits"), events.to_pandas("particles")
    late = (hits.assign(t0=40.0 * (hits["event_id"] % 2)), particles)
    expected = hitweave.evaluate(hitweave.reconstruct(late)).overall
    (row,) = hitweave.compare(late, models="weave").rows
    assert (row.figures.efficiency, row.figures.purity) == (expected.efficiency, expected.purity)
