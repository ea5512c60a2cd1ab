"""Curves and hits lie where closed forms put them."""

from dataclasses import replace

import numpy as np
import pytest
from field_maps import ACROSS, ALONG, toroid, write_map
from matplotlib.image import imread
from measurement_tables import Track, X, Y, Z, barrel, plane, table_of

import hitweave
from hitweave.detectors.detector import load_detector
from hitweave.events.collection import Collection
from hitweave.events.events import Events
from hitweave.events.schema import CDC, DIVERGED, FITTED
from hitweave.formats.read import read_events
from hitweave.reporting.event.compose import scene_of
from hitweave.reporting.event.picture import draw_scenes, save_picture
from hitweave.reporting.event.placement import place
from hitweave.reporting.event.verdicts import judge_tracks

RADIUS, TAN_LAMBDA = 300.0, 0.3
PT = RADIUS * 0.299792458e-3 * 1.5


def circle(turn):
    """A negative particle that leaves the origin along x: position and momentum."""
    position = (RADIUS * np.sin(turn), RADIUS * (1 - np.cos(turn)), RADIUS * turn * TAN_LAMBDA)
    return np.array([*position, PT * np.cos(turn), PT * np.sin(turn), PT * TAN_LAMBDA + 0 * turn])


@pytest.fixture(scope="module")
def curler(belle2):
    """A track of one and a half turns, on the nearest wires; its true points; three loose hits."""
    turns = np.concatenate([np.linspace(0.7, 3, 20), np.linspace(7, 9.4, 20)])
    points, wires = circle(turns)[:3].T, belle2.wires
    dx, dy = (
        wires[axis] + wires[f"slope_{axis}"] * points[:, 2:] - points[:, i : i + 1]
        for i, axis in enumerate("xy")
    )
    nearest = np.append(np.hypot(dx, dy).argmin(axis=1), [5, 5000, 9000])
    layer = np.searchsorted(belle2.wire_layers["first_wire"], nearest, side="right") - 1
    held, hit_id = np.arange(43) < 40, 100 - np.arange(43)
    hits = {"hit_id": hit_id, "subdetector": np.full(43, CDC), "layer": layer}
    hits |= {"wire": nearest - belle2.wire_layers["first_wire"][layer]}
    hits |= {"track_id": np.where(held, 2**60, -1), "particle_id": held * 1}
    hits |= dict.fromkeys(("ladder", "sensor"), np.full(43, -1))
    hits |= {"tdc": np.full(43, 4890 - 127, np.int32)}  # 124.8 ns
    hits |= dict.fromkeys("xyz", np.full(43, np.nan))

    def table(*rows):
        columns = {name: np.array([row[name] for row in rows]) for name in rows[0]}
        return Collection(np.array([0, len(rows)]), columns)

    names = ("x", "y", "z", "px", "py", "pz")
    track = {"track_id": 2**60, "charge": -1, "status": FITTED, "covariance": np.eye(5).ravel()}
    track |= dict(zip(names, circle(turns[0]), strict=True))
    track |= {f"last_{k}": v for k, v in zip(names, circle(turns[-1]), strict=True)}
    particle = dict(zip(("vx", "vy", "vz", *names[3:]), circle(0.0), strict=True))
    particle |= {"particle_id": 1, "charge": -1.0, "primary": True}
    steps = Collection(np.array([0, 40]), {"hit_id": hit_id[:40], "weight": np.ones(40)})
    hits = Collection(np.array([0, 43]), hits)
    source = r"$\not math$"
    event = Events(source, np.array([7]), np.zeros(1), hits, table(particle), table(track), steps)
    return event, points


def placed(event, detector):
    return place(event, judge_tracks(event, detector), detector)


def without_truth(event):
    hits = event.hits.only([name for name in event.hits.columns if name != "particle_id"])
    return replace(event, hits=hits, particles=None)


def test_wire_hits_are_placed_on_the_right_turn_of_their_track(belle2, curler):
    event, true = curler
    found = placed(without_truth(event), belle2)
    assert np.linalg.norm(found.points[:40] - true, axis=1).max() < 15  # the pitch is 565 mm
    assert np.isnan(found.points[40:, 2]).all() and np.isfinite(found.points[:, :2]).all()
    curve = found.tracks["point"]
    np.testing.assert_allclose(curve, circle(np.linspace(0.7, 9.4, len(curve)))[:3].T, atol=1e-3)


def test_a_rejected_hit_that_is_out_of_order_adds_no_turn(belle2, curler):
    event, true = without_truth(curler[0]), curler[1]
    order = [*range(1, 20), 0, *range(20, 40)]
    steps = event.track_hits.take(order).with_columns(weight=np.array(order) > 0)
    found = placed(replace(event, track_hits=steps), belle2)
    assert np.linalg.norm(found.points[1:40] - true[1:], axis=1).max() < 15
    assert np.isfinite(found.points[0]).all()
    expected = placed(event, belle2).tracks["point"]
    np.testing.assert_allclose(found.tracks["point"], expected, atol=1e-3)


def test_a_true_curler_is_followed_into_its_second_turn(belle2, curler):
    curve = placed(curler[0], belle2).particles["point"]
    turn = curve[:, 2] / (RADIUS * TAN_LAMBDA)
    np.testing.assert_allclose(curve, circle(turn)[:3].T, atol=1e-3)
    assert turn[0] == 0 and 8.5 < turn[-1] < 9.5  # its last wires are axial, and tell no turn


def test_drift_circles_follow_the_drift_relation(belle2, curler):
    event = curler[0]
    steps = event.track_hits.with_columns(drift_time=np.full(40, 54.0))
    drift = placed(replace(event, track_hits=steps), belle2).drift
    np.testing.assert_allclose(drift, [2.5] * 40 + [4.5] * 3, atol=0.03)


def test_hits_are_grey_unless_on_a_track(belle2, curler):
    across = draw_scenes([scene_of(without_truth(curler[0]), belle2)]).axes[1]
    for label, n_hits, is_grey in (("Other hits", 3, True), ("Tracks", 40, False)):
        dots, circles = (drawn for drawn in across.collections if drawn.get_label() == label)
        assert len(dots.get_offsets()) == len(circles.get_offsets()) == n_hits
        assert (np.ptp(dots.get_facecolor()[0, :3]) < 0.2) == is_grey


@pytest.mark.parametrize("kind", ["fitted", "unfitted", "raw", "empty"])
def test_any_event_can_be_saved(belle2, curler, tmp_path, kind):
    event = without_truth(curler[0])
    raw = event.hits.only([name for name in event.hits.columns if name != "track_id"])
    event = {
        "fitted": event,
        "unfitted": replace(event, tracks=event.tracks.with_columns(status=np.array([DIVERGED]))),
        "raw": replace(event, hits=raw, tracks=None, track_hits=None),
        "empty": replace(event, hits=raw.take(np.zeros(0, int)), tracks=None, track_hits=None),
    }[kind]
    scene = scene_of(event, belle2)
    assert [finding.cause for finding in scene.findings] == ["failed fit"] * (kind == "unfitted")
    save_picture([scene], tmp_path / "event.png", ".png", light=True)
    coloured = np.ptp(imread(tmp_path / "event.png")[..., :3], axis=2) > 0.3
    assert coloured.any() == (kind in ("fitted", "unfitted"))


def stack(folder, field):
    layer = "{{centre = [0, 0, {}], size = [900, 900], resolution = [0.01, 0.01], {}}}"
    places = (500, 700, 900, 2300, 2500, 2700)
    layers = ", ".join(layer.format(z, "radiation_lengths = 0") for z in places)
    magnet = "[field_profile]\nz = [1090, 1110, 2090, 2110]\nscale = [0, 1, 1, 0]\n" * bool(field)
    source = "[source]\ndirection = [0, 0, 1]\ndivergence = 0.03\nmomentum = [2, 9]\n"
    text = f'name = "stack"\nfield = [0, {field}, 0]\nlayers = [{layers}]\n{magnet}{source}'
    (folder / "stack.toml").write_text(text + "particles = 20\n")
    return folder / "stack.toml"


def misses(points, owner, curves):
    """How far each hit is from the straight pieces of its own curve."""
    for point, own in zip(points[owner >= 0], owner[owner >= 0], strict=True):
        line = curves["point"][curves["entry"] == own]
        step = np.diff(line, axis=0)
        if len(step):
            along = ((point - line[:-1]) * step).sum(axis=1) / (step**2).sum(axis=1).clip(1e-12)
            yield np.linalg.norm(line[:-1] + along.clip(0, 1)[:, None] * step - point, axis=1).min()


@pytest.mark.parametrize(
    ("name", "fitted", "true"),
    [("magnet", 1, 1), ("telescope", 0.05, 0.05), ("trackml", 5, 15), ("redvid", 0.1, 0.1)],
)
def test_curves_pass_through_their_hits(tmp_path, name, fitted, true):
    path = {"magnet": 1.0, "telescope": 0.0}.get(name)
    path = name if path is None else stack(tmp_path, path)
    options = {"pileup": 1} if name == "trackml" else {}
    events = hitweave.simulate(detector=path, events=1, seed=2, **options)
    detector = load_detector(path)
    event = next(read_events(hitweave.reconstruct(events, groups="truth").table, detector))
    verdicts, found = judge_tracks(event, detector), placed(event, detector)
    for owner, curves, limit in (
        (verdicts.hit_found, found.tracks, fitted),
        (verdicts.hit_true, found.particles, true),
    ):
        far = list(misses(found.points, owner, curves))
        assert len(far) > 50 and np.median(curves.counts) >= 48  # curves, and not hits joined up
        assert np.quantile(far, 0.8) < limit


@pytest.mark.parametrize("name", ["trackml", "toroid"])
def test_every_curve_passes_through_its_points_and_bends_as_the_field_does(tmp_path, name):
    path, options = name, {"pileup": 4}
    if name == "toroid":
        write_map(tmp_path / "map.txt", toroid, (ACROSS[::2], ACROSS[::2], ALONG[32:]))
        path, options = stack(tmp_path, 0.0), {}
        path.write_text('field_map = "map.txt"\n' + path.read_text())
    events, detector = (
        hitweave.simulate(detector=path, events=1, seed=2, **options),
        load_detector(path),
    )
    event = next(read_events(hitweave.reconstruct(events, groups="truth").table, detector))
    verdicts, found = judge_tracks(event, detector), placed(event, detector)
    kept = np.isin(
        event.hits["hit_id"], event.track_hits["hit_id"][event.track_hits["weight"] > 0.5]
    )
    on_track = np.where(kept, verdicts.hit_found, -1)
    assert max(misses(found.points, on_track, found.tracks)) < 0.01
    assert max(misses(found.points, verdicts.hit_true, found.particles)) < 0.01

    # Hits that a curve was not told of lie on it too, as far as scattering allows.
    steps = event.track_hits
    hidden = (steps.place % 2 == 1) & (steps.place < steps.counts[steps.group] - 2)
    hidden &= (np.hypot(event.tracks["px"], event.tracks["py"]) > 0.3 * (name == "trackml"))[
        steps.group
    ]
    fewer = replace(event, track_hits=steps.with_columns(weight=steps["weight"] * ~hidden))
    owner = np.where(np.isin(event.hits["hit_id"], steps["hit_id"][hidden]), on_track, -1)
    far = list(misses(found.points, owner, placed(fewer, detector).tracks))
    assert len(far) > 15 and np.median(far) < 0.5 and max(far) < 12


def test_tracks_in_a_chamber_cross_the_cells_of_their_hits(belle2):
    events = hitweave.simulate(detector="belle2", generator="mixture", events=30, seed=2)
    batch, far = next(read_events(hitweave.reconstruct(events).table, belle2)), []
    for event in (batch.slice(i, i + 1) for i in range(len(batch))):
        steps, found = event.track_hits, placed(event, belle2)
        kept = np.isin(event.hits["hit_id"], steps["hit_id"][steps["weight"] > 0.5])
        owner = np.where(kept, judge_tracks(event, belle2).hit_found, -1)
        far += misses(found.points, owner, found.tracks)
    assert len(far) > 2000 and np.quantile(far, 0.97) < 18.2  # a cell; slow curlers stray farther


LINES = {
    "round": [
        *(barrel("point", radius) for radius in (30, 60)),
        *(barrel("strip", 150 + 40 * k, 0.1 * (k % 2)) for k in range(3)),
        *(barrel("wire", 300 + 14 * k, 0.08 * (-1) ** k, 1000.0) for k in range(12)),
        barrel("strip", 480),
    ],
    "tubes across the field": [
        *(plane("point", X, x, Z, 0.0) for x in (30, 60, 90)),
        *(plane("wire", X, 150 + 40 * k, (Y, Z)[k % 2], 0.1, 100.0) for k in range(8)),
    ],
}


@pytest.mark.parametrize("layout", LINES)
def test_strips_and_wires_are_drawn_where_their_track_passes(layout):
    track = Track(np.zeros(3), 0.2, 0.4, 1.0, 2.0, 520)
    table = table_of(np.random.default_rng(3), [track], LINES[layout])
    (scene,) = hitweave.show(hitweave.reconstruct(table, groups="truth", field=2.0)).scenes
    found = [marks for marks in scene.marks if marks.sides == ("found",)]
    (dots,), (curve,) = ([m for m in found if m.shape == shape] for shape in ("dots", "lines"))
    rows = np.argsort(table["hit_id"])[dots.ids]
    true, drift = track.at(table["arc"].to_numpy()[rows]), table["drift_distance"].to_numpy()[rows]
    miss = np.linalg.norm(dots.points - true, axis=1)
    np.testing.assert_allclose(
        miss, np.nan_to_num(drift), atol=1.5
    )  # the fit's error along a strip
    exact = track.at(np.linspace(0, 520, 5000))
    assert np.nanmax(np.linalg.norm(curve.points[:-1, None] - exact, axis=2).min(axis=1)) < 7
    radii = np.concatenate([marks.size for marks in found if marks.shape == "circles"])
    assert np.isin(radii, drift).all() and len(radii) == {"round": 12}.get(layout, 4)


def test_a_hit_on_two_tracks_belongs_to_its_best_and_is_marked_for_the_other(belle2, curler):
    event = without_truth(curler[0])
    tracks = event.tracks.take([0, 0]).with_columns(track_id=np.array([3, 2**60]))
    steps = {k: np.r_[v[:5], v] for k, v in event.track_hits.columns.items()}
    event = replace(event, tracks=tracks, track_hits=Collection(np.array([0, 5, 45]), steps))
    scene = scene_of(event, belle2)
    (shared,) = (marks for marks in scene.marks if marks.kind == "Shared hits")
    assert shared.ids.tolist() == [100, 99, 98, 97, 96]
    names = {
        (scene.items.names[a], scene.items.names[b])
        for a, b in zip(shared.item, shared.other, strict=True)
    }
    assert names == {("track 3", f"track {2**60}")}
    assert np.linalg.norm(shared.points - curler[1][:5], axis=1).max() < 15


def test_planes_are_drawn_from_both_sides(tmp_path):
    path = stack(tmp_path, 0.0)
    events = hitweave.simulate(detector=path, events=1, seed=2)
    hits = next(read_events(events.table, load_detector(path))).hits
    (scene,) = hitweave.show(events).scenes
    assert [view.name for view in scene.views] == ["3D", "x-z", "y-z", "x-y"]
    for panel, axis in zip(draw_scenes([scene]).axes[1:], "xy", strict=True):
        drawn = np.concatenate([dots.get_offsets() for dots in panel.collections])
        np.testing.assert_allclose(np.sort(drawn.T), np.sort([hits["z"], hits[axis]]), atol=1e-9)


def test_unreconstructed_points_are_drawn_in_r_and_z(reference_data):
    folder = reference_data / "trackml/small"
    hits = next(read_events(folder, load_detector("trackml"))).hits
    along = draw_scenes(hitweave.show(folder).scenes).axes[2]
    drawn = np.concatenate([dots.get_offsets() for dots in along.collections])
    expected = np.sort([hits["z"], np.hypot(hits["x"], hits["y"])])
    np.testing.assert_allclose(np.sort(drawn.T), expected, atol=1e-9)
    assert along.get_ylim()[0] == 0
