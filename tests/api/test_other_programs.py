"""`evaluate` on another program's tracks, and what it writes."""

import json

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from typer.testing import CliRunner

import hitweave
from hitweave.api import evaluate as evaluating
from hitweave.cli.main import app


@pytest.fixture
def folder(tmp_path, monkeypatch):
    """Two events of two particles with four hits. Only the first is found, and in event 8 cut."""
    monkeypatch.chdir(tmp_path)
    hits = pd.DataFrame({"event_id": np.repeat([7, 8], 8), "hit_id": np.tile(np.arange(8), 2)})
    hits["particle_id"] = hits.hit_id // 4 + 1
    hits["track_id"] = [5, 5, 5, 5, -1, -1, -1, -1, 0, 0, 0, 1, 1, 1, -1, -1]
    hits.to_csv("both.csv", index=False)
    hits.assign(x=hits.hit_id, y=1.0, z=2.0).to_parquet("points.parquet")
    hits.drop(columns="track_id").to_csv("truth.csv", index=False)
    answer = hits.drop(columns="particle_id").query("track_id >= 0")
    answer.sample(frac=1, random_state=0).to_csv("answer.csv", index=False)
    return tmp_path


@pytest.mark.parametrize(
    "words",
    [
        "truth.csv --groups answer.csv",
        "answer.csv --truth truth.csv",
        "answer.csv truth.csv",
        "both.csv",
        "both.csv -d trackml",
        "points.parquet",
        "points.parquet --groups answer.csv --threads 2",
    ],
)
def test_labels_alone_are_graded(folder, words):
    ran = CliRunner().invoke(app, ["evaluate", *words.split(), "--json", "-o", "out.json"])
    figures = json.loads(ran.stdout)
    assert figures == json.loads((folder / "out.json").read_text())
    assert figures["score"]["value"] == (4 / 8 + 3 / 8) / 2
    counts = {name: (rate["count"], rate["total"]) for name, rate in figures["overall"].items()}
    assert [counts[k] for k in ("double_majority", "perfect", "fakes")] == [(2, 4), (1, 4), (1, 3)]


def test_a_number_of_events_counts_across_tables(folder):
    assert hitweave.evaluate(["both.csv", "points.parquet"], events=3).score.total == 3


def test_an_event_without_tracks_counts_and_is_named(folder, caplog):
    answer = pa.Table.from_pandas(pd.read_csv("answer.csv").query("event_id == 7"))
    assert hitweave.evaluate("truth.csv", groups=answer).score.value == 0.25
    assert "no track in 1 of the 2 events" in caplog.text


def test_a_trackml_submission_scores_its_weights(reference_data, tmp_path):
    prefix = reference_data / "trackml/small/event000000001"
    truth = pd.read_csv(f"{prefix}-truth.csv.gz").assign(event_id=1)
    truth["track_id"] = pd.factorize(truth.particle_id)[0]
    even = truth[truth.track_id % 2 == 0]
    even[["event_id", "hit_id", "track_id"]].to_csv(tmp_path / "submission.csv", index=False)
    score = hitweave.evaluate(prefix, groups=tmp_path / "submission.csv").score.value
    assert score == pytest.approx(even.weight.sum() / truth.weight.sum())


def test_wires_need_no_fit(simulated, reconstructed, tmp_path):
    hits = reconstructed.to_arrow().select(["event_id", "hits"]).to_pylist()
    rows = [(e["event_id"], hit["hit_id"], hit["track_id"]) for e in hits for hit in e["hits"]]
    answer = pa.Table.from_pandas(pd.DataFrame(rows, columns=["event_id", "hit_id", "track_id"]))
    ours, theirs = hitweave.evaluate(reconstructed), hitweave.evaluate(simulated, groups=answer)
    for name in ("efficiency", "purity", "fakes", "hit_purity"):
        assert getattr(theirs.overall, name) == getattr(ours.overall, name)
    assert theirs.overall.whole.value is theirs.overall.charge_efficiency.value is None
    assert hitweave.evaluate(reconstructed, groups=answer) == theirs  # its own fits are set aside


def test_no_figure_depends_on_the_batches_or_the_threads(reconstructed, monkeypatch):
    whole = hitweave.evaluate(reconstructed)
    monkeypatch.setattr(evaluating, "BATCH_HITS", 3000)
    assert hitweave.evaluate(reconstructed, threads=2) == whole


@pytest.mark.parametrize(
    ("inputs", "options", "message"),
    [
        ("truth.csv", {}, "no tracks yet"),
        ("truth.csv", {"groups": "truth.csv"}, "'track_id' is missing"),
        ("truth.csv", {"groups": "none.csv"}, "does not exist"),
        ("answer.csv", {}, "holds no truth"),
        (["truth.csv", "answer.csv"], {"groups": "both.csv"}, "several tables"),
        (["truth.csv", "both.csv"], {"groups": "answer.csv"}, "one input only"),
        ("both.csv", {"threads": 0}, "1 or more"),
        ("both.csv", {"out": "report.txt"}, "must end in"),
        ("both.csv", {"out": ["report.html", "missing/report.json"]}, "cannot be written"),
        ("both.csv", {"out": "link.json"}, "is an input"),
        ("truth.csv", {"groups": "both.csv", "plot": "link.png"}, "is an input"),
    ],
)
def test_bad_input_leaves_every_file_as_it_was(folder, inputs, options, message):
    for name in ("link.json", "link.png"):
        (folder / name).symlink_to("both.csv")
    before = {path: path.read_bytes() for path in folder.iterdir()}
    with pytest.raises(hitweave.InputError, match=message):
        hitweave.evaluate(inputs, **{"out": "report.html", **options})
    assert {path: path.read_bytes() for path in folder.iterdir()} == before
