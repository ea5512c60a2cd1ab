"""The shipped finder, on events that it was neither trained nor tuned on."""

from dataclasses import replace

import numpy as np
import pytest
from gates import holds

from hitweave.detectors.detector import load_detector
from hitweave.evaluation.evaluate import evaluate_events
from hitweave.events.collection import Collection
from hitweave.events.events import Events
from hitweave.events.schema import CDC, FITTED, PXD, SVD
from hitweave.formats.read import read_events
from hitweave.pipeline.reconstruct import Reconstruction
from hitweave.simulation.simulate import simulate_events, simulate_particles


@pytest.fixture(scope="module")
def weave(belle2):
    return Reconstruction(belle2)


def figures(batches, reconstruction):
    results = map(reconstruction, batches)
    return evaluate_events(results, reconstruction.detector).to_dict()["overall"]


def one_muon(detector, vertex, momentum, background=0.0):
    values = dict(
        zip(("pdg", "vx", "vy", "vz", "px", "py", "pz"), (13, *vertex, *momentum), strict=True)
    )
    particles = Collection(np.array([0, 1]), {k: np.array([v]) for k, v in values.items()})
    return simulate_particles(
        detector, particles, seed=3, background=background, hard_processes=False
    )


def only(events, wanted):
    return replace(events, hits=events.hits.take(np.flatnonzero(wanted)))


@pytest.mark.parametrize(
    ("sample", "efficiency", "purity", "whole"),
    [
        ("displaced_low", 0.951, 0.994, 0.931),
        ("displaced_high", 0.953, 0.992, 0.924),
        ("bbbar_low", 0.944, 0.984, 0.930),
    ],
)
def test_geant4_events(belle2, weave, reference_data, sample, efficiency, purity, whole):
    path = reference_data / f"belle2/geant4/{sample}-hits.parquet"
    found = figures(read_events(path, belle2, events=range(400, 700)), weave)
    assert holds(found["efficiency"], efficiency)
    assert holds(found["purity"], purity)
    assert holds(found["whole"], whole)
    if sample == "displaced_low":
        assert found["resolutions"]["pt_long"]["value"] <= 0.0063  # 0.0056, to 4%
        for pull in found["pulls"].values():
            assert abs(pull["mean"]) < 0.1 and 0.9 < pull["width"] < 1.17


def test_basf2_events(reference_data):
    detector = load_detector("belle2", "basf2")
    events = read_events(reference_data / "belle2/basf2_cdchits.csv", detector)
    found = figures(events, Reconstruction(detector))
    assert found["efficiency"]["value"] >= 0.93
    assert found["purity"]["value"] >= 0.93
    assert found["hit_efficiency"]["value"] >= 0.85


def test_pulls_on_our_simulation(belle2, weave):
    found = figures([simulate_events(belle2, events=range(400), seed=4001)], weave)
    for pull in found["pulls"].values():
        assert abs(pull["mean"]) < 0.1 and 0.9 < pull["width"] < 1.1


@pytest.mark.parametrize(
    ("part", "efficiency"), [("wires", 0.9), ("strips", 0.75), ("no tot", 0.93)]
)
def test_one_model_serves_partial_input(belle2, weave, part, efficiency):
    events = simulate_events(belle2, "prompt", events=range(40), seed=4002)
    subdetector = events.hits["subdetector"]
    if part == "no tot":
        events = replace(
            events, hits=events.hits.with_columns(tot=np.full_like(events.hits["tot"], -1))
        )
    else:
        events = only(events, subdetector == (CDC if part == "wires" else SVD))
    found = figures([events], weave)
    assert found["efficiency"]["value"] > efficiency
    assert found["purity"]["value"] > 0.93


@pytest.mark.parametrize(
    ("vertex", "momentum", "tolerance"),
    [
        ((0, 0, 0), (0.8, 0.6, 0.3), 0.015),
        ((0, 0, 0), (0.12, 0.0, 0.09), 0.05),  # curls, and returns through the silicon
        ((400, 100, -500), (0.1, 1.0, -0.05), 0.02),  # far from the origin, and along the layers
        ((0, 0, 0), (0.5, 0.0, 1.5), 0.03),  # leaves by the wires' forward ends
    ],
)
def test_a_muon_gives_one_track_with_its_momentum(belle2, weave, vertex, momentum, tolerance):
    result = weave(one_muon(belle2, vertex, momentum, background=1.0))
    hits, tracks = result.hits, result.tracks
    assert (tracks["status"].tolist(), tracks["charge"].tolist()) == ([FITTED], [-1])
    assert np.hypot(tracks["px"], tracks["py"])[0] == pytest.approx(
        np.hypot(*momentum[:2]), rel=tolerance
    )
    assert tracks["pz"][0] == pytest.approx(momentum[2], abs=0.05)
    pixel = hits["subdetector"] == PXD
    assert (hits["particle_id"][pixel & (hits["track_id"] >= 0)] == 1).all()

    true_time = dict(zip(hits["hit_id"], hits["true_time"], strict=True))
    times = np.array([true_time[hit] for hit in result.track_hits["hit_id"][:40]])
    assert (np.diff(times[np.isfinite(times)]) > -0.05).mean() > 0.95


@pytest.mark.parametrize(
    ("layers", "parameters"),
    [(range(8), 3), (range(5), 3), (range(9), 4), (range(12), 5)],
)
def test_a_fit_counts_only_the_parameters_that_its_wires_measure(belle2, weave, layers, parameters):
    """The first eight layers are axial, and give a circle. Each stereo wire adds one parameter."""
    event = one_muon(belle2, (0, 0, 0), (0.25, 0.1, 0.1))
    wires = np.flatnonzero(event.hits["subdetector"] == CDC)
    layer, first = np.unique(event.hits["layer"][wires], return_index=True)
    chosen = wires[first[np.isin(layer, layers)]]
    assert len(chosen) == len(layers)
    event = replace(event, hits=event.hits.take(chosen))
    result = weave(event, np.zeros(len(chosen), int))
    assert result.tracks["status"].tolist() == [FITTED]
    assert result.tracks["ndf"][0] == pytest.approx(result.track_hits["weight"].sum() - parameters)


def test_sides_are_those_of_the_true_track(belle2, weave):
    result = weave(one_muon(belle2, (0, 0, 0), (0.8, 0.6, 0.3)))
    hits, on_track = result.hits, result.track_hits
    row = np.argsort(hits["hit_id"])[on_track["hit_id"][on_track["drift_time"] > 30]]
    wires = belle2.wires[belle2.wire_layers["first_wire"][hits["layer"][row]] + hits["wire"][row]]
    dx, dy = (
        hits[f"true_{k}"][row] - wires[k] - wires[f"slope_{k}"] * hits["true_z"][row] for k in "xy"
    )
    left = np.sign(hits["true_px"][row] * dy - hits["true_py"][row] * dx)
    assert len(left) > 30
    assert on_track["side"][on_track["drift_time"] > 30].tolist() == left.tolist()


def test_nothing_one_hit_and_pure_background_give_no_track(belle2, weave):
    events = simulate_events(belle2, events=range(10), seed=4003)
    rows = np.arange(len(events.hits))
    for wanted in (rows < 0, rows == 0, events.hits["particle_id"] == 0):
        result = weave(only(events, wanted))
        assert len(result) == 10 and len(result.hits) == wanted.sum()
        assert len(result.tracks) == 0 and (result.hits["track_id"] == -1).all()


def test_an_event_does_not_depend_on_its_neighbours(belle2, weave):
    events = simulate_events(belle2, "mixture", events=range(12), seed=4004)
    together = weave(events)
    apart = Events.concatenate([weave(events.slice(k, k + 1)) for k in range(12)])
    for name in ("tracks", "track_hits"):
        np.testing.assert_equal(getattr(apart, name).columns, getattr(together, name).columns)


def test_a_reversed_field_is_served_as_well(belle2):
    detector = replace(belle2, nominal_field=-belle2.nominal_field)
    found = figures(
        [simulate_events(detector, events=range(60), seed=4005)], Reconstruction(detector)
    )
    assert found["whole"]["value"] > 0.87
    assert found["resolutions"]["pt_long"]["value"] < 0.01


def test_a_hit_that_is_too_early_is_no_mirror_image_of_a_good_one(belle2, weave):
    events = weave(one_muon(belle2, (0, 0, 0), (0.8, 0.6, 0.3)))
    time = events.track_hits["drift_time"]
    chosen = np.flatnonzero((time > 50) & (time < 150))[::4]
    relation, ids = belle2.calibration.drift[0], events.track_hits["hit_id"][chosen]
    mirrored = -np.interp(time[chosen], relation.time, relation.distance) * 11 / 0.5
    tdc = events.hits["tdc"].copy()
    tdc[np.argsort(events.hits["hit_id"])[ids]] += np.rint(
        (time[chosen] - mirrored) / 0.9825
    ).astype(np.int32)
    moved = replace(events, hits=events.hits.with_columns(tdc=tdc))
    on_track = weave(moved, moved.hits["particle_id"] - 1).track_hits
    early = np.isin(on_track["hit_id"], ids)
    assert early.sum() >= 3 and on_track["weight"][early].max() < 0.01


def test_refining_completes_pieces_and_seeds_nowhere_else(belle2):
    events = simulate_events(belle2, "prompt", events=range(20), seed=77)
    ids, layer = events.hits["particle_id"], events.hits["layer"]
    piece = (ids == 1) & (events.hits["wire"] >= 0) & (layer < 14)
    hits = Reconstruction(belle2, None, refine=True)(events, np.where(piece, 0, -1)).hits
    on_track = hits["track_id"] >= 0
    assert on_track[hits["particle_id"] == 1].sum() > 2.5 * piece.sum()
    assert on_track[hits["particle_id"] > 1].mean() < 0.05
