"""Training of enccla and encreg, and what all the learned finders share in it."""

import itertools
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import torch

import hitweave
from hitweave.detectors.detector import load_detector
from hitweave.errors import InputError
from hitweave.events.collection import Collection
from hitweave.finding.published.design import Design
from hitweave.finding.published.redvid.encoder import encoder_inputs
from hitweave.finding.published.redvid.known import KnownInputs
from hitweave.models.folder import load_model, network_path
from hitweave.networks.encoders import PlainEncoder
from hitweave.networks.encreg import PlainRegressor
from hitweave.simulation.simulate import simulate_events
from hitweave.training import loop
from hitweave.training.budget import Budget
from hitweave.training.export import import_weights
from hitweave.training.learned import samples as sampling
from hitweave.training.learned.designs import design_for, design_of, task_class, train_design
from hitweave.training.learned.samples import ParticlePool, TrackSamples, particle_rows
from hitweave.training.samples import labelled

KINDS = ("enccla", "encreg")
SMALL = {"width": 8, "depth": 1, "heads": 2, "batch": 2, "tracks": (3, 10)}


@pytest.fixture(autouse=True)
def few_events(monkeypatch):
    monkeypatch.setattr(sampling, "HELD_OUT", 6)


def task_of(kind, preset="shipped", detector="redvid", **changes):
    design = design_of(kind, preset, **changes)
    return task_class(kind)(design, TrackSamples(load_detector(detector)))


def run(design, detector, out, steps, **options):
    detector = load_detector(detector)
    return train_design(
        design, detector, out, budget=Budget(steps=steps), command=str(out), **options
    )


def tracks_of(events):
    """Each particle's set of hits."""
    rows, x = particle_rows(events), events.hits["x"]
    return [frozenset(x[rows == row]) for row in range(len(events.particles))]


def test_the_stream_has_every_size_and_repeats_no_track():
    samples = TrackSamples(load_detector("redvid"), seed=3)
    batches = [*itertools.islice(samples.stream(0, 50, (1, 20)), 6)]
    batches.append(next(samples.stream(6, 50, (1, 20))))
    assert {len(batch) for batch in batches} == {50}
    assert set(np.concatenate([b.particles.counts for b in batches])) == set(range(1, 21))
    seen = [*batches, samples.validation, samples.held_out]
    slopes = np.concatenate([events.particles["radial_coeff"] for events in seen])
    assert len(set(slopes)) == len(slopes)


def test_held_out_events_have_the_tracks_that_are_asked_for():
    samples = TrackSamples(load_detector("redvid"), tracks=(3, 3))
    assert set(samples.held_out.particles.counts) == set(samples.validation.particles.counts) == {3}


def test_regrouping_keeps_each_track_whole_and_all_the_noise():
    events = labelled(simulate_events(load_detector("redvid"), "5", events=range(4)))
    ids = events.hits["particle_id"]
    kept = events.particles.take(np.flatnonzero(events.particles["particle_id"] < 5))
    events = replace(events, hits=events.hits.with_columns(particle_id=ids % 5), particles=kept)
    mixed = ParticlePool(events, np.random.default_rng(0)).events(
        np.array([0, 7]), np.array([7, 9])
    )
    assert mixed.particles.counts.tolist() == [7, 9]
    assert (mixed.hits["particle_id"] == 0).sum() == (ids == 5).sum()
    before = dict(zip(tracks_of(events), kept["radial_coeff"], strict=True))
    assert dict(zip(tracks_of(mixed), mixed.particles["radial_coeff"], strict=True)) == before


@pytest.mark.parametrize(
    ("kind", "parameters", "optimiser", "batch"),
    [("enccla", 557_522, torch.optim.AdamW, 128), ("encreg", 126_371, torch.optim.Adam, 16)],
)
def test_the_paper_presets_are_the_published_ones(kind, parameters, optimiser, batch, tmp_path):
    task = task_of(kind, "paper")
    count = sum(p.numel() for p in task.networks[task.main].parameters())
    assert count == pytest.approx(parameters, rel=1e-3)
    assert task.parts * len(next(task.batches(0)).events) == batch
    learner = loop._Learner.__new__(loop._Learner)
    torch.nn.Module.__init__(learner)
    learner.task, learner.networks = task, task.networks
    assert [type(o) for o in learner.configure_optimizers()] == [optimiser]
    assert task.learning_rate == 1e-3


def test_few_tracks_get_few_published_classes_of_which_neighbours_start_alike():
    design = design_for("enccla", "paper", None, tracks=(3, 3))
    network = task_of("enccla", "paper", **design.options).networks["classifier"]
    assert (network.edges.diff() > 0).sum(1).tolist() == [120, 1, 2]
    weights = torch.nn.functional.normalize(network.head.weight.detach()).view(120, 2, -1)[:, 0]
    assert (weights[1:] * weights[:-1]).sum(1).min() > 0.8
    assert (weights[60:] * weights[:-60]).sum(1).max() < 0.4


@pytest.mark.parametrize("polars", [(0.1, 3.0), (-4.0, 3.5)])
def test_the_published_regressor_gives_back_angles_and_pseudorapidities(polars):
    random = np.random.default_rng(0)
    truth = torch.tensor(random.uniform((polars[0], -3, -1), (polars[1], 3, 1), (50, 3))).float()
    network = PlainRegressor(PlainEncoder(truth, 4, 1, 1, 4, 0.0), truth)
    network.head.forward = lambda _: network.places(truth)
    np.testing.assert_allclose(network(truth)[0], truth, atol=1e-4)


def test_known_inputs_are_made_once_for_each_event_and_number_of_neighbours():
    detector, known = load_detector("redvid"), KnownInputs()
    hits = simulate_events(detector, "3", events=range(2)).hits
    cases = [
        (hits.slice(k, k + 1), detector, design_of("encreg", neighbours=n))
        for k, n in itertools.product((0, 1), (4, 8))
    ]
    for case, first in zip(cases, [encoder_inputs(*case, known) for case in cases], strict=True):
        assert encoder_inputs(*case, known) is first
        np.testing.assert_equal(first, encoder_inputs(*case))


@pytest.mark.parametrize(("kind", "term"), [("enccla", "classes"), ("encreg", "parameters")])
def test_the_paper_presets_learn_and_export(kind, term, tmp_path):
    task = task_of(kind, "paper", "redvid-linear", batch=2, tracks=(3, 6))
    unseen = task.prepare(task.samples.held_out.slice(0, 2))
    before = task.losses(unseen)[term].item()
    model = loop.train(
        task, task.detector, tmp_path, budget=Budget(steps=90), command="test", seed=0, last=False
    )
    assert task.losses(unseen)[term].item() < (before - 0.1 if kind == "enccla" else before / 2)

    inputs = encoder_inputs(unseen.events.hits.slice(0, 1), task.detector, task.design)
    expected = task.networks[task.main].eval()(**task.tensors(inputs))
    for got, wanted in zip(model.run(task.main, **inputs), expected, strict=True):
        np.testing.assert_allclose(got, wanted.detach(), atol=2e-4)


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("preset", ["shipped", "paper"])
def test_torch_ignores_order_padding_and_neighbours(kind, preset):
    task = task_of(kind, preset)
    network = task.networks[task.main].eval()
    events = next(task.samples.stream(0, 3, (2, 30)))
    assert len(set(events.hits.counts)) == 3
    together = network(**task.tensors(task.prepare(events).inputs))[0].detach()
    for k, start in enumerate(events.hits.offsets[:-1]):
        hits = events.hits.slice(k, k + 1)
        order = np.random.default_rng(k).permutation(len(hits))
        inputs = encoder_inputs(hits.take(order), task.detector, task.design)
        alone = network(**task.tensors(inputs))[0].detach()
        np.testing.assert_allclose(alone, together[start + order], rtol=1e-3, atol=2e-3)


@pytest.mark.parametrize("kind", KINDS)
def test_the_shipped_onnx_agrees_with_torch(kind):
    model = load_model(kind)
    task = task_class(kind)(Design.of(model), TrackSamples(load_detector("redvid")))
    network = task.networks[task.main].eval()
    import_weights(network, network_path(model.folder, task.main))
    event = next(task.samples.stream(0, 1, (100, 100))).hits
    for hits in (event, event.take(np.arange(1))):
        inputs = encoder_inputs(hits, task.detector, task.design)
        expected = network(**task.tensors(inputs))
        for got, wanted in zip(model.run(task.main, **inputs), expected, strict=True):
            np.testing.assert_allclose(got, wanted.detach(), rtol=1e-3, atol=2e-3)


def test_weights_climb_from_lines_to_helices_and_bins_do_not(tmp_path):
    design = design_of("enccla", **SMALL)
    lines = run(design, "redvid-2d", tmp_path / "lines", 30)
    still = design.changed(learning_rate=1e-12)
    helices = run(still, "redvid", tmp_path / "helices", 1, start_from=lines.folder)
    assert len(helices.card.networks["classifier"].training) == 2

    networks = [task_of("enccla", **SMALL).networks["classifier"] for _ in range(3)]
    for network, model in zip(networks, (lines, helices), strict=False):
        import_weights(network, network_path(model.folder, "classifier"))
    first, second, fresh = (network.encoder.embed_pair.weight for network in networks)
    assert torch.allclose(first, second)
    assert not torch.allclose(first, fresh, atol=1e-3)
    binned = [((network.edges.diff() > 0).sum(1) > 1).tolist() for network in networks[:2]]
    assert binned == [[False, True, False], [True, False, True]]


def test_a_renewed_head_starts_afresh(tmp_path):
    model, network = load_model("encreg"), task_of("encreg").networks["clusters"]
    before = {name: value.clone() for name, value in network.state_dict().items()}
    import_weights(network, network_path(model.folder, "clusters"), ["head.2.weight"])
    same = [name for name, value in network.state_dict().items() if value.equal(before[name])]
    assert same == ["head.2.weight"]


def test_an_untrained_network_is_not_written(tmp_path):
    with pytest.raises(InputError, match="No model was written"):
        run(design_of("enccla", "paper", batch=2, depth=1), "redvid", tmp_path, 1)
    assert not (tmp_path / "card.json").exists()


@pytest.fixture(scope="module")
def reduced_table(tmp_path_factory):
    """As the reduced TrackML sets are published."""
    events = labelled(simulate_events(load_detector("trackml"), events=range(3), pileup=5))
    random = np.random.default_rng(0)
    events = ParticlePool(events, random).cut(random, (10, 30))
    rows, hits = particle_rows(events), events.hits
    truth = {k: events.particles[k][rows] for k in ("vx", "vy", "vz", "px", "py", "pz", "charge")}
    columns = {**hits.only([*"xyz", "particle_id"]).columns, **truth, "event_id": hits.group}
    table = pd.DataFrame(columns).rename(columns={"charge": "q"})[rows >= 0]
    path = tmp_path_factory.mktemp("reduced") / "reduced.csv"
    table.assign(volume_id=8, weight=1.0).to_csv(path, index=False)
    return path


@pytest.mark.parametrize(("kind", "steps"), [("enccla", 300), ("encreg", 60)])
def test_reduced_trackml_tables_train_and_run(kind, steps, reduced_table, tmp_path):
    model = run(design_of(kind, **SMALL), "trackml", tmp_path, steps, data=[reduced_table])
    score = hitweave.evaluate(hitweave.reconstruct(reduced_table, model=model.folder)).score
    assert score.value > 0.5


def test_the_command_goes_on_from_a_model_and_carries_its_detector(tmp_path):
    detector = tmp_path / "mine.toml"
    detector.write_text(
        'name = "mine"\n[reduced]\ntrack_type = "linear"\ntracks = 5\n'
        "hit_smearing = [0.01, 0.01, 0.05]\nshort_strip = { layers = 6, first = 1.0 }\n"
    )
    first = run(design_of("encreg", **SMALL), detector, tmp_path / "first", 30)
    hits = hitweave.simulate(tmp_path / "hits.parquet", detector=detector, events=5)
    detector.unlink()
    out = hitweave.train("encreg", tmp_path / "next", steps=5, start_from=first.folder)
    assert Design.of(load_model(out)) == Design.of(first)
    assert hitweave.reconstruct(hits, model=out).n_tracks == pytest.approx(25, abs=2)


def test_events_too_large_are_refused_before_training():
    samples = TrackSamples(load_detector("redvid"))
    hits = Collection(np.array([0, 4097]), {})
    samples.held_out = replace(samples.held_out, hits=hits)
    with pytest.raises(InputError, match="4,097 hits, and encreg takes at most 4,096"):
        task_class("encreg")(design_of("encreg"), samples)


@pytest.mark.parametrize(
    ("attempt", "message"),
    [
        (lambda: design_of("enccla", "large"), "shipped, paper"),
        (lambda: design_of("enccla", width=30), "heads must divide"),
        (lambda: design_of("enccla", widht=32), "widht"),
        (lambda: design_of("enccla", classes="many"), "classes must be of the type int"),
        (lambda: task_of("enccla", binning="random"), "'equal' or 'quantile'"),
        (lambda: task_of("encreg", linkage="nearest"), "single, average"),
        (lambda: task_of("encreg", support="triplets"), "Triplets are for a solenoid"),
        (lambda: hitweave.train("encreg", "unused", tracks=(9, 3)), "tracks"),
        (lambda: hitweave.train("weave", "unused", tracks=(3, 3)), "--tracks is only for"),
        (lambda: design_for("enccla", None, "encreg"), "is encreg"),
        (lambda: design_for("enccla", "paper", "enccla"), "preset 'shipped'"),
        (lambda: design_for("enccla", None, "weave"), "of the kind 'weave'"),
        (lambda: run(design_of("enccla"), "belle2", "unused", 1), "barrels or discs"),
        (lambda: hitweave.train("weave", "unused", minutes=1, preset="paper"), "have presets"),
    ],
)
def test_bad_designs_are_named(attempt, message):
    with pytest.raises(InputError, match=message):
        attempt()
