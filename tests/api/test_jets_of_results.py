import awkward as ak
import numpy as np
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
