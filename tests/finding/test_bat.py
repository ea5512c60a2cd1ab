from dataclasses import replace

import numpy as np
import pytest
from gates import holds

import hitweave
from hitweave.errors import InputError
from hitweave.evaluation.evaluate import evaluate_events
from hitweave.evaluation.matching import match_tracks
from hitweave.events.collection import Collection
from hitweave.events.events import Events
from hitweave.events.order import measured_order
from hitweave.events.schema import CDC, SVD
from hitweave.finding.published.bat.finder import Bat
from hitweave.finding.published.bat.grouping import Cuts, condense, condense_rest
from hitweave.finding.published.bat.helices import PLACE, fit_helices
from hitweave.finding.published.bat.inputs import MAX_HITS, graph_of
from hitweave.finding.published.bat.seeding import seeded_paths
from hitweave.finding.published.bat.segments import segments_of
from hitweave.finding.published.bat.selection import owners_of
from hitweave.finding.weave.hit_led.links import Links
from hitweave.fitting.measurements import measurements_of
from hitweave.fitting.medium import medium_of
from hitweave.models.folder import load_model
from hitweave.physics.units import PION_MASS
from hitweave.pipeline.reconstruct import Reconstruction
from hitweave.simulation.simulate import simulate_events


@pytest.fixture(scope="module")
def events(belle2):
    events = simulate_events(belle2, "displaced", events=range(60), seed=11)
    return only(events, measured_order(events.hits))


def only(events, rows):
    return replace(events, hits=events.hits.take(rows))


def test_seeds_go_by_beta_and_isolation_and_hits_to_the_nearest():
    place = np.array([0.0, 0.2, 0.45, 0.7, 0.8, 1.4, 3.0, 0.0, 0.1], np.float32)
    beta = np.array([0.9, 0.8, 0.1, 0.6, 0.2, 0.2, 0.9, 0.1, 0.5], np.float32)
    columns = {"beta": beta, "cluster": place[:, None], "weight": np.ones(9)}
    seeds = condense(Collection(np.array([0, 7, 7, 9]), columns), Cuts(0.3, 0.5, 0.5, 2))
    assert seeds.tolist() == [0, 0, 3, 3, 3, -1, -1, 8, 8]


def test_hits_that_have_no_seed_condense_among_themselves():
    place = np.array([0.0, 0.02, 0.04, 0.2, 0.21, 0.0], np.float32)
    beta = np.array([0.9, 0.5, 0.6, 0.3, 0.2, 0.9], np.float32)
    columns = {"beta": beta, "cluster": place[:, None], "weight": np.ones(6)}
    hits, earlier = Collection(np.array([0, 5, 6]), columns), np.array([0, -1, -1, -1, -1, -1])
    assert condense_rest(hits, earlier, Cuts(0.1, 0.05, 0.05, 2)).tolist() == [0, 2, 2, 3, 3, -1]


def test_later_rounds_find_more_particles_in_crowded_events(belle2, monkeypatch):
    events = simulate_events(belle2, "mixture", events=range(80), seed=5, background=0)
    crowded = np.flatnonzero(events.particles.counts >= 12).tolist()
    events = Events.concatenate([events.slice(k, k + 1) for k in crowded])
    events, finder = only(events, measured_order(events.hits)), Bat(load_model("bat"))
    predicted = finder.predict(events, belle2)

    def matched_and_other_tracks():
        labels = finder.select(predicted, belle2).labels(len(events.hits))
        matching = match_tracks(replace(events, hits=events.hits.with_columns(track_id=labels)))
        matched = np.count_nonzero(matching.particles.track >= 0)
        return np.array([matched, len(matching.tracks.verdict) - matched])

    with_them = matched_and_other_tracks()
    monkeypatch.setattr("hitweave.finding.published.bat.finder.LATER_RADII", ())
    matched, others = with_them - matched_and_other_tracks()
    assert matched > 2 * max(others, 1)


def test_one_false_link_does_not_join_two_segments():
    first, second = np.array([[0, 2, 1, 0, 3], [1, 3, 2, 3, 4]])
    links = Links(np.ones(5), first, second, np.array([0.99, 0.99, 0.9, 0.05, 0.99]))
    assert segments_of(links, np.array([0, 0, 0, 0, 1])).tolist() == [0, 0, 1, 1, 2]


@pytest.mark.parametrize(("model", "purity"), [("bat", 0.95), ("cat", 0.9)])
def test_displaced_tracks_are_found_whole_with_their_strips(events, belle2, model, purity):
    found = Reconstruction(belle2, model)(events)
    figures = evaluate_events([found], belle2).overall
    assert figures.efficiency.value > 0.75
    assert figures.purity.value > purity
    assert figures.hit_efficiency.value > 0.85
    points = (found.hits["subdetector"] == SVD) & (found.hits["particle_id"] > 0)
    assert (found.hits["track_id"][points] >= 0).mean() > 0.5


def test_hit_order_and_batch_change_nothing(events, belle2):
    reconstruct, batch = Reconstruction(belle2, "bat"), events.slice(0, 5)
    shuffled = np.lexsort((np.random.default_rng(0).random(len(batch.hits)), batch.hits.group))
    whole = reconstruct(batch).slice(3, 4)
    alone = reconstruct(only(batch, shuffled).slice(3, 4))
    assert len(whole.tracks) > 0
    np.testing.assert_array_equal(alone.hits["track_id"], whole.hits["track_id"])
    np.testing.assert_array_equal(alone.tracks["px"], whole.tracks["px"])


@pytest.mark.parametrize("model", ["bat", "cat"])
def test_empty_events_and_fewer_hits_than_neighbours_give_no_tracks(events, belle2, model):
    first, reconstruct = events.slice(3, 4), Reconstruction(belle2, model)
    wires = np.flatnonzero((first.hits["particle_id"] > 0) & (first.hits["subdetector"] == CDC))
    parts = [only(first, wires[:n]) for n in (0, 1, 3)]
    assert len(parts[2].hits) == 3
    for batch in (parts[0], Events.concatenate(parts)):
        assert len(reconstruct(batch).tracks) == 0


def test_the_network_of_cat_sees_no_strips_and_no_tot(events, belle2):
    finder, batch = Bat(load_model("cat")), events.slice(0, 3)
    wires = only(batch, np.flatnonzero(batch.hits["subdetector"] == CDC))
    wires = replace(wires, hits=wires.hits.with_columns(tot=wires.hits["tot"] + 3))
    ours, theirs = (finder.predict(part, belle2)["beta"] for part in (batch, wires))
    assert len(ours) > 100
    np.testing.assert_array_equal(ours, theirs)


def test_too_large_an_event_is_refused_with_the_limit(events, belle2):
    first = events.slice(0, 1)
    rows = np.flatnonzero(first.hits["subdetector"] == CDC)
    with pytest.raises(InputError, match="limit is 8,192"):
        graph_of(only(first, np.sort(np.resize(rows, MAX_HITS + 1))), belle2, "bat", None)


@pytest.mark.parametrize(
    ("model", "efficiency", "purity"), [("bat", 0.954, 0.997), ("cat", 0.949, 0.989)]
)
def test_geant4_events(reference_data, model, efficiency, purity):
    path = reference_data / "belle2/geant4/displaced_low-hits.parquet"
    result = hitweave.reconstruct(path, model=model, events=range(400, 700))
    found = hitweave.evaluate(result).to_dict()["overall"]
    assert holds(found["efficiency"], efficiency) and holds(found["purity"], purity)


def test_one_piece_of_a_particle_is_its_track_and_owns_the_others():
    # Groups 0 and 1 are pieces of one particle, 2 is another particle, and 3 is a fake.
    rivals = np.array([[1, 2], [0, 2], [0, 1], [0, 3]])
    same = np.array([[0.9, 0.1], [0.9, 0.0], [0.1, 0.1], [0.2, 0.9]], np.float32)
    merit = np.array([0.9, 0.9, 0.7, 0.3], np.float32)
    assert owners_of(np.array([1, 0, 2, 3]), merit, rivals, same, 0.6).tolist() == [1, 1, 2, -1]


@pytest.mark.parametrize("charge", [1, -1])
def test_a_plain_helix_is_recovered_from_drift_circles(charge):
    pt, dip, field = 0.4, 0.5, 1.5
    radius = charge * pt / (0.299792458e-3 * field)  # a positive charge turns clockwise
    arc, random = np.linspace(200, 900, 40), np.random.default_rng(0)
    way = np.exp(1j * (0.7 - arc / radius))
    track = 1j * radius * (way - np.exp(0.7j))
    drift, z = random.uniform(-7, 7, 40), dip * arc
    slope = 0.06j * way * np.resize(np.repeat([0, 1, 0, -1], 5), 40)
    wire = track + 1j * way * drift - slope * z
    places = np.zeros(40, PLACE)
    places["x"], places["y"], places["drift"] = wire.real, wire.imag, abs(drift)
    places["slope_x"], places["slope_y"], places["on_wire"] = slope.real, slope.imag, 1
    (fit,) = fit_helices(places, np.array([0, 40]), field)
    assert fit["first"][:3] == pytest.approx([track[0].real, track[0].imag, z[0]], abs=1)
    assert fit["first"][5:] == pytest.approx([dip, charge / pt], rel=0.01)
    assert fit["length"] == pytest.approx(700, abs=2)


def test_the_network_predicts_its_tracks_and_they_seed_the_fit(events, belle2):
    finder = Bat(load_model("bat"))
    found = finder.tracks(events, belle2)
    labels, particles = found.labels(len(events.hits)), events.particles
    matching = match_tracks(replace(events, hits=events.hits.with_columns(track_id=labels)))
    used = (matching.particles.track >= 0) & particles["primary"]
    track = matching.particles.track[used]
    momentum, start = (np.column_stack([particles[k + a][used] for a in "xyz"]) for k in "pv")
    miss = np.linalg.norm(found.tracks["momentum"][track] - momentum, axis=1)
    assert np.median(miss / np.linalg.norm(momentum, axis=1)) < 0.05
    assert np.median(np.linalg.norm(found.tracks["start"][track] - start, axis=1)) < 30
    assert np.mean(found.tracks["charge"][track] == particles["charge"][used]) > 0.94

    medium = medium_of(belle2, PION_MASS)
    paths, seeded = seeded_paths(*found, events.hits, measurements_of(events, belle2), medium)
    assert 0.7 < seeded.mean() < 1
    np.testing.assert_array_equal(paths.labels(len(events.hits)), labels)
    np.testing.assert_array_equal(finder.find(events, belle2).steps["helix"], paths.steps["helix"])
