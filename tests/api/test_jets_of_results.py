import awkward as ak
import numpy as np
import pandas as pd
import pytest

import hitweave
from hitweave.errors import InputError


@pytest.fixture(scope="module")
def particles():
    events = hitweave.simulate(detector="cld", events=3, seed=1)
    return hitweave.reconstruct(events, model="flow-rules", jets="durham,n_jets=3")


@pytest.fixture(scope="module")
def simulated():
    return hitweave.simulate(generator="prompt", events=6, background=0, seed=1)


def assert_sums_of_constituents(events, members_of):
    assert ak.sum(ak.num(events.jets)) > len(events)
    for event in events:
        for jet in event.jets:
            members = members_of(event)[jet.constituents]
            for part in ("px", "py", "pz", "energy"):
                assert getattr(jet, part) == pytest.approx(ak.sum(getattr(members, part)))


def test_exclusive_jets_share_out_all_candidates(particles):
    events = particles.to_awkward()
    assert particles.n_jets == 9 and particles.metadata["options"]["jets"] == "durham,n_jets=3"
    rows = ak.sort(ak.flatten(events.jets.constituents, axis=2))
    assert rows.to_list() == ak.local_index(events.candidates.pt).to_list()
    assert_sums_of_constituents(events, lambda event: event.candidates)


@pytest.mark.parametrize("name", ["jets.parquet", "jets.root"])
def test_track_jets_are_stored_and_go_with_the_next_reconstruction(simulated, tmp_path, name):
    result = hitweave.reconstruct(simulated, tmp_path / name, groups="truth", jets="kt,radius=1.5")
    again = hitweave.convert(result)
    assert again.to_arrow()["jets"].equals(result.to_arrow()["jets"])
    assert again.n_jets == result.n_jets < result.n_tracks
    assert_sums_of_constituents(again.to_awkward(), lambda event: event.tracks.perigee)
    assert "jets" not in hitweave.reconstruct(result, groups="truth").to_arrow().schema.names


def test_convert_makes_the_jets_anew(particles):
    two = hitweave.convert(particles, jets="durham,n_jets=2").to_awkward()
    assert ak.num(two.jets).to_list() == [2, 2, 2]
    np.testing.assert_allclose(ak.sum(two.jets.energy, 1), ak.sum(two.candidates.energy, 1))


def test_jets_need_a_reconstruction(simulated):
    with pytest.raises(InputError, match="has no tracks with momenta"):
        hitweave.convert(simulated, jets="anti-kt")


def test_the_function_gives_the_stored_jets_from_every_form_of_a_result(simulated, tmp_path):
    result = hitweave.reconstruct(simulated, tmp_path / "a.parquet", groups="truth", jets="kt")
    events = result.to_awkward()
    for given in (result, result.path, result.to_arrow(), events, events.tracks):
        found = hitweave.jets(given, "kt").to_awkward()
        assert found.constituents.to_list() == events.jets.constituents.to_list()
        np.testing.assert_allclose(ak.flatten(found.pt), ak.flatten(events.jets.pt))


def test_a_tables_constituents_are_its_own_rows(tmp_path):
    """Rows 3 and 0 are 0.2 apart in one event, and row 1 would lie between them."""
    columns = {"event_id": [7, 2, 7, 7, 7], "pt": [10, 5, 20, 30, np.nan], "eta": [0.0] * 5}
    frame = pd.DataFrame(columns | {"phi": [0.2, 0.1, 2, 0, 0]})
    frame.to_csv(tmp_path / "mine.csv", index=False)
    for given in (frame, tmp_path / "mine.csv"):
        found = hitweave.jets(given, "anti-kt", radius=0.4).to_arrow().to_pydict()
        assert found["event_id"] == [2, 7, 7] and found["constituents"] == [[1], [0, 3], [2]]
        assert found["mass"][1] == pytest.approx(np.sqrt(2 * 300 * (1 - np.cos(0.2))))
    assert len(hitweave.jets(frame[:0], "anti-kt").to_arrow()) == 0
    rows = np.array([[3.0, 0, 0, 5], [0, 4, 0, 4]])
    assert hitweave.jets(rows, "durham,n_jets=1").to_arrow()["mass"][0].as_py() == np.sqrt(56)


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ({"px": [1], "py": [1]}, "'pz' is missing"),
        ({"x": [1], "y": [1], "z": [1]}, "need the columns px"),
        ({"px": [1], "py": [1], "pz": [1], "E": [-2]}, "'E' has -2, which is negative"),
        (np.ones((2, 3)), "px, py, pz, energy"),
    ],
)
def test_bad_particles_are_refused(given, message):
    with pytest.raises(InputError, match=message):
        hitweave.jets(given, "anti-kt")
