from dataclasses import replace

import numpy as np
import pytest
import torch

import hitweave
from hitweave.errors import InputError
from hitweave.events.events import Events
from hitweave.finding.published.bat.finder import OUTPUTS, Bat
from hitweave.finding.published.bat.grouping import Cuts, condense
from hitweave.models.folder import load_model
from hitweave.simulation.simulate import simulate_events
from hitweave.training.budget import Budget
from hitweave.training.check import Limits
from hitweave.training.export import import_weights
from hitweave.training.gravnet.pairs import PairSamples
from hitweave.training.gravnet.presets import continued_design, gravnet_design
from hitweave.training.gravnet.task import GravNetTask
from hitweave.training.gravnet.truth import group_figures
from hitweave.training.loop import fit, new_run
from hitweave.training.samples import Samples, labelled


@pytest.fixture(scope="module")
def samples(belle2):
    return Samples(belle2, [], None, 0)


def task_of(samples, kind, preset):
    stem = load_model("weave") if preset == "shipped" else None
    return GravNetTask(gravnet_design(kind, preset), samples, stem)


def only(events, rows):
    return replace(events, hits=events.hits.take(rows))


def test_the_paper_preset_has_the_published_size(samples):
    network = task_of(samples, "cat", "paper").network
    assert sum(p.numel() for p in network.parameters()) == 798_193


def test_the_paper_preset_overfits_a_few_events(samples, belle2):
    events = labelled(simulate_events(belle2, "displaced", events=range(3), seed=3, background=0.1))
    events = only(events, np.arange(0, len(events.hits), 5))
    task = task_of(samples, "bat", "paper")
    graph, optimiser = task.graph(events), torch.optim.Adam(task.network.parameters(), 1e-3)

    def figures():
        with torch.no_grad():
            out = task.network(torch.as_tensor(graph.hits["hits"]), graph.hits.counts.tolist())
        columns = {"beta": out.beta.numpy(), "cluster": out.cluster.numpy()}
        predicted = graph.hits.with_columns(**columns, weight=np.ones(len(graph.hits)))
        labels = condense(predicted, Cuts(0.3, 0.5, 0.4, 2))  # the fewest of a particle
        return group_figures(events, labels[np.argsort(predicted["row"])])

    before = figures()
    # At a constant rate the loss spikes, and rounding decides where the last step ends.
    schedule = torch.optim.lr_scheduler.CosineAnnealingLR(optimiser, 240)
    for _ in range(240):
        optimiser.zero_grad()
        sum(task.losses(graph).values()).backward()
        torch.nn.utils.clip_grad_norm_(task.network.parameters(), 1.0)  # as the loop does
        optimiser.step()
        schedule.step()
    after = figures()
    assert before["efficiency"] < 0.4
    assert after["efficiency"] > 0.85
    assert after["purity"] > 0.9
    assert after["hit efficiency"] > 0.9


@pytest.mark.parametrize("preset", ["shipped", "paper"])
@pytest.mark.parametrize("n_hits", [0, 1, 5, 100])
@pytest.mark.parametrize("particles", [False, True])
def test_bare_batches_give_finite_losses_and_gradients(samples, belle2, preset, n_hits, particles):
    events = labelled(simulate_events(belle2, "prompt", events=range(2), seed=1, background=0))
    events = only(events, np.arange(n_hits))
    if not particles:
        hits = events.hits.with_columns(particle_id=np.zeros(n_hits, np.int64))
        events = replace(events, hits=hits)
    task = task_of(samples, "bat", preset)
    losses = task.losses(task.graph(events))
    sum(losses.values()).backward()
    assert all(term.isfinite() for term in losses.values())
    assert all(p.grad.isfinite().all() for p in task.network.parameters() if p.grad is not None)
    assert particles or losses["attraction"] == losses["beta"] == losses["momentum"] == 0


def test_shipped_onnx_gives_what_torch_does_on_a_batch(samples, belle2):
    model, task = load_model("bat"), task_of(samples, "bat", "shipped")
    import_weights(task.network, model.folder / "gravnet.onnx")
    events = samples.held_out["simulated"].slice(0, 6)
    graph, predicted = task.graph(events), Bat(model).predict(events, belle2)
    inputs = {name: torch.as_tensor(values) for name, values in graph.inputs().items()}
    sizes = [part.counts.tolist() for part in graph]
    with torch.no_grad():
        expected, _ = task.network.with_pairs(**inputs, sizes=sizes[0], segment_sizes=sizes[1])
    for name, values in zip(OUTPUTS, expected, strict=True):
        # Rounding may swap the farthest neighbour of a few hits.
        assert np.isclose(predicted[name], values, 1e-2, 1e-2).mean() > 0.98


def test_a_failed_paper_model_stays_a_checkpoint_that_can_be_run(tmp_path, belle2, monkeypatch):
    monkeypatch.setattr("hitweave.training.gravnet.pairs._HELD_OUT_TRACKS", 16)
    monkeypatch.setattr("hitweave.training.gravnet.task.PUBLISHED", Limits(1.1, 1.0))
    with pytest.raises(InputError, match=r"No model was written.*under 1\.1"):
        hitweave.train(
            "bat", tmp_path, steps=1, detector="belle2", preset="paper", tracks=(2, 2), background=0
        )
    (folder,) = tmp_path.iterdir()
    model = load_model(folder)
    run = model.card.networks["gravnet"].training[-1]
    assert run.progress == 1 and "--tracks 2-2 --background 0" in run.command
    events = labelled(simulate_events(belle2, "prompt", events=range(1), seed=1))
    few = Events.concatenate([only(events, np.arange(n)) for n in (0, 1, 7)])
    predicted = Bat(model).predict(few, belle2)
    assert predicted.counts.tolist() == [0, 1, 7]
    assert np.isfinite(predicted["cluster"]).all()
    with pytest.raises(InputError, match="is bat, preset 'paper'"):
        continued_design("cat", None, folder)


def test_pair_samples_have_the_muons_and_the_background_asked_for(belle2, monkeypatch):
    monkeypatch.setattr("hitweave.training.gravnet.pairs._HELD_OUT_TRACKS", 60)
    clean, noisy = (PairSamples(belle2, (2, 4), level, 0).held_out for level in (0, 1))
    particles = clean["simulated"].particles
    muons = particles.take(np.flatnonzero(particles["primary"]))
    assert set(muons["pdg"]) == {-13, 13} and muons.counts.max() == 4 and 2 in muons.counts
    noise = [np.mean(own["simulated"].hits["particle_id"] == 0) for own in (clean, noisy)]
    assert noise[0] < 0.3 and noise[1] > 0.6
    assert not np.isin(clean["tuning"].particles["px"], muons["px"]).any()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"tracks": (3, 3)}, "even numbers"),
        ({"tracks": (4, 2)}, "the smaller first"),
        ({"background": 0}, "with --tracks"),
        ({"tracks": (2, 2), "background": -1}, "background level"),
    ],
)
def test_bad_requests_for_pairs_are_named(tmp_path, options, message):
    with pytest.raises(InputError, match=message):
        hitweave.train("cat", tmp_path, detector="belle2", preset="paper", **options)


def test_cat_starts_from_bat_and_other_detectors_are_refused(tmp_path):
    assert continued_design("cat", None, "bat").kind == "cat"
    with pytest.raises(InputError, match="bat needs wires"):
        hitweave.train("bat", tmp_path, minutes=1, detector="redvid")


def test_a_nan_stops_training_and_names_the_batch(samples):
    task = task_of(samples, "bat", "shipped")
    task.network.head[1].bias.data[:] = torch.nan
    with pytest.raises(FloatingPointError, match="is nan in batch 0"):
        fit(task, Budget(1), new_run("", 0))
