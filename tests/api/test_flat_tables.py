"""Flat tables, the matched particles of tracks, and the parents of particles."""

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

import hitweave
from hitweave.formats.flat_tables import flat_table

MOMENTUM = ["px", "py", "pz"]
MASSES = {211: 0.13957, 310: 0.497611}


@pytest.fixture(scope="module")
def result():
    return hitweave.reconstruct(hitweave.simulate(generator="v0", events=20, seed=2))


def test_tracks_have_the_matches_that_evaluate_counts(result):
    tracks, hits = result.to_pandas("tracks"), result.to_pandas("hits")
    matched = tracks[tracks["particle_id"] > 0]
    assert len(matched) == hitweave.evaluate(result).overall.purity.count > 50
    commonest = hits.groupby(["event_id", "track_id"])["particle_id"].agg(lambda ids: ids.mode()[0])
    assert (
        matched.set_index(["event_id", "track_id"])["particle_id"].sub(commonest).abs().max() == 0
    )
    assert (abs(matched["pt"] / matched["true_pt"] - 1) < 0.05).mean() > 0.8
    assert tracks.loc[tracks["particle_id"] == 0, "true_px"].isna().all()
    assert tracks["n_hits"].sum() == (hits["track_id"] >= 0).sum()
    particles = result.to_pandas("particles")
    assert (particles["track_id"] >= 0).sum() == len(matched)
    assert particles["n_hits"].sum() == hits["true_pdg"].notna().sum() > 1000


def test_a_table_that_goes_back_in_leaves_no_stale_match(result, tmp_path):
    tables = result.to_pandas("hits"), result.to_pandas("particles")
    none = np.full(result.n_hits, -1)
    particles = hitweave.reconstruct(tables, tmp_path / "a.root", groups=none).to_pandas(
        "particles"
    )
    assert particles["track_id"].max() == -1 < particles["input_track_id"].max()


def test_points_match_by_double_majority_with_no_table_of_particles():
    hits = hitweave.simulate(detector="redvid", generator="3", events=1).to_pandas("hits")
    truth = hits["particle_id"].to_numpy()
    groups = np.where(truth == 2, 10 + np.cumsum(truth == 2) % 3, truth)  # one is cut in three
    partial = hits.assign(particle_id=np.where(truth == 3, -1, truth))
    tracks = hitweave.reconstruct(partial, detector="redvid", groups=groups).to_pandas("tracks")
    assert sorted(tracks["particle_id"]) == [-1, 0, 0, 0, 1]


@pytest.mark.parametrize("name", ["out.parquet", "out.root", "parts/"])
def test_a_stored_result_gives_the_same_tables(result, name, tmp_path):
    stored = hitweave.convert(result, f"{tmp_path}/{name}")
    for table in ("tracks", "particles"):
        pd.testing.assert_frame_equal(stored.to_pandas(table), result.to_pandas(table))
    assert stored.to_polars("tracks")["true_pdg"].null_count() < result.n_tracks
    with pytest.raises(hitweave.InputError, match="no table 'track', but they have: events, hits"):
        stored.to_arrow("track")


def test_any_new_collection_is_a_table_and_vertices_get_their_truth():
    def particle(number, vz, parent):
        place = {"vx": 0.0, "vy": 1.0, "vz": vz}
        return {"particle_id": number, **place, "parent_id": parent, "parent_pdg": 310 * parent}

    def vertex(*tracks):
        return {"x": 0.0, "y": 0.0, "z": 0.0, "novel": len(tracks), "track_id": tracks}

    events = {
        "source": ["a", "a"],
        "event_id": [7, 9],
        "particles": [[], [particle(1, 5.0, 1), particle(2, 5.0, 1), particle(3, 2.0, 0)]],
        "tracks": [[], [{"track_id": 10 + k, "particle_id": k} for k in range(4)]],
        "things": [[], [vertex(11, 12), vertex(13, 12, 11), vertex(10)]],
    }
    table = flat_table(pa.table(events), "things").to_pydict()
    assert (table["event_id"], table["number"]) == ([9, 9, 9], [0, 1, 2])
    assert table["novel"] == table["n_tracks"] == [2, 3, 1]
    assert (table["true_z"], table["n_true_tracks"]) == ([5.0, 5.0, None], [2, 2, 0])
    assert table["true_pdg"] == [310, 0, 0]


@pytest.mark.parametrize(
    "options",
    [
        {"generator": "v0", "events": 10},
        {"generator": "bbbar", "events": 20, "background": 0},
        {"detector": "trackml", "events": 1, "pileup": 3},
    ],
)
def test_daughters_add_up_to_their_parent(options):
    particles = hitweave.simulate(**options).to_pandas("particles")
    own = particles[(particles["parent_pdg"] == 310) & (particles["pdg"].abs() == 211)].copy()
    own["energy"] = np.hypot(own["p"], MASSES[211])
    pairs = own.groupby(["event_id", "parent_id"])
    total = pairs[["energy", *MOMENTUM]].sum()[pairs.size() == 2]
    mass = np.sqrt(total["energy"] ** 2 - (total[MOMENTUM] ** 2).sum(axis=1))
    assert len(mass) > 3 and pairs.size().max() == 2 and np.allclose(mass, MASSES[310], atol=1e-3)
    listed = particles.merge(
        particles, left_on=["event_id", "parent_id"], right_on=["event_id", "particle_id"]
    )
    assert (listed["parent_pdg_x"] == listed["pdg_y"]).all() and not listed["primary_x"].any()


def test_a_table_of_particles_gives_the_kinds_of_its_listed_parents(result, tmp_path):
    particles = result.to_pandas("particles").loc[:, "event_id":"parent_id"]
    particles["parent_id"] = np.where(particles["particle_id"] == 2, 1, np.nan)
    particles.to_csv(tmp_path / "a-particles.csv")
    result.to_pandas("hits").to_parquet(tmp_path / "a-hits.parquet")
    read = hitweave.convert(tmp_path / "a-hits.parquet").to_pandas("particles")
    first = read[read["particle_id"] == 1].set_index("event_id")["pdg"]
    wanted = np.where(read["particle_id"] == 2, read["event_id"].map(first).fillna(0), 0)
    assert np.array_equal(read["parent_pdg"], wanted) and wanted.any()


def test_edm4hep_gives_parents(reference_data):
    file = reference_data / "flow" / "cld_nunuHbb_240_REC.edm4hep.root"
    particles = hitweave.convert(file).to_pandas("particles")
    listed = particles.merge(particles, left_on="parent_id", right_on="particle_id")
    assert len(listed) and (listed["parent_pdg_x"] == listed["pdg_y"]).all()
    assert (particles["parent_id"] > 0).all()
