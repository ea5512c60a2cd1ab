import itertools
import shutil

import numpy as np
import pytest
import torch

from hitweave.errors import InputError
from hitweave.models.card import Features
from hitweave.models.folder import load_model
from hitweave.training import loop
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


class Steps:
    """A budget that counts the task's batches in place of seconds."""

    def __init__(self, task, total):
        self.spent = lambda: len(task.seen) / total


def run(task, detector, out, steps, **options):
    return loop.train(
        task, detector, out, budget=Steps(task, steps), command="line", seed=5, **options
    )


def test_it_learns_and_keeps_the_other_networks_of_its_start(belle2, tmp_path):
    model = run(Line(), belle2, tmp_path, 256, start_from="weave")
    line = model.card.networks["line"]
    assert line.figures["at one"] == pytest.approx(1, abs=0.02)
    assert [(r.seed, r.progress, r.steps) for r in line.training] == [(5, 1, 257)]
    assert model.card.networks["links"] == load_model("weave").card.networks["links"]
    assert {path.suffix for path in tmp_path.iterdir()} == {".json", ".onnx"}


def test_a_nan_names_its_batch_and_the_run_resumes(belle2, tmp_path, monkeypatch):
    monkeypatch.setattr(loop, "SAVE_SECONDS", 0)
    with pytest.raises(FloatingPointError, match="'square' is nan in batch 9 of seed 5"):
        run(Line(bad_batch=9), belle2, tmp_path, 16)
    stopped = load_model(tmp_path).card.networks["line"].training[-1]
    assert (stopped.steps, stopped.progress) == (9, 0.5)

    resumed = Line()
    model = run(resumed, belle2, tmp_path, 16)
    assert resumed.seen == list(range(9, 18))
    assert len(model.card.networks["line"].training) == 1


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
        loop.Budget(minutes)
