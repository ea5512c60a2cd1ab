import numpy as np
import pytest
from reduced_detectors import CLEAN, DIRTY, DISPLACED, changed, true_rows

from hitweave.detectors.detector import load_detector
from hitweave.errors import InputError
from hitweave.events.spirals import COEFFS, CONSTS
from hitweave.simulation.reduced import track_parameters
from hitweave.simulation.simulate import simulate_events

PRESETS = ("redvid", "redvid-linear", "redvid-uniform", "redvid-2d")


def misses(events, detector):
    """Each hit's r, theta and z, less those of its track on its layer."""
    hits = events.hits
    own = true_rows(events, np.arange(len(hits)))
    const, coeff = (np.stack([events.particles[k][own] for k in ks]) for ks in (CONSTS, COEFFS))
    layer = detector.layers[hits["layer"]]
    with np.errstate(divide="ignore", invalid="ignore"):
        at_radius = (layer["radius"] - const[0]) / coeff[0]
        t = np.where(layer["radius"] > 0, at_radius, (layer["centre"][:, 2] - const[2]) / coeff[2])
    r, theta, z = const + coeff * t
    point = (hits["x"] + 1j * hits["y"]) * np.exp(-1j * theta)
    flip = np.sign(point.real)
    return np.abs(point) * flip - r, np.angle(point * flip), hits["z"] - z


def test_the_linear_set_has_the_published_statistics():
    detector = load_detector("redvid-linear")
    events = simulate_events(detector, "10-50", events=range(4000))
    n_tracks, n_hits = events.particles.counts, events.hits.counts
    lengths = np.bincount(true_rows(events, np.arange(len(events.hits))))

    assert (n_tracks.mean(), n_tracks.std()) == pytest.approx((43.66, 5.78), abs=0.3)
    assert np.percentile(n_tracks, [25, 50, 75]) == pytest.approx([41, 45, 48], abs=1)
    assert (n_hits.mean(), n_hits.std()) == pytest.approx((348.25, 49.69), abs=2.5)
    assert (lengths.mean(), lengths.std()) == pytest.approx((7.98, 1.90), abs=0.02)
    assert (lengths.min(), *np.percentile(lengths, [25, 50, 75])) == (4, 8, 9, 9)
    published = [4465605, 4460926, 4368603, 4363335, 3493922, 3488654, 3493922, 3488654]
    published = np.array([*published, 1601771, 1599444]) / 100_000
    number = np.array([shell.number for shell in detector.reduced.shells])[events.hits["layer"]]
    assert np.bincount(number) / len(events) == pytest.approx(published, rel=0.02)
    degrees = np.degrees(events.particles["azimuthal_const"])
    assert np.abs(degrees - degrees.round()).max() < 1e-9


def test_the_dense_helical_set_has_the_published_statistics():
    events = simulate_events(load_detector("redvid"), "50-100", events=range(1000))

    assert events.particles.counts.mean() == pytest.approx(90.1, abs=0.9)
    assert events.hits.counts.mean() == pytest.approx(805, abs=8)
    assert len(events.hits) / len(events.particles) == pytest.approx(8.93, abs=0.02)
    assert events.hits.counts.max() <= 900


@pytest.mark.parametrize(
    ("name", "low", "high"), [("3", 3, 3), ("1-20", 1, 20), ("mixture", 1, 100)]
)
def test_other_counts_are_uniform(name, low, high):
    counts = simulate_events(load_detector("redvid"), name, events=range(1000)).particles.counts

    assert (counts.min(), counts.max()) == (low, high)
    assert counts.mean() == pytest.approx((low + high) / 2, rel=0.06)


@pytest.mark.parametrize("name", PRESETS)
def test_clean_hits_lie_on_their_tracks(name):
    detector = changed(name, **CLEAN, **DISPLACED, targets=())
    events = simulate_events(detector, events=range(20))

    assert np.abs(misses(events, detector)).max() < 1e-9


def test_smearing_loss_and_noise_are_as_described():
    detector = changed("redvid", **DISPLACED)
    events = simulate_events(detector, events=range(200))
    dirty = simulate_events(changed("redvid", **DISPLACED, **DIRTY), events=range(200))
    signal = dirty.hits["particle_id"] > 0

    assert np.std(misses(events, detector), axis=1) == pytest.approx([0.01, 0.03, 0.08], rel=0.02)
    assert [events.particles[k].std() for k in CONSTS] == pytest.approx([0.05, 0.1, 0.2], rel=0.04)
    assert signal.sum() / len(events.hits) == pytest.approx(0.9, abs=0.005)
    assert 1 - signal.mean() == pytest.approx(0.2, abs=0.005)


def test_an_event_depends_on_its_seed_and_number_alone():
    detector = changed("redvid", **DIRTY, **DISPLACED)
    many = simulate_events(detector, events=range(9), seed=4, vary=True).slice(5, 7)
    few, other = (simulate_events(detector, events=range(5, 7), seed=s, vary=True) for s in (4, 5))

    for name, column in few.hits.columns.items():
        assert np.array_equal(column, many.hits[name])
    assert not np.isin(few.hits["x"], other.hits["x"]).any()


@pytest.mark.parametrize(
    ("name", "names"),
    [
        ("redvid", (("polar", "turn"), (), ("side", "sense"))),
        ("redvid-uniform", (("radius", "turn"), (), ("side", "sense"))),
        ("redvid-linear", (("polar",), ("azimuth",), ("side",))),
        ("redvid-2d", ((), ("azimuth",), ())),
    ],
)
def test_track_parameters_give_back_the_hits(name, names):
    detector = changed(name, **CLEAN)
    events = simulate_events(detector, events=range(5))
    hits, found = events.hits, track_parameters(events.particles, detector.reduced)
    values = np.c_[found.continuous, found.periodic, found.signs]
    of = dict(zip(sum(names, ()), values[true_rows(events, slice(None))].T, strict=True))

    assert (found.continuous_names, found.periodic_names, found.sign_names) == names
    r, z = np.hypot(hits["x"], hits["y"]), np.abs(hits["z"])
    radius = z * np.tan(of["polar"]) if "polar" in of else of.get("radius", r)
    theta = of["azimuth"] if "azimuth" in of else of["sense"] * of["turn"] * z
    assert radius * np.exp(1j * theta) == pytest.approx(hits["x"] + 1j * hits["y"])
    assert (of.get("side", 0) == np.sign(hits["z"])).all()


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ('track_type = "linear"', "needs one of pixel"),
        ('track_type = "helical_uniform"\nbarrel = {layers = 3, first = 1}', "must be discs"),
        ('track_type = "linear"\ntargets = ["pixel"]\nbarrel = {layers = 3, first = 1}', "targets"),
        ('track_type = "linear"\ntracks = [5, 2]\nbarrel = {layers = 3, first = 1}', "ranges"),
        ('track_type = "linear"\nbarrel = {layers = 3, first = 1}\n[source]\nnoise = 0.3', "only"),
    ],
)
def test_a_wrong_description_is_refused(tmp_path, text, cause):
    (tmp_path / "own.toml").write_text(f'name = "own"\n[reduced]\n{text}')

    with pytest.raises(InputError, match=cause):
        load_detector(tmp_path / "own.toml")


@pytest.mark.parametrize("generator", ["displaced", "0", "9-3", "1-2001"])
def test_a_wrong_generator_is_refused(generator):
    with pytest.raises(InputError, match="number of tracks"):
        simulate_events(load_detector("redvid"), generator, events=range(1))
