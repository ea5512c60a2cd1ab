import gzip

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal

from hitweave.errors import InputError
from hitweave.execution.inputs import open_inputs
from hitweave.formats import parts, text
from hitweave.formats.read import read_events

KINEMATICS = ["vx", "vy", "vz", "px", "py", "pz"]
BARCODE = [f"particle_id_{part}" for part in ("pv", "sv", "part", "gen", "subpart")]


@pytest.fixture
def folder(point_table, tmp_path):
    """Event 2 as plain text, and event 7 gzipped. Hit n has cells that span n % 5 + 1 by 2."""
    for (event_id, hits), end in zip(point_table.groupby("event_id"), ("", ".gz"), strict=True):
        ids = hits.hit_id[hits.hit_id != 1]
        corners = [{"ch0": 9, "ch1": 4}, {"ch0": 9 + ids % 5, "ch1": 3}]
        particles = hits[["particle_id"]].drop_duplicates()[::-1]
        tables = {
            "hits": hits[["hit_id", "x", "y", "z"]].assign(volume_id=8),
            "truth": hits[["hit_id", "particle_id", "weight"]].sort_values("hit_id"),
            "cells": pd.concat(pd.DataFrame({"hit_id": ids, **cell}) for cell in corners),
            "particles": particles.assign(**dict.fromkeys(KINEMATICS, 0.5), q=-1, particle_type=13),
        }
        for part, table in tables.items():
            table.to_csv(tmp_path / f"event{event_id:09}-{part}.csv{end}", index=False)
    return tmp_path


def test_trackml_folder(folder, point_table, read_points):
    events = read_points(folder)
    hits, particles, hit_id = events.hits, events.particles, point_table.hit_id
    assert (events.source, events.event_id.tolist()) == (folder.name, [2, 7])
    for name in point_table.columns[1:]:
        assert_array_equal(hits[name], point_table[name])
    assert_array_equal(hits["size_u"], np.where(hit_id == 1, -1, hit_id % 5 + 1))
    assert_array_equal(hits["size_v"], np.where(hit_id == 1, -1, 2))
    assert_array_equal(particles["particle_id"], point_table.particle_id[::4])
    assert_array_equal(particles["primary"], np.arange(60) % 3 != 0)
    assert {*particles["charge"], *particles["pdg"]} == {-1, 13}


@pytest.mark.parametrize("end", ["", "-", "-hits.csv.gz", "-truth.csv.gz"])
def test_any_name_of_an_event(folder, point_table, read_points, end):
    events = read_points(folder / f"event000000007{end}")
    assert (events.source, events.event_id.tolist()) == (folder.name, [7])
    assert_array_equal(events.hits["particle_id"], point_table.particle_id[120:])


def test_selection_and_batches(folder, trackml):
    def ids(**options):
        return [batch.event_id.tolist() for batch in read_events(folder, trackml, **options)]

    assert ids(batch_hits=240) == [[2, 7]]
    assert ids(batch_hits=239) == ids(batch_hits=1) == [[2], [7]]
    assert (ids(events=1), ids(events=range(3, 9))) == ([[2]], [[7]])


def test_a_glob_names_each_event_once(folder):
    (folder / "detectors.csv").write_text("volume_id,layer_id\n7,2\n")
    (folder / "event000000002-answer.csv").write_text("hit_id,track_id\n1,0\n")
    inputs = open_inputs(sorted(folder.iterdir()), None, None)
    assert inputs.detector.name == "trackml"
    assert [batch.event_id.tolist() for batch in inputs.batches(None)] == [[2, 7]]
    protected = open_inputs(folder / "event000000002", None, None).files
    assert {*folder.glob("*2-*")} - {*protected} == {folder / "event000000002-answer.csv"}


def test_only_hits_are_needed(folder, read_points):
    for path in {*folder.iterdir()} - {*folder.glob("*-hits.*")}:
        path.unlink()
    events = read_points(folder)
    assert events.particles is None
    assert "particle_id" not in events.hits
    assert events.hits["size_u"].tolist() == [-1] * 240


def test_partial_truth_must_be_called_labels(folder, point_table, read_points):
    truth = folder / "event000000002-truth.csv"
    point_table.loc[10:119, ["hit_id", "particle_id"]].to_csv(truth, index=False)
    with pytest.raises(InputError, match="110 rows for 120 hits"):
        read_points(truth)
    labels = truth.rename(folder / "event000000002-labels.csv")
    expected = [-1] * 10 + point_table.particle_id[10:120].tolist()
    assert read_points(labels).hits["particle_id"].tolist() == expected


@pytest.mark.parametrize(
    "change",
    [
        lambda text: text.replace(",", ";").replace(".", ","),
        lambda text: "\ufeffRun 5\r\n\r\n" + text.replace("\n", "\r\n,,\r\n"),
        lambda text: text.replace(",", " , ").upper(),
    ],
)
def test_files_as_people_save_them(folder, read_points, change, monkeypatch):
    expected = read_points(folder)
    for path in folder.glob("*.csv"):
        path.write_bytes(change(path.read_text()).encode())
    monkeypatch.setattr(text, "_BLOCK_BYTES", 500)
    events = read_points(folder)
    for name in ("hits", "particles"):
        for column, values in getattr(expected, name).columns.items():
            assert_array_equal(getattr(events, name)[column], values)


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("2-hits.csv", None, r"event 2: its -hits\.csv file is missing"),
        ("2-truth.csv", None, "only one of events 2 and 7 has 'particle_id'"),
        ("2-hits.csv", b"hit_id,x,y\n1,2,3\n", "column 'z' is missing"),
        ("2-hits.csv", b"hit_id,x,y,z\n1,2,3,\n", "column 'z' has a null"),
        ("2-hits.csv", b"hit_id,x,y,z\n1,2,3,4\n2,3\n", "line 3: the row has 2 cells"),
        ("2-truth.csv", b"hit_id,id\n1,2\n", "column 'particle_id' is missing"),
        ("2-truth.csv", b"hit_id,particle_id\n1,5.8997e+17\n", "too large to hold exactly"),
        ("2-cells.csv", b"hit_id,ch0,ch1\n999,1,1\n", "no id of a hit"),
        ("7-hits.csv.gz", gzip.compress(b"hit_id,x,y,z\n1,2,3,4\n")[:-9], "cannot be read"),
        ("7-hits.csv.gz", gzip.compress(b"")[:10] + b"\xff" * 50, "cannot be read"),
        ("7-hits.csv.gz", b"hit_id,x,y,z\n", "Not a gzipped file"),
    ],
    ids=range(11),
)
def test_bad_files(folder, read_points, name, content, message):
    path = folder / f"event00000000{name}"
    path.unlink() if content is None else path.write_bytes(content)
    with pytest.raises(InputError, match=message):
        read_points(folder)


def test_bad_folders(folder, read_points):
    (folder / "empty").mkdir()
    with pytest.raises(InputError, match="folder with no file like"):
        read_points(folder / "empty")
    with pytest.raises(InputError, match="does not exist"):
        read_points(folder / "event000000003")
    with pytest.raises(InputError, match="limit of 119"):
        parts.read_part(folder / "event000000002-hits.csv", 2, parts.POINTS, {}, 119)
    (folder / "event2-hits.csv").touch()
    with pytest.raises(InputError, match="same event number"):
        read_points(folder)


def test_acts_labels(tmp_path, read_points):
    """Measurement 0 is crossing 1, measurement 1 merges crossings 2 and 0, and 2 is noise."""
    barcodes = pd.DataFrame([[1, 0, 5, 0, 0], [2, 0, 1, 1, 3], [1, 0, 6, 0, 0]], columns=BARCODE)
    position = {"global_x": [32, 72, 116], "global_y": 0, "global_z": 1.5}
    tables = {
        "hits": barcodes.assign(geometry_id=1, tx=0),
        "particles": barcodes.assign(**dict.fromkeys(KINEMATICS, 1), q=1, particle_type=211),
        "measurements": pd.DataFrame({"measurement_id": [0, 1, 2], **position}),
        "measurement-simhit-map": pd.DataFrame({"measurement_id": [0, 1, 1], "hit_id": [1, 2, 0]}),
        "cells": pd.DataFrame(columns=["geometry_id", "measurement_id", "channel0", "channel1"]),
    }
    for part, table in tables.items():
        table.to_csv(tmp_path / f"event000000004-{part}.csv", index=False)
    events = read_points(tmp_path)
    ids = [1 << 52 | 5 << 24, 1 << 52 | 6 << 24, 2 << 52 | 1 << 24 | 1 << 16 | 3]
    assert events.hits["particle_id"].tolist() == [ids[2], ids[0], 0]
    assert events.particles["particle_id"].tolist() == ids
    assert events.particles["primary"].tolist() == [True, True, False]
    (tmp_path / "event000000004-measurements.csv").unlink()
    with pytest.raises(InputError, match=r"-measurements\.csv file is missing"):
        read_points(tmp_path)


def test_real_trackml_files(reference_data, read_points):
    stem = reference_data / "trackml/small/event000000001"
    hits, truth, cells = (pd.read_csv(f"{stem}-{p}.csv.gz") for p in ("hits", "truth", "cells"))
    extent = cells.groupby("hit_id").agg(lambda values: np.ptp(values) + 1)
    expected = hits.merge(truth).join(extent, on="hit_id")
    found = read_points(stem).hits
    for name in ("hit_id", "x", "y", "z", "particle_id", "weight"):
        np.testing.assert_allclose(found[name], expected[name], rtol=1e-12)
    assert_array_equal(found["particle_id"], expected.particle_id)
    assert_array_equal([found["size_u"], found["size_v"]], expected[["ch0", "ch1"]].fillna(-1).T)
    # Positions alone give the layers that the file names.
    pairs = {*zip(found["layer"], hits.volume_id, hits.layer_id, strict=True)}
    assert len(pairs) == len({*found["layer"]}) == len(hits.groupby(["volume_id", "layer_id"]))


def test_real_acts_files(reference_data, read_points):
    """Each particle's hits lie along its momentum."""
    events = read_points(reference_data / "acts", events=1)
    hits, particles = events.hits, events.particles
    own = np.searchsorted(particles["particle_id"], hits["particle_id"])
    assert (len(hits), len(particles)) == (2432, 200)
    assert_array_equal(particles["particle_id"][own], hits["particle_id"])
    turn = (hits["x"] + 1j * hits["y"]) / (particles["px"] + 1j * particles["py"])[own]
    assert np.abs(np.angle(turn)).max() < 0.4


def test_acts_files_from_before_version_44(reference_data, read_points, tmp_path):
    """Each measurement gets a plane of its own, turned at random, that puts it where it was."""
    expected = read_points(stem := reference_data / "acts/event000000001")
    for part in ("hits", "particles", "measurement-simhit-map", "measurements"):
        table = pd.read_csv(f"{stem}-{part}.csv.gz")
        if BARCODE[0] in table:
            barcode = (table[BARCODE] * 2 ** np.array([52, 40, 24, 16, 0])).sum(axis=1)
            table = table.drop(columns=BARCODE).assign(particle_id=barcode)
        if part == "measurements":
            position = np.column_stack([table.pop(f"global_{axis}") for axis in "xyz"])
            table["geometry_id"] = (7 << 56) + table.index
        name = part.replace("particles", "particles_initial")
        table.to_csv(tmp_path / f"event1-{name}.csv", index=False)
    with pytest.raises(InputError, match=r"no global_x, .* needs the detectors\.csv"):
        read_points(tmp_path)

    rotation = np.linalg.qr(np.random.default_rng(1).normal(size=(len(table), 3, 3)))[0]
    centre = (
        position - (rotation[..., :2] @ table[["local0", "local1"]].to_numpy()[..., None])[..., 0]
    )
    surfaces = table[["geometry_id"]].assign(bounds_type=6)
    surfaces[["cx", "cy", "cz"]] = centre
    surfaces[[f"rot_{a}{b}" for a in "xyz" for b in "uvw"]] = rotation.reshape(-1, 9)
    surfaces[::-1].to_csv(tmp_path / "detectors.csv", index=False)
    events = read_points(tmp_path)
    for axis in "xyz":
        np.testing.assert_allclose(events.hits[axis], expected.hits[axis], atol=1e-9)
    assert_array_equal(events.hits["particle_id"], expected.hits["particle_id"])
    for name, values in expected.particles.columns.items():
        assert_array_equal(events.particles[name], values)
    for changed, words in (
        (surfaces[1:], "does not list"),
        (surfaces.assign(bounds_type=3), "plane"),
    ):
        changed.to_csv(tmp_path / "detectors.csv", index=False)
        with pytest.raises(InputError, match=words):
            read_points(tmp_path)


def test_acts_strips_get_their_axes_and_errors(read_points, tmp_path):
    """A rectangle that faces z, turned by a right angle. The keys are characters, as in ACTS."""
    (tmp_path / "event1-measurements.csv").write_text(
        "measurement_id,geometry_id,local_key,local0,local1,var_local0,var_local1\n"
        "0,9,\x06,1,2,0.01,0.04\n1,9,\x02,3,0,0.09,0\n2,9,\x04,0,4,0,0.16\n"
    )
    surface = dict.fromkeys((f"rot_{a}{b}" for a in "xyz" for b in "uv"), 0)
    surface |= {"geometry_id": 9, "cx": 100, "cy": 0, "cz": 600, "rot_yu": 1, "rot_xv": -1}
    surface |= {f"bound_param{i}": size for i, size in enumerate((-8, -30, 8, 30))}
    pd.DataFrame([surface | {"bounds_type": 6}]).to_csv(tmp_path / "detectors.csv", index=False)
    hits = read_points(tmp_path).hits
    for name, values in {
        **{"kind": [0, 1, 1], "x": [98, 100, 96], "y": [1, 3, 0], "half_length": [np.nan, 30, 8]},
        **{"uy": [1, 1, 0], "ux": [0, 0, -1], "vx": [-1, -1, 0], "vy": [0, 0, 1]},
        **{"sigma_u": [0.1, 0.3, 0.4], "sigma_v": [0.2, np.nan, np.nan]},
    }.items():
        np.testing.assert_allclose(hits[name], values, err_msg=name)
    (tmp_path / "detectors.csv").unlink()
    (tmp_path / "event1-measurements.csv").write_text(
        "measurement_id,local_key,global_x,global_y,global_z\n0,\x02,100,0,600\n"
    )
    with pytest.raises(InputError, match="one coordinate was measured"):
        read_points(tmp_path)


def test_a_folder_counts_once_by_any_path(folder, monkeypatch):
    monkeypatch.chdir(folder)
    (folder / "link").symlink_to(folder)
    (folder / "subset").mkdir()
    (folder / "subset/event000000002-hits.csv").hardlink_to("event000000002-hits.csv")
    named = ["subset", folder, ".", "link/event000000007", "link/*-hits*"]
    batches = open_inputs(named, None, None).batches(None)
    assert [(b.source, b.event_id.tolist()) for b in batches] == [(folder.name, [2, 7])]
