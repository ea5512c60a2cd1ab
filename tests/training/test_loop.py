import itertools
import shutil

import numpy as np
import pytest
import torch

from hitweave.errors import InputError
from hitweave.evaluation.tallies import Rate
from hitweave.models.card import Features
from hitweave.models.folder import load_model
from hitweave.training import loop
from hitweave.training.budget import Budget
from hitweave.training.check import PUBLISHED, USUAL, Outcome, shortfall
from hitweave.training.destination import CHECKPOINT
from hitweave.training.export import export, trace
from hitweave.training.task import Task


class Line(Task):
    """Learn y = 2a - b, with a NaN in one batch if asked."""

    kind = "weave"
    learning_rate = 0.3

    def __init__(self, bad_batch=None):
        torch.manual_seed(0)
        self.networks = torch.nn.ModuleDict({"line": torch.nn.Linear(2, 2)})
        self.features = {"line": Features(version=1, names={"input": ("a", "b")})}
        self.bad_batch, self.seen = bad_batch, []

    def batches(self, first_step):
        for step in itertools.count(first_step):
            yield step, torch.randn(64, 2) * (np.nan if step == self.bad_batch else 1)

    def losses(self, batch):
        step, x = batch
        self.seen.append(step)
        x = x.to(self.networks["line"].bias.device)
        return {"square": (self.networks["line"](x) - (2 * x[:, :1] - x[:, 1:])).square().mean()}

    def example(self, size):
        return {"line": {"input": np.ones((3 * size, 2), np.float32)}}

    def figures(self, model):
        return {"line": {"at one": float(model.run("line", **self.example(1)["line"])[0][0, 0])}}

    def check(self, model):
        x = np.random.default_rng(0).standard_normal((100, 2), np.float32)
        near = abs(model.run("line", input=x)[0][:, 0] - (2 * x[:, 0] - x[:, 1])) < 0.3
        return {"points": Outcome(Rate.of_flags(near), Rate.of_flags(~near))}


class Clock(Budget):
    """A budget of time that counts the task's batches in place of seconds."""

    def __init__(self, task, total):
        self.spent = lambda: len(task.seen) / total


def run(task, detector, out, steps, **options):
    budget, command = Budget(steps=steps), f"line --steps {steps}"
    return loop.train(task, detector, out, budget=budget, command=command, seed=5, **options)


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir() if path.is_file()}


def test_it_learns_and_keeps_the_other_networks_of_its_start(belle2, tmp_path):
    model = run(Line(), belle2, tmp_path, 256, start_from="weave")
    line = model.card.networks["line"]
    assert line.figures["at one"] == pytest.approx(1, abs=0.02)
    assert [(r.seed, r.progress, r.steps) for r in line.training] == [(5, 1, 256)]
    assert model.card.networks["links"] == load_model("weave").card.networks["links"]
    assert {path.suffix for path in tmp_path.iterdir()} == {".json", ".onnx"}


def test_a_nan_names_its_batch_and_the_run_resumes(belle2, tmp_path, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(loop, "SAVE_SECONDS", 0)
        with pytest.raises(FloatingPointError, match="'square' is nan in batch 9 of seed 5"):
            run(Line(bad_batch=9), belle2, tmp_path, 200)
    assert not contents(tmp_path)
    stopped = load_model(tmp_path / CHECKPOINT).card.networks["line"].training[-1]
    assert (stopped.steps, stopped.progress) == (9, 0.045)

    resumed = Line()
    model = run(resumed, belle2, tmp_path, 200)
    assert resumed.seen == list(range(9, 200))
    assert len(model.card.networks["line"].training) == 1


def test_a_failed_run_leaves_the_earlier_model_and_can_go_on(belle2, tmp_path):
    folder = shutil.copytree(load_model("weave").folder, tmp_path / "model")
    before = contents(folder)
    with pytest.raises(InputError, match=r"after 3 batches its efficiency .* is 0\.\d+, .*--steps"):
        run(Line(), belle2, folder, 3)
    assert contents(folder) == before

    longer = Line()
    model = run(longer, belle2, folder, 200)
    assert longer.seen == list(range(3, 203))
    assert [r.steps for r in model.card.networks["line"].training] == [3, 200]
    assert model.card.networks["line"].figures["points: efficiency"] == 1
    assert not (folder / CHECKPOINT).exists()


@pytest.mark.parametrize(("time", "batches"), [(1e-9, 40), (10, 40), (60, 61)])
def test_the_least_steps_are_taken_however_short_the_time(time, batches):
    task, schedule = Line(), loop.Schedule(least_steps=40)
    assert loop.fit(task, Clock(task, time), loop.new_run("", 0), schedule) == batches


def test_a_run_with_no_time_learns_as_one_of_its_least_steps(belle2, tmp_path, monkeypatch):
    monkeypatch.setattr(Line, "least_steps", 200)
    starved = loop.train(Line(), belle2, tmp_path / "a", budget=Budget(1e-9), command="", seed=5)
    monkeypatch.setattr(Budget, "spent", lambda _: np.random.default_rng().uniform(0, 2))
    counted = run(Line(), belle2, tmp_path / "b", 200)
    assert starved.card.networks["line"].sha256 == counted.card.networks["line"].sha256


@pytest.mark.parametrize(
    ("samples", "limits", "cause"),
    [
        ([(90, 100, 5)], USUAL, None),
        ([(29, 100, 0)], USUAL, "efficiency on the held-out events (0) is 0.29"),
        ([(29, 100, 0)], PUBLISHED, None),
        ([(0, 100, 0)], PUBLISHED, "is 0.00"),
        ([(97, 100, 97)], USUAL, "fake rate on the held-out events (0) is 0.50"),
        ([(990, 1000, 0), (10, 50, 0)], USUAL, "(1) is 0.20"),
        ([(990, 1000, 0), (1, 3, 0)], USUAL, None),
        ([(1, 3, 0)], USUAL, "is 0.33"),
        ([(0, 0, 0)], USUAL, "no particle"),
        ([], USUAL, "no particle"),
    ],
)
def test_every_sample_of_some_size_must_pass(samples, limits, cause):
    outcomes = {
        str(k): Outcome(Rate.of(found, particles), Rate.of(fakes, found + fakes))
        for k, (found, particles, fakes) in enumerate(samples)
    }
    said = shortfall(outcomes, limits)
    assert cause in said if cause else said is None


def carrying(content):
    task = Line()
    task.files = {"detector.toml": content}
    return task


@pytest.mark.parametrize("name", ["detector.toml", "line.onnx", f"{CHECKPOINT}/line.onnx"])
@pytest.mark.parametrize("link", [False, True])
def test_a_users_file_is_refused_before_training(belle2, tmp_path, name, link):
    (path := tmp_path / name).parent.mkdir(exist_ok=True)
    path.symlink_to("absent") if link else path.write_text("mine")
    task = carrying(b"new")
    with pytest.raises(InputError, match=f"{name} is not part of a model"):
        run(task, belle2, tmp_path, 200)
    assert not task.seen
    assert path.is_symlink() if link else path.read_text() == "mine"


def test_only_a_models_own_files_are_replaced_and_they_keep_their_modes(belle2, tmp_path):
    (tmp_path / "notes.txt").write_text("mine")
    run(carrying(b"old"), belle2, tmp_path, 200)
    weights, description = tmp_path / "line.onnx", tmp_path / "detector.toml"
    before = contents(tmp_path)

    def refused(cause, **options):
        task = carrying(b"new")
        with pytest.raises(InputError, match=cause):
            run(task, belle2, tmp_path, 210, **options)
        assert not task.seen

    refused("detector.toml is an input", inputs=[description])
    weights.chmod(0o444)
    refused("line.onnx is read-only")
    weights.chmod(0o640)
    description.write_bytes(b"edited")
    refused("detector.toml is missing, or is not the file")
    description.write_bytes(b"old")
    assert contents(tmp_path) == before

    run(carrying(b"old"), belle2, tmp_path, 210, inputs=[description])
    changed = {name for name, content in contents(tmp_path).items() if content != before[name]}
    assert changed == {"line.onnx", "card.json"}
    assert weights.stat().st_mode & 0o777 == 0o640


def test_a_model_of_another_kind_is_not_overwritten(belle2, tmp_path):
    folder = shutil.copytree(load_model("weave").folder, tmp_path / "model")
    task = Line()
    task.kind = "other"
    with pytest.raises(InputError, match="already holds"):
        run(task, belle2, folder, 4)
    assert load_model(folder).hash == load_model("weave").hash


def test_an_export_that_differs_from_torch_is_refused():
    example = {"input": np.full((3, 2), -5, np.float32)}
    layer = torch.nn.Linear(2, 2)
    graph = trace(torch.nn.Sequential(layer, torch.nn.Sigmoid()), example)
    with pytest.raises(AssertionError, match="ONNX differs"):
        export(torch.nn.Sequential(layer, torch.nn.Softplus(), torch.nn.Tanh()), graph, example)


@pytest.mark.parametrize("minutes", [0, -1, np.nan, np.inf])
def test_the_time_must_be_positive(minutes):
    with pytest.raises(InputError, match="minutes"):
        Budget(minutes)


@pytest.mark.parametrize("steps", [0, -1, 2.5])
def test_the_steps_must_be_a_positive_whole_number(steps):
    with pytest.raises(InputError, match="steps"):
        Budget(steps=steps)
