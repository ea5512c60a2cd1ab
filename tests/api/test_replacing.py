"""An output replaces an earlier one, and nothing else."""

import gzip
import json
import shutil
from dataclasses import fields
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import tomli_w
import uproot
from matplotlib.figure import Figure

import hitweave
from hitweave import InputError
from hitweave.detectors.calibration import Alignment, Calibration
from hitweave.evaluation.search import Search
from hitweave.formats.atomic import atomic_output, check_target
from hitweave.reporting.reports import _REPORTS

TEXTS = {
    ".csv": "event_id,hit_id,track_id,x\n1,1,1,0.5\n",
    ".html": '<!doctype html><title>hitweave</title><article class="hitweave">Notes</article>',
    ".json": '{"detector": "belle2", "events": 3}',
}
WRITERS = {
    "reconstruct": (".parquet", ".root", ".csv", ".csv.gz"),
    "convert": (".parquet", ".root"),
    "simulate": (".parquet", ".root", ".csv"),
    "evaluate": (".html", ".json", ".png", ".svg", ".pdf"),
    "show": (".html", ".png", ".pdf"),
}


def write_foreign(path):
    if path.suffix == ".parquet":
        pq.write_table(pa.table({"event_id": [1]}), path)
    elif path.suffix == ".root":
        with uproot.recreate(path) as file:
            file["hitweave"] = np.histogram([1.0])
    elif path.suffix == ".gz":
        path.write_bytes(gzip.compress(TEXTS[".csv"].encode()))
    elif path.suffix in TEXTS:
        path.write_text(TEXTS[path.suffix])
    else:
        Figure().savefig(path)


@pytest.mark.parametrize(("command", "suffix"), [(k, s) for k in WRITERS for s in WRITERS[k]])
def test_only_an_earlier_output_is_replaced(reconstructed, tmp_path, command, suffix):
    def run():
        if command == "simulate":
            return hitweave.simulate(out, detector="redvid", generator="3", events=2)
        options = {"groups": "truth"} if command == "reconstruct" else {}
        return getattr(hitweave, command)(reconstructed, out, events=1, **options)

    write_foreign(out := tmp_path / f"out{suffix}")
    theirs = out.read_bytes()
    with pytest.raises(InputError, match="is not a file that hitweave wrote"):
        run()
    assert out.read_bytes() == theirs
    out.write_bytes(b"")
    run()
    out.chmod(0o444)
    with pytest.raises(InputError, match="is read-only"):
        run()
    out.chmod(0o640)
    before = out.stat()
    run()
    assert out.stat().st_mode == before.st_mode and out.stat().st_ino != before.st_ino
    assert list(tmp_path.iterdir()) == [out]


def test_a_forgotten_name_loses_none_of_hitweaves_own_events(simulated, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    shutil.copy(simulated, "s.parquet")
    hitweave.simulate("s.csv", detector="redvid", generator="3", events=1)
    for name in ("r1", "r2"):
        shutil.copy("s.csv", f"{name}.csv")
        hitweave.convert(f"{name}.csv", f"{name}.parquet")
    before = {file: file.read_bytes() for file in Path().iterdir()}
    for command, out, source in [
        (hitweave.reconstruct, "s.parquet", simulated),
        (hitweave.convert, "s.parquet", simulated),
        (hitweave.reconstruct, "r1.csv", "r2.csv"),
        (hitweave.reconstruct, "r1.parquet", "r2.parquet"),
        (hitweave.convert, "r1.parquet", "r2.parquet"),
    ]:
        with pytest.raises(InputError, match="remove it or name another output"):
            command(source, out, progress=pytest.fail)
    assert {file: file.read_bytes() for file in Path().iterdir()} == before
    for _ in range(2):
        hitweave.convert("r2.parquet", "copy.parquet")


def test_redvids_own_file_is_not_taken_for_ours(reference_data, tmp_path):
    out = shutil.copyfile(reference_data / "redvid/helical_10to50.csv.gz", tmp_path / "a.csv.gz")
    with pytest.raises(InputError, match="is not a file that hitweave wrote"):
        hitweave.simulate(out, detector="redvid", events=1)


@pytest.mark.parametrize("kind", _REPORTS)
def test_every_kind_of_report_is_recognised(kind, tmp_path):
    names = kind.model_fields if kind is Search else [field.name for field in fields(kind)]
    (out := tmp_path / "a.json").write_text(json.dumps(dict.fromkeys(names)))
    with atomic_output(out) as partial:
        partial.write_text("new")
    assert out.read_text() == "new"


def test_a_typed_calibration_is_kept(tmp_path):
    calibration = Calibration(name="a", alignment=(Alignment(layer=0, shift=(0.1, 0.2)),))
    for derived in (
        calibration.to_toml(),
        tomli_w.dumps(calibration.model_dump(exclude_none=True)),
    ):
        (out := tmp_path / "a.toml").write_text(derived)
        check_target(out)
    for text in (f"# From the survey\n{derived}", 'name = "a"\ntime_offset = 2.0\n', "[tool]\n"):
        out.write_text(text)
        with pytest.raises(InputError, match="is not a file that hitweave wrote"):
            check_target(out)


def test_a_partial_file_is_private_and_spares_a_file_that_appears(tmp_path):
    (out := tmp_path / "a.json").touch(0o600)
    with pytest.raises(InputError, match="exists"), atomic_output(out) as partial:
        assert partial.stat().st_mode & 0o077 == 0
        out.write_text("mine")
    assert out.read_text() == "mine"


def test_the_demo_refuses_before_any_work(tmp_path):
    (tmp_path / "report.html").write_text("mine")
    with pytest.raises(InputError, match=r"report\.html exists"):
        hitweave.demo(tmp_path)
    assert [file.name for file in tmp_path.iterdir()] == ["report.html"]


def test_a_result_is_not_replaced_by_that_of_its_neighbour(tmp_path):
    first, second = (
        hitweave.reconstruct(hitweave.simulate(events=3, seed=seed), tmp_path / f"t{seed}.parquet")
        for seed in (1, 2)
    )
    with pytest.raises(InputError, match="holds other events"):
        hitweave.reconstruct(second.path, first.path)
    for _ in range(2):
        assert hitweave.reconstruct(second.path, tmp_path / "t3.parquet", events=range(1, 3)).n_hits


def test_another_programs_tracks_are_not_replaced(tmp_path):
    (theirs := tmp_path / "groups.csv").write_text("event_id,hit_id,track_id\n0,0,1\n0,1,1\n")
    with pytest.raises(InputError, match="is not a file that hitweave wrote"):
        hitweave.reconstruct(hitweave.simulate(events=1), theirs)
