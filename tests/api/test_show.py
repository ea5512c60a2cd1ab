import json
import sys
import weakref
from collections import Counter

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from matplotlib.image import imread
from typer.testing import CliRunner

import hitweave
from hitweave.cli.main import app
from hitweave.execution.inputs import Inputs

LOST = [1, 0, 3, 2, 0, 3, 1]  # of the four particles in each event


def table(lost=LOST, hits=4):
    """Four particles an event, each on a track of its own unless it is lost."""
    event, particle, layer = np.indices((len(lost), 4, hits)).reshape(3, -1)
    radius = np.array([32.0, 72.0, 116.0, 172.0])[layer % 4]
    columns = {"event_id": event, "hit_id": particle * hits + layer, "particle_id": particle + 1}
    columns |= {"x": radius * np.cos(particle), "y": radius * np.sin(particle), "z": 0 * radius}
    return pa.table(
        columns | {"track_id": np.where(particle < np.array(lost)[event], -1, particle)}
    )


@pytest.fixture
def hits(tmp_path):
    pq.write_table(table(), tmp_path / "hits.parquet")
    return tmp_path / "hits.parquet"


def shown(*arguments, **options):
    return [s.event_id for s in hitweave.show(*arguments, detector="trackml", **options).scenes]


def test_events_are_chosen(hits, tmp_path):
    assert shown(hits, worst=3) == [2, 5, 3]
    assert shown(hits, worst=2, events=range(3, 7)) == [5, 3]
    assert shown(hits, worst=50) == [2, 5, 3, 0, 6, 1, 4]
    assert shown(hits, events=range(4, 5)) == [4]
    assert shown(table([0] * 12)) == list(range(10))
    assert shown(hits, tmp_path / "one.svg") == [0]


def test_the_worst_are_found_without_keeping_the_rest(monkeypatch):
    batches, alive, most = Inputs.batches, [], []

    def watched(self, events):
        for batch in batches(self, events, 16):
            alive.append(weakref.ref(batch.hits["x"]))
            most.append(sum(column() is not None for column in alive))
            yield batch

    monkeypatch.setattr(Inputs, "batches", watched)
    assert shown(table([0, 1] * 30 + [3, 0, 2]), worst=2) == [60, 62]
    assert len(most) == 63 and max(most) <= 6


def test_terminal_json_and_python_give_one_list(hits, tmp_path):
    command = ["show", str(hits), "-d", "trackml", "--worst", "2", "-o", str(tmp_path / "a.html")]
    display = hitweave.show(hits, detector="trackml", worst=2)
    assert [(f.event_id, f.id) for f in display.findings] == [
        (event, particle) for event in (2, 5) for particle in (1, 2, 3)
    ]
    printed = CliRunner().invoke(app, command).stdout
    assert printed == f"{display}\nWrote {tmp_path / 'a.html'}.\n"
    assert "  Lost particle 3: missed. No track follows it. All 4 hits are on no track." in printed
    as_json = json.loads(CliRunner().invoke(app, [*command, "--json"]).stdout)
    assert as_json["findings"] == display.to_arrow().to_pylist()
    assert [event["lost"] for event in as_json["events"]] == [3, 3]
    assert (tmp_path / "a.html").read_text("utf-8") == display.to_html()


def test_another_programs_tracks_are_shown(hits, tmp_path):
    (tmp_path / "tracks.csv").write_text("event_id,hit_id,track_id\n0,0,5\n0,1,5\n0,2,5\n")
    options = {"detector": "trackml", "groups": tmp_path / "tracks.csv", "events": 2}
    lost = [(f.event_id, f.id) for f in hitweave.show(hits, **options).findings]
    assert lost == [(0, 2), (0, 3), (0, 4), (1, 1), (1, 2), (1, 3), (1, 4)]


def test_reconstructed_wires_agree_with_evaluate(reconstructed, tmp_path):
    display = hitweave.show(reconstructed, events=12)
    figures = hitweave.evaluate(reconstructed, events=12).overall
    n = Counter(finding.kind for finding in display.findings)
    assert n["lost"] == figures.efficiency.total - figures.efficiency.count > 0
    assert (n["fake"], n["clone"]) == (figures.fakes.count, figures.clones.count)
    hitweave.show(reconstructed, tmp_path / "two.pdf", worst=2)
    assert b"/Count 2" in (tmp_path / "two.pdf").read_bytes()


def test_particle_flow_agrees_with_evaluate(reference_data, tmp_path):
    real = reference_data / "flow/cld_nunuHbb_240_REC.edm4hep.root"
    (scene,) = hitweave.show(real, tmp_path / "flow.png").scenes
    figures = hitweave.evaluate(real).reference.particles
    assert scene.counts["lost"] == figures.efficiency.total - figures.efficiency.count > 0
    assert scene.counts["fake"] == figures.fakes.count
    assert {"ECAL", "HCAL", "Clusters", "Jets", "Photons", "Missing momentum"} <= {*scene.legend}
    assert imread(tmp_path / "flow.png").shape[1] == 1800

    # A charged particle that bent the wrong way would miss its shower by a metre or more.
    cells = np.concatenate([marks.points for marks in scene.marks if marks.kind == "ECAL"])
    for curves in (marks.points for marks in scene.marks if marks.kind == "Charged hadrons"):
        ends = curves[np.flatnonzero(np.isnan(curves[:, 0])) - 1]
        assert np.median(np.linalg.norm(ends[:, None] - cells, axis=2).min(axis=1)) < 100


@pytest.mark.parametrize(
    ("name", "options", "words"),
    [
        ("a.txt", {}, "must end in one of .html"),
        ("missing/a.png", {}, "cannot be written"),
        ("a.html", {"worst": 0}, "1 or more"),
        ("a.html", {"worst": 51}, "at most 50 events"),
        ("a.html", {"events": 51}, "at most 50 events"),
        ("a.png", {"events": range(11)}, "at most 10 events"),
        ("a.html", {"events": range(70, 80)}, "no event with ids 70:80"),
    ],
)
def test_bad_requests_are_refused_and_leave_nothing(tmp_path, name, options, words):
    with pytest.raises(hitweave.InputError, match=words):
        shown(table([0] * 60), tmp_path / name, **options)
    assert not list(tmp_path.iterdir())


def test_too_many_hits_and_worst_without_truth_are_refused(monkeypatch):
    with pytest.raises(hitweave.InputError, match="both truth and a reconstruction"):
        shown(table().drop_columns("particle_id"), worst=1)
    monkeypatch.setattr(sys.modules["hitweave.api.show"], "MAX_HITS", 40)
    with pytest.raises(hitweave.InputError, match="at most 40 hits"):
        shown(table(), events=3)


def test_without_plotly_a_notebook_gets_a_picture(hits, tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "plotly", None)
    with pytest.raises(hitweave.InputError, match=r"needs plotly.*\[display\]"):
        shown(hits, tmp_path / "a.html")
    inline = hitweave.show(hits, detector="trackml")._repr_html_()
    assert inline.startswith('<img src="data:image/png;base64,iVBOR') and "[display]" in inline
