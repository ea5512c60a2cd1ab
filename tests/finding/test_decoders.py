"""encdec and unet, which both decode what they have encoded."""

import itertools
from dataclasses import replace

import numpy as np
import pytest
import torch

import hitweave
from hitweave.detectors.detector import load_detector
from hitweave.errors import InputError
from hitweave.evaluation.score import grade
from hitweave.events.schema import OBSERVED
from hitweave.finding.published.redvid.encdec import decoder_inputs
from hitweave.finding.published.redvid.parameters import hit_features
from hitweave.finding.published.redvid.unet import grid_of
from hitweave.formats.read import read_events
from hitweave.models.folder import network_path
from hitweave.pipeline.finders import load_finder
from hitweave.pipeline.reconstruct import Reconstruction
from hitweave.simulation.simulate import simulate_events
from hitweave.training.export import export, import_weights, trace
from hitweave.training.learned.designs import design_of, task_class
from hitweave.training.learned.encdec import seeded_accuracies, true_tracks
from hitweave.training.learned.samples import TrackSamples, padded
from hitweave.training.learned.trainer import DesignTrainer

REDVID = load_detector("redvid")
both = pytest.mark.parametrize("kind", ["encdec", "unet"])


@pytest.fixture(scope="module")
def samples():
    return TrackSamples(REDVID)


def shipped(kind):
    return load_finder(kind, REDVID)[0]


def simulated(tracks, count):
    return simulate_events(REDVID, tracks, events=range(count), seed=77)


def find(finder, events):
    return finder.find(replace(events, hits=events.hits.only(OBSERVED), particles=None), REDVID)


def score(finder, events):
    hits = events.hits.with_columns(track_id=find(finder, events))
    return grade(replace(events, hits=hits), REDVID).score


def in_torch(kind, samples):
    finder = shipped(kind)
    networks = task_class(kind)(finder.design, samples).networks.requires_grad_(False)
    for name, network in networks.items():
        import_weights(network, network_path(finder.model.folder, name))
    return networks


def call(network, **inputs):
    return network(**{name: torch.from_numpy(values) for name, values in inputs.items()}).numpy()


@pytest.mark.parametrize(
    ("kind", "tracks", "least"),
    [("encdec", "1", 0.99), ("encdec", "100", 0.97), ("unet", "1", 0.9), ("unet", "1-20", 0.97)],
)
def test_one_shipped_model_serves_few_and_many_tracks(kind, tracks, least):
    assert score(shipped(kind), simulated(tracks, 12)) > least


@pytest.mark.parametrize(("kind", "least"), [("encdec", 0.989), ("unet", 0.95)])
def test_events_of_another_generator(kind, least, reference_data):
    path = reference_data / "redvid/helical_10to50.csv.gz"
    assert score(shipped(kind), next(iter(read_events(path, REDVID, events=10)))) > least


@both
def test_reconstruct_takes_the_name(kind, tmp_path):
    hitweave.simulate(tmp_path / "hits.parquet", detector="redvid", events=3)
    hitweave.reconstruct(tmp_path / "hits.parquet", tmp_path / "out.parquet", model=kind)
    (events,) = read_events(tmp_path / "out.parquet", REDVID)
    assert grade(events, REDVID).score > 0.7


@both
def test_no_result_depends_on_hit_order_or_batch_neighbours(kind):
    finder, events = shipped(kind), simulated("mixture", 3)
    labels, hits = find(finder, events), events.hits
    order = np.lexsort((np.random.default_rng(0).random(len(hits)), hits.group))
    shuffled = Reconstruction(REDVID, kind)(replace(events, hits=hits.take(order)))
    np.testing.assert_array_equal(shuffled.hits["track_id"], labels)
    alone = [find(finder, events.slice(k, k + 1)) for k in range(3)]
    np.testing.assert_array_equal(np.concatenate(alone), labels)


@both
def test_events_with_no_hit_one_hit_or_none_on_a_layer(kind):
    events = simulated("3", 4)
    first = events.hits.offsets
    hits = events.hits.take(np.r_[first[1], first[2] : first[4]])
    hits = hits.with_columns(layer=np.where(hits.group == 2, -1, hits["layer"]))
    labels = find(shipped(kind), replace(events, hits=hits))
    assert (labels[hits.group < 3] == -1).all()
    assert len(set(labels[hits.group == 3]) - {-1}) == 3


@pytest.mark.parametrize(("kind", "limit"), [("encdec", 4096), ("unet", 2048)])
def test_too_large_an_event_is_refused(kind, limit):
    events = simulated("600", 1)
    with pytest.raises(InputError, match=f"{limit + 1:,} hits.*at most {limit:,}"):
        find(shipped(kind), replace(events, hits=events.hits.take(np.arange(limit + 1))))


def test_encdec_passes_lost_hits_and_seeds_beyond_the_first_layer():
    events = simulated("10", 10)
    kept = np.flatnonzero(np.random.default_rng(0).random(len(events.hits)) > 0.1)
    assert score(shipped("encdec"), replace(events, hits=events.hits.take(kept))) > 0.93


def test_encdec_stops_at_the_last_layer_alone():
    finder = shipped("encdec")
    event = finder.infer(simulated("1", 1).hits, REDVID)
    n = len(event.points)
    tracks = np.tile(np.argsort(event.points[:, 0]), (n, 1))
    stop = finder.predict(event, tracks, np.arange(1, n + 1))[:, -1] > 0
    assert stop.tolist() == [False] * (n - 1) + [True]


def test_the_seeded_accuracy_counts_the_hits_after_the_third():
    finder, events = shipped("encdec"), simulated("1", 5)
    inferred = list(finder.each(events.hits, REDVID))
    assert seeded_accuracies(finder, events, inferred) == {"accuracy": 1.0}
    finder.predict = lambda event, tracks, lengths: np.tile([-9.0, 0, 0, 1, 1, 0], (len(tracks), 1))
    assert seeded_accuracies(finder, events, inferred) == {"accuracy": 0.0}  # it stands still


def test_the_encoder_in_onnx_is_torchs_with_padding_neighbours_and_another_order(samples):
    hits, model = simulated("mixture", 3).hits, shipped("encdec").model
    features = hit_features(hits, REDVID)
    table, real = padded(features, hits.offsets)
    table[~real] = 5.0
    encoder = in_torch("encdec", samples)["encoder"]
    together = encoder.padded(torch.from_numpy(table), torch.from_numpy(~real))
    for k in range(3):
        (alone,) = model.run("encoder", hits=features[hits.group == k][::-1].copy())
        np.testing.assert_allclose(alone[0], together[k], atol=1e-4)


def test_the_decoder_in_onnx_is_torchs_with_padding_and_neighbours(samples):
    finder, random = shipped("encdec"), np.random.default_rng(0)
    event = finder.infer(simulated("10", 1).hits, REDVID)
    tracks = np.sort(random.integers(len(event.points), size=(4, 6)), axis=1)
    inputs = decoder_inputs(event.points[tracks])
    decoder = in_torch("encdec", samples)["decoder"]
    together = call(decoder, memory=event.memory.repeat(4, axis=0), **inputs)
    for k, length in itertools.product(range(4), (1, 2, 5)):
        alone = finder.predict(event, tracks[k : k + 1], np.array([length]))
        np.testing.assert_allclose(alone[0], together[k, length - 1], 1e-3, 1e-3)


def test_the_unet_in_onnx_is_torchs_with_neighbours(samples):
    finder, hits = shipped("unet"), simulated("20", 2).hits
    grid = grid_of(finder.design, REDVID)
    together = call(in_torch("unet", samples)["unet"], grids=grid.draw(grid.place(hits)))
    alone = np.concatenate([event.logits for event in finder.each(hits, REDVID)])
    np.testing.assert_allclose(alone, together, 1e-3, 1e-3)


@pytest.mark.parametrize(
    "design",
    [
        design_of("encdec", width=4, depth=1),
        design_of("unet", width=4, depth=2),
        design_of("unet", "paper", width=4, depth=2, convolutions=1),
    ],
)
def test_a_new_network_exports(design, samples):
    task = task_class(design.kind)(design, samples)
    for name, network in task.networks.items():
        for parameter in network.parameters():
            torch.nn.init.normal_(parameter, std=0.2)
        graph = trace(network, task.example(1)[name])
        assert export(network, graph, task.example(2)[name])  # it compares ONNX with torch


def loss_before_and_after(task, steps):
    """On events that the steps do not see."""
    unseen, *batches = itertools.islice(task.batches(0), steps + 1)
    optimiser = torch.optim.Adam(task.networks.parameters(), task.learning_rate, fused=True)
    before = sum(task.losses(unseen).values()).item()
    for batch in batches:
        optimiser.zero_grad()
        sum(task.losses(batch).values()).backward()
        optimiser.step()
    return before, sum(task.losses(unseen).values()).item()


@pytest.mark.parametrize(
    ("kind", "published", "smaller"),
    [
        ("encdec", (7_127_171, 1e-4, 64), {}),
        ("unet", (6_952_259, 5e-5, 10), {"slopes": 16, "angles": 16}),
    ],
)
def test_the_paper_preset_is_as_published_and_learns(kind, published, smaller, samples):
    design = design_of(kind, "paper")
    assert (design.optimiser, design.learning_rate, design.batch) == ("adam", *published[1:])
    task = task_class(kind)(design.changed(batch=1, tracks=(5, 5), **smaller), samples)
    size = sum(parameter.numel() for parameter in task.networks.parameters())
    assert size == pytest.approx(published[0], rel=0.02)
    before, after = loss_before_and_after(task, 5)
    assert after < before - 0.02 * abs(before)


def test_the_published_decoder_is_taught_the_next_raw_point_and_its_finder_follows_it(samples):
    design = design_of("encdec", "paper", width=8, encoder_depth=1, tracks=(1, 20))
    trainer, events = DesignTrainer(design, samples), next(samples.stream(0, 1, (4, 4)))
    assert len(next(trainer.task.batches(0)).hits) == 6  # events, with 64 tracks on average
    hits, finder = events.hits, trainer.finder()
    raw = np.column_stack([hits[name] for name in "xyz"]) * 10 / np.hypot(6, 10)
    rows, real = true_tracks(hits["particle_id"] - 1, abs(raw[:, 2:]))
    ends = ~np.pad(real[:, 1:], ((0, 0), (0, 1)))
    perfect = np.dstack([np.roll(raw[rows], -1, axis=1), np.where(ends, 30, -30)])
    trainer.task.networks["decoder"].forward = lambda *_, **__: torch.tensor(perfect)
    assert sum(trainer.task.losses(trainer.task.prepare(events)).values()) < 1e-5

    after = dict(zip(rows[real], perfect[real], strict=True))
    finder.predict = lambda event, tracks, lengths: np.array(
        [after[track[n - 1]] for track, n in zip(tracks, lengths, strict=True)]
    )
    assert score(finder, events) == 1
    assert seeded_accuracies(finder, events, [finder.infer(hits, REDVID)]) == {"accuracy": 1.0}


@pytest.mark.parametrize(("kind", "smaller"), [("encdec", {}), ("unet", {"slopes": 16})])
def test_lines_are_learned_too(kind, smaller):
    design = design_of(kind, batch=1, tracks=(20, 20), **smaller)
    task = task_class(kind)(design, TrackSamples(load_detector("redvid-linear")))
    before, after = loss_before_and_after(task, 20)
    assert after < before - 0.2 * abs(before)


def test_a_grid_that_cannot_be_halved_often_enough_is_refused(samples):
    with pytest.raises(InputError, match="multiples of"):
        task_class("unet")(design_of("unet", slopes=100), samples)


def test_encdec_beats_a_straight_line():
    finder, events = shipped("encdec"), simulated("50", 5)
    learned = score(finder, events)
    straight = [0.0, 0.0, 0.0, 0.004, 0.8, 0.0]
    finder.predict = lambda event, tracks, lengths: np.tile(straight, (len(tracks), 1))
    assert learned > score(finder, events) + 0.04


def test_unet_beats_its_own_input():
    finder, events = shipped("unet"), simulated("50", 10)
    learned = score(finder, events)
    finder.segment = lambda grids: np.where(grids.repeat(2, axis=1) > 0.25, 99.0, -99.0)
    assert learned > score(finder, events) + 0.04
