from dataclasses import replace

import numpy as np
import pytest
from layouts import LAYOUTS, Coil, Z, beam, events_of, planes

from hitweave.calibration.survey.survey import survey
from hitweave.detectors.detector import build_detector, load_detector
from hitweave.detectors.layers import nearest_layer
from hitweave.errors import InputError
from hitweave.events.schema import POINT
from hitweave.formats.read import read_events
from hitweave.pipeline.reconstruct import Reconstruction


def spectrometer(*places, magnet=(1200, 1700)):
    """With 0.5 T m, unless the magnet is another."""
    sheets = planes(places, (900, 900), material=0.002)
    return replace(LAYOUTS["spectrometer"], sheets=sheets, magnet=magnet)


EVERYWHERE = (-np.inf, np.inf)
SHORT = {
    "two triplets": spectrometer(200, 400, 600, 2600, 2800, 3000),
    "two pairs": spectrometer(200, 600, 2300, 2700),
    "thin triplets": spectrometer(580, 590, 600, 2300, 2310, 2320),
}


def labelled(layout, truth):
    events = events_of(layout.table(3))
    return replace(events, particles=layout.particles(3)) if truth else events


def describe(layout, field, integral=None, truth=False):
    return survey(labelled(layout, truth), field, "toy", integral).description


def fitted(layout, description):
    """The fitted tracks of one other event, and their particles' truth."""
    layout = replace(layout, tracks=1500)
    detector, events = build_detector(description), events_of(layout.table(1, seed=5))
    layer = nearest_layer(detector.layers, *(events.hits[k] for k in "xyz"))
    hits = events.hits.with_columns(layer=layer, subdetector=np.full(len(layer), POINT, np.int8))
    result = Reconstruction(detector, None)(replace(events, hits=hits), hits["particle_id"] - 1)
    particle = dict(zip(result.hits["track_id"], result.hits["particle_id"], strict=True))
    rows = np.array([particle[track] - 1 for track in result.tracks["track_id"]])
    return result.tracks, layout.particles(1, seed=5).take(np.sort(rows))


def momentum_ratio(layout, description):
    """The median of the fitted over the true p/q."""
    ours, true = (
        rows["charge"] * np.sqrt(sum(rows[f"p{k}"] ** 2 for k in "xyz"))
        for rows in fitted(layout, description)
    )
    return np.nanmedian(ours / true)


@pytest.mark.parametrize("name", SHORT)
@pytest.mark.parametrize("given", [{"truth": True}, {"integral": 0.5}], ids=str)
def test_a_short_magnet_is_found_from_true_momenta_or_its_integral(name, given):
    description = describe(SHORT[name], 1.0, **given)
    tolerance = 0.03 if name == "thin triplets" else 0.01  # these measure p to only 20%
    assert momentum_ratio(SHORT[name], description) == pytest.approx(1, abs=tolerance)
    assert description.field_profile.z == pytest.approx((1200, 1200, 1700, 1700), abs=15)


@pytest.mark.parametrize("layout", [*SHORT.values(), spectrometer(200, 600, 2300)])
def test_hits_alone_do_not_give_a_short_magnet_s_integral(layout, caplog):
    description = describe(layout, 1.0).model_copy(update={"name": str(id(layout))})
    assert not build_detector(description).measures_momentum
    assert "--field-integral" in caplog.text
    tracks, true = fitted(layout, description)
    assert np.isnan([tracks[name] for name in ("px", "py", "pz", "last_pz")]).all()
    miss = tracks["direction_y"] / tracks["direction_z"] - true["py"] / true["pz"]
    assert np.nanmedian(abs(miss)) < 1e-3


@pytest.mark.parametrize(
    "layout",
    [
        LAYOUTS["dipole"],
        LAYOUTS["discs"],
        spectrometer(300, 500, 700, 900, magnet=EVERYWHERE),
        spectrometer(*range(200, 2200, 200), magnet=(500, 1700)),
    ],
)
def test_planes_that_stand_inside_the_field_give_momenta_from_hits_alone(layout):
    description = describe(layout, layout.tesla)
    assert build_detector(description).measures_momentum
    assert momentum_ratio(layout, description) == pytest.approx(1, abs=0.015)


@pytest.mark.parametrize(
    ("layout", "field"),
    [
        (LAYOUTS["staves"], 1.5),
        (LAYOUTS["staves"], -1.0),
        (LAYOUTS["dipole"], 2.0),
        (SHORT["two triplets"], -0.1),
        (spectrometer(200, 600, 2300), 1.0),
    ],
)
def test_true_momenta_correct_a_wrong_field(layout, field, caplog):
    description = describe(layout, field, truth=True)
    assert momentum_ratio(layout, description) == pytest.approx(1, abs=0.01)
    assert "to agree with the true momenta" in caplog.text


def test_a_field_that_agrees_with_true_momenta_stays_as_given():
    assert describe(LAYOUTS["staves"], 1.0, truth=True).field == (0, 0, 1)


def test_true_momenta_tell_which_way_a_parallel_beam_runs():
    layout = replace(LAYOUTS["telescope"], directions=beam(-Z, 0.001), source=(0, 0, 1000))
    assert describe(layout, 0.0, truth=True).source.direction[2] == pytest.approx(-1, abs=1e-3)


def test_what_cannot_give_momenta_is_refused():
    layout = SHORT["two triplets"]
    with pytest.raises(InputError, match=r"integral of 0\.(5|49|50)\d* T m, but"):
        describe(layout, 1.0, 0.8, truth=True)
    with pytest.raises(InputError, match="positive number"):
        describe(layout, 1.0, 0.0)
    with pytest.raises(InputError, match="stack of planes"):
        describe(LAYOUTS["staves"], 1.0, 0.5)
    events = labelled(LAYOUTS["staves"], truth=True)
    in_mev = {name: 1e3 * events.particles[name] for name in ("px", "py", "pz")}
    with pytest.raises(InputError, match="must be in GeV"):
        survey(replace(events, particles=events.particles.with_columns(**in_mev)), 1.0, "toy")
    events = labelled(layout, truth=False)
    along_x = events.hits.with_columns(x=events.hits["z"], z=-events.hits["x"])
    with pytest.raises(InputError, match="must then run along z"):
        survey(replace(events, hits=along_x), 1.0, "toy")


def coil(name, **changes):
    return Coil(**vars(LAYOUTS[name]) | changes)


@pytest.mark.parametrize(
    ("layout", "truth", "tolerance"),
    [
        (coil("solenoid", half_length=2600, radius=1100), False, 0.015),
        (coil("solenoid", half_length=1000, radius=100), False, 0.015),
        (coil("solenoid", middle=(60, -40, 300), field=(0, 0, -2.0)), True, 0.015),
        (coil("staves", half_length=250, radius=250), True, 0.025),  # these measure pT to 8%
        (coil("discs", half_length=800, radius=400), True, 0.015),
        (coil("discs", half_length=800, radius=400), False, 0.05),
    ],
    ids=["long", "sharp ends", "off centre", "barrels", "discs", "discs without truth"],
)
def test_forward_tracks_have_their_true_pt_in_a_solenoid_that_weakens(layout, truth, tolerance):
    description = describe(layout, layout.tesla, truth=truth)
    tracks, true = fitted(layout, description)
    ours, true_pt = (np.hypot(rows["px"], rows["py"]) for rows in (tracks, true))
    ratio, slope = ours / true_pt * tracks["charge"] * true["charge"], abs(true["pz"]) / true_pt
    for part in (slope > np.quantile(slope, 0.7), slope < np.median(slope)):
        assert np.nanmedian(ratio[part]) == pytest.approx(1, abs=tolerance)
    profile = description.field_profile
    assert profile.scale == pytest.approx(layout.scale(np.array(profile.z)), abs=0.08)
    assert profile.axis == pytest.approx(layout.middle[:2], abs=15)


@pytest.mark.parametrize("truth", [False, True])
@pytest.mark.parametrize(("name", "tracks"), [("solenoid", 25), ("discs", 200), ("staves", 200)])
def test_noise_gives_a_uniform_solenoid_no_profile(name, tracks, truth):
    layout = replace(LAYOUTS[name], tracks=tracks)
    assert not describe(layout, layout.tesla, truth=truth).field_profile.z


def test_the_field_of_the_trackml_challenge_falls_and_that_of_acts_does_not(reference_data):
    trackml = load_detector("trackml")

    def profile(folder):
        events = next(read_events(reference_data / folder, trackml))
        return survey(replace(events, particles=None), 2.0, "found").description.field_profile

    assert not profile("acts").z
    ours, known = profile("trackml/small"), trackml.description.field_profile
    assert ours.scale == pytest.approx(np.interp(ours.z, known.z, known.scale), abs=0.03)
    assert ours.axis == pytest.approx(known.axis, abs=15)
