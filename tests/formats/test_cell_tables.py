"""Calorimeter cells and their truth as plain tables."""

import numpy as np
import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet as pq
import pytest

import hitweave
from hitweave.detectors.detector import load_detector
from hitweave.errors import InputError
from hitweave.flow.targets import with_targets
from hitweave.formats.read import read_events

CLD = load_detector("cld")
RULES = {"detector": "cld", "model": "flow-rules"}


def tables():
    """A pion on four layers with no cell, and a photon. The second event has only a cell."""
    radius = np.array([14.05, 36.5, 58.45, 128.7])
    hits = {"event_id": [3] * 4, "hit_id": [0, 1, 2, 3], "x": radius, "y": [0.0] * 4}
    hits |= {"z": [0.0] * 4, "particle_id": [7] * 4}
    cells = {
        "event_id": [3, 3, 5],
        "cell_id": [11, 10, 10],
        "subdetector": ["ECAL", "hcal", "ecal"],
    }
    cells |= {"x": [0.0] * 3, "y": [2160.0, 2500, 2160], "z": [0.0] * 3, "energy": [1.5, 0.5, 1]}
    cells |= {"board": ["a", "b", "c"]}
    links = {"event_id": [3] * 3, "cell_id": [10, 11, 11], "particle_id": [9, 9, 0]}
    links |= {"share": [1.0, 0.8, 0.2]}
    particles = {"event_id": [3, 3], "particle_id": [9, 7], "pdg": [22, 211], "charge": [0, 1]}
    particles |= {"mass": [0.0, 3], "px": [0.0, 4], "py": [2.0, 0], "pz": [0.0, 0]}
    particles |= {k: [0.0, 0] for k in ("vx", "vy", "vz")}
    return {"hits": hits, "cells": cells, "links": links, "particles": particles}


def saved(folder, parts, ending="parquet"):
    write = pq.write_table if ending == "parquet" else pyarrow.csv.write_csv
    for name, columns in parts.items():
        write(pa.table(columns), folder / f"run-{name}.{ending}")
    return folder / f"run-hits.{ending}"


@pytest.mark.parametrize("ending", ["parquet", "csv"])
def test_a_charged_particle_with_hits_and_no_cell_is_a_target(tmp_path, ending):
    saved(tmp_path, tables(), ending)
    first, second = hitweave.reconstruct(tmp_path / "run-*", **RULES).to_arrow().to_pylist()
    found = [(t["pdg"], t["energy"], t["cluster_weight"]) for t in first["targets"]]
    assert found == [(211, 5, 0), (22, 2, pytest.approx(0.5 + 0.8 * 1.5))]
    assert [(c["board"], c["particle_number"]) for c in first["cells"]] == [("a", 2), ("b", 2)]
    assert (second["event_id"], len(second["cells"]), second["targets"]) == (5, 1, [])


def test_cells_need_no_truth_and_are_never_overwritten(tmp_path):
    path = saved(tmp_path, {name: tables()[name] for name in ("hits", "cells")})
    assert "targets" not in hitweave.reconstruct(path, **RULES).to_arrow().column_names
    with pytest.raises(InputError, match="run-cells"):
        hitweave.reconstruct(path, tmp_path / "run-cells.parquet", **RULES)


@pytest.mark.parametrize(
    ("part", "column", "values", "cause"),
    [
        ("cells", "energy", [1.0, np.nan, 1], "event 3: column 'energy' has a null or NaN"),
        ("cells", "cell_id", [1, 1, 1], "'cell_id' has 1 more than once"),
        ("cells", "subdetector", ["ecal", "tpc", "ecal"], "none of ecal, hcal"),
        ("cells", "z", None, "column 'z' is missing"),
        ("links", "share", [1.0, -1, 1], "negative"),
        ("links", "particle_id", [9, 8, 0], "has 8, which run-particles.parquet lacks"),
        ("particles", "mass", None, "column 'mass' is missing"),
    ],
)
def test_a_fault_is_named(tmp_path, part, column, values, cause):
    parts = tables()
    parts[part] = {k: v for k, v in (parts[part] | {column: values}).items() if v is not None}
    with pytest.raises(InputError, match=cause):
        list(read_events(saved(tmp_path, parts), CLD))


def test_without_its_tracks_the_real_event_keeps_its_charged_targets(reference_data):
    (raw,) = read_events(reference_data / "flow/cld_nunuHbb_240_REC.edm4hep.root", CLD)
    bare = {k: v for k, v in raw.flow.items() if k not in ("helices", "clusters", "track_links")}
    given, ours = (
        with_targets(events).flow["targets"]
        for events in (raw, type(raw)(**vars(raw) | {"flow": bare}))
    )
    assert 116.54 <= ours["energy"].sum() < 117  # perfect tracking may add a soft particle
    tracked = given["energy"][given["charge"] != 0]
    distance = np.abs(tracked[:, None] - ours["energy"][ours["charge"] != 0]).min(axis=1)
    assert len(tracked) == 21 and np.count_nonzero(distance < 1e-6) >= 19


def test_full_simulation_passes_the_gates_and_converts_to_mlpfs_data(reference_data, tmp_path):
    path, options = reference_data / "cld/qq-train-hits.parquet", {"detector": "cld", "events": 100}
    events = hitweave.convert(path, tmp_path / "events.parquet", **options)
    assert hitweave.validate(events).failed == []
    mlpf = hitweave.convert(events, tmp_path / "mlpf.parquet", format="mlpf", events=2)
    (back,) = read_events(mlpf.path, CLD)
    cells = pq.read_table(path.with_name("qq-train-cells.parquet"), filters=[("event_id", "<", 2)])
    assert back.flow["cells"]["energy"] == pytest.approx(cells["energy"].to_numpy())
