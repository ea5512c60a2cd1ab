"""The perigee columns of an output, against tracks whose hits are made in closed form."""

import numpy as np
import pyarrow as pa
import pytest

import hitweave

SIGMA, BENDING = 0.01, 0.299792458e-3
POINT = np.array([0.8, -0.5, 12.0])


def helices(tesla, n=150):
    """Hits of tracks from `POINT`, and each track's phi, tan(lambda) and q/pT."""
    rng = np.random.default_rng(3)
    phi, dip = rng.uniform(-3, 3, (n, 1)), rng.uniform(-1, 1, (n, 1))
    q_over_pt = rng.choice([-1, 1], (n, 1)) / rng.uniform(0.5, 3, (n, 1))
    arc = np.linspace(40, 400, 8)
    turn = -BENDING * tesla * q_over_pt * arc
    chord = arc * np.sinc(turn / (2 * np.pi))
    places = chord * np.cos(phi + turn / 2), chord * np.sin(phi + turn / 2), arc * dip
    hits = {k: (POINT[i] + places[i]).ravel() for i, k in enumerate("xyz")}
    hits = {k: v + rng.normal(0, SIGMA, v.shape) for k, v in hits.items()}
    ids = {"event_id": np.arange(n).repeat(8), "hit_id": np.arange(8 * n)}
    more = {"particle_id": np.ones(8 * n, int), "sigma_u": np.full(8 * n, SIGMA)}
    return pa.table(ids | hits | more | {"sigma_v": more["sigma_u"]}), (phi, dip, q_over_pt)


def tracks_of(result):
    tracks = result.to_arrow()["tracks"].combine_chunks().flatten()
    return {f.name: np.array(tracks.field(f.name).to_pylist()) for f in tracks.type}


@pytest.mark.parametrize("name", ["out.parquet", "out.root"])
def test_tracks_from_the_given_point_have_their_true_parameters_there(name, tmp_path):
    hits, (phi, dip, q_over_pt) = helices(2.0)
    (vacuum := tmp_path / "vacuum.toml").write_text('name = "vacuum"\nfield = [0, 0, 2]\n')
    options = {"detector": vacuum, "groups": "truth", "perigee": POINT}
    result = hitweave.reconstruct(hits, tmp_path / name, **options)
    tracks = tracks_of(hitweave.convert(result.path, tmp_path / "again.parquet"))
    true = {"d0": 0, "z0": 0, "phi0": phi.T, "tan_lambda": dip.T, "q_over_pt": q_over_pt.T}
    for k, (parameter, value) in enumerate(true.items()):
        pulls = (tracks[parameter] - value) / np.sqrt(tracks["perigee_covariance"][:, 6 * k])
        assert np.sqrt(np.mean(pulls**2)) == pytest.approx(1, abs=0.2), parameter
    assert tracks["perigee_px"] == pytest.approx((np.cos(phi) / abs(q_over_pt))[:, 0], abs=0.03)
    assert {*tracks["reference_z"]} == {POINT[2]}
    assert np.asarray(result.to_awkward().tracks.perigee.phi) == pytest.approx(phi, abs=5e-3)


def test_undescribed_lines_refer_to_the_x_axis_and_have_no_momentum():
    hits, (phi, dip, _) = helices(0.0, 20)
    tracks = tracks_of(hitweave.reconstruct(hits, field=0, groups="truth"))
    left = np.cross([1, 0, 0], np.hstack([np.cos(phi), np.sin(phi), dip]))
    assert tracks["d0"] == pytest.approx(left @ POINT / np.linalg.norm(left, axis=1), abs=0.2)
    assert np.isnan([tracks["q_over_pt"], tracks["perigee_px"]]).all()


@pytest.mark.parametrize("point", ["1,2", "a,b,c", (0, 0, np.nan)])
def test_a_bad_point_is_refused(point):
    with pytest.raises(hitweave.InputError, match="X,Y,Z"):
        hitweave.reconstruct(helices(2.0, 1)[0], field=2, groups="truth", perigee=point)
