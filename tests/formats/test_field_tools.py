"""Output as ROOT and as awkward arrays."""

import json
from dataclasses import replace

import awkward as ak
import numpy as np
import pyarrow as pa
import pytest
import uproot
from numpy.testing import assert_allclose, assert_array_equal

from hitweave import extras
from hitweave.errors import InputError
from hitweave.execution.result import save
from hitweave.formats import write
from hitweave.formats.arrow import to_arrow
from hitweave.formats.read import read_events
from hitweave.formats.root_file import is_own_root, root_table


def test_root_branches(events, tmp_path, monkeypatch):
    monkeypatch.setattr(write, "BASKET_BYTES", 1)
    parts = [to_arrow(events.slice(*ends)) for ends in ((0, 1), (1, 2), (2, 5))]
    result = save(parts, tmp_path / "tracks.root", {"detector": "belle2"})
    with uproot.open(result.path) as file:
        tree, words = file["events"], json.loads(file["hitweave_words"])
        assert json.loads(file["hitweave"])["detector"] == "belle2"
        assert tree.classname == "TTree" and tree["tracks_px"].num_baskets == 3
        assert tree["tracks_px"].title == "tracks_px[ntracks]/D"
        got = tree.arrays()
    assert got.source.to_list() == ["sample-hits.parquet"] * 5
    assert got.event_id.to_list() == [3, 4, 5, 8, 9] and got.ntracks.to_list() == [2, 0, 0, 1, 1]
    for name, column in (("hits", "wire"), ("hits", "x"), ("tracks", "px"), ("particles", "vz")):
        assert_array_equal(ak.flatten(got[f"{name}_{column}"]), getattr(events, name)[column])
    assert [words["hits_subdetector"][i] for i in got.hits_subdetector[0, 5:7]] == ["cdc", "svd"]
    assert got.tracks_hit_id.to_list() == [[0, 1, 2], [], [], [3, 4], [5, 6, 7, 8]]
    assert got.tracks_hit_id_begin.to_list() == [[0, 3], [], [], [0], [0]]
    assert got.tracks_hit_id_end.to_list() == [[3, 3], [], [], [2], [4]]
    assert str(result.to_arrow()["tracks"].to_pylist()) == str(
        to_arrow(events)["tracks"].to_pylist()
    )


def test_flow_and_a_users_columns_come_back_from_root(flow_events, tmp_path):
    own = {
        "E (GeV) [raw]/2": [1.5, 2.0, 3.0],
        "tags": [[{"word": "größe", "n": [1, 2]}, {"word": "", "n": []}], [], []],
        "grid": [[[1], [2, 3]], [], [[]]],
        "names": [["a", "bc"], [], ["d"]],
        "trigger": [{"name": "x", "fired": True}] * 3,
    }
    table = to_arrow(flow_events)
    for name, values in own.items():
        table = table.append_column(name, pa.array(values))
    result = save([table], tmp_path / "flow.root", {})
    assert is_own_root(result.path) and result.to_arrow().equals(table)
    got = uproot.open(result.path)["events"].arrays(["met_pt", "njets", "E__GeV___raw__2"])
    assert got[2].to_list() == {"met_pt": 3.0, "njets": 2, "E__GeV___raw__2": 3.0}


def test_a_root_file_without_events(tmp_path):
    result = save([], tmp_path / "none.root", {})
    assert (
        uproot.open(result.path)["events"]["tracks_px"].num_entries == len(result.to_arrow()) == 0
    )
    assert len(result.to_awkward().tracks.pt) == 0


@pytest.mark.parametrize(
    ("name", "values", "cause"),
    [
        ("met_pt", [1, 2, 3], "Two columns would be the branch 'met_pt'"),
        ("njets", [1, 2, 3], "Two columns would be the branch 'njets'"),
        ("good", [True, None, False], "bool with missing values, which only a .parquet"),
    ],
)
def test_what_root_cannot_hold_spoils_nothing(flow_events, tmp_path, name, values, cause):
    path = save([to_arrow(flow_events)], tmp_path / "flow.root", {}).path
    earlier = path.read_bytes()
    with pytest.raises(InputError, match=cause):
        save([to_arrow(flow_events).append_column(name, pa.array(values))], path, {})
    assert [*tmp_path.iterdir()] == [path] and path.read_bytes() == earlier


def test_a_truncated_root_file_is_refused(events, tmp_path):
    path = save([to_arrow(events)], tmp_path / "tracks.root", {}).path
    path.write_bytes(path.read_bytes()[: path.stat().st_size // 2])
    with pytest.raises(InputError, match="damaged or cut short"):
        list(root_table(path).chunks(["hits", "tracks"]))


def test_a_missing_extra_is_named_before_any_work(tmp_path, monkeypatch):
    monkeypatch.setattr(extras, "find_spec", lambda name: None)
    with pytest.raises(InputError, match=r"needs uproot.*\[root\]"):
        save(iter(pytest.fail, None), tmp_path / "tracks.root", {})


def test_a_tracks_position_is_not_taken_for_its_momentum(events):
    columns = dict(zip(("px", "py", "pz", "mass", "x", "y"), (3, 4, 12, 84, 8, 15), strict=True))
    tracks = events.tracks.with_columns(**{k: np.full(4, v, float) for k, v in columns.items()})
    got = save([to_arrow(replace(events, tracks=tracks))], None, {}).to_awkward()
    assert got.tracks.pt.to_list() == [[5, 5], [], [], [5], [5]]
    assert (got.tracks.energy[0, 0], got.tracks.position.rho[0, 0]) == (85, 17)
    assert (got.tracks[0, 0] + got.tracks[0, 1]).mass == pytest.approx(168)
    assert_allclose(
        ak.flatten(got.particles.pt), np.hypot(*(events.particles[k] for k in ("px", "py")))
    )
    assert str(got.tracks.chi2.type) == "5 * var * float64"
    assert got.hits.wire[0, 6] is None and got.hits.x[0, 6] == events.hits["x"][6]


def test_flow_collections_are_momenta(flow_events):
    got = save([to_arrow(flow_events)], None, {}).to_awkward()
    assert got.jets[0, 0].deltaR(got.jets[0, 1]) == pytest.approx(2**0.5)
    assert got.candidates.mass2[0, 0] == pytest.approx(1 - np.cosh(1) ** 2)
    assert_allclose(got.met.px, [n * np.cos(n) for n in (1, 2, 3)])
    assert got.clusters.x[0].to_list() == [1, 2, 3] and got.gen_met.pt[0] == 1


def test_a_users_own_pt_is_kept_apart(hit_table, particle_table, saved, belle2):
    saved(particle_table, "sample-particles.parquet")
    (read,) = read_events(saved(hit_table.assign(px=1.0, py=2.0, pz=3.0)), belle2)
    read.unknown["particles"] = pa.table({"pt": np.full(10, -1.0)})
    got = save([to_arrow(read, read)], None, {}).to_awkward()
    assert got.particles.pt_[0, 0] == -1 and got.particles.pt[0, 0] == np.hypot(3 / 8, 4 / 8)
    assert got.hits.x[0, 6] == hit_table.x[6]
