"""weave on space points: its parts against brute force, and its results on others' events."""

import itertools
from dataclasses import replace

import numpy as np
import pytest
from gates import least
from hypothesis import given
from hypothesis import strategies as st

from hitweave.detectors.detector import load_detector
from hitweave.errors import InputError
from hitweave.evaluation.majority import match_majorities, true_pt
from hitweave.evaluation.score import grade
from hitweave.events.collection import Collection
from hitweave.events.events import Events
from hitweave.finding.weave.layer_led.index import GRID, bin_points, s_bins
from hitweave.finding.weave.layer_led.navigation import NOWHERE, arc_to_layer
from hitweave.finding.weave.layer_led.plan import LINK
from hitweave.finding.weave.layer_led.rounds import points_of, tracker_of
from hitweave.finding.weave.layer_led.seeding import SEED, best_seeds
from hitweave.formats.read import read_events
from hitweave.physics.helix import Helix, advance
from hitweave.pipeline.reconstruct import Reconstruction
from hitweave.simulation.simulate import simulate_events


@pytest.fixture(scope="module")
def trackml():
    return load_detector("trackml")


@pytest.fixture(scope="module")
def weave(trackml):
    return Reconstruction(trackml)


@pytest.fixture(scope="module")
def events(trackml):
    return simulate_events(trackml, events=range(3), seed=77, pileup=10)


def tracks_of(events):
    """Each track as the set of its hits' positions, which no order or id can change."""
    hits = events.hits
    found = {}
    for event, track, x in zip(hits.group, hits["track_id"], hits["x"], strict=True):
        if track >= 0:
            found.setdefault((event, track), set()).add(x)
    return {frozenset(points) for points in found.values()}


@given(st.floats(-7, 7), st.floats(0, 4), st.integers(1, 40))
def test_a_range_of_azimuth_covers_every_bin_that_it_touches(centre, reach, n):
    grid = np.array([(0, n, 1, 1, -np.pi, n / (2 * np.pi), 0, 1)], GRID)[0]
    first, count = s_bins(grid, centre - reach, centre + reach)
    angles = np.linspace(centre - reach, centre + reach, 200)
    places = (angles + np.pi) % (2 * np.pi) * grid["per_s"]
    touched = set(places[abs(places - places.round()) > 1e-9].astype(int))
    assert 0 <= first < n and 1 <= count <= n
    assert touched <= {(first + k) % n for k in range(count)}


def test_the_density_is_that_of_evenly_spread_points(trackml):
    random, layer, n = np.random.default_rng(0), trackml.layers[9], 5000
    phi, z = random.uniform(-np.pi, np.pi, n), random.uniform(layer["t_low"], layer["t_high"], n)
    columns = {"x": layer["radius"] * np.cos(phi), "y": layer["radius"] * np.sin(phi), "z": z}
    hits = Collection(np.array([0, n]), columns | {"layer": np.full(n, 9, np.int32)})
    tracker, taken = tracker_of(trackml, np.zeros(0, LINK)), np.arange(n) % 2 == 0
    points = bin_points(points_of(hits, tracker), taken, tracker.layers).points
    assert sorted(points["row"]) == list(range(1, n, 2))
    area = 2 * np.pi * layer["radius"] * (layer["t_high"] - layer["t_low"])
    assert points["density"].mean() == pytest.approx(n / 2 / area, rel=0.1)


@given(st.floats(-np.pi, np.pi), st.floats(-12, 12), st.floats(0, 400))
def test_the_path_to_a_barrel_is_that_of_small_steps(trackml, phi, q_over_pt, start):
    layer = trackml.layers[9]
    helix = Helix(start, 0.0, 0.0, np.cos(phi), np.sin(phi), 0.3, q_over_pt)
    arc = arc_to_layer(helix, layer, 2.0)
    arcs = np.arange(0, min(2.4 / (6e-4 * abs(q_over_pt) + 1e-9), 900), 0.5)
    outside = np.array([np.hypot(*advance(helix, a, 2.0)[:2]) for a in arcs]) > layer["radius"]
    if arc != NOWHERE:
        assert np.hypot(*advance(helix, arc, 2.0)[:2]) == pytest.approx(layer["radius"], abs=1e-3)
    if (outside != outside[0]).any():
        assert arc == pytest.approx(arcs[(outside != outside[0]).argmax()], abs=0.51)


@pytest.mark.parametrize("n_outer", [0, 15, 16, 50])
def test_the_best_seeds_are_those_of_a_full_search(n_outer):
    random = np.random.default_rng(n_outer)
    values = random.random((2, 4, 80), np.float32)
    values[0, 2:] = 0.1
    rows, seeds = np.tile(np.arange(80, dtype=np.int32), (2, 1)), np.zeros(4, SEED)
    n = best_seeds(rows, values, 30, n_outer, False, seeds)
    misfit = {
        (i, k): (((values[0, :2, i] - values[1, :2, k]) / 0.1) ** 2).sum()
        for i, k in itertools.product(range(30), range(n_outer))
    }
    expected = [pair for pair in sorted(misfit, key=misfit.get) if misfit[pair] < 1][:4]
    assert seeds[["inner", "outer"]][:n].tolist() == expected


def test_acts_events_at_pile_up_200(weave, trackml, reference_data):
    (read,) = read_events(reference_data / "trackml/pileup200", trackml, batch_hits=10**6)
    found = grade(weave(read), trackml)
    assert found.score > least(0.986, found.efficiency.total)
    assert found.efficiency.value > least(0.9946, found.efficiency.total)
    assert 1 - found.fakes.value > least(1 - 0.0006, found.fakes.total)


def test_the_real_event_on_its_pixel_hits(weave, trackml, reference_data):
    (read,) = read_events(reference_data / "trackml/codalab", trackml)
    result = weave(read)
    particles = match_majorities(result).particles
    pt = true_pt(result, particles)
    for cut, efficiency in ((0.9, 0.990), (0.2, 0.966)):
        matched = particles.double_majority[particles.counted & (pt > cut)]
        assert matched.mean() > least(efficiency, len(matched))
    fakes = grade(result, trackml).fakes
    assert 1 - fakes.value > least(1 - 0.004, fakes.total)


def test_tracks_depend_on_no_order_id_truth_or_batch(weave, events):
    whole = tracks_of(weave(events))
    assert len(whole) > 500
    hits = events.hits
    shuffled = hits.take(np.lexsort((np.random.default_rng(1).random(len(hits)), hits.group)))
    shuffled = shuffled.with_columns(hit_id=np.arange(len(hits)), particle_id=0 * hits["hit_id"])
    apart = [weave(replace(events, hits=shuffled).slice(k, k + 1)) for k in range(len(events))]
    assert tracks_of(Events.concatenate(apart)) == whole


def test_clusters_of_the_wrong_length_count_against_a_track(weave, trackml, events):
    sizes = events.hits["size_v"]
    wrong = events.hits.with_columns(size_v=np.where(sizes > 0, sizes + 30, sizes))
    efficiency = grade(weave(events), trackml).efficiency.value
    assert grade(weave(replace(events, hits=wrong)), trackml).efficiency.value < efficiency - 0.01


def test_refining_completes_pieces_and_seeds_nowhere_else(trackml, events):
    hits = events.hits
    chosen = (hits["particle_id"] > 0) & (hits["particle_id"] % 2 == 0)
    inner = chosen & (np.hypot(hits["x"], hits["y"]) < 200)
    result = Reconstruction(trackml, None, refine=True)(
        events, np.where(inner, hits["particle_id"], -1)
    )
    ids, on_track = result.hits["particle_id"], result.hits["track_id"] >= 0
    assert on_track[(ids > 0) & (ids % 2 == 0)].sum() > 1.3 * inner.sum()
    assert on_track[ids % 2 == 1].mean() < 0.02


@pytest.mark.parametrize("n_hits", [0, 1, 2, 3])
def test_an_event_of_a_few_hits_has_no_track(weave, events, n_hits):
    few = events.slice(0, 1)
    result = weave(
        replace(few, hits=few.hits.take(np.flatnonzero(few.hits["layer"] == 9)[:n_hits]))
    )
    assert len(result.tracks) == 0


@pytest.mark.parametrize("layers", [[9], [7, 8, 9, 10]])
def test_hits_in_one_spot_are_refused(weave, trackml, events, layers):
    n = 100_000
    layer = np.resize(np.array(layers, np.int32), n)
    columns = {k: np.resize(values, n) for k, values in events.hits.columns.items()}
    columns |= {"x": trackml.layers["radius"][layer], "y": np.zeros(n), "z": np.zeros(n)}
    hits = Collection(np.array([0, n]), columns | {"layer": layer, "hit_id": np.arange(n)})
    with pytest.raises(InputError, match="one spot"):
        weave(replace(events.slice(0, 1), hits=hits))


def test_a_model_refuses_other_layers(trackml, belle2):
    moved = trackml.layers.copy()
    moved["radius"] *= 1.2
    for detector in (replace(trackml, layers=moved), belle2):
        with pytest.raises(InputError, match="differ in"):
            Reconstruction(detector, "weave-trackml")
