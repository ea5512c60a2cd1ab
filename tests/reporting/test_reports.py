from dataclasses import replace

import numpy as np
import pytest
from matplotlib.image import imread

from hitweave.errors import InputError
from hitweave.events.collection import Collection
from hitweave.events.events import Events
from hitweave.events.schema import CDC, DIVERGED, FITTED
from hitweave.reporting.display import draw_event, save_event
from hitweave.reporting.placement import place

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


def test_wire_hits_are_placed_on_the_right_turn_of_their_track(belle2, curler):
    event, true = curler
    points, curves = place(event, belle2)
    assert np.linalg.norm(points[:40] - true, axis=1).max() < 15  # a cell; the pitch is 565 mm
    assert np.isnan(points[40:, 2]).all() and np.isfinite(points[:, :2]).all()
    curve = curves[2**60]
    np.testing.assert_allclose(curve, circle(np.linspace(0.7, 9.4, len(curve)))[:3].T, atol=1e-3)


def test_a_rejected_hit_that_is_out_of_order_adds_no_turn(belle2, curler):
    event, true = curler
    order = [*range(1, 20), 0, *range(20, 40)]
    steps = event.track_hits.take(order).with_columns(weight=np.array(order) > 0)
    points, curves = place(replace(event, track_hits=steps), belle2)
    assert np.linalg.norm(points[1:40] - true[1:], axis=1).max() < 15
    np.testing.assert_allclose(curves[2**60], place(event, belle2)[1][2**60], atol=1e-3)


def test_hits_are_grey_unless_on_a_track(belle2, curler):
    loose, held, _ = draw_event(curler[0], 0, belle2).axes[0].collections
    assert (len(loose.get_offsets()), len(held.get_offsets())) == (3, 40)
    assert np.ptp(loose.get_facecolor()[0, :3]) == 0 < np.ptp(held.get_facecolor()[0, :3])


@pytest.mark.parametrize("kind", ["fitted", "unfitted", "raw", "empty"])
def test_any_event_can_be_saved(belle2, curler, tmp_path, kind):
    event = curler[0]
    raw = event.hits.only(["hit_id", "subdetector", "layer", "wire", "x", "y", "z"])
    event = {
        "fitted": event,
        "unfitted": replace(event, tracks=event.tracks.with_columns(status=np.array([DIVERGED]))),
        "raw": replace(event, hits=raw, tracks=None, track_hits=None),
        "empty": replace(event, hits=raw.take(np.zeros(0, int)), tracks=None, track_hits=None),
    }[kind]
    save_event(event, 0, belle2, tmp_path / "event.png")
    coloured = np.ptp(imread(tmp_path / "event.png")[..., :3], axis=2) > 0.3
    assert coloured.any() == (kind in ("fitted", "unfitted"))


def test_bad_requests_are_refused_and_leave_nothing(belle2, curler, tmp_path):
    for index, name, message in (
        (1, "event.png", "no event at index 1"),
        (0, "event.parquet", "must end in"),
        (0, "missing/event.png", "cannot be written"),
    ):
        with pytest.raises(InputError, match=message):
            save_event(curler[0], index, belle2, tmp_path / name)
    assert not list(tmp_path.iterdir())
