import numpy as np
import pytest
from exact_events import PION, collision, columns_of, decay, reconstructed, width
from scipy.spatial.transform import Rotation

import hitweave

K_SHORT, N = 0.497611, 200
TILTED = Rotation.from_rotvec([0.3, 0.4, 0.0]).as_matrix()


def pulls(fits, true):
    places = np.column_stack([fits[axis] for axis in "xyz"])
    return (places - true) / np.sqrt(fits["covariance"][:, ::4])


@pytest.mark.parametrize("turn", [np.eye(3), TILTED])
def test_a_decay_has_its_place_and_mass_within_errors_and_a_constraint_helps(turn, tmp_path):
    rng = np.random.default_rng(2)
    events = [decay(rng, K_SHORT, (PION, PION)) for _ in range(N)]
    result, pairs = reconstructed(tmp_path, events, turn=turn), [[1, 2]] * N
    free, bound = (
        columns_of(hitweave.fit_vertex(result, pairs, event_id=range(N), mass=mass))
        for mass in (None, K_SHORT)
    )
    places, momenta = (np.array([event[0][k] for event in events]) @ turn.T for k in range(2))
    for fits, ndf in ((free, 1), (bound, 2)):
        assert fits["fitted"].all() and (fits["ndf"] == ndf).all()
        assert width(pulls(fits, places)) == pytest.approx(1, abs=0.2)
        assert fits["chi2"].mean() == pytest.approx(ndf, rel=0.3)
    assert width((free["mass"] - K_SHORT) / free["mass_error"]) == pytest.approx(1, abs=0.2)
    assert bound["mass"] == pytest.approx(K_SHORT, abs=1e-6)
    errors = [width(fits["track_px"][:, 0] - momenta[:, 0]) for fits in (free, bound)]
    assert errors[1] < 0.9 * errors[0] < 0.01


@pytest.mark.parametrize("tesla", [2.0, 0.0])
def test_many_tracks_or_lines_meet(tesla, tmp_path):
    rng = np.random.default_rng(3)
    places = rng.normal(0, 3, (100, 3))
    result = reconstructed(tmp_path, [collision(rng, place, 5) for place in places], tesla)
    fits = columns_of(hitweave.fit_vertex(result, [[1, 2, 3, 4, 5]] * 100, event_id=np.arange(100)))
    assert width(pulls(fits, places)) == pytest.approx(1, abs=0.25)
    assert fits["chi2"].mean() == pytest.approx(7, rel=0.2)
    assert np.isnan(fits["mass"]).all() == (tesla == 0)


def test_a_failed_fit_is_flagged_and_changes_no_other(tmp_path):
    result = reconstructed(tmp_path, [decay(np.random.default_rng(4), K_SHORT, (PION, PION))])
    mixed = hitweave.fit_vertex(result, [[1, 1], [], [1, 2], [2]]).to_pylist()
    assert [row["fitted"] for row in mixed] == [False, False, True, False]
    assert np.isnan(mixed[0]["x"]) and mixed[2:3] == hitweave.fit_vertex(result, [1, 2]).to_pylist()
    assert not hitweave.fit_vertex(result, [1, 2], mass=0.1)["fitted"][0].as_py()
    heavier = hitweave.fit_vertex(result, [1, 2], masses=["proton", 0.494])
    assert heavier["mass"][0].as_py() > 0.938 + 0.494
    assert len(hitweave.fit_vertex(result, [])) == 0


@pytest.mark.parametrize(
    ("track_id", "options", "cause"),
    [
        ([1, 2], {}, "several events"),
        ([1, 9], {"event_id": 0}, "no track 9"),
        ([1, 2], {"event_id": 7}, "no event 7"),
        ([1, 2], {"event_id": [0, 1]}, "one for each"),
        (["a", "b"], {"event_id": 0}, "whole numbers"),
        ([1, 2], {"event_id": 0, "masses": ["pion"]}, "each track"),
        ([1, 2], {"event_id": 0, "mass": -1}, "positive"),
    ],
)
def test_bad_requests_are_refused(track_id, options, cause, tmp_path):
    result = reconstructed(tmp_path, [collision(np.random.default_rng(5), np.zeros(3), 2)] * 2)
    with pytest.raises(hitweave.InputError, match=cause):
        hitweave.fit_vertex(result, track_id, **options)
