import numpy as np
import pytest
from exact_events import ELECTRON, PION, PROTON, collision, decay, reconstructed, width

import hitweave


def found(result, name="vertices"):
    return result.to_arrow()[name].to_pylist()


def crossing(rng, spot, n=25):
    """The places of some collisions, and their tracks. The last is the hardest."""
    z = np.linspace(-30, 30, n) + rng.uniform(-1, 1, n)
    places = np.column_stack([rng.normal(spot, 0.02, (n, 2)), z])
    tracks = [track for place in places[:-1] for track in collision(rng, place)]
    return places, tracks + collision(rng, places[-1], pt=(3, 6))


def test_each_event_has_its_own_beam_spot_and_depends_on_no_other(tmp_path):
    rng = np.random.default_rng(1)
    truth, events = zip(*(crossing(rng, s) for s in [(0, 0), (0.9, -0.4), (-3, 4)]), strict=True)
    together, pulls = found(reconstructed(tmp_path, events, vertices=True)), []
    for places, vertices in zip(truth, together, strict=True):
        assert len(vertices) == len(places)
        assert (np.diff([vertex["sum_pt2"] for vertex in vertices]) < 0).all()
        assert vertices[0]["z"] == pytest.approx(places[-1, 2], abs=0.05)
        for k, vertex in enumerate(sorted(vertices, key=lambda vertex: vertex["z"])):
            assert {*vertex["track_id"]} <= {*range(12 * k + 1, 12 * k + 13)}
            assert len(vertex["track_id"]) == len(vertex["track_weight"]) > 9
            miss = [vertex[axis] for axis in "xyz"] - places[k]
            pulls.append(miss / np.sqrt(vertex["covariance"][::4]))
    assert width(pulls) == pytest.approx(1, abs=0.3)
    apart = reconstructed(tmp_path, events, vertices=True, batch_hits=1, threads=2)
    assert repr(found(apart)) == repr(together)


def test_times_part_collisions_at_one_place(tmp_path):
    rng, place = np.random.default_rng(2), np.array([0.0, 0.0, 5.0])
    events = [collision(rng, place, time=-0.1) + collision(rng, place, time=0.15, pt=(3, 4))]
    (merged,) = found(reconstructed(tmp_path, events, vertices=True))[0]
    assert np.isnan(merged["time"])
    late, early = found(reconstructed(tmp_path, events, timed=True, vertices=True))[0]
    assert early["track_id"] == [*range(1, 13)] and late["track_id"] == [*range(13, 25)]
    assert (early["time"], late["time"]) == pytest.approx((-0.1, 0.15), abs=3 * early["sigma_t"])
    assert early["sigma_t"] < 0.01


@pytest.mark.parametrize("tesla", [2.0, 0.0])
def test_no_track_one_track_and_parallel_tracks_give_no_vertex(tesla, tmp_path):
    rng, momentum = np.random.default_rng(3), np.array([1.0, 0.5, 0.4])
    parallel = [(np.array([0, 0.1 * k, 0.0]), momentum, 1, 0.0) for k in range(-2, 3)]
    opposite = [(np.zeros(3), sign * momentum, sign, 0.0) for sign in (1, -1)]
    events = [[], collision(rng, np.zeros(3), 1), parallel, opposite, collision(rng, np.ones(3))]
    result = reconstructed(tmp_path, events, tesla, vertices=True, batch_hits=1)
    *empty, (vertex,) = found(result)
    assert not any(empty) and not any(found(result, "decays"))
    assert [vertex[axis] for axis in "xyz"] == pytest.approx([1, 1, 1], abs=0.05)
    assert np.isnan(vertex["sum_pt2"]) == (tesla == 0)


def test_a_reduced_detector_is_refused():
    with pytest.raises(hitweave.InputError, match="reduced"):
        hitweave.reconstruct(hitweave.simulate(detector="redvid", events=1), vertices=True)


@pytest.mark.parametrize(
    ("pdg", "mass", "daughters"),
    [
        (310, 0.497611, (PION, PION)),
        (3122, 1.115683, (PROTON, PION)),
        (-3122, 1.115683, (PION, PROTON)),
        (22, 0.0, (ELECTRON, ELECTRON)),
    ],
)
def test_decays_are_found_among_prompt_tracks(pdg, mass, daughters, tmp_path):
    rng, origin = np.random.default_rng(4), np.array([0.5, 0.2, -8.0])
    events = [decay(rng, mass, daughters, origin) + collision(rng, origin, 8) for _ in range(30)]
    result = reconstructed(tmp_path, events, vertices=True, out=tmp_path / "out.root")
    right, n_wrong = 0, 0
    for ((start, momentum, *_), *_), decays in zip(events, found(result, "decays"), strict=True):
        n_wrong += sum(one["track_id"] != [1, 2] for one in decays)
        for one in (one for one in decays if (one["pdg"], one["track_id"]) == (pdg, [1, 2])):
            right += 1
            assert one["mass"] == pytest.approx(mass, abs=0.002 + 4 * one["mass_error"])
            flight = np.linalg.norm(start - origin)
            assert one["flight"] == pytest.approx(flight, abs=4 * one["flight_error"])
            assert one["track_px"][0] == pytest.approx(momentum[0], abs=0.03)
            assert one["vertex"] == 0 and one["cos_pointing"] > 0.999
    assert right >= 26 and n_wrong <= 2


def test_a_decay_near_the_beam_does_not_take_the_beam_spot(tmp_path):
    rng = np.random.default_rng(5)
    events = [decay(rng, 0.497611, (PION, PION), flight=(4.0, 10.0)) for _ in range(30)]
    decays = found(reconstructed(tmp_path, events, vertices=True), "decays")
    kaons = [
        (one, np.linalg.norm(e[0][0]))
        for e, own in zip(events, decays, strict=True)
        for one in own
        if one["pdg"] == 310
    ]
    assert len(kaons) >= 27
    assert all(one["flight"] == pytest.approx(true, abs=1.5) for one, true in kaons)


def test_slow_lambdas_use_the_fit_with_the_protons_mass():
    result = hitweave.reconstruct(hitweave.simulate(generator="v0", events=120), vertices=True)
    slow = result.to_pandas("decays").query("abs(pdg) == 3122 and pdg == true_pdg and p < 0.7")
    tracks, errors = result.to_pandas("tracks").set_index(["event_id", "track_id"]), []
    for one in slow.itertuples():
        k = int(one.pdg < 0)
        proton = tracks.loc[one.event_id, one.track_id[k]]
        fitted = np.hypot(one.track_px[k], one.track_py[k]), np.hypot(proton.px, proton.py)
        errors.append(np.divide(fitted, proton.true_pt) - 1)
    at_vertex, as_pion = np.median(np.abs(errors), axis=0)
    assert len(errors) > 5 and at_vertex < 0.015 and as_pion > 0.03


def test_a_rounded_place_does_not_split_a_true_collision():
    events = hitweave.simulate(detector="trackml", pileup=5, events=2)
    hits, truth = events.to_pandas("hits"), events.to_pandas("particles")
    moved = truth.assign(vz=truth.vz + 1e-4 * (np.arange(len(truth)) % 30))
    exact, rounded = (
        hitweave.evaluate(
            hitweave.reconstruct((hits, own), detector="trackml", groups="truth", vertices=True)
        ).vertexing.primary.efficiency
        for own in (truth, moved)
    )
    assert exact == rounded and exact.count > 5


def test_geant4_gives_a_narrow_peak_that_the_report_and_the_display_show(reference_data, tmp_path):
    hits = reference_data / "belle2/geant4/bbbar_low-hits.parquet"
    result = hitweave.reconstruct(hits, events=100, vertices=True)
    figures = hitweave.evaluate(result, tmp_path / "report.html").vertexing
    kaons = figures.decays["K0S"]
    assert (
        kaons.efficiency.total > 30 and kaons.efficiency.value > 0.7 and kaons.purity.value > 0.85
    )
    assert kaons.mass_error.value < 0.0035 and sum(kaons.true_masses.counts) >= kaons.purity.count
    assert all(0.7 < pull.width < 1.5 for pull in kaons.pulls.values())
    assert figures.primary.efficiency.value > 0.7
    assert "K0S" in (tmp_path / "report.html").read_text("utf-8")
    hitweave.show(result, tmp_path / "event.html", events=range(1, 2))
    assert "K0S, " in (tmp_path / "event.html").read_text("utf-8")
