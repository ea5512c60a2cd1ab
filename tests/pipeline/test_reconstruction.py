from dataclasses import replace

import numpy as np
import pytest

from hitweave.errors import InputError
from hitweave.evaluation.evaluate import evaluate_events
from hitweave.events.schema import (
    FITTED,
    MEASUREMENTS,
    PXD,
    TOO_FEW_HITS,
    TRACK_HIT_EXTRAS,
    TRACK_HITS,
    TRACKS,
)
from hitweave.pipeline.calibrate import calibrate, dead_wires
from hitweave.pipeline.reconstruct import Reconstruction
from hitweave.simulation.response import Response
from hitweave.simulation.simulate import simulate_events


@pytest.fixture(scope="module")
def events(belle2):
    return simulate_events(belle2, "prompt", events=range(30), seed=4100)


class Recorder:
    """A user's finder."""

    def find(self, events, detector):
        Recorder.seen = events
        return np.where(events.hits["layer"] == 20, 7, -1)


class Wrong:
    def find(self, events, detector):
        return np.split(events.hits["layer"], events.hits.offsets[1:-1])


class Needy(Wrong):
    def __init__(self, cut):
        self.cut = cut


def test_a_finder_sees_neither_truth_nor_ids_nor_row_order(belle2, events):
    reconstruction = Reconstruction(belle2, f"{__name__}:Recorder")
    result = reconstruction(events)
    seen = Recorder.seen
    assert set(seen.hits.columns) == set(MEASUREMENTS)
    assert seen.particles is None and not seen.event_id.any()
    assert set(result.tracks["track_id"]) == {7}

    rows = np.lexsort((np.random.default_rng(0).random(len(events.hits)), events.hits.group))
    reconstruction(replace(events, hits=events.hits.take(rows)))
    np.testing.assert_equal(Recorder.seen.hits.columns, seen.hits.columns)


@pytest.mark.parametrize(
    ("model", "cause"),
    [
        (f"{__name__}:Wrong", "one integer for each"),
        (f"{__name__}:Needy", "without arguments"),
        ("json:Nothing", "no class"),
        ("no_such:A", "imported"),
    ],
)
def test_a_broken_finder_is_named(belle2, events, model, cause):
    with pytest.raises(InputError, match=cause):
        Reconstruction(belle2, model)(events)


def test_groups_keep_their_ids_and_all_their_hits(belle2, events):
    particle_id = events.hits["particle_id"]
    groups = np.where(particle_id > 0, particle_id + 2**60, -1)
    result = Reconstruction(belle2, mass="muon")(events, groups)
    hits = result.hits
    assert (
        hits["track_id"] == np.where(hits["particle_id"] > 0, hits["particle_id"] + 2**60, -1)
    ).all()
    assert len(result.track_hits) == (particle_id > 0).sum()
    for collection, schema in (
        (
            result.tracks,
            TRACKS | {"last_covariance": np.float64, "dedx": np.float64, "holes": np.int32},
        ),
        (result.track_hits, TRACK_HITS | TRACK_HIT_EXTRAS),
    ):
        assert {name: values.dtype.type for name, values in collection.columns.items()} == schema
    overall = evaluate_events([result], belle2).to_dict()["overall"]
    assert overall["resolutions"]["pt_long"]["value"] < 0.007
    assert overall["whole"]["value"] > 0.95


def test_pixel_hits_in_a_group_are_fitted(belle2, events):
    result = Reconstruction(belle2, mass="muon")(events, events.hits["particle_id"] - 1)
    tracks = result.tracks
    start = np.hypot(tracks["x"], tracks["y"])[tracks["status"] == FITTED]
    assert (events.hits["subdetector"] == PXD).any() and np.median(start) < 16


def test_a_group_of_one_hit_is_flagged(belle2, events):
    groups = np.where(np.arange(len(events.hits)) == 0, 5, -1)
    result = Reconstruction(belle2)(events, groups)
    assert result.tracks["status"].tolist() == [TOO_FEW_HITS]
    assert np.isnan(result.tracks["px"]).all() and result.track_hits["weight"].tolist() == [0]


def test_t0_moves_the_clock(belle2, events):
    reconstruction, late = Reconstruction(belle2), 40 * belle2.readout.tdc_ns
    moved = {name: events.hits[name] + late for name in ("time_u", "time_v")}
    hits = events.hits.with_columns(tdc=events.hits["tdc"] - 40 * (events.hits["tdc"] > 0), **moved)
    shifted = reconstruction(replace(events, hits=hits, t0=events.t0 + late))
    np.testing.assert_allclose(shifted.tracks["px"], reconstruction(events).tracks["px"], atol=1e-6)


def test_calibration_recovers_the_constants_of_a_simulation(belle2):
    nominal = belle2.calibration.drift[0]
    slow = nominal.model_copy(
        update={
            "time": tuple(1.06 * np.array(nominal.time)),
            "resolution": tuple(1.5 * np.array(nominal.resolution)),
        }
    )
    true = belle2.calibration.model_copy(update={"time_offset": 12.0, "drift": (slow,)})
    events = simulate_events(
        replace(belle2, calibration=true), "prompt", events=range(150), seed=4101,
        response=Response(gaussian_drift=True),
    )  # fmt: skip
    blind = replace(events, particles=None, hits=events.hits.only(["hit_id", *MEASUREMENTS]))

    found = calibrate([blind], belle2, "run")

    assert found.time_offset == pytest.approx(12.0, abs=2.0)
    clock, relation = np.array([50.0, 100, 150, 200]), found.drift[0]
    for name, tolerance in (("distance", {"abs": 0.06}), ("resolution", {"rel": 0.2})):
        expected = np.interp(clock - 12.0, slow.time, getattr(slow, name))
        measured = np.interp(clock - found.time_offset, relation.time, getattr(relation, name))
        assert measured == pytest.approx(expected, **tolerance)


def test_calibration_without_tracks_says_so(belle2, events):
    background = events.hits.take(np.flatnonzero(events.hits["particle_id"] == 0))
    with pytest.raises(InputError, match="well-measured tracks"):
        calibrate([replace(events, hits=background)], belle2, "run")


def test_a_wire_is_dead_only_if_its_silence_is_significant(belle2):
    rng, dead = np.random.default_rng(0), ((3, 0), *((30, wire) for wire in range(40, 56)))
    for mean, expected in ((30, dead), (3, ())):
        occupancy = rng.poisson(mean, len(belle2.wires)).astype(float)
        occupancy[[belle2.wire_layers["first_wire"][layer] + wire for layer, wire in dead]] = 0
        assert dead_wires(occupancy, belle2) == expected


class Careless:
    def find(self, events, detector):
        events.hits["wire"][:] += 10**6
        return [-1] * len(events.hits)


def test_a_finder_cannot_change_the_hits(belle2, events):
    result = Reconstruction(belle2, f"{__name__}:Careless")(events)
    assert sorted(result.hits["wire"]) == sorted(events.hits["wire"])


def test_a_model_that_would_not_run_is_refused(belle2, events):
    with pytest.raises(InputError, match="only a weave model"):
        Reconstruction(belle2, "baseline", refine=True)(events, np.zeros(len(events.hits), int))


@pytest.mark.parametrize("model", ["weave", "baseline", None])
def test_wires_and_strips_repeated_under_new_ids_change_no_track(belle2, events, model):
    def run(given):
        return Reconstruction(belle2, model)(
            given, None if model else given.hits["particle_id"] - 1
        )

    few = events.slice(0, 5)
    doubled = few.hits.take(np.repeat(np.arange(len(few.hits)), 2))
    once, twice = run(few), run(replace(few, hits=doubled.with_columns(hit_id=doubled.place)))
    np.testing.assert_equal(twice.tracks.columns, once.tracks.columns)
    np.testing.assert_array_equal(twice.hits["track_id"], np.repeat(once.hits["track_id"], 2))
    np.testing.assert_array_equal(twice.track_hits.counts, 2 * once.track_hits.counts)


def test_one_run_searches_the_same_hits_once_and_other_hits_anew(belle2, events, monkeypatch):
    plain, searched = Reconstruction(belle2), []
    first, late = events.slice(0, 1), replace(events.slice(0, 1), t0=events.t0[:1] + 1)
    batches = [first, first, late, events.slice(1, 2)]
    expected = [plain(batch).tracks["chi2"] for batch in batches]
    find = plain.finder.find
    monkeypatch.setattr(plain.finder, "find", lambda *seen: searched.append(1) or find(*seen))
    run = plain.for_one_run()
    for batch, chi2 in zip(batches, expected, strict=True):
        np.testing.assert_array_equal(run(batch).tracks["chi2"], chi2)
    assert len(searched) == 3
