import json
import shutil

import awkward as ak
import numpy as np
import pyarrow.parquet as pq
import pytest
import tensorflow_datasets as tfds
from edm4hep_files import REAL, UPSTREAM

import hitweave
from hitweave.detectors.detector import load_detector
from hitweave.errors import InputError
from hitweave.events.events import Events
from hitweave.execution.inputs import open_inputs
from hitweave.flow.contract import examples_of
from hitweave.formats.mlpf import parquet
from hitweave.formats.mlpf.layouts import LAYOUTS
from hitweave.formats.read import read_events

tfds.core.utils.gcs_utils._is_gcs_disabled = True  # or it looks for its data sets online


def read(path, events=None, detector=None):
    return Events.concatenate(list(open_inputs(path, detector, None).batches(events)))


@pytest.fixture(scope="module")
def simulated(tmp_path_factory):
    path = tmp_path_factory.mktemp("mlpf") / "simulated.parquet"
    return hitweave.simulate(path, detector="cld", events=10, seed=3).path


def assert_same_physics(events, expected, names, rtol):
    for name in names:
        ours, theirs = (e.hits if name == "hits" else e.flow[name] for e in (events, expected))
        assert ours.counts.tolist() == theirs.counts.tolist(), name
        shared = {*ours.columns} & {*theirs.columns} - {"jet"}
        for column in (column for column in shared if not column.endswith("_id")):
            np.testing.assert_allclose(ours[column], theirs[column], rtol, rtol, err_msg=column)


@pytest.mark.parametrize("name", UPSTREAM)
def test_mlpfs_own_files_read_as_the_root_file_does(reference_data, name):
    events, real = read(reference_data / name), read(reference_data / REAL)
    assert len(events.flow["targets"]) == 39
    assert events.flow["targets"]["energy"].sum() == pytest.approx(116.54, abs=0.005)
    assert sorted(events.flow["reference"]["pdg"]) == sorted(real.flow["reference"]["pdg"])
    pairs = [(events.hits, real.hits, ["x", "energy", "layer"])]
    pairs += [(events.flow[k], real.flow[k], ["eta", "phi"]) for k in ("helices", "clusters")]
    for ours, theirs, columns in pairs:
        for column in columns:
            np.testing.assert_allclose(ours[column], theirs[column], atol=1e-5)


@pytest.mark.parametrize("name", UPSTREAM)
def test_mlpfs_own_files_are_written_again_as_they_were(reference_data, tmp_path, name):
    version = "3.2.1" if "pr491" in name else "3.2.0"
    path = tmp_path / "again.parquet"
    hitweave.convert(reference_data / name, path, format="mlpf", version=version)
    ours, theirs = ak.from_parquet(path), ak.from_parquet(reference_data / name)
    assert isinstance(ours, ak.Record) and pq.read_metadata(path).num_rows == 1
    assert set(ours.fields) == set(theirs.fields)
    for field in theirs.fields:
        assert ours[field].type == theirs[field].type
        np.testing.assert_allclose(np.array(ours[field]), np.array(theirs[field]), 1e-5, 1e-4)


@pytest.mark.parametrize(
    ("version", "widths"),
    [("3.1.0", [17, 12, 13]), ("3.2.1", [17, 15, 14]), ("3.4.0", [19, 15, 14])],
)
def test_parquet_of_each_width(simulated, tmp_path, version, widths):
    path = hitweave.convert(simulated, tmp_path / "a.parquet", format="mlpf", version=version).path
    record, events, original = ak.from_parquet(path), read(path), read(simulated)
    assert [len(record[k][0][0]) for k in ("X_cluster", "X_hit_calo", "ytarget_track")] == widths
    assert_same_physics(events, original, ["gen_jets", "target_jets", "gen_met"], 1e-12)
    if version != "3.1.0":
        assert_same_physics(
            events, original, ["hits", "cells", "helices", "clusters", "targets"], 1e-9
        )
    for one in (events, original):  # whatever the numbers are, they lead to the same particles
        cells, targets = one.flow["cells"], one.flow["targets"]
        rows = (targets.offsets[cells.group] + cells["particle_number"] - 1)[
            cells["representative"]
        ]
        assert (
            targets["energy"][rows].tolist()
            == ak.flatten(
                record["ytarget_hit_calo"][record["ytarget_hit_calo"][..., 0] > 0][..., 6]
            ).tolist()
        )
    ours, theirs = (e.flow["reference"] for e in (events, original))
    np.testing.assert_allclose(*(np.bincount(c.group, c["energy"]) for c in (ours, theirs)))


def upstreams(reference_data, path, change):
    """Three events, saved as MLPF's converter saves them. `change` edits them first."""
    record = ak.from_parquet(reference_data / UPSTREAM[1])
    kept = {k: np.array(record[k][0]) for k in record.fields if "hit" not in k}
    events = [{k: v.copy() for k, v in kept.items()} for _ in range(3)]
    change(events)
    fields = {k: ak.from_iter([event[k].tolist() for event in events]) for k in events[0]}
    ak.to_parquet(ak.Record(fields), path)
    return path


def test_empty_events_and_fields_have_lost_their_widths(reference_data, tmp_path):
    def change(events):
        for number, event in enumerate(events):
            event |= {k: v[:0] for k, v in event.items() if "track" in k or (v.ndim and not number)}

    events = read(upstreams(reference_data, tmp_path / "a.parquet", change))
    assert events.flow["helices"].counts.tolist() == [0, 0, 0]
    assert events.flow["targets"].counts.tolist() == [0, 19, 19]


@pytest.mark.parametrize(
    ("field", "column", "value", "words"),
    [
        ("X_track", 6, np.nan, "event 2: X_track has a value of 'chi2' that is not finite"),
        ("ytarget_track", 13, 24, "event 2: particle number 24 is repeated"),
        ("ytarget_track", 0, 3, "event 2: ytarget_track or ytarget_cluster has an unknown class"),
    ],
)
def test_faults_are_reported_with_their_event(
    reference_data, tmp_path, field, column, value, words
):
    path = upstreams(
        reference_data,
        tmp_path / "a.parquet",
        lambda e: e[2][field].__setitem__((0, column), value),
    )
    with pytest.raises(InputError, match=words):
        read(path)


def test_an_unknown_width_or_another_detector_is_refused(reference_data, tmp_path):
    def widen(events):
        for event in events:
            event["X_cluster"] = np.pad(event["X_cluster"], [(0, 0), (0, 1)])

    with pytest.raises(InputError, match=r"X_cluster has 18 columns.* 17 or 19"):
        read(upstreams(reference_data, tmp_path / "a.parquet", widen))
    with pytest.raises(InputError, match="use -d cld"):
        read(reference_data / UPSTREAM[0], detector="clic")


def test_a_parquet_file_past_the_limit_is_not_begun(simulated, tmp_path, monkeypatch):
    monkeypatch.setattr(parquet, "MAX_NUMBERS", 1000)
    with pytest.raises(InputError, match="over the limit of 1,000 numbers"):
        hitweave.convert(simulated, tmp_path / "a.parquet", format="mlpf")
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(("representation", "ending"), [("objects", "pf"), ("hits", "hits")])
def test_tfds_reads_what_we_write_and_so_do_we(simulated, tmp_path, representation, ending):
    options = {"format": "tfds", "representation": representation, "sample": "jets"}
    folder = hitweave.convert(simulated, tmp_path, threads=2, **options).path
    assert folder == tmp_path / f"cld_edm_jets_{ending}/1/3.2.1"
    splits, original = tfds.builder_from_directory(folder).as_data_source(), read(simulated)
    assert [len(splits["train"]), len(splits["test"])] == [9, 1]
    expected = examples_of(original, LAYOUTS["cld", representation, "3.2.1"])
    for found, example in zip([*splits["train"], *splits["test"]], expected, strict=True):
        assert found.keys() == example.keys()
        for key, values in example.items():
            np.testing.assert_array_equal(found[key], values)
    first, y = original.slice(0, 1), splits["train"][0]["ytarget"]
    assert (y[:, 0] == 3).sum() == (first.flow["targets"]["pdg"] == 22).sum() > 0

    events = read(tmp_path)
    held = ["helices", "clusters"] if ending == "pf" else ["hits", "cells"]
    assert ("cells" in events.flow) != ("helices" in events.flow)
    assert_same_physics(events, original, [*held, "targets", "gen_jets", "gen_met"], 1e-5)
    assert read(folder, range(8, 12)).event_id.tolist() == [8, 9]
    assert len(read(str(folder / "*-test.*"))) == 1
    with pytest.raises(InputError, match="exists"):
        hitweave.convert(simulated, tmp_path, **options)


def test_we_read_what_tfds_writes_for_cms(tmp_path):
    x, y = np.arange(110, dtype="f4").reshape(2, 55) + 1, np.zeros((2, 14), "f4")
    y[1, [0, 2, 5, 6, 13]] = 3, 7, 1, 8, 1  # the fourth class is the forward calorimeter's 1
    arrays = {"X": x, "ytarget": y, "ycand": y, "genjets": x[:0, :4], "targetjets": x[:, :4]}

    class CmsPfTtbar(tfds.core.GeneratorBasedBuilder):
        VERSION = tfds.core.Version("3.2.0")

        def _info(self):
            tensor = tfds.features.Tensor
            features = {
                k: tensor(shape=(None, v.shape[1]), dtype=np.float32) for k, v in arrays.items()
            }
            features["genmet"] = tfds.features.Scalar(dtype=np.float32)
            return tfds.core.DatasetInfo(
                builder=self, features=tfds.features.FeaturesDict(features)
            )

        def _split_generators(self, manager):
            return {"train": self._generate_examples()}

        def _generate_examples(self):
            yield 0, {**arrays, "genmet": np.float32(5)}

    builder = CmsPfTtbar(data_dir=tmp_path, file_format="array_record")
    builder.download_and_prepare(
        download_config=tfds.download.DownloadConfig(try_download_gcs=False)
    )
    (events,) = read_events(tmp_path, None)
    assert events.flow["elements"]["sigma_z"].tolist() == [55, 110]
    assert [events.flow["targets"][k].tolist() for k in ("pdg", "pt")] == [[1], [7]]
    assert events.flow["gen_met"]["pt"].tolist() == [5] and not len(events.flow["gen_jets"])
    with pytest.raises(InputError, match="holds data of cms"):
        hitweave.reconstruct(tmp_path, detector="cld")
    with pytest.raises(InputError, match="holds data of cms, not of cld"):
        next(read_events(tmp_path, load_detector("cld")))


@pytest.fixture(scope="module")
def dataset(simulated):
    return hitweave.convert(simulated, simulated.parent / "tfds", format="tfds", events=2).path


@pytest.mark.parametrize(
    ("change", "words"),
    [
        ({"version": "3.9.0"}, "Version 3.9.0 of MLPF's cld objects is unknown"),
        ({"version": "3.4.0"}, r"its X is not of the shape \(-1, 19\)"),
        ({"name": "idea_edm_qq_pf"}, "known for 'idea'"),
        ({"name": "cld_edm_qq_hits"}, "its X is not of the shape"),
        ({"name": "clic_edm_qq_pf"}, "holds data of clic, not of cld"),
        ({"splits": 3}, "has no sound dataset_info.json"),
    ],
)
def test_another_kind_of_data_is_refused_though_its_shapes_agree(dataset, tmp_path, change, words):
    folder = shutil.copytree(dataset, tmp_path / "copy")
    info = json.loads((folder / "dataset_info.json").read_text())
    for shard in list(folder.glob("*array_record*")):
        shard.rename(folder / shard.name.replace(info["name"], change.get("name", info["name"])))
    (folder / "dataset_info.json").write_text(json.dumps(info | change))
    with pytest.raises(InputError, match=words):
        read(folder, detector="cld")


def test_a_truncated_shard_is_refused(dataset, tmp_path):
    (shard,) = shutil.copytree(dataset, tmp_path / "copy").glob("*train.array_record*")
    shard.write_bytes(shard.read_bytes()[:5000])
    with pytest.raises(InputError, match="is cut short"):
        read(tmp_path)


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"format": "hdf5"}, "one of events, mlpf, tfds"),
        ({"version": "3.2.0"}, "has no version"),
        ({"format": "tfds", "version": "3.3.0", "representation": "objects"}, "is unknown"),
        ({"format": "tfds", "sample": "../up"}, "small letters"),
        ({"format": "mlpf", "events": 0}, "no events"),
    ],
)
def test_options_that_make_no_sense_leave_no_output(simulated, tmp_path, options, words):
    with pytest.raises(InputError, match=words):
        hitweave.convert(simulated, tmp_path / "out.parquet", **options)
    assert not list(tmp_path.iterdir())


def test_any_hit_file_becomes_an_event_file_and_root(reference_data, tmp_path):
    source = reference_data / "belle2/geant4/bbbar_low-hits.parquet"
    for name in ("a.parquet", "a.root"):
        events = read(hitweave.convert(source, tmp_path / name, events=3).path)
        assert events.hits["tdc"].tolist() == read(source, 3).hits["tdc"].tolist()
    with pytest.raises(InputError, match="neither cells nor tracks"):
        hitweave.convert(source, tmp_path / "b.parquet", format="mlpf")


@pytest.mark.parametrize(("n_events", "sizes"), [(1, [1]), (2, [1, 1]), (9, [8, 1])])
def test_a_small_data_set_has_a_test_split_if_it_can(simulated, tmp_path, n_events, sizes):
    folder = hitweave.convert(simulated, tmp_path, format="tfds", events=n_events).path
    splits = tfds.builder_from_directory(folder).as_data_source()
    assert {k: len(v) for k, v in splits.items()} == dict(
        zip(("train", "test"), sizes, strict=False)
    )
    assert len(read([*folder.glob("*train*"), folder])) == n_events  # a shard counts once


def test_a_data_set_replaces_no_file(simulated, tmp_path):
    (folder := tmp_path / "cld_edm_sample_pf/1/3.2.1").mkdir(parents=True)
    (folder / "notes.txt").write_text("mine")
    with pytest.raises(InputError, match="exists"):
        hitweave.convert(simulated, tmp_path, format="tfds", events=1)
    assert [file.read_text() for file in folder.iterdir()] == ["mine"]


def test_a_bad_event_of_mlpf_can_be_skipped(simulated, tmp_path):
    record = ak.from_parquet(
        hitweave.convert(simulated, tmp_path / "a.parquet", format="mlpf").path
    )
    fields = {name: record[name] for name in record.fields}
    fields["X_cluster"] = fields["X_cluster"] * np.where(np.arange(10) == 4, np.nan, 1)
    ak.to_parquet(ak.Record(fields), path := tmp_path / "bad.parquet")
    with pytest.raises(InputError, match=r"event 4: X_cluster.*--skip-bad-events"):
        hitweave.convert(path)
    table = hitweave.convert(path, skip_bad_events=True).to_arrow()
    assert table["event_id"].to_pylist() == [0, 1, 2, 3, 5, 6, 7, 8, 9]
