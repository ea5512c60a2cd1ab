from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import numpy as np
import pytest

from hitweave.events.collection import Collection
from hitweave.events.events import Events
from hitweave.events.order import measured_order
from hitweave.events.schema import CDC, MEASUREMENTS, PXD, SVD
from hitweave.finding.weave.hit_led.features import SLOTS, hit_inputs, make_nodes
from hitweave.finding.weave.hit_led.graph import LINK_FEATURES, MAX_LINKS, build_graph
from hitweave.finding.weave.hit_led.links import score_links
from hitweave.formats.read import read_events
from hitweave.models.folder import load_model
from hitweave.simulation.simulate import simulate_events


def in_order(events):
    hits = events.hits.take(measured_order(events.hits))
    return Events(events.source, events.event_id, events.t0, hits)


def event_of(**columns):
    n = len(columns["layer"])
    hits = {
        name: np.full(n, columns.get(name, np.nan if dtype is np.float64 else -1), dtype)
        for name, dtype in MEASUREMENTS.items()
    }
    return in_order(Events("", np.zeros(1, int), np.zeros(1), Collection(np.array([0, n]), hits)))


def wires_of(layer, wire):
    return event_of(subdetector=CDC, layer=layer, wire=wire, tdc=4800, adc=50)


def whole_graph(events, detector):
    """The graph of all hits, unfiltered."""
    nodes, offsets = make_nodes(events, detector), events.hits.offsets
    slots = hit_inputs(nodes, offsets, detector.wire_layers).slots
    return build_graph(nodes, offsets, slots, np.arange(len(nodes)))


@pytest.fixture(scope="module")
def model():
    return load_model("weave")


@pytest.fixture(scope="module")
def events(belle2):
    return in_order(simulate_events(belle2, "displaced", events=range(30), seed=901))


@pytest.fixture(scope="module")
def score(belle2, model):
    return lambda e: score_links(replace(e, hits=e.hits.only(list(MEASUREMENTS))), belle2, model)


def test_links_are_unique_pairs_within_events_and_skip_pixels(events, score):
    links, event = score(events), events.hits.group
    assert [column.dtype for column in links] == [np.float32, np.int32, np.int32, np.float32]
    assert np.array_equal(event[links.first], event[links.second])
    assert np.all(np.diff(event[links.first]) >= 0)
    assert np.all(links.first != links.second)
    pairs = np.sort([links.first, links.second], axis=0)
    assert np.unique(pairs, axis=1).shape == pairs.shape
    pixel = events.hits["subdetector"] == PXD
    assert pixel.any() and not links.signal[pixel].any() and not pixel[pairs].any()


def test_results_are_identical_for_any_batch_and_thread_count(events, score):
    whole = score(events)
    with ThreadPoolExecutor(4) as threads:
        parts = list(threads.map(score, [events.slice(k, k + 1) for k in range(len(events))]))
    assert np.array_equal(whole.signal, np.concatenate([part.signal for part in parts]))
    assert np.array_equal(whole.score, np.concatenate([part.score for part in parts]))
    first = [part.first + start for part, start in zip(parts, events.hits.offsets, strict=False)]
    assert np.array_equal(whole.first, np.concatenate(first))


def test_turning_an_event_changes_no_probability(events, score, belle2):
    hits, half = events.hits, belle2.wire_layers["n_wires"][events.hits["layer"]] // 2
    wire = np.where(hits["subdetector"] == CDC, (hits["wire"] + half) % (2 * half), -1)
    turned = hits.with_columns(wire=wire, x=-hits["x"], y=-hits["y"])
    order = measured_order(turned)
    change = score(replace(events, hits=turned.take(order))).signal - score(events).signal[order]
    assert np.quantile(np.abs(change), 0.98) < 1e-3  # rounding breaks ties between crowded links


def test_a_later_clock_with_its_t0_changes_nothing(events, score, belle2):
    hits, t0 = events.hits, 40 * belle2.readout.tdc_ns
    late = hits.with_columns(
        tdc=hits["tdc"] - 40, time_u=hits["time_u"] + t0, time_v=hits["time_v"] + t0
    )
    shifted = score(replace(events, hits=late, t0=events.t0 + t0))
    np.testing.assert_allclose(shifted.signal, score(events).signal, atol=1e-3)


@pytest.mark.parametrize(("wires", "n_links"), [([], 0), ([7], 0), ([7, 7], 1)])
def test_tiny_events(score, belle2, wires, n_links):
    event = wires_of([20] * len(wires), wires)
    assert len(whole_graph(event, belle2).first) == n_links
    signal = score(event).signal
    assert len(signal) == len(wires) and np.all((signal >= 0) & (signal <= 1))


def test_no_events(events, score):
    assert all(len(column) == 0 for column in score(events.slice(0, 0)))


@pytest.mark.parametrize("part", ["wires without tot", "strips"])
def test_one_subdetector_alone_still_tells_signal_from_background(events, score, part):
    own = events.hits["subdetector"] == (SVD if part == "strips" else CDC)
    hits = events.hits.take(np.flatnonzero(own))
    hits = hits.with_columns(tot=np.full(len(hits), -1, np.int32))
    signal, true = score(replace(events, hits=hits)).signal, hits["particle_id"] != 0
    assert signal[true].mean() > (0.3 if part == "strips" else 0.9)
    assert signal[~true].mean() < 0.08


def test_links_are_bounded_and_slots_are_neighbours_when_every_wire_fires(belle2):
    layers = belle2.wire_layers
    layer = np.repeat(np.arange(len(layers)), layers["n_wires"])
    graph = whole_graph(
        wires_of(layer, np.arange(len(layer)) - layers["first_wire"][layer]), belle2
    )
    assert max(np.bincount(graph.first).max(), np.bincount(graph.second).max()) == MAX_LINKS
    for ends, table in zip((graph.first, graph.second), np.hsplit(graph.table, 2), strict=True):
        assert np.array_equal(ends[table[table > 0] - 1], np.nonzero(table)[0])

    # Wires of one superlayer share their twist, so compare them on the backward end plate.
    z, wires = layers["z_backward"][layer], belle2.wires
    place = wires["x"] + wires["slope_x"] * z + 1j * (wires["y"] + wires["slope_y"] * z)
    hit, slot = np.nonzero(graph.slots)
    other, (step, cell) = graph.slots[hit, slot] - 1, SLOTS[slot].T
    cells = np.angle(place[other] / place[hit]) * layers["n_wires"][layer[hit]] / (2 * np.pi)
    assert np.array_equal(layer[other] - layer[hit], step)
    np.testing.assert_allclose(cells, cell - step % 2 / 2, atol=1e-6)
    assert graph.slots[layers["layer_in_superlayer"][layer] == 2].all()


@pytest.mark.parametrize("bend_radius", [70.0, -300.0, 5000.0])  # 70 mm is a pT of 31 MeV
def test_points_on_a_helix_are_linked_and_point_back_to_its_start(belle2, bend_radius):
    radius, z0 = np.array([39.0, 80.0, 104.0, 135.0]), 12.0
    turn = np.arcsin(radius / (2 * bend_radius))
    sides = {f"{name}_{side}": 30.0 for name in ("charge", "time", "snr") for side in "uv"}
    x, y, z = radius * np.cos(3 + turn), radius * np.sin(3 + turn), z0 + turn * bend_radius
    graph = whole_graph(
        event_of(subdetector=SVD, layer=[3, 4, 5, 6], x=x, y=y, z=z, **sides), belle2
    )
    feature = dict(zip(LINK_FEATURES, graph.links.T, strict=True))
    assert sorted(zip(graph.first, graph.second, strict=True)) == [
        (0, 1),
        (0, 2),
        (1, 2),
        (1, 3),
        (2, 3),
    ]
    np.testing.assert_allclose(20 * np.sinh(2 * feature["z0"]), z0, atol=0.01)
    for name in ("outer_kink", "outer_d0"):  # 3 is their ceiling
        np.testing.assert_allclose(feature[name][graph.second < 3], 3, atol=0.02)


@pytest.mark.parametrize("sample", ["displaced_low", "displaced_high", "bbbar_low"])
def test_probabilities_are_sharp_and_calibrated_on_geant4(reference_data, belle2, score, sample):
    path = reference_data / "belle2" / "geant4" / f"{sample}-hits.parquet"
    parts = read_events(path, belle2, events=range(300, 400))
    events = Events.concatenate([in_order(part) for part in parts])
    links, particle = score(events), events.hits["particle_id"]
    true = particle != 0
    assert np.mean(links.signal[true] > 0.5) > 0.95
    assert np.mean(true[links.signal > 0.5]) > 0.95
    unsure = (links.signal > 0.2) & (links.signal < 0.8)
    assert abs(links.signal[unsure].mean() - true[unsure].mean()) < 0.1
    best = links.score > 0.9
    assert np.mean(particle[links.first[best]] == particle[links.second[best]]) > 0.97
    assert np.isin(np.flatnonzero(true), [links.first[best], links.second[best]]).mean() > 0.75
