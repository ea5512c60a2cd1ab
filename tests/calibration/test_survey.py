from dataclasses import replace
from functools import cache

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from layouts import LAYOUTS, X, Z, beam, cylinders, events_of, planes

from hitweave.calibration.survey.survey import survey
from hitweave.detectors.description import Description
from hitweave.detectors.detector import build_detector, load_detector
from hitweave.detectors.layers import BARREL, DISC, PLANE, nearest_layer
from hitweave.errors import InputError
from hitweave.formats.read import read_events


@cache
def surveyed(name):
    layout = LAYOUTS[name]
    return survey(events_of(layout.table()), layout.tesla, name).description


def describe(layout, field=None, events=3):
    return survey(events_of(layout.table(events)), field, "toy").description


def sorted_hits(name):
    """The true and the surveyed layer of the hits of other events."""
    hits = events_of(LAYOUTS[name].table(2, seed=1, with_layer=True)).hits
    found = nearest_layer(build_detector(surveyed(name)).layers, hits["x"], hits["y"], hits["z"])
    return hits["true_layer"][hits["particle_id"] > 0], found[hits["particle_id"] > 0]


@pytest.mark.parametrize("name", LAYOUTS)
def test_layers_errors_and_field_are_those_of_the_layout(name):
    layout, description = LAYOUTS[name], surveyed(name)
    # The four walls of a box are too deep for one layer.
    assert len(description.layers) == layout.n_layers * (4 if name == "box" else 1)
    true, found = sorted_hits(name)
    assert np.mean(found >= 0) > 0.998
    sheets = {sheet.layer: sheet for sheet in layout.sheets}
    ratios = []
    for k, layer in enumerate(description.layers):
        counts = np.bincount(true[found == k])
        assert counts.max() >= 0.97 * counts.sum()
        ratios.append(np.sort(layer.resolution) / np.sort(sheets[counts.argmax()].sigma))
    assert np.median(ratios, axis=0) == pytest.approx(1, abs=0.2)
    assert description.field == pytest.approx(layout.field)
    assert bool(description.field_profile.z) == np.isfinite(layout.magnet[0])
    if layout.n_layers > 3:
        efficiency = np.median([layer.efficiency for layer in description.layers])
        assert efficiency == pytest.approx(layout.efficiency, abs=0.012)


@pytest.mark.parametrize(
    ("name", "kinds"),
    [
        ("staves", {BARREL}),
        ("solenoid", {BARREL, DISC}),
        ("discs", {DISC}),
        ("dipole", {PLANE}),
        ("telescope", {PLANE}),
    ],
)
def test_kinds_of_layer(name, kinds):
    assert set(build_detector(surveyed(name)).layers["kind"]) == kinds


@pytest.mark.parametrize("name", ["barrel", "solenoid", "staves", "dipole", "spectrometer"])
def test_the_source_is_where_tracks_start(name):
    layout, source = LAYOUTS[name], surveyed(name).source
    assert (abs(np.subtract(source.centre, layout.source)) < 0.2 * np.array(layout.spread)).all()
    assert source.spread == pytest.approx(layout.spread, rel=0.4)


def test_a_parallel_beam_starts_before_the_first_plane_and_one_plane_is_tilted():
    description = surveyed("telescope")
    assert description.source.centre[:2] == pytest.approx((1.0, -0.5), abs=0.3)
    assert -400 < description.source.centre[2] < -190
    assert description.source.spread == pytest.approx((4.2, 3.2, 0), rel=0.1)
    tilts = [np.arcsin(layer.normal[0]) for layer in description.layers]
    assert tilts == pytest.approx([0, 0, 0, 0.35, 0, 0], abs=1e-4)


def test_tracks_that_fly_towards_negative_z():
    layout = replace(
        LAYOUTS["dipole"],
        sheets=planes((-300, -450, -600, -800), (200, 200)),
        directions=beam(-Z, 0.05),
    )
    assert describe(layout, 0.8).source.centre == pytest.approx((0, 0, 0), abs=1)


@pytest.mark.parametrize("name", ["staves", "dipole", "spectrometer"])
def test_material(name):
    thickness = np.median([layer.radiation_lengths for layer in surveyed(name).layers])
    # The toy scatters without Highland's logarithm.
    assert thickness * (1 + 0.038 * np.log(thickness)) ** 2 == pytest.approx(0.005, rel=0.35)


def test_staggered_halves_are_one_layer_and_the_magnet_lies_between_stations():
    description = surveyed("spectrometer")
    assert [layer.depth for layer in description.layers] == pytest.approx([12] * 8, abs=0.01)
    z = np.arange(500, 3100)
    strength = np.interp(z, description.field_profile.z, description.field_profile.scale)
    assert strength.max() == 1 and strength[(z < 940) | (z > 2510)].max() < 0.03
    assert np.average(z, weights=strength) == pytest.approx(1600, abs=10)


def test_a_dipole_that_stands_askew():
    layout = replace(LAYOUTS["dipole"], field=(0.6, 0.8, 0))
    assert describe(layout, 1.0).field == pytest.approx(layout.field, abs=0.02)


def test_unsmeared_hits_still_have_a_resolution():
    layout = replace(
        LAYOUTS["barrel"], sheets=cylinders((30, 60, 90, 120), 300, sigma=(0, 0), material=0)
    )
    assert {layer.resolution for layer in describe(layout).layers} == {(0.001, 0.001)}


def test_straight_tracks_may_have_a_field():
    assert describe(LAYOUTS["barrel"], 2.0).field == (0, 0, 2)
    field = describe(LAYOUTS["telescope_along_x"], 1.0).field
    assert np.linalg.norm(field) == pytest.approx(1) and abs(field @ X) < 0.01


def test_the_order_of_rows_and_the_ids_do_not_matter():
    events = events_of(LAYOUTS["staves"].table())
    hits = events.hits.take(np.lexsort((events.hits["y"], events.hits.group)))
    hits = hits.with_columns(particle_id=hits["particle_id"] * 7919 % 10007 << 40)
    assert survey(replace(events, hits=hits), 1.0, "staves").description == surveyed("staves")


@pytest.mark.parametrize("name", ["solenoid", "telescope", "spectrometer"])
def test_a_description_comes_back_from_toml(name, tmp_path):
    (tmp_path / "detector.toml").write_text(surveyed(name).to_toml())
    assert Description.read(tmp_path / "detector.toml") == surveyed(name)


@pytest.mark.parametrize(
    ("name", "field"),
    [("staves", None), ("dipole", None), ("double_layers", 0), ("discs", 0), ("spectrometer", 0)],
)
def test_bent_tracks_need_a_field(name, field):
    with pytest.raises(InputError, match="The tracks bend"):
        describe(LAYOUTS[name], field, events=1)


def test_the_layers_of_trackml_from_one_event_made_by_acts(reference_data):
    trackml = load_detector("trackml")
    events = next(read_events(reference_data / "trackml" / "pileup200", trackml, events=1))
    layers = build_detector(survey(events, 2.0, "found").description).layers
    hits = events.hits.take(np.flatnonzero(events.hits["particle_id"] > 0))
    found = nearest_layer(layers, hits["x"], hits["y"], hits["z"])
    assert len(layers) == 48 and np.mean(found >= 0) > 0.999
    assert len(set(zip(found[found >= 0], hits["layer"][found >= 0], strict=True))) == 48


def test_useless_input_is_refused():
    events = events_of(LAYOUTS["barrel"].table(3))
    hits, rng = events.hits, np.random.default_rng(0)
    label, stretch = hits["particle_id"], rng.uniform(0.5, 1.5, len(hits))
    for columns, message in [
        ({"particle_id": 0 * label}, "no labels"),
        ({"particle_id": label * (label < 5)}, "too few tracks"),
        ({"particle_id": rng.permutation(label)}, "do not mark tracks"),
        ({k: hits[k] * stretch for k in "xyz"}, "no surfaces"),
        ({k: rng.normal(size=len(hits)) for k in "xyz"}, "no surfaces"),
        ({k: np.ones(len(hits)) for k in "xyz"}, "no surfaces"),
    ]:
        with pytest.raises(InputError, match=message):
            survey(replace(events, hits=hits.with_columns(**columns)), 0.0, "toy")
    with pytest.raises(InputError, match="no labels"):
        survey(replace(events, hits=hits.only(["x", "y", "z"])), 0.0, "toy")


@pytest.mark.parametrize(
    "distance",
    [
        lambda x, y, z: np.sqrt(x**2 + y**2 + z**2),
        lambda x, y, z: np.hypot(y, z),
        lambda x, y, z: np.hypot(x, y) + 0.5 * z,
    ],
    ids=["spheres", "barrels_round_x", "cones"],
)
def test_other_curved_surfaces_are_refused(distance):
    rng = np.random.default_rng(0)
    directions = rng.normal(size=(1500, 3))
    directions = directions[distance(*directions.T) > 0.4 * np.linalg.norm(directions, axis=1)]
    units = directions / distance(*directions.T)[:, None]
    points = (units[:, None] * np.arange(50, 300, 50)[:, None]).reshape(-1, 3)
    points += rng.normal(0, 0.02, points.shape)
    columns = {"event_id": np.zeros(len(points), int), **dict(zip("xyz", points.T, strict=True))}
    table = pa.table(columns | {"particle_id": np.arange(len(points)) // 5 + 1})
    with pytest.raises(InputError, match="no surfaces"):
        survey(events_of(table), 0.0, "curved")


def test_strips_that_are_given_as_points_are_refused(reference_data):
    table = pq.read_table(reference_data / "cms" / "collisions-hits.parquet")
    with pytest.raises(InputError, match=r"makes no sense: it takes \d+ layers"):
        survey(events_of(table.select(["event_id", *"xyz", "particle_id"])), 3.8, "cms")
