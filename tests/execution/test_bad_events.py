import json

import numpy as np
import pyarrow.parquet as pq
import pytest
from distributed import Client, LocalCluster
from edm4hep_files import real_event, write_edm4hep
from test_workers import LOOPBACK
from typer.testing import CliRunner

import hitweave
from hitweave import InputError
from hitweave.cli.main import app

FAULTS = {0: "ECALBarrel.position.x", 2: "MCParticles.mass"}
LISTED = [
    {"source": "bad.root", "event_id": event_id, "problem": f"{name} is not finite"}
    for event_id, name in FAULTS.items()
]


@pytest.fixture(scope="module")
def path(reference_data, tmp_path_factory):
    events = [real_event(reference_data) for _ in range(5)]
    for number, name in FAULTS.items():
        events[number][name][0] = np.nan
    return write_edm4hep(tmp_path_factory.mktemp("skip") / "bad.root", events, reference_data)


def test_the_refusal_names_the_event_and_the_option(path):
    with pytest.raises(InputError, match=r"event 0: ECALBarrel.*--skip-bad-events"):
        hitweave.convert(path)
    with pytest.raises(InputError, match="Every event is bad"):
        hitweave.convert(path, events=range(0, 3, 2), skip_bad_events=True)


@pytest.mark.parametrize(("events", "kept"), [(2, [1, 3]), (range(0, 5, 2), [4])])
def test_bad_events_are_left_out_and_listed(path, events, kept, caplog):
    result = hitweave.convert(path, events=events, threads=2, skip_bad_events=True)
    assert result.to_arrow()["event_id"].to_pylist() == kept
    assert result.to_dict()["skipped_events"] == LISTED
    assert "bad.root, event 2: MCParticles.mass is not finite" in caplog.text


@pytest.mark.parametrize("command", ["validate", "reconstruct --model flow-rules -o o.parquet"])
def test_commands(path, command, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    words = [*command.split(), str(path), "--skip-bad-events", "--json"]
    printed = json.loads(CliRunner().invoke(app, words, catch_exceptions=False).stdout)
    assert (printed["events"], printed["skipped_events"]) == (3, LISTED)


def test_workers_and_a_resumed_run_give_the_same_file(path, tmp_path, monkeypatch):
    def run(name, **options):
        return hitweave.convert(path, tmp_path / name, skip_bad_events=True, **options).path

    def interrupt(_):
        heard.append(1)
        if len(heard) == 2:
            raise KeyboardInterrupt

    expected, heard = run("alone.parquet"), []
    assert json.loads(pq.read_schema(expected).metadata[b"hitweave"])["skipped_events"] == LISTED
    assert pq.read_table(expected)["event_id"].to_pylist() == [1, 3, 4]
    with pytest.raises(KeyboardInterrupt):
        run("resumed.parquet", progress=interrupt)
    assert run("resumed.parquet", progress=heard.append).read_bytes() == expected.read_bytes()
    assert len(heard) == 4
    with (
        LocalCluster(
            n_workers=1, threads_per_worker=3, processes=False, protocol="tcp", **LOOPBACK
        ) as workers,
        Client(workers, set_as_default=False) as client,
    ):
        assert run("shared.parquet", scheduler=client).read_bytes() == expected.read_bytes()
