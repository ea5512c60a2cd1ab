import errno
import fcntl
import io
import os
import pickle
import resource
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import pandas as pd
import pyarrow.parquet as pq
import pytest

import hitweave
from hitweave import InputError
from hitweave.detectors import detector as detectors
from hitweave.execution import chunks, summaries
from hitweave.models.folder import load_model

JOURNAL = Path(".out.parquet.unfinished")


def run(spy, source="events.parquet", out="out.parquet", **options):
    return hitweave.reconstruct(source, out, model=spy.name, batch_hits=1, **options)


def interrupted(spy, *arguments, after=5, **options):
    spy.doom(after)
    with pytest.raises(KeyboardInterrupt):
        run(spy, *arguments, **options)
    assert spy.events() >= after


@pytest.mark.parametrize("events", [None, 7, range(3, 9), range(1, 12, 4), 0])
def test_chunks_give_what_one_reader_does(here, spy, text, monkeypatch, events):
    sources = ["flat-hits.csv.gz", shutil.copytree(here, "more") + "/flat-hits.csv.gz"]
    found = [run(spy, "events.parquet", "a.parquet", events=events)]
    found.append(run(spy, sources, "b.parquet", events=15 if events == 7 else events, threads=2))
    monkeypatch.setattr(chunks, "CHUNK_BYTES", 1 << 30)
    expected = [run(spy, "events.parquet", "c.parquet", events=events)]
    expected.append(run(spy, sources, "d.parquet", events=15 if events == 7 else events))
    for ours, plain in zip(found, expected, strict=True):
        assert text(ours) == text(plain)
        assert ours.to_dict() | {"output": 0} == plain.to_dict() | {"output": 0}
    ids = range(12) if events is None else range(events) if isinstance(events, int) else events
    assert found[0].to_arrow()["event_id"].to_pylist() == list(ids)


@pytest.mark.parametrize(
    ("source", "out"),
    [
        ("events.parquet", "out.parquet"),
        ("flat-hits.csv.gz", "out.parquet"),
        ("events.parquet", "out.csv"),
    ],
)
def test_a_rerun_does_only_the_rest(here, spy, source, out):
    whole = run(spy, source, f"whole-{out}")
    before = set(here.iterdir())
    interrupted(spy, source, out)
    assert not Path(out).exists()
    resumed = run(spy, source, out)
    assert spy.events() == 7
    assert resumed.path.read_bytes() == whole.path.read_bytes()
    assert (resumed.n_events, resumed.n_hits) == (12, whole.n_hits)
    assert resumed.quality == whole.quality
    assert set(here.iterdir()) == before | {Path(out)}


def test_a_folder_of_parts_resumes(here, spy):
    whole = run(spy, out="whole/")
    interrupted(spy, out="out/")
    assert not Path("out").exists()
    assert run(spy, out="out/").quality == whole.quality
    assert spy.events() == 7
    ours, plain = ({f.name: f.read_bytes() for f in Path(k).iterdir()} for k in ("out", "whole"))
    assert ours == plain


def test_a_killed_run_resumes(here, spy):
    whole = run(spy, out="whole.parquet")
    spy.doom(5, "os.kill(os.getpid(), signal.SIGKILL)")
    script = (
        "import sys, hitweave, hitweave.execution.chunks as chunks;"
        "chunks.CHUNK_BYTES, chunks._LARGEST = 10_000, 1000;"
        f"sys.path.append({str(spy.folder)!r});"
        f"hitweave.reconstruct('events.parquet', 'out.parquet', model={spy.name!r}, batch_hits=1)"
    )
    assert subprocess.run([sys.executable, "-c", script], check=False).returncode == -signal.SIGKILL
    assert spy.events() == 5
    assert run(spy).path.read_bytes() == whole.path.read_bytes()
    assert spy.events() == 7
    assert not JOURNAL.exists()


def test_a_full_disk_is_one_sentence_and_loses_nothing(here, spy):
    whole, limits = run(spy, out="whole.parquet"), resource.getrlimit(resource.RLIMIT_FSIZE)
    earlier = run(spy, events=1).path.read_bytes()
    resource.setrlimit(resource.RLIMIT_FSIZE, (whole.path.stat().st_size // 2, limits[1]))
    try:
        with pytest.raises(InputError, match=r"^out.parquet is unfinished \(file too large\)"):
            run(spy)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert Path("out.parquet").read_bytes() == earlier
    spy.events()
    assert run(spy).path.read_bytes() == whole.path.read_bytes()
    assert spy.events() == 0


@pytest.mark.parametrize("name", ["hitweave-done-2", "hitweave-log"])
@pytest.mark.parametrize("damage", ["cut", "zeroed"])
def test_what_a_power_cut_damaged_is_made_again(here, spy, name, damage):
    whole = run(spy, out="whole.parquet")
    interrupted(spy)
    content = (JOURNAL / name).read_bytes()
    middle = len(content) // 2
    rest = b"" if damage == "cut" else bytes(99) + content[middle + 99 :]
    (JOURNAL / name).write_bytes(content[:middle] + rest)
    assert run(spy).path.read_bytes() == whole.path.read_bytes()
    assert 7 < spy.events() < 12


def rewrite(path):
    """With the size and the modification time that it had."""
    status = os.stat(path)
    Path(path).write_bytes(Path(path).read_bytes())
    os.utime(path, ns=(status.st_atime_ns, status.st_mtime_ns))


def append(path, text):
    Path(path).write_text(Path(path).read_text() + text)


def edit(path, old, new):
    text = Path(path).read_text()
    assert old in text
    Path(path).write_text(text.replace(old, new, 1))


CHANGES = {
    "nothing": lambda spy, patch: None,
    "input": lambda spy, patch: rewrite("flat-hits.csv.gz"),
    "truth": lambda spy, patch: rewrite("flat-particles.csv.gz"),
    "no truth": lambda spy, patch: os.unlink("flat-particles.csv.gz"),
    "finder": lambda spy, patch: append(spy.file, "# changed"),
    "weights": lambda spy, patch: append(spy.folder / "weights", "1"),
    "detector": lambda spy, patch: edit("mine/detector.toml", '"belle2"', '"upgrade"'),
    "table": lambda spy, patch: append(next(Path("mine").glob("*.csv")), "\n"),
    "calibration": lambda spy, patch: edit("run7.toml", "offset = 0.0", "offset = 1.0"),
    "version": lambda spy, patch: patch.setattr(hitweave, "__version__", "99"),
    "mass": lambda spy, patch: {"mass": "kaon"},
    "events": lambda spy, patch: {"events": 12},
}


@pytest.mark.parametrize("change", CHANGES)
def test_no_run_resumes_across_a_change(here, spy, monkeypatch, change):
    shutil.copytree(Path(detectors.__file__).parent / "belle2", "mine")
    shutil.copy("mine/nominal.toml", "run7.toml")
    options = {"detector": "mine/detector.toml", "calibration": "run7.toml"}
    interrupted(spy, "flat-hits.csv.gz", **options)
    options |= CHANGES[change](spy, monkeypatch) or {}
    assert run(spy, "flat-hits.csv.gz", **options).n_events == 12
    assert (spy.events() == 12) == (change != "nothing")


def stop_after(n_batches, heard):
    def progress(hit_counts):
        if len(heard) == n_batches:
            raise KeyboardInterrupt
        heard.append(len(hit_counts))

    return progress


@pytest.mark.parametrize("change", ["nothing", "groups", "model"])
def test_nor_across_other_groups_or_weights(here, change):
    model = shutil.copytree(load_model("weave").folder, Path("model"))
    hits = pd.read_csv("flat-hits.csv.gz", usecols=["event_id", "hit_id", "particle_id"])
    hits[hits.particle_id > 0].rename(columns={"particle_id": "track_id"}).to_csv("groups.csv")
    options = {"model": model, "groups": "groups.csv", "refine": True, "events": 4}
    with pytest.raises(KeyboardInterrupt):
        hitweave.reconstruct("events.parquet", "o.parquet", progress=stop_after(2, []), **options)
    if change == "groups":
        rewrite("groups.csv")
    elif change == "model":
        edit(model / "card.json", '"hardware": "', '"hardware": "other ')
    progress = stop_after(99, heard := [])
    hitweave.reconstruct("events.parquet", "o.parquet", progress=progress, **options)
    assert sum(heard) == (2 if change == "nothing" else 4)


@pytest.mark.parametrize("out", ["out.parquet", "out.csv"])
def test_simulation_resumes(tmp_path, out):
    options = {"detector": "redvid", "generator": "2", "events": 600}
    whole = hitweave.simulate(tmp_path / f"whole-{out}", **options)
    with pytest.raises(KeyboardInterrupt):
        hitweave.simulate(tmp_path / out, progress=stop_after(10, []), **options)
    resumed = hitweave.simulate(tmp_path / out, progress=stop_after(99, heard := []), **options)
    assert (resumed.n_events, sum(heard)) == (600, 600 - 256)
    assert resumed.path.read_bytes() == whole.path.read_bytes()
    assert sorted(set(resumed.to_arrow()["event_id"].to_pylist())) == list(range(600))


@pytest.fixture(scope="module")
def flow_events(tmp_path_factory):
    made = hitweave.simulate(detector="cld", events=5, seed=2)
    path = tmp_path_factory.mktemp("flow") / "particles.parquet"
    pq.write_table(hitweave.reconstruct(made).to_arrow(), path, row_group_size=1)
    return path


@pytest.mark.parametrize("kind", ["tracks", "flow"])
@pytest.mark.parametrize("change", [False, True])
def test_evaluation_resumes(here, flow_events, kind, change):
    events = hitweave.reconstruct("events.parquet", events=5, vertices=True).to_arrow()
    events = events if kind == "tracks" else pq.read_table(flow_events)
    pq.write_table(events, "done.parquet", row_group_size=1)
    hitweave.evaluate("done.parquet", "whole.json")
    with pytest.raises(KeyboardInterrupt):
        hitweave.evaluate("done.parquet", "figures.json", progress=stop_after(3, []))
    if change:
        rewrite("done.parquet")
    hitweave.evaluate("done.parquet", "figures.json", progress=stop_after(99, heard := []))
    assert sum(heard) == (5 if change else 2) and not list(here.glob(".*"))
    assert Path("figures.json").read_text() == Path("whole.json").read_text()


@pytest.mark.parametrize(("format", "out"), [("mlpf", "out.parquet"), ("tfds", "out")])
def test_conversion_for_mlpf_resumes(here, flow_events, format, out):
    whole = hitweave.convert(flow_events, f"whole-{out}", format=format).path
    with pytest.raises(KeyboardInterrupt):
        hitweave.convert(flow_events, out, format=format, progress=stop_after(3, []))
    done = hitweave.convert(flow_events, out, format=format, progress=stop_after(99, heard := []))
    assert (done.n_events, sum(heard)) == (5, 2) and not list(here.glob(".*"))
    one, other = (
        [file.read_bytes() for file in ([path] if path.is_file() else sorted(path.iterdir()))]
        for path in (whole, done.path)
    )
    assert one == other


def test_a_stored_summary_can_call_nothing():
    with pytest.raises(pickle.UnpicklingError, match="getcwd is no part of a summary"):
        summaries._Reader(io.BytesIO(pickle.dumps(os.getcwd)), ()).load()


def test_bad_input_late_in_a_run_leaves_nothing(here, spy):
    hits = pd.read_csv("flat-hits.csv.gz")
    hits.loc[hits.wire.last_valid_index(), "wire"] = 9999
    hits.to_csv("bad.csv")
    table = pq.read_table("events.parquet")
    pq.write_table(table[-1:], "again.parquet")
    pq.write_table(
        table[-1:].drop_columns("particles").set_column(1, "event_id", [[77]]), "bare.pq"
    )
    before = set(here.iterdir())
    for sources, message in [
        ("bad.csv", "9999"),
        (["events.parquet", "again.parquet"], "event 11: .* repeat those of an earlier input"),
        (["events.parquet", "bare.pq"], "other columns or truth"),
    ]:
        with pytest.raises(InputError, match=message):
            run(spy, sources)
        assert spy.events() > 5
        assert set(here.iterdir()) == before


def test_a_mistyped_rerun_spoils_no_progress(here, spy):
    interrupted(spy)
    with pytest.raises(InputError, match="threads"):
        run(spy, events=11, threads=0)
    with pytest.raises(InputError, match="A scheduler is an address"):
        run(spy, scheduler="")
    run(spy)
    assert spy.events() == 7


def test_an_input_that_changes_during_the_run_is_refused(here, spy):
    spy.doom(5, "os.utime('events.parquet', (0, 0))")
    with pytest.raises(InputError, match=r"events\.parquet has changed during the run"):
        run(spy)
    assert not list(here.glob("*out*"))


def test_a_second_run_to_one_output_is_refused(here, spy):
    whole, refusals = run(spy, out="whole.parquet"), []

    def second(_):
        with pytest.raises(InputError, match=r"Another run is writing out\.parquet") as refused:
            run(spy, events=3)
        refusals.append(refused)

    assert run(spy, progress=second).path.read_bytes() == whole.path.read_bytes()
    assert len(refusals) == 12


def test_without_locks_runs_keep_apart(here, spy, monkeypatch):
    def no_locks(*_):
        raise OSError(errno.ENOSYS, "Function not implemented")

    whole = run(spy, out="whole.parquet")
    monkeypatch.setattr(fcntl, "flock", no_locks)
    second = stop_after(99, heard := [])
    assert run(spy, progress=lambda _: heard or run(spy, events=2, progress=second)).n_events == 12
    assert heard == [1, 1]
    assert Path("out.parquet").read_bytes() == whole.path.read_bytes()
    assert not JOURNAL.exists()


def test_nothing_of_the_users_is_overwritten_or_removed(here, spy):
    os.symlink("events.parquet", "link.parquet")
    shutil.copytree(Path(detectors.__file__).parent / "belle2", "mine")
    for source, out in [
        ("events.parquet", "link.parquet"),
        ("flat-hits.csv.gz", "flat-particles.csv.gz"),
        ("events.parquet", next(Path("mine").glob("*.csv"))),
    ]:
        with pytest.raises(InputError, match="is an input"):
            run(spy, source, out, detector="mine/detector.toml")
    JOURNAL.mkdir()
    (JOURNAL / "notes.txt").write_text("mine")
    run(spy)
    assert [path.name for path in JOURNAL.iterdir()] == ["notes.txt"]
