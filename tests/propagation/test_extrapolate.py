"""Extrapolation, against SciPy's tracks, finite differences, ACTS and simulated truth."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pytest
from field_maps import ACROSS, ALONG, flown, mapped, planes, solenoid, toroid, write_map

import hitweave
from hitweave import Cylinder, InputError, Line, Plane, Point
from hitweave.detectors.description import Description
from hitweave.detectors.detector import build_detector
from hitweave.events.collection import Collection
from hitweave.fitting.extrapolate import extrapolate_tracks
from hitweave.fitting.medium import field_frame
from hitweave.peers.acts_propagation import to_cylinder
from hitweave.physics.units import MUON_MASS, PROTON_MASS

START, MOMENTUM = np.array([30.0, -20.0, 700.0]), np.array([0.3, 0.2, 1.0])
SLANT = np.array([0.2, -0.1, 1.0]) / np.linalg.norm([0.2, -0.1, 1.0])
TARGETS = {
    Point((300, 200, 1800)): lambda x, t: (x - (300, 200, 1800)) @ t,
    Line((250, 100, 1500), (1, -1, 0)): lambda x, t: (
        np.cross(x - (250, 100, 1500), (1, -1, 0)) @ np.cross(t, (1, -1, 0))
    ),
    Plane((0, 0, 2300), tuple(3 * SLANT)): lambda x, _: (x - (0, 0, 2300)) @ SLANT,
    Cylinder(220, (10, 0, 0)): lambda x, _: np.hypot(x[0] - 10, x[1]) - 220,
}


def tracks_of(position, momentum, charge=-1, covariance=None, mass=MUON_MASS):
    position, momentum = np.broadcast_arrays(np.atleast_2d(position), np.atleast_2d(momentum))
    n, covariance = len(position), np.eye(5) if covariance is None else covariance
    columns = dict(zip(("x", "y", "z", "px", "py", "pz"), [*position.T, *momentum.T], strict=True))
    columns |= {"charge": np.full(n, charge), "mass": np.full(n, mass), "status": np.zeros(n)}
    columns |= {"covariance": np.tile(covariance.ravel(), (n, 1)), "track_id": np.arange(n)}
    return Collection(np.array([0, n]), columns)


def stacked(rows, prefix=""):
    return np.column_stack([rows[prefix + axis] for axis in "xyz"])


def plain(field, layers=(), **settings):
    return build_detector(
        Description(name="t", field=field, layers=layers or planes(0), **settings)
    )


@pytest.fixture(scope="module", params=["uniform", "tilted", "profile", "rz", "toroid"])
def world(request, tmp_path_factory):
    """A detector with no material, and its field as a function."""
    path = tmp_path_factory.mktemp("map") / "map.txt"
    if request.param in ("uniform", "tilted"):
        field = (0, 0, 2) if request.param == "uniform" else (0.1, 0.2, -0.6)
        return plain(field), lambda *_: field
    if request.param == "profile":
        detector = plain((0, 0, 2), field_profile={"z": (0, 4000), "scale": (1, 0.2)})
        return detector, lambda x, y, z: (2e-4 * x, 2e-4 * y, 2 - 4e-4 * z)
    if request.param == "rz":
        between = write_map(path, solenoid, (ACROSS[15:], ALONG))
    else:
        between = write_map(path, lambda *point: -0.4 * toroid(*point))
    return mapped(path, planes(0, 3000)), between


@pytest.mark.parametrize("target", TARGETS)
def test_a_state_follows_the_equation_of_motion_there_and_back(world, target):
    detector, field = world
    position, momentum = flown(START, MOMENTUM, -1, field, TARGETS[target])

    there = extrapolate_tracks(tracks_of(START, MOMENTUM), detector, target)

    assert there["path"][0] > 400
    assert stacked(there)[0] == pytest.approx(position, abs=0.05)
    assert stacked(there, "p")[0] == pytest.approx(momentum, abs=1e-4)
    back = extrapolate_tracks(tracks_of(position, momentum), detector, Point(START))
    assert stacked(back)[0] == pytest.approx(START, abs=0.1)
    assert back["path"] == pytest.approx(-there["path"], abs=0.1)


def varied(change, frame):
    """The start, with changes of u, z, phi, tan(lambda) and q/pT as the manual defines them."""
    (px, py, pz), (u, z, phi, dip, q) = frame @ MOMENTUM, change
    angle, pt = np.arctan2(py, px), np.hypot(px, py)
    position = START + np.array([-u * np.sin(angle), u * np.cos(angle), z]) @ frame
    heading = np.array([np.cos(angle + phi), np.sin(angle + phi), pz / pt + dip])
    return position, heading @ frame / (1 / pt - q)


@pytest.mark.parametrize("target", list(TARGETS)[1:])
def test_the_covariance_is_that_of_finite_differences(world, target):
    detector, sigma = world[0], np.array([1, 2, 3e-3, 5e-3, 0.02])
    changes = np.r_[np.diag(sigma), -np.diag(sigma)] / 2
    starts = np.array([varied(change, field_frame(detector)) for change in changes])
    ends = extrapolate_tracks(tracks_of(starts[:, 0], starts[:, 1]), detector, target)
    ends = np.array([ends[name] for name in ("u", "v", "phi", "tan_lambda", "q_over_pt")])
    scaled_jacobian = ends[:, :5] - ends[:, 5:]
    root = np.eye(5) + 0.3 * np.random.default_rng(1).normal(size=(5, 5))
    expected = scaled_jacobian @ root @ root.T @ scaled_jacobian.T

    start = tracks_of(START, MOMENTUM, covariance=np.outer(sigma, sigma) * (root @ root.T))
    found = extrapolate_tracks(start, detector, target)["covariance"].reshape(5, 5)

    size = np.sqrt(np.outer(np.diag(expected), np.diag(expected)))
    assert found / size == pytest.approx(expected / size, abs=0.03 if detector.field_map else 1e-3)


def test_states_and_errors_in_a_map_are_those_of_acts(tmp_path):
    write_map(path := tmp_path / "map.txt", solenoid)
    rng = np.random.default_rng(2)
    momenta = rng.uniform((0.6, -1, -1), (3, 1, 1), (30, 3))
    detector = mapped(path, planes(-2000, 2000))

    for p, theirs, errors in zip(momenta, *to_cylinder(path, momenta, 900.0)[:2], strict=True):
        jacobian = from_acts(p)
        start = tracks_of((0, 0, 0), p, 1, jacobian @ jacobian.T)
        ours = extrapolate_tracks(start, detector, Cylinder(900))

        assert (ours["u"][0], ours["v"][0]) == pytest.approx(theirs[:2], abs=0.02)
        angles = ours["phi"][0], np.arctan2(1, ours["tan_lambda"][0])
        assert angles == pytest.approx(theirs[2:4], abs=5e-5)
        # ACTS leaves the field's gradient out of its Jacobian.
        sigma = np.sqrt(ours["covariance"][0, [0, 6, 12]])
        assert sigma == pytest.approx(np.sqrt(np.diag(errors)[:3]), rel=0.05)


def from_acts(momentum):
    """The derivatives of our parameters by ACTS's curvilinear ones, for a positive charge."""
    dip, p = momentum[2] / np.hypot(*momentum[:2]), np.linalg.norm(momentum)
    secant = np.hypot(1, dip)
    jacobian = np.diag([1, secant, 1, -(secant**2), secant])
    jacobian[4, 3] = -dip * secant / p
    return jacobian


def test_what_is_never_reached_is_nan():
    detector = plain((0, 0, 2), [planes(500)[0] | {"grams_per_cm2": 30}])
    tracks = tracks_of((0, 0, 0), [(0.1, 0, 0.1), (0.1, 0, 0), (0.9, 0, 2)], 1, mass=PROTON_MASS)
    wide = extrapolate_tracks(tracks, detector, Cylinder(400))
    far = extrapolate_tracks(tracks, detector, Plane((0, 0, 600)))
    assert wide["reached"].tolist() == far["reached"].tolist() == [False, False, True]
    assert np.isnan(far["covariance"][:2]).all() and np.isnan(stacked(far, "p")[:2]).all()
    assert extrapolate_tracks(tracks, detector, Plane((0, 0, 500)))["reached"][0]


def test_a_track_that_leaves_its_first_hit_crosses_that_layer_and_those_on_its_way():
    detector = plain((0, 1e-6, 0), planes(0, 100, 300, radiation_lengths=0.01))
    tracks = tracks_of((0, 0, 0), (0, 0, 5), covariance=np.zeros((5, 5)))
    angle = 0.0136 / 5 * 0.1 * (1 + 0.038 * np.log(0.01))
    for z, lever2 in ((-50, 0), (0, 0), (100, 100**2), (300, 300**2 + 200**2)):
        variances = extrapolate_tracks(tracks, detector, Plane((0, 0, z)))["covariance"][0, [0, 6]]
        assert variances == pytest.approx(angle**2 * lever2, rel=2e-3, abs=1e-12)


def stack(folder, field):
    text = f'name = "stack"\nfield = {list(field)}\n'
    for z in (100, 200, 300, 400, 500, 600):
        text += (
            f"[[layers]]\ncentre = [0, 0, {z}]\nsize = [300, 300]\nresolution = [0.005, 0.005]\n"
        )
        text += "radiation_lengths = 0.002\nefficiency = 1\n"
    text += '[source]\nspecies = "muon"\ndirection = [0, 0, 1]\ndivergence = 0.002\nnoise = 0\n'
    (folder / "stack.toml").write_text(text + "momentum = [3, 3]\nparticles = 20\n")
    return folder / "stack.toml"


@pytest.mark.parametrize("field", [(0, 0, 0), (0, 1, 0), (0, 0, 2)])
def test_errors_are_honest_at_the_source_and_at_a_later_plane(tmp_path, field):
    events = hitweave.simulate(detector=stack(tmp_path, field), events=25, seed=3)
    table = events.to_arrow()
    hits = pa.Table.from_struct_array(table["hits"].combine_chunks().flatten()).to_pandas()
    hits["event_id"] = np.repeat(table["event_id"], pc.list_value_length(table["hits"]))
    hits["track_id"], is_later = hits["particle_id"], hits["z"] > 550
    given, out = tmp_path / "groups.csv", tmp_path / "out.parquet"
    hits.loc[~is_later, ["event_id", "hit_id", "track_id"]].to_csv(given, index=False)
    result = hitweave.reconstruct(events, out, groups=given, mass="muon")
    for z, tracks, hit_variance in ((0, result, 0), (600, out, 0.005**2)):
        there = hitweave.extrapolate(tracks, Plane((0, 0, z))).to_pandas()
        assert len(there) == result.n_tracks and there["reached"].mean() > 0.97
        there = there[there["reached"]]
        assert (there["from_last"] == (z > 0)).all()
        assert there["pz"].isna().all() == (not any(field))
        there = there.merge(hits[is_later], on=["event_id", "track_id"], suffixes=("", "_hit"))
        covariance = np.stack(there["covariance"])
        for name, variance in (("x", covariance[:, 0]), ("y", covariance[:, 6])):
            miss = there[name] - (there[f"{name}_hit"] if z else 0)
            pulls = miss / (variance + hit_variance) ** 0.5
            low = 0.5 if z and field[2] else 0.85  # along the field, the momentum is a guess
            assert low < np.ptp(np.quantile(pulls, (0.1587, 0.8413))) / 2 < 1.15


def test_each_track_may_have_its_own_point_and_bad_requests_are_refused():
    events = hitweave.simulate(detector="trackml", events=2, pileup=1, seed=1)
    result = hitweave.reconstruct(events, groups="truth")
    tracks = result.to_arrow()["tracks"].combine_chunks().flatten()
    firsts = np.column_stack([tracks.field(axis).to_numpy() for axis in "xyz"])
    there = hitweave.extrapolate(result, Point(np.nan_to_num(firsts)))
    assert there["track_id"].to_pylist() == tracks.field("track_id").to_pylist()
    np.testing.assert_allclose(there["px"], tracks.field("px"), rtol=1e-9)
    for given, target, message in (
        (events, Line(), "no fitted tracks"),
        (result, Point(firsts[:3]), "for each of the"),
        (result, Plane((0, 0, 1), (0, 0, 0)), "cannot be zero"),
        (result, Cylinder(-1), "positive radius"),
        (result, "perigee", "a Point, a Line"),
    ):
        with pytest.raises(InputError, match=message):
            hitweave.extrapolate(given, target)
