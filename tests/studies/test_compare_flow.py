"""`evaluate` and `compare` on particle flow."""

import pytest
from typer.testing import CliRunner

import hitweave
from hitweave.cli.main import app

SET = {"detector": "cld", "events": range(3), "seed": 2}


@pytest.fixture(scope="module")
def events(tmp_path_factory):
    path = tmp_path_factory.mktemp("flow") / "events.parquet"
    return hitweave.simulate(path, generator="jets", **SET).path


def test_a_file_is_graded_for_what_was_reconstructed(events):
    before = hitweave.evaluate(events)
    after = hitweave.evaluate(hitweave.reconstruct(events, model="flow-rules"), threads=2)
    assert before.candidates is None and before.reference == after.reference
    assert after.candidates.particles.f1 == before.reference.particles.f1
    tracks = hitweave.reconstruct(events, groups="truth")
    assert hitweave.evaluate(tracks).overall.double_majority.value == 1


def test_a_row_is_what_evaluate_gives_and_an_input_brings_its_reference(events):
    (row,) = hitweave.compare(models="flow-rules", generators="jets", **SET).rows
    assert row.figures.particles == hitweave.evaluate(events).reference.particles
    assert row.ms_per_event > 0
    rules, reference = hitweave.compare(events, models="flow-rules").rows
    assert (reference.model, reference.ms_per_event) == ("reference", None)
    assert reference.figures.particles == rules.figures.particles == row.figures.particles


def test_the_command_prints_a_summary_and_writes_the_rest(events, tmp_path):
    page = tmp_path / "flow.html"
    words = ["compare", str(events), "--model", "flow-rules", "-o", str(page)]
    printed = CliRunner().invoke(app, words).stdout
    assert f"{hitweave.evaluate(events).reference.particles.f1.value:.4f}" in printed
    assert "Photon" not in printed and "Photon" in page.read_text()
