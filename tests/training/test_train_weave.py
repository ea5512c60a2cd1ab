import shutil

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import hitweave
from hitweave.errors import InputError
from hitweave.events.collection import Collection
from hitweave.finding.weave.hit_led.links import score_links
from hitweave.models.folder import load_model
from hitweave.simulation.simulate import simulate_events
from hitweave.training.link_truth import link_truth
from hitweave.training.request import Request
from hitweave.training.samples import labelled, read_labelled


def wire_file(path, **truth):
    columns = {"event_id": np.arange(40) // 5, "hit_id": np.arange(40), "layer": np.arange(40)}
    constants = {"subdetector": "cdc", "wire": 3, "tdc": 4800, "adc": 50, **truth}
    pq.write_table(pa.table(columns | {k: [v] * 40 for k, v in constants.items()}), path)
    return path


def test_a_moment_of_training_keeps_its_first_weights(belle2, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("hitweave.training.samples.HELD_OUT", 20)
    data = wire_file(tmp_path / "mine.parquet", particle_id=1)
    shipped = load_model("weave")
    hitweave.train("weave", steps=1, data=data, start_from="weave")
    model = load_model(tmp_path / "weave-model")
    entry = model.card.networks["links"]
    assert entry.training[:-1] == shipped.card.networks["links"].training
    assert entry.training[-1].command == (
        "hitweave train weave -d belle2 --data mine.parquet --from weave --steps 1 --seed 0"
    )
    assert model.card.networks["ranker"].training[-1].command == entry.training[-1].command
    assert "mine.parquet: wires efficiency" in entry.figures
    events = labelled(simulate_events(belle2, events=range(3), seed=902))
    np.testing.assert_allclose(
        score_links(events, belle2, model).signal,
        score_links(events, belle2, shipped).signal,
        atol=1e-3,
    )


def test_a_starved_training_fails_and_leaves_the_earlier_model(tmp_path, monkeypatch):
    monkeypatch.setattr("hitweave.training.samples.HELD_OUT", 20)
    folder = shutil.copytree(load_model("weave").folder, tmp_path / "model")
    with pytest.raises(InputError, match="No model was written, since after 3 batches"):
        hitweave.train("weave", folder, steps=3)
    assert load_model(folder).hash == load_model("weave").hash


def test_the_rankers_file_is_checked_before_the_links_train(tmp_path, monkeypatch):
    monkeypatch.setattr("hitweave.training.samples.HELD_OUT", 1)
    (tmp_path / "ranker.onnx").write_text("mine")
    with pytest.raises(InputError, match=r"ranker\.onnx is not part of a model"):
        hitweave.train("weave", tmp_path)
    assert [path.name for path in tmp_path.iterdir()] == ["ranker.onnx"]


def test_the_command_that_a_run_resumes_by_has_its_field_and_calibration(belle2):
    request = Request("links", 2, events=range(3, 9), calibration="/mine/run7.toml", field=0.0)
    assert request.command(belle2) == (
        "hitweave train links -d belle2 --calibration run7.toml --field 0 --events 3:9"
        " --minutes 2 --seed 0"
    )


def test_the_default_folder_is_never_one_that_exists(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "weave-model").mkdir()
    with pytest.raises(InputError, match="weave-model exists"):
        hitweave.train("weave")


def test_the_last_selected_events_are_held_out(belle2, tmp_path):
    training, held = read_labelled(wire_file(tmp_path / "a.parquet", particle_id=1), belle2, 4)
    assert (training.event_id.tolist(), held.event_id.tolist()) == ([0, 1, 2], [3])


def test_a_file_without_truth_is_refused(tmp_path):
    with pytest.raises(InputError, match="particle_id"):
        hitweave.train("weave", tmp_path / "out", minutes=1, data=wire_file(tmp_path / "a.parquet"))
    assert not (tmp_path / "out").exists()


def test_only_neighbours_on_one_turn_are_true_links():
    angle = np.array([0, 0.3, 2 * np.pi + 0.1, np.pi, 0.1, 0.2])
    state = {
        "x": 200 * np.sin(angle), "y": 200 * np.cos(angle), "z": 40 * angle,
        "px": np.cos(angle), "py": -np.sin(angle), "pz": np.full(6, 0.2),
    }  # fmt: skip
    columns = {f"true_{name}": values for name, values in state.items()}
    hits = Collection(np.array([0, 6]), {"particle_id": np.array([1, 1, 1, 1, 0, 0]), **columns})
    true, known = link_truth(hits, np.array([0, 1, 0, 0, 0, 4]), np.array([1, 0, 2, 3, 4, 5]))
    assert true.tolist() == [True, True, False, False, False, False]
    assert known.all()
