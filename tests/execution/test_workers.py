"""A real scheduler on the loopback address, with two worker processes."""

import shutil
import socket
import sys
from pathlib import Path

import pytest
from distributed import Client, LocalCluster

import hitweave
from hitweave import InputError
from hitweave.execution import chunks
from hitweave.execution import scheduler as cluster
from hitweave.execution.inputs import open_inputs

LOOPBACK = {"host": "127.0.0.1", "dashboard_address": None}
LOOPBACK["scheduler_kwargs"] = {"dashboard": False, "dashboard_address": "127.0.0.1:0"}
KILL = "os.kill(os.getpid(), signal.SIGKILL)"


@pytest.fixture(scope="module")
def client():
    options = LOOPBACK | {
        "scheduler_kwargs": LOOPBACK["scheduler_kwargs"] | {"allowed_failures": 1}
    }
    with (
        LocalCluster(n_workers=2, threads_per_worker=1, **options) as workers,
        Client(workers, set_as_default=False) as connected,
    ):
        yield connected


def both(function, *arguments, scheduler, out="out.parquet", **options):
    alone = function(*arguments, f"alone-{out}", **options)
    shared = function(*arguments, out, scheduler=scheduler, **options)
    assert shared.path.read_bytes() == alone.path.read_bytes()
    assert shared.to_dict() | {"output": 0} == alone.to_dict() | {"output": 0}
    assert not list(Path().glob(".*"))
    return shared


@pytest.mark.parametrize(
    ("source", "options"),
    [
        ("events.parquet", {}),
        ("flat-hits.csv.gz", {"events": range(2, 9), "batch_hits": 1, "groups": "truth"}),
        ("*/flat-*", {"out": "out.csv", "events": range(0)}),
        ("*/flat-*", {"groups": "truth"}),
    ],
)
def test_reconstruction_equals_that_of_one_process(here, client, source, options):
    for folder in "ab":
        Path(folder).mkdir()
        for file in here.glob("flat-*"):
            shutil.copy(file, folder)
    both(hitweave.reconstruct, source, scheduler=client.scheduler.address, **options)


def test_workers_write_the_same_parts(here, client):
    alone = hitweave.reconstruct("events.parquet", "alone/", groups="truth")
    shared = hitweave.reconstruct("events.parquet", "out/", groups="truth", scheduler=client)
    ours, plain = ({f.name: f.read_bytes() for f in r.path.iterdir()} for r in (shared, alone))
    assert ours == plain and len(ours) == 13


def test_simulation_and_evaluation_do_too(here, client, text):
    options = {"detector": "redvid", "generator": "2", "events": 600}
    shared = both(hitweave.simulate, scheduler=client, **options)
    assert text(hitweave.simulate(scheduler=client, **options)) == text(shared)
    tracks = hitweave.reconstruct("events.parquet", "tracks.parquet")
    graded = hitweave.evaluate(tracks, scheduler=client)
    assert (graded.events, graded.to_dict()) == (12, hitweave.evaluate(tracks).to_dict())


def test_a_folders_events_are_cut_into_chunks(here, client, reference_data):
    folder = reference_data / "acts"
    assert len(list(chunks.chunks_of(open_inputs(folder, None, None), None, 1))) == 2
    both(hitweave.reconstruct, folder, scheduler=client, groups="truth")


def test_entries_are_cut_into_chunks(here, client, reference_data):
    file = reference_data / "flow/clic_gamma_10GeV_REC.edm4hep.root"
    events = hitweave.convert(file, "two.parquet", events=2)
    assert len(list(chunks.chunks_of(open_inputs(file, None, None), 2, 1))) == events.n_events == 2
    both(hitweave.convert, file, scheduler=client, events=2)


def test_a_model_is_loaded_once_and_never_stale(here, client, spy):
    hitweave.reconstruct("events.parquet", "out.parquet", model=spy.name, scheduler=client)
    loads = (spy.folder / "loads").read_text().split()
    assert spy.events() == 12
    assert 2 <= len(loads) == len(set(loads))
    spy.file.write_text(spy.file.read_text().replace("% 50", "% 7"))
    del sys.modules[spy.module]
    with pytest.raises(InputError, match="restart the workers"):
        hitweave.reconstruct("events.parquet", "new.parquet", model=spy.name, scheduler=client)


def test_bad_input_on_a_worker_is_one_sentence(here, client):
    before = set(here.iterdir())
    with pytest.raises(InputError, match=r"^[^\n]*events\.parquet[^\n]*$"):
        hitweave.reconstruct("events.parquet", "out.parquet", detector="redvid", scheduler=client)
    assert set(here.iterdir()) == before


def test_a_killed_worker_loses_and_doubles_nothing(here, client, spy):
    options = {"model": spy.name}
    alone = hitweave.reconstruct("events.parquet", "alone.parquet", **options)
    spy.doom(4, KILL)
    shared = hitweave.reconstruct("events.parquet", "out.parquet", scheduler=client, **options)
    assert not (spy.folder / "fate").exists()
    assert shared.path.read_bytes() == alone.path.read_bytes()

    spy.doom(8, KILL, once=False)
    with pytest.raises(InputError, match="workers died"):
        hitweave.reconstruct("events.parquet", "again.parquet", scheduler=client, **options)
    (spy.folder / "fate").unlink()
    spy.events()
    resumed = hitweave.reconstruct("events.parquet", "again.parquet", **options)
    assert spy.events() < 12
    assert resumed.path.read_bytes() == alone.path.read_bytes()


def test_a_lost_scheduler_is_one_sentence(here, spy, caplog):
    with LocalCluster(
        n_workers=1, threads_per_worker=1, processes=False, protocol="tcp", **LOOPBACK
    ) as doomed:
        options = {"model": spy.name, "scheduler": doomed.scheduler_address}
        with pytest.raises(InputError, match="The scheduler has gone"):
            hitweave.reconstruct(
                "events.parquet", "o.parquet", progress=lambda _: doomed.close(), **options
            )
    assert not [record for record in caplog.records if record.name == "distributed.client"]
    spy.events()
    assert hitweave.reconstruct("events.parquet", "o.parquet", model=spy.name).n_events == 12
    assert spy.events() < 12


def test_a_bad_address_is_one_sentence(here, monkeypatch):
    monkeypatch.setattr(cluster, "PATIENCE", 0.2)
    with socket.socket() as silent:  # ours, and it never listens
        silent.bind(("127.0.0.1", 0))
        port = silent.getsockname()[1]
        for address in (f"tcp://127.0.0.1:{port}", f"nonsense://127.0.0.1:{port}", "127.0.0.1:x"):
            with pytest.raises(InputError, match=r"^No Dask scheduler answers at \S+$"):
                hitweave.reconstruct("events.parquet", "out.parquet", scheduler=address)
    with pytest.raises(InputError, match="A scheduler is an address"):
        hitweave.simulate("out.parquet", scheduler="")
    assert not list(here.glob("*out*"))
