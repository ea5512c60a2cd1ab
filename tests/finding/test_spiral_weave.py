from dataclasses import replace

import numpy as np
import pytest
from reduced_detectors import CLEAN, DIRTY, DISPLACED, changed
from scipy.optimize import linear_sum_assignment

import hitweave
from hitweave.errors import InputError
from hitweave.evaluation.score import grade
from hitweave.events.spirals import COEFFS
from hitweave.finding.spirals.ambiguity import BIDDER, auction
from hitweave.finding.spirals.finder import SpiralWeave
from hitweave.finding.spirals.index import FREE, SHELL_HIT
from hitweave.pipeline.reconstruct import Reconstruction
from hitweave.simulation.simulate import simulate_events


def graded(events, labels):
    return grade(replace(events, hits=events.hits.with_columns(track_id=labels)))


@pytest.mark.parametrize(
    ("name", "generator", "keys", "least"),
    [
        ("redvid", "10-50", {}, 0.996),
        ("redvid", "50-100", {}, 0.992),
        ("redvid", "10-50", CLEAN, 0.9995),
        ("redvid", "10-50", {"targets": ()}, 0.99),
        ("redvid", "10-50", DIRTY | DISPLACED, 0.985),
        ("redvid", "10-50", {"pitch": (0.4, 0.6)}, 0.995),
        ("redvid", "10-50", {"pixel": {"layers": 2, "first": 0.5, "spacing": 0.2}}, 0.98),
        ("redvid-linear", "10-50", {}, 0.997),
        ("redvid-linear", "10-50", DIRTY | DISPLACED, 0.98),
        ("redvid-uniform", "10-50", {}, 0.996),
        ("redvid-2d", "1-20", DIRTY, 0.975),
        ("redvid-2d", "1-20", {"track_type": "helical_expanding"}, 0.96),
    ],
)
def test_the_score(name, generator, keys, least):
    detector = changed(name, **keys)
    events = simulate_events(detector, generator, events=range(100), seed=11)

    result = grade(Reconstruction(detector)(events), detector)

    assert result.score > least and result.fakes.count < 0.01 * result.fakes.total
    assert result.weights == "1 for each hit of a particle"


def test_weave_is_as_good_as_knowing_the_true_tracks():
    detector = changed("redvid")
    events = simulate_events(detector, "50-100", events=range(30), seed=12)
    best = []
    for event in (events.slice(i, i + 1) for i in range(len(events))):
        hits, (a, d, b) = event.hits, (event.particles[k] for k in COEFFS)
        t = detector.layers["centre"][hits["layer"], 2:] / b
        point = (hits["x"] + 1j * hits["y"])[:, None] * np.exp(-1j * d * t)
        costs = [
            ((s * abs(point) - a * t) / 0.01) ** 2 + (np.angle(s * point) / 0.03) ** 2
            for s in (1, -1)
        ]
        cost, labels = np.minimum(*costs) + 1e9 * (t < 0), np.empty(len(hits), int)
        for layer in np.unique(hits["layer"]):
            rows = np.flatnonzero(hits["layer"] == layer)
            labels[rows] = linear_sum_assignment(cost[rows])[1]
        best.append(labels)

    ours = graded(events, SpiralWeave().find(events, detector)).score
    assert ours > graded(events, np.concatenate(best)).score - 0.002


def test_a_description_that_is_a_little_wrong_costs_little():
    made = changed("redvid", pitch=(0.5, 5.0), hit_smearing=(0.0125, 0.0375, 0.1), efficiency=0.97)
    events = simulate_events(made, events=range(100), seed=13)

    assert graded(events, SpiralWeave().find(events, changed("redvid"))).score > 0.99


def test_noise_alone_makes_few_tracks():
    detector = changed("redvid", **DIRTY)
    events = simulate_events(detector, events=range(100))
    noise = replace(events, hits=events.hits.take(np.flatnonzero(events.hits["particle_id"] == 0)))

    assert (SpiralWeave().find(noise, detector) >= 0).mean() < 0.001


def test_the_auction_finds_the_best_assignment():
    rng = np.random.default_rng(0)
    for n_tracks, n_points in rng.integers(1, 9, (50, 2)):
        worth = rng.uniform(-3, 10, (n_tracks, n_points)).clip(0)
        bidders, points = np.zeros(n_tracks, BIDDER), np.zeros(n_points, SHELL_HIT)
        bidders["n"], bidders["point"], points["owner"] = n_points, np.arange(8), FREE
        bidders["gain"][:, :n_points] = worth

        auction(bidders, points, np.zeros(n_points))

        (served,) = np.nonzero(bidders["held"] >= 0)
        assert np.array_equal(points["owner"][bidders["held"][served]], served)
        best = worth[linear_sum_assignment(worth, maximize=True)].sum()
        assert worth[served, bidders["held"][served]].sum() >= best - 0.02 * n_tracks


def test_refine_mends_groups_and_makes_no_track_without_one():
    detector = changed("redvid")
    events = simulate_events(detector, events=range(40), seed=14)
    truth, outer = events.hits["particle_id"], np.abs(events.hits["z"]) > 5.5

    def refined(labels):
        return SpiralWeave().refine(events, detector, labels)

    split, merged, cut_short = 2 * truth + outer, truth // 2, np.where(outer, -1, truth)
    for labels in (split, merged, cut_short):
        assert graded(events, labels).score < 0.6
        assert graded(events, refined(labels)).score > 0.99
    assert (refined(np.where(truth % 2, truth, -1))[truth % 2 == 0] >= 0).mean() < 0.01
    assert (refined(np.arange(len(truth))) == -1).all()


def test_no_result_depends_on_row_order_or_on_the_batch():
    detector = changed("redvid", **DIRTY)
    events, reconstruction = simulate_events(detector, events=range(6)), Reconstruction(detector)
    alone = events.slice(4, 5)
    alone = replace(alone, hits=alone.hits.take(np.arange(len(alone.hits))[::-1]))

    together, apart = reconstruction(events).slice(4, 5), reconstruction(alone)

    for name in ("hits", "tracks", "track_hits"):
        for key, column in getattr(apart, name).columns.items():
            np.testing.assert_array_equal(column, getattr(together, name)[key])


def test_events_with_no_hits_and_with_too_many():
    detector = changed("redvid")
    events = simulate_events(detector, events=range(2))
    empty, crowded = (replace(events, hits=events.hits.take(np.zeros(n, int))) for n in (0, 50_001))

    assert Reconstruction(detector)(empty).tracks.counts.tolist() == [0, 0]
    with pytest.raises(InputError, match="limit is 50,000"):
        Reconstruction(detector)(crowded)


def test_events_of_another_generator(reference_data):
    result = hitweave.reconstruct(reference_data / "redvid/helical_10to50.csv.gz")

    assert result.metadata["model_hash"] == "weave-spiral"
    assert hitweave.evaluate(result).score.value > 0.9974 - 3 * 0.0004
