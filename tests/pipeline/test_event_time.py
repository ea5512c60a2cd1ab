from dataclasses import replace

import numpy as np
import pytest

import hitweave
from hitweave.evaluation.evaluate import evaluate_events
from hitweave.events.events import Events
from hitweave.events.order import measured_order
from hitweave.events.schema import CDC, OPTIONAL, SVD
from hitweave.formats.arrow import to_arrow
from hitweave.formats.read import read_events
from hitweave.pipeline.calibrate import calibrate
from hitweave.pipeline.reconstruct import Reconstruction
from hitweave.simulation.simulate import simulate_events

N_EVENTS = 12
JITTER = np.random.default_rng(0).uniform(-400, 400, N_EVENTS)


@pytest.fixture(scope="module")
def events(belle2):
    return simulate_events(belle2, "prompt", events=range(N_EVENTS), seed=4400)


def late_wires(events, detector, ns):
    hits = events.hits
    counts = np.rint(np.broadcast_to(ns, len(events)) / detector.readout.tdc_ns)[hits.group]
    tdc = np.where(hits["subdetector"] == CDC, hits["tdc"] - counts, -1).astype(np.int32)
    return replace(events, hits=hits.with_columns(tdc=tdc))


def efficiency(result, detector):
    return evaluate_events([result], detector).to_dict()["overall"]["efficiency"]["value"]


def points_on_tracks(result):
    return ((result.hits["subdetector"] == SVD) & (result.hits["track_id"] >= 0)).sum()


@pytest.mark.parametrize("fault", ["wires", "t0"])
@pytest.mark.parametrize("ns", [-60.0, 12.0, 250.0, JITTER], ids=["early", "near", "late", "each"])
def test_a_wrong_time_is_found(belle2, events, fault, ns):
    weave, wires = Reconstruction(belle2), fault == "wires"
    given = late_wires(events, belle2, ns) if wires else replace(events, t0=events.t0 - ns)
    result, right = weave(given), weave(events)
    np.testing.assert_allclose(result.fitted_t0, events.t0 + wires * ns, atol=4)
    np.testing.assert_array_equal(result.t0, given.t0)
    np.testing.assert_array_equal(result.hits["time_u"], right.hits["time_u"])
    assert efficiency(result, belle2) > efficiency(right, belle2) - 0.03 > 0.9
    assert points_on_tracks(result) > 0.93 * points_on_tracks(right)


@pytest.mark.parametrize("model", [None, "baseline", "bat"])
def test_it_serves_groups_and_other_finders(belle2, events, model):
    few = late_wires(events, belle2, JITTER).slice(0, 5)
    groups = None if model else few.hits["particle_id"] - 1
    result = Reconstruction(belle2, model)(few, groups)
    np.testing.assert_allclose(result.fitted_t0, JITTER[:5], atol=4)
    assert np.nanmedian(result.tracks["chi2"] / result.tracks["ndf"].clip(1)) < 1.5


def test_an_event_on_time_keeps_its_tracks(belle2, events):
    weave = Reconstruction(belle2)
    once = weave.find_and_fit(replace(events, hits=events.hits.take(measured_order(events.hits))))
    np.testing.assert_array_equal(weave(events).tracks["px"], once.tracks["px"])


def test_the_time_depends_on_the_event_alone(belle2, events):
    weave, given = Reconstruction(belle2), replace(events, t0=JITTER * (JITTER > 0)).slice(0, 6)
    rows = np.lexsort((np.random.default_rng(0).random(len(given.hits)), given.hits.group))
    shuffled = replace(given, hits=given.hits.take(rows))
    singly = Events.concatenate([weave(shuffled.slice(k, k + 1)) for k in range(len(given))])
    assert to_arrow(singly).to_pandas().to_json() == to_arrow(weave(given)).to_pandas().to_json()


def test_the_search_makes_no_track_or_time_of_background(belle2, events):
    hits = events.hits.take(np.flatnonzero(events.hits["particle_id"] == 0))
    weave, background = (
        Reconstruction(belle2),
        replace(events, hits=hits.take(measured_order(hits))),
    )
    empty, result = weave.find_and_fit(background).tracks.counts == 0, weave(background)
    assert empty.sum() > N_EVENTS / 2 and not result.tracks.counts[empty].any()
    assert to_arrow(result)["fitted_t0"].filter(empty).null_count == empty.sum()


@pytest.mark.parametrize("name", ["tracks.parquet", "tracks.root"])
def test_a_file_has_both_times_and_no_invented_amplitude(belle2, events, tmp_path, name):
    table = to_arrow(replace(events, t0=JITTER).slice(0, 3))
    flat = table.select(["event_id", "t0", "hits"]).to_pandas().explode("hits")
    flat = [hit | {"event_id": event, "t0": t0} for event, t0, hit in flat.to_numpy()]
    flat = type(table).from_pylist(flat).drop_columns(list(OPTIONAL))
    hitweave.reconstruct(flat, tmp_path / name)
    (read,) = read_events(tmp_path / name, belle2)
    np.testing.assert_array_equal(read.t0, JITTER[:3])
    np.testing.assert_allclose(read.fitted_t0, 0, atol=4)
    hits = hitweave.reconstruct(tmp_path / name).to_arrow()["hits"].combine_chunks().flatten()
    assert all(hits.field(column).null_count == len(hits) for column in OPTIONAL)


def test_calibration_finds_a_large_offset_beneath_each_events_own(belle2):
    events = simulate_events(belle2, "prompt", events=range(24), seed=4401)
    ns = -150 + np.resize([0, 0, 0, 40, -40, 0], len(events))
    found = calibrate([late_wires(events, belle2, ns)], belle2, "run")
    assert found.time_offset == pytest.approx(-150, abs=3)
    assert found.drift[0].resolution[4] < 0.2
