import json
from dataclasses import replace

import numpy as np
import pytest
from edm4hep_files import REAL, UPSTREAM
from typer.testing import CliRunner

import hitweave
from hitweave.cli.main import app
from hitweave.detectors.detector import load_detector
from hitweave.events.collection import Collection
from hitweave.flow.gates.table import new_gates
from hitweave.formats.mlpf.parquet import read_parquet, write_parquet
from hitweave.formats.table import parquet_table


@pytest.fixture(scope="module")
def records(reference_data):
    """The event as MLPF's converter wrote it."""
    return read_parquet(parquet_table(reference_data / UPSTREAM[1]))


def changed(records, field, column, change):
    values = change(records[field][column].copy()) + np.zeros(len(records[field]))
    return replace(
        records, fields={**records.fields, field: records[field].with_columns(**{column: values})}
    )


def cut(records, field, kept):
    return replace(records, fields={**records.fields, field: records[field].take(np.arange(kept))})


def dropped(records, field):
    return replace(records, fields={k: v for k, v in records.fields.items() if k != field})


def no_muons(records):
    return changed(records, "ytarget_track", "pdg", lambda v: np.where(v == 13, 211, v))


def leaking(records):
    records = changed(records, "ytarget_cluster", "energy", lambda v: 1000 * v)
    return changed(records, "ytarget_cluster", "cluster_weight", lambda v: 1)


def setting(field, column, value):
    return lambda records: changed(records, field, column, lambda v: value)


def scaling(field, column, factor):
    return lambda records: changed(records, field, column, lambda v: factor * v)


SPOILERS = [
    ("S2", lambda records: dropped(records, "genjet")),
    ("S3", lambda records: cut(records, "ytarget_hit_calo", 100)),
    ("S4", setting("X_track", "chi2", np.inf)),
    ("H1", setting("ytarget_track", "particle_number", 0)),
    ("H1", setting("ytarget_hit_calo", "particle_number", 3)),
    ("H1", setting("ytarget_hit_tracker", "particle_number", 77)),
    ("H1", no_muons),
    ("H2", lambda records: cut(records, "X_hit_tracker", 0)),
    ("H3", scaling("ytarget_hit_calo", "pt", 2)),
    ("H4", scaling("X_hit_calo", "energy", 1000)),
    ("V1", setting("X_cluster", "z", np.nan)),
    ("V2", scaling("X_cluster", "x", -1)),
    ("T1", lambda records: cut(records, "X_track", 0)),
    ("T2", setting("ytarget_cluster", "pdg", 0)),
    ("T2", scaling("ytarget_cluster", "energy", -1)),
    ("T3", setting("ytarget_cluster", "charge", 1)),
    ("T4 track", scaling("X_track", "pt", 3)),
    ("T4 cluster", scaling("X_cluster", "energy", 0.3)),
    ("Y1", scaling("ytarget_hit_calo", "pt", 1.01)),
    ("Y2", setting("ytarget_track", "jet", 2)),
    ("R1", scaling("targetjet", "pt", 1.2)),
    ("R1", scaling("targetjet", "pt", 0.99)),
    ("R2", scaling("ytarget_cluster", "cluster_weight", 1000)),
    ("M1", setting("ytarget_track", "cluster_weight", 0.7)),
    ("E1", setting("ytarget_track", "simulator_status", -(2**31))),
    ("W1", leaking),
    ("P1", lambda records: cut(records, "ycand_track", 3)),
    ("P2", setting("ycand_cluster", "pdg", 2112)),
    ("P3", scaling("ycand_cluster", "energy", 2)),
    ("G1", setting("genmet", "pt", -1)),
    ("G2", lambda records: cut(records, "genjet", 0)),
    ("G3", scaling("ytarget_track", "energy", 0.5)),
    ("G4", no_muons),
]


def verdict(name, *batches):
    (gate,) = (gate for gate in new_gates(load_detector("cld")) if gate.gate == name)
    for records in batches:
        gate.add(records)
    return gate.verdict()


def test_every_gate_has_a_spoiler():
    assert {name for name, _ in SPOILERS} == {g.gate for g in new_gates(load_detector("cld"))}


@pytest.mark.parametrize(("name", "spoil"), SPOILERS)
def test_a_gate_fails_on_its_fault_alone(records, name, spoil):
    # The event has no energetic muon, no faint target and no jet that gained energy.
    mend = {
        "R1": scaling("targetjet", "pt", 1.001),
        "M1": setting("ytarget_track", "cluster_weight", 0.05),
    }
    mend["W1"] = setting("ytarget_track", "cluster_weight", 0.6)
    copies = 150 if name in ("H2", "T1", "R1", "M1", "G2", "G4") else 1
    assert verdict(name, *[mend.get(name, lambda r: r)(records)] * copies).status == "passed"
    assert verdict(name, *[spoil(records)] * copies).status == "failed"


@pytest.mark.parametrize("name", [REAL, *UPSTREAM])
def test_the_real_event_fails_nothing_and_says_what_one_event_cannot_show(reference_data, name):
    validation = hitweave.validate(reference_data / name)
    statuses = {gate.gate: gate.status for gate in validation.gates}
    assert not validation.failed and statuses["G3"] == "passed"
    assert statuses["M1"] == statuses["W1"] == "not judged"


def test_no_events_fail(reference_data):
    assert hitweave.validate(reference_data / UPSTREAM[0], events=0).failed == ["S1"]


def test_the_command_names_failures_and_their_events(records, tmp_path, reference_data):
    spoiled = setting("X_cluster", "sigma_x", np.nan)(cut(records, "ycand_track", 3))
    spoiled.fields["ytarget_track"] = Collection.concatenate([records["ytarget_track"]])
    spoiled["ytarget_track"]["particle_number"][1] = 35
    write_parquet(tmp_path / "bad.parquet", [records, spoiled])
    done = CliRunner().invoke(app, ["validate", str(tmp_path / "bad.parquet"), "--json"])
    report = json.loads(done.stdout)
    observed = {gate["gate"]: gate["observed"] for gate in report["gates"]}
    assert done.exit_code == 1 and {"S4", "H1", "P1"} <= set(report["failed"])
    assert "event 1: X_cluster has a value of 'sigma_x'" in observed["S4"]
    assert "event 1: particle number 35 is repeated" in observed["H1"]
    done = CliRunner().invoke(app, ["validate", str(tmp_path / "bad.parquet"), "--events", "1"])
    assert done.exit_code == 0 and "not judged" in done.stdout
