"""The shipped enccla and encreg, and the geometry under them."""

import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest

import hitweave
from hitweave.detectors.detector import load_detector
from hitweave.errors import InputError
from hitweave.evaluation.classes import class_accuracy
from hitweave.evaluation.score import grade
from hitweave.events.collection import Collection
from hitweave.finding.published.redvid.enccla import bin_counts, bin_edges, bins_of, classes_of
from hitweave.finding.published.redvid.encoder import PAIR_FEATURES, pair_inputs
from hitweave.finding.published.redvid.parameters import differences, true_parameters
from hitweave.finding.published.redvid.triplets import triplet_inputs
from hitweave.pipeline.finders import load_finder
from hitweave.pipeline.reconstruct import Reconstruction
from hitweave.simulation.simulate import simulate_events
from hitweave.training.samples import labelled

REDVID = load_detector("redvid")


@pytest.fixture(scope="module", params=["enccla", "encreg"])
def finder(request):
    return load_finder(request.param, REDVID)[0]


def simulated(tracks="10-50", n=10, detector=REDVID):
    return simulate_events(detector, tracks, events=range(n), seed=71)


def rows_of_hits(events):
    return events.particles.offsets[events.hits.group] + events.hits["particle_id"] - 1


def score(finder, events):
    hits = events.hits.with_columns(track_id=finder.find(events, REDVID))
    return grade(replace(events, hits=hits), REDVID).score


@pytest.mark.parametrize("tracks", ["1", "3", "10-50", "100"])
def test_one_model_serves_every_track_count(finder, tracks):
    assert score(finder, simulated(tracks)) > 0.96


def test_the_targets_on_events_of_another_generator(reference_data):
    for name, target in (("enccla", 0.986), ("encreg", 0.992)):
        path = reference_data / "redvid/helical_10to50.csv.gz"
        found = hitweave.reconstruct(path, detector="redvid", model=name, events=50)
        assert hitweave.evaluate(found).score.value > target


def test_no_label_depends_on_order_or_on_other_events(finder):
    events = simulated(n=4)
    reconstruction, hits = Reconstruction(REDVID, None), events.hits
    reconstruction.finder = finder
    whole = reconstruction(events).hits
    order = np.lexsort((np.random.default_rng(0).random(len(hits)), hits.group))
    shuffled = reconstruction(replace(events, hits=hits.take(order))).hits
    alone, labels = reconstruction(events.slice(2, 3)).hits, whole["track_id"]
    assert (shuffled["hit_id"] == whole["hit_id"]).all() and (shuffled["track_id"] == labels).all()
    assert labels.max() > 5 and (alone["track_id"] == labels[whole.group == 2]).all()


def test_mirrored_events_give_the_same_tracks():
    events, finder = simulated(n=3), load_finder("encreg", REDVID)[0]
    hits = events.hits
    mirrored = hits.with_columns(
        y=-hits["y"], z=-hits["z"], layer=hits["layer"] ^ (hits["layer"] < 18)
    )
    one, other = (finder.find(replace(events, hits=h), REDVID) for h in (hits, mirrored))
    pairs = set(zip(hits.group, one, other, strict=True))
    assert len(pairs) == len(set(zip(hits.group, one, strict=True))) > 90


def test_empty_and_tiny_events_have_no_tracks(finder):
    events = simulated("3", 4)
    start = events.hits.offsets
    tiny = replace(events, hits=events.hits.take(np.r_[start[1], start[2], start[2] + 1]))
    assert finder.find(tiny, REDVID).tolist() == [-1, -1, -1]
    assert finder.find(tiny.slice(0, 1), REDVID).shape == (0,)


def test_a_large_event_is_refused_with_the_limit(finder):
    with pytest.raises(InputError, match="takes at most 4,096"):
        finder.find(simulated("500", 1), REDVID)


@pytest.mark.parametrize("detector", ["redvid-linear", "redvid-uniform", "redvid-2d", "cld"])
def test_other_track_types_and_layouts_are_refused(detector):
    with pytest.raises(InputError, match=r"track_type.*hitweave train enccla"):
        load_finder("enccla", load_detector(detector))


def test_moved_layers_are_refused(tmp_path):
    path = tmp_path / "moved.toml"
    original = hitweave.__path__[0] + "/detectors/redvid/detector.toml"
    with open(original) as file:
        path.write_text(file.read().replace("first = 7.0", "first = 7.5"))
    with pytest.raises(InputError, match="differ in: layers;"):
        load_finder("encreg", load_detector(path))


def test_reconstruction_imports_no_torch():
    code = (
        "import sys, hitweave; hits = hitweave.simulate(detector='redvid', events=1);"
        "[hitweave.reconstruct(hits, model=name) for name in ('enccla', 'encreg')];"
        "assert 'torch' not in sys.modules"
    )
    subprocess.run([sys.executable, "-c", code], check=True)


def test_regressed_tracks_are_those_of_reconstruct_and_near_the_truth():
    hits = hitweave.simulate(detector="redvid", events=20, seed=4)
    table = hitweave.regress(hits).to_pandas().set_index(["event_id", "track_id"])
    pulls, n_tracks = [], 0
    for event in hitweave.reconstruct(hits, model="encreg").to_arrow().to_pylist():
        truth = {particle["particle_id"]: particle for particle in event["particles"]}
        for track in event["tracks"]:
            ids = [h["particle_id"] for h in event["hits"] if h["track_id"] == track["track_id"]]
            row, true = table.loc[event["event_id"], track["track_id"]], truth[ids[0]]
            assert row.n_hits == len(ids)
            pitch, n_tracks = true["pitch_coeff"], n_tracks + 1
            slope = np.tan(row.polar) - true["radial_coeff"] / pitch
            pulls.append([slope / 0.01, (row.turn - true["azimuthal_coeff"] / abs(pitch)) / 0.03])
    assert n_tracks == len(table)
    # A least-squares fit through discs at |z| = 2 to 10 can do no better than this median.
    best = 0.6745 / np.sqrt((np.arange(2, 11) ** 2).sum())
    assert np.median(np.abs(pulls), axis=0) == pytest.approx([best, best], rel=0.2)
    with pytest.raises(InputError, match="Only an encreg model"):
        hitweave.regress(hits, model="enccla")


def test_class_accuracy_counts_hits_in_their_particles_class():
    events, finder = simulated(), load_finder("enccla", REDVID)[0]
    right = class_accuracy(finder, events, REDVID)
    assert right.total == len(events.hits)
    assert right.value > 0.8
    turned = events.particles.with_columns(azimuthal_coeff=-events.particles["azimuthal_coeff"])
    assert class_accuracy(finder, replace(events, particles=turned), REDVID).value < 0.05


@pytest.mark.parametrize("name", ["redvid", "redvid-linear", "redvid-uniform", "redvid-2d"])
def test_pairs_of_one_track_estimate_it_within_their_errors(name):
    detector = load_detector(name)
    events = simulated("5", 40, detector)
    particle, inputs = rows_of_hits(events), pair_inputs(events.hits, detector, 16)
    itself, ambiguity = (
        inputs["pairs"][..., PAIR_FEATURES.index(k)] for k in ("itself", "ambiguity")
    )
    same = (particle[inputs["neighbours"]] == particle[:, None]) & (itself == 0)
    assert same.sum() > 0.98 * (np.bincount(particle)[particle] - 1).sum()
    truth = true_parameters(events.particles, detector)
    pulls = differences(inputs["estimates"], truth[particle, None]) / inputs["errors"]
    widths = np.median(abs(pulls[same & (ambiguity < 0.2)]), axis=0) / 0.6745
    assert widths == pytest.approx(truth.any(axis=0).astype(float), abs=0.12)


def test_pairs_in_a_solenoid_give_an_exact_helix_back():
    detector = load_detector("trackml")
    pt, eta, azimuth, z0 = 0.8, 0.7, 3.1, 40.0
    radius = pt / (0.299792458e-3 * detector.field[2])  # a positive charge turns clockwise
    arc = np.array([32.0, 116.0, 260.0, 500.0])
    place = 1j * radius * np.exp(1j * azimuth) * (np.exp(-1j * arc / radius) - 1)
    columns = {"x": place.real, "y": place.imag, "z": z0 + arc * np.sinh(eta)}
    hits = Collection(np.array([0, 4]), {**columns, "layer": np.full(4, -1)})
    momentum = pt * np.array([[np.cos(azimuth)], [np.sin(azimuth)], [np.sinh(eta)]])
    truth = {**dict(zip(("px", "py", "pz"), momentum, strict=True)), "charge": np.ones(1)}
    true = true_parameters(Collection(np.array([0, 1]), truth), detector)
    assert true[0] == pytest.approx([eta, azimuth, -0.5 / radius])
    estimates = pair_inputs(hits, detector, 4)["estimates"][:, 1:]
    assert (abs(differences(estimates, true)) < [2e-3, 1e-3, 0.01 * 0.5 / radius]).all()


@pytest.fixture(scope="module")
def collisions():
    detector = load_detector("trackml")
    return detector, labelled(simulate_events(detector, events=range(1), seed=71, pileup=4))


def test_third_hits_choose_neighbours_on_the_same_track(collisions):
    detector, events = collisions
    ids = events.hits["particle_id"]
    _, particle, sizes = np.unique(ids, return_inverse=True, return_counts=True)
    on_long_track = (ids > 0) & (sizes[particle] >= 6)

    def right(inputs):
        return np.mean((ids[inputs["neighbours"][:, 1:4]] == ids[:, None])[on_long_track])

    by_triplets = right(triplet_inputs(events.hits, detector, 16))
    assert by_triplets > max(0.85, right(pair_inputs(events.hits, detector, 16)))


@pytest.mark.parametrize("name", ["enccla", "encreg"])
def test_the_models_for_trackml_score_alike_whole_and_in_regions(collisions, name, monkeypatch):
    detector, events = collisions
    finder, scores = load_finder(name, detector)[0], []
    for core in (len(events.hits), len(events.hits) // 5):
        monkeypatch.setattr("hitweave.finding.published.redvid.regions.CORE_HITS", core)
        hits = events.hits.with_columns(track_id=finder.find(events, detector))
        scores.append(grade(replace(events, hits=hits), detector).score)
    assert scores[0] > 0.85 and scores[1] == pytest.approx(scores[0], abs=0.01)
    for n in (1, 2):
        few = replace(events, hits=events.hits.take(np.arange(n)))
        assert finder.find(few, detector).tolist() == [-1] * n


@pytest.mark.parametrize("binning", ["equal", "quantile"])
def test_bins_are_equal_in_width_or_in_content(binning):
    random = np.random.default_rng(0)
    values = np.stack([random.normal(size=20_000), np.zeros(20_000), random.random(20_000)], 1)
    edges = bin_edges(values, np.array([0.02, 0.02, 0.02]), 400, binning)
    counts, bins = bin_counts(edges), bins_of(values, edges)
    assert counts[1] == 1
    assert counts[0] > 4 * counts[2]
    assert 350 < counts.prod() <= 400
    widths, contents = np.diff(edges[0])[: counts[0]], np.bincount(bins[:, 0])
    even, uneven = (widths, contents) if binning == "equal" else (contents, widths)
    assert even.std() / even.mean() < 0.03 < 0.5 < uneven.std() / uneven.mean()
    assert len(set(classes_of(bins, edges))) == len(np.unique(bins, axis=0))
