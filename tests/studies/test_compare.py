import json

import pyarrow.compute as pc
import pyarrow.csv as csv
import pytest
from typer.testing import CliRunner

import hitweave
from hitweave.cli.main import app
from hitweave.models.folder import load_model

NETWORKS = ["encdec", "enccla", "encreg", "unet"]


@pytest.fixture(scope="module")
def table():
    return hitweave.compare(events=range(4), seed=3)


@pytest.fixture(scope="module")
def events(tmp_path_factory):
    path = tmp_path_factory.mktemp("compare") / "events.csv"
    return hitweave.simulate(path, detector="redvid", generator="10-50", events=4, seed=3).path


def test_the_default_is_the_papers_table(table):
    rows = {(row.set, row.finder): row for row in table.rows}
    assert list(rows) == [(s, f) for s in ("10-50", "1-20", "3") for f in [*NETWORKS, "weave"]]
    assert rows["10-50", "enccla"].published == {"accuracy": 0.88, "score": 0.98}
    assert rows["3", "encdec"].published == rows["3", "weave"].published == {}
    assert {row.finder for row in table.rows if row.accuracies} == {"encdec", "enccla", "unet"}
    assert table.to_arrow().num_rows == 15


@pytest.mark.parametrize("k", range(5))
def test_a_row_is_what_reconstruct_and_evaluate_give(table, k):
    row = table.rows[k]
    events = hitweave.simulate(detector="redvid", generator="10-50", events=4, seed=3)
    for measured, refine in ((row.alone, False), (row.refined, True)):
        score = hitweave.evaluate(
            hitweave.reconstruct(events, model=row.finder, refine=refine)
        ).score
        assert (measured.score, measured.error) == pytest.approx((score.value, score.error))


def test_accuracies_are_near_those_that_training_held_out(table):
    for row in table.rows[:5]:
        if row.accuracies:
            card = next(iter(load_model(row.finder).card.networks.values()))
            wrong = 1 - card.figures["accuracy"]
            assert 1 - row.accuracies["accuracy"] == pytest.approx(wrong, rel=0.6)


def test_a_file_gives_the_figures_of_its_events(table, events):
    printed = CliRunner().invoke(app, ["compare", str(events), "--json"]).stdout
    for read, row in zip(json.loads(printed)["rows"], table.rows[:5], strict=True):
        assert read["alone"]["score"] == pytest.approx(row.alone.score, abs=0.003)
        assert read["accuracies"] == pytest.approx(row.accuracies, abs=0.003)
        assert read["published"] == {}


def test_a_file_without_parameters_has_no_class_accuracy_and_one_without_truth_is_refused(
    events, tmp_path
):
    whole = csv.read_csv(events, parse_options=csv.ParseOptions(delimiter=";"))
    names = [name for name in whole.column_names if not name.endswith(("_const", "_coeff"))]
    csv.write_csv(whole.select(names).filter(pc.field("event_id") < 1), tmp_path / "bare.csv")
    (row,) = hitweave.compare(tmp_path / "bare.csv", models="enccla").rows
    assert row.accuracies == {} and row.alone.score > 0.5 and row.alone.error is None
    csv.write_csv(whole.select(names).drop_columns("track_id"), tmp_path / "blind.csv")
    with pytest.raises(hitweave.InputError, match="no truth"):
        hitweave.compare(tmp_path / "blind.csv", models="weave")


def test_the_command_prints_the_published_figures_as_context():
    words = ["compare", "--model", "unet", "--generator", "1-20", "--events", "2"]
    printed = CliRunner().invoke(app, words).stdout
    assert all(text in printed for text in ("Set '1-20', 2 events", "0.977", "empty mask"))


def test_another_detector_has_weave_alone_and_nothing_published():
    (row,) = hitweave.compare(detector="redvid-linear", generators="10-50", events=3).rows
    assert (row.finder, row.published, row.alone.events) == ("weave", {}, 3)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"background": [0, 2]}, "need a detector of wires and strips"),
        ({"out": "report.txt"}, "must end in"),
        ({"models": ["weave", "flow"]}, "not both"),
        ({"flow_inputs": "hits"}, "is for particle flow"),
        ({"generators": ["3", "many"]}, "not 'many'"),
        ({"inputs": "events.csv", "generators": "3"}, "not both"),
        ({"events": 0, "models": "weave"}, "no event"),
        ({"detector": "redvid-linear", "models": "unet"}, "differ in: track_type"),
    ],
)
def test_bad_input(options, message):
    with pytest.raises(hitweave.InputError, match=message):
        hitweave.compare(**options)
