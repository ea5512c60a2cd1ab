"""The path of several GPUs, with two processes on the CPU."""

import os

import pytest
import torch
from test_loop import Clock, Line

from hitweave.training import devices, loop


class Watched(Line):
    """Each process notes its batches and its weights. One layer is used by no batch."""

    def __init__(self, folder, bad_batch=None):
        super().__init__(bad_batch)
        self.networks["line"].spare = torch.nn.Parameter(torch.zeros(1))
        self.folder = folder

    def note(self, kind, line):
        with (self.folder / f"{kind}-{os.getpid()}").open("a") as file:
            print(line, file=file)

    def losses(self, batch):
        self.note("data", batch[1].sum().item())
        self.note("weights", self.networks["line"].weight.tolist())
        if batch[0] >= loop._RANK_STEPS:
            self.seen.append(None)  # so the second process's clock runs twice as fast
        return super().losses(batch)


def notes(folder, kind):
    return [path.read_text().splitlines() for path in folder.glob(f"{kind}-*")]


def fit(task, steps):
    run = loop.new_run("line", 5)
    return loop.fit(task, Clock(task, steps), run, store=lambda *at: task.note("saved", at))


@pytest.fixture(autouse=True)
def two(monkeypatch):
    monkeypatch.setattr(devices, "count_processes", lambda: 2)


def test_processes_share_weights_and_steps_but_no_batches(tmp_path):
    task = Watched(tmp_path)
    assert fit(task, 160) == 161
    (data, other_data), (weights, other_weights) = (notes(tmp_path, k) for k in ("data", "weights"))
    assert len(data) == len(other_data) == 161
    assert not set(data) & set(other_data)
    assert weights == other_weights
    assert notes(tmp_path, "saved") == [["(1.0, 161)"]]
    learned = task.networks["line"].weight.flatten().tolist()
    assert learned == pytest.approx([2, -1, 2, -1], abs=0.1)


def test_the_first_process_saves_a_model(belle2, tmp_path, monkeypatch):
    monkeypatch.setattr(loop, "SAVE_SECONDS", 0)
    task = Line()
    model = loop.train(
        task, belle2, tmp_path, budget=Clock(task, 3), command="line", seed=5, last=False
    )
    (run,) = model.card.networks["line"].training
    assert (run.progress, run.steps, run.hardware[:4]) == (1, 4, "2 x ")


def test_the_parent_leaves_cuda_alone_until_it_forks(belle2, tmp_path, monkeypatch):
    def started():
        raise RuntimeError("CUDA has started")

    def forked(*_):
        raise StopIteration

    task = Line()
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(torch.cuda.random, "_lazy_init", started)
    monkeypatch.setattr(torch.cuda, "_lazy_init", started)
    monkeypatch.setattr(devices, "hardware", str)
    monkeypatch.setattr(loop, "fit", forked)
    with pytest.raises(StopIteration):
        loop.train(task, belle2, tmp_path, budget=Clock(task, 3), command="line", seed=5)


def test_a_nan_in_one_process_stops_both(tmp_path):
    with pytest.raises(FloatingPointError, match="is nan in batch 3 of seed 5"):
        fit(Watched(tmp_path, bad_batch=loop._RANK_STEPS + 3), 50)
    assert not notes(tmp_path, "saved")
