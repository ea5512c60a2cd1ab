"""A run notices when its hits are not what its detector describes."""

from dataclasses import replace

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from layouts import LAYOUTS

import hitweave
from hitweave.detectors.detector import load_detector
from hitweave.detectors.layers import DISC, nearest_layer
from hitweave.errors import InputError

COLUMNS = ("hit_id", "x", "y", "z", "particle_id")


def flat(result):
    """The hits as a bare table, which says nothing of how they were made."""
    events = result.to_arrow()
    hits = events["hits"].combine_chunks()
    event_id = np.repeat(events["event_id"], hits.value_lengths())
    return {"event_id": event_id, **{k: hits.flatten().field(k).to_numpy() for k in COLUMNS}}


def tracks_of(result):
    return result.to_arrow()["tracks"].combine_chunks().flatten()


def figures(hits, **options):
    result = hitweave.reconstruct(pa.table(hits), **options)
    return result, hitweave.evaluate(result).to_dict()["overall"]["double_majority"]["value"]


@pytest.fixture(scope="module")
def silicon():
    return flat(hitweave.simulate(detector="trackml", events=3, pileup=5, seed=1))


@pytest.mark.parametrize("groups", [None, "truth"])
@pytest.mark.parametrize(
    ("field", "words"),
    [(None, "as described, up to 2 T, as the hits show"), (2, "uniform, 2 T, as the hits show")],
)
def test_the_fit_takes_the_field_that_the_hits_were_made_in(field, words, groups):
    made = hitweave.simulate(detector="trackml", events=3, pileup=5, seed=2, field=field)
    found = hitweave.reconstruct(pa.table(flat(made)), detector="trackml", groups=groups)
    assert found.metadata["field"] == words
    assert found.metadata["options"]["field"] == field
    uniform = hitweave.reconstruct(pa.table(flat(made)), detector="trackml", groups=groups, field=2)
    momenta = (tracks_of(result).field("px") for result in (found, uniform))
    assert np.array_equal(*momenta, equal_nan=True) == (field == 2)


@pytest.mark.parametrize("sample", ["acts", "trackml/pileup20"])
def test_acts_events_get_their_true_momenta(reference_data, sample):
    result = hitweave.reconstruct(reference_data / sample)
    assert result.metadata["field"] == "uniform, 2 T, as the hits show"
    assert (
        hitweave.evaluate(result).to_dict()["fit"]["resolutions"]["pt"]["value"] < 0.03
    )  # it is 0.08 in the other


def test_the_challenges_events_keep_their_falling_field(reference_data):
    result = hitweave.reconstruct(reference_data / "trackml/small")
    assert result.metadata["field"] == "as described, up to 2 T, as the hits show"


def test_the_field_does_not_depend_on_threads_or_batches(tmp_path):
    made = hitweave.simulate(detector="trackml", events=12, pileup=1, seed=4, field=2)
    pq.write_table(pa.table(flat(made)), hits := tmp_path / "hits.parquet")
    one = hitweave.reconstruct(hits, detector="trackml")
    other = hitweave.reconstruct(hits, detector="trackml", threads=2, batch_hits=500)
    assert one.metadata == other.metadata
    np.testing.assert_array_equal(tracks_of(one).field("px"), tracks_of(other).field("px"))


@pytest.mark.parametrize("groups", [None, "truth"])
@pytest.mark.parametrize("decimals", [12, 6])
def test_points_repeated_under_new_ids_give_the_same_tracks(silicon, decimals, groups):
    copies = silicon | {k: silicon[k].round(decimals) for k in "xyz"}
    copies["hit_id"] = silicon["hit_id"] + 10**6
    doubled = {k: np.concatenate([silicon[k], copies[k]]) for k in silicon}
    (once, found), (twice, found_again) = (
        figures(hits, detector="trackml", groups=groups) for hits in (silicon, doubled)
    )
    assert (twice.n_tracks, twice.n_hits) == (once.n_tracks, 2 * once.n_hits)
    assert found_again >= found * 0.85  # a particle with two hits now counts as one with four
    for name in ("ndf", "pz"):
        values = (np.sort(tracks_of(result).field(name)) for result in (once, twice))
        np.testing.assert_allclose(*values, rtol=0.02, atol=0.01)
    listed = (tracks_of(result).field("hit_id").flatten().to_numpy() for result in (once, twice))
    assert sorted(2 * next(listed).tolist()) == sorted(next(listed) % 10**6)


@pytest.mark.parametrize(
    ("axis", "mm", "words"),
    [("z", 7, r"\+7 mm along z"), ("z", -30, "-30 mm along z"), ("y", 6, r"\+6 mm along y")],
)
def test_a_shifted_detector_is_refused_with_its_shift(silicon, axis, mm, words):
    with pytest.raises(InputError, match=f"lie about {words} from"):
        figures(silicon | {axis: silicon[axis] + mm}, detector="trackml")


def test_a_detector_with_the_same_barrels_and_other_discs_is_refused(silicon):
    layers = load_detector("trackml").layers
    on_disc = layers["kind"][nearest_layer(layers, *(silicon[k].copy() for k in "xyz"))] == DISC
    moved = silicon | {"z": silicon["z"] + 20 * np.sign(silicon["z"]) * on_disc}
    with pytest.raises(InputError, match=r"not those of the detector.*the disc at z"):
        figures(moved, detector="trackml")


def test_noise_between_the_layers_and_an_undescribed_layer_pass(silicon):
    rng, n = np.random.default_rng(0), len(silicon["x"]) // 2
    radius, phi = np.r_[rng.uniform(20, 1000, n), np.full(n, 215.0)], rng.uniform(-3.2, 3.2, 2 * n)
    more = {
        "event_id": rng.integers(3, size=2 * n),
        "hit_id": 10**6 + np.arange(2 * n),
        **{"x": radius * np.cos(phi), "y": radius * np.sin(phi)},
        "z": np.r_[rng.uniform(-3000, 3000, n), rng.uniform(-450, 450, n)],
        "particle_id": np.zeros(2 * n, int),
    }
    noisy = {k: np.concatenate([silicon[k], more[k]]) for k in silicon}
    clean = figures(silicon, detector="trackml")[1]
    assert figures(noisy, detector="trackml")[1] > clean - 0.03


def test_copies_that_were_rounded_to_ten_micrometres_double_no_track(silicon):
    copies = silicon | {k: silicon[k].round(2) for k in "xyz"}
    copies["hit_id"] = silicon["hit_id"] + 10**6
    doubled = {k: np.concatenate([silicon[k], copies[k]]) for k in silicon}
    once, twice = (figures(hits, detector="trackml")[0].n_tracks for hits in (silicon, doubled))
    assert twice == pytest.approx(once, rel=0.02)


def test_events_without_tracks_do_not_decide_the_field(silicon):
    uniform = flat(hitweave.simulate(detector="trackml", events=range(5, 7), pileup=1, field=2))
    turn = np.exp(1j * np.random.default_rng(0).uniform(0, 7, len(silicon["x"])))
    place = (silicon["x"] + 1j * silicon["y"]) * turn
    noise = silicon | {"x": place.real.copy(), "y": place.imag.copy()}
    hits = pa.table({k: np.concatenate([noise[k], uniform[k]]) for k in noise})
    assert hitweave.reconstruct(hits, detector="trackml").metadata["options"]["field"] == 2
    empty = hitweave.reconstruct(hits[:0], detector="trackml")
    assert empty.metadata["field"] == "as described, up to 2 T, though the hits leave doubt"


@pytest.mark.parametrize("order", [1, -1])
def test_inputs_from_different_fields_are_refused(silicon, order):
    uniform = flat(hitweave.simulate(detector="trackml", events=2, pileup=1, field=2))
    with pytest.raises(InputError, match="unlike the first input"):
        hitweave.reconstruct([pa.table(silicon), pa.table(uniform)][::order], detector="trackml")


TELESCOPE = replace(LAYOUTS["telescope"], tracks=40)


@pytest.fixture(scope="module")
def telescope_model(tmp_path_factory):
    folder = tmp_path_factory.mktemp("telescope")
    pq.write_table(TELESCOPE.table(30), folder / "hits.parquet")
    return hitweave.train(
        "weave", folder / "model", data=folder / "hits.parquet", field=0, minutes=0.05
    )


def test_a_telescope_that_is_not_aligned_is_aligned_by_the_run(telescope_model, tmp_path):
    moves = np.random.default_rng(3).normal(size=(TELESCOPE.n_layers, 3)) * (0.2, 0.2, 0.005)
    in_place, expected = figures(TELESCOPE.table(30, seed=1), model=telescope_model)
    assert in_place.metadata["notes"] == []

    hits = TELESCOPE.misaligned(moves).table(30, seed=1)
    result, found = figures(hits, model=telescope_model)
    assert found > max(expected - 0.02, 0.95)
    assert "not aligned" in result.metadata["notes"][0]
    again = hitweave.reconstruct(hits, model=telescope_model, threads=2, batch_hits=700)
    assert again.metadata == result.metadata

    refitted = hitweave.reconstruct(result, groups="truth")  # the output keeps the constants
    assert refitted.quality.median_chi2_ndf < 1.5

    (own := tmp_path / "own.toml").write_text('name = "as built"\n')
    result, found = figures(hits, model=telescope_model, calibration=own)
    assert found < 0.2
    assert "hitweave calibrate" in result.metadata["notes"][0]


def test_one_plane_out_of_place_is_aligned_and_other_inputs_must_agree(telescope_model):
    moves = np.zeros((TELESCOPE.n_layers, 3))
    moves[-1, 0] = 1.0
    in_place, moved = TELESCOPE.table(30, seed=1), TELESCOPE.misaligned(moves).table(30, seed=1)
    expected, found = (hitweave.reconstruct(t, model=telescope_model) for t in (in_place, moved))
    assert found.quality.hits_on_tracks > expected.quality.hits_on_tracks - 0.02
    with pytest.raises(InputError, match="has its planes in other places"):
        hitweave.reconstruct([TELESCOPE.table(300), moved], model=telescope_model)


def test_a_telescope_in_centimetres_is_refused(telescope_model):
    table = TELESCOPE.table(10, with_layer=True)
    upright = table["true_layer"].to_numpy() != 3  # the tilted plane would give it away
    hits = {k: table[k].to_numpy()[upright] for k in ("event_id", *COLUMNS)}
    with pytest.raises(InputError, match="centimetres"):
        figures(hits | {k: hits[k] / 10 for k in "xy"}, model=telescope_model)


@pytest.mark.parametrize(
    "made",
    [
        {"detector": "belle2", "events": 10, "background": 4},
        {"detector": "trackml", "events": 1, "pileup": 5},
        {"detector": "redvid", "events": 5},
        {"detector": "cld", "events": 3},
    ],
    ids=lambda made: made["detector"],
)
def test_an_ordinary_run_has_nothing_to_say(made):
    assert hitweave.reconstruct(hitweave.simulate(**made)).metadata["notes"] == []


def test_hits_that_are_less_precise_than_described_are_reported(silicon, caplog):
    rng = np.random.default_rng(0)
    smeared = silicon | {k: silicon[k] + rng.normal(0, 0.15, len(silicon[k])) for k in "xy"}
    result = hitweave.reconstruct(pa.table(smeared), detector="trackml", groups="truth")
    assert "The median chi2/ndf is" in caplog.text
    assert result.metadata["notes"] == caplog.messages[-1:]
