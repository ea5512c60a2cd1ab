"""Our simulation beside Geant4, on the same generated particles. `pytest -s` prints the figures."""

from dataclasses import replace

import numpy as np
import pytest

from hitweave.detectors.detector import load_detector
from hitweave.events.events import Events
from hitweave.events.flow import HCAL, OTHER
from hitweave.flow.surfaces import depth_of
from hitweave.flow.targets import with_targets
from hitweave.formats.read import read_events
from hitweave.formats.rows import find_rows
from hitweave.simulation.flow.event import FlowSimulator, flow_events
from hitweave.simulation.hadrons import TRACED

CLD, EVENTS = load_detector("cld"), 150
KINDS = {"photons": (22,), "hadrons": (211, 130)}
# The last four are known shortfalls, which the manual states and which must not grow.
TOLERANCES = {
    "photons: response": 0.015,
    "hadrons: response": 0.04,
    "hadrons: cells a GeV": 0.22,
    "hadrons: share that reach the muon system": 0.6,
    "tracker hits of secondaries": 0.6,
    "tracker hits of backscatter or no particle": 0.35,
}


def again(full):
    generated, simulator = full.flow["generated"], FlowSimulator(CLD)
    rows, rng = np.zeros(len(generated), TRACED), np.random.default_rng(0)
    for name in ("pdg", "charge", "mass", "px", "py", "pz", "vx", "vy", "vz"):
        rows[name] = (generated if name in generated else full.particles)[name]
    final = generated["generator_status"] == 1
    own = (rows[final & (generated.group == k)] for k in range(len(full)))
    return flow_events(
        "again", range(len(full)), [simulator.event(rng, k, 1.0, False) for k in own]
    )


def figures(raw):
    flow = {k: v for k, v in raw.flow.items() if k not in ("helices", "track_links")}
    events = with_targets(replace(raw, flow=flow))
    targets, cells, hits, particles = (
        *map(events.flow.get, ("targets", "cells")),
        raw.hits,
        raw.particles,
    )
    own = find_rows(
        cells.group, cells["particle_number"], targets.group, targets["particle_number"]
    )

    def summed(values):
        return np.bincount(own + 1, values, len(targets) + 1)[1:]

    points, energy = np.stack([cells[k] for k in "xyz"]), cells["energy"]
    total = summed(energy).clip(1e-9)
    centre = np.stack([summed(energy * axis) / total for axis in points])[:, own]
    aside = np.linalg.norm(np.cross(points.T, centre.T), axis=1) / np.linalg.norm(
        centre, axis=0
    ).clip(1)
    each = {
        "response": total / targets["energy"],
        "cells a GeV": summed(None) / targets["energy"],
        "depth, mm": summed(energy * depth_of(*points, CLD.calorimeter.ecal)) / total,
        "width, mm": summed(energy * aside) / total,
    }
    found = {}
    for kind, codes in KINDS.items():
        chosen = (
            np.isin(targets["pdg"], codes) & (targets["energy"] > 3) & (abs(targets["eta"]) < 2)
        )
        found |= {f"{kind}: {k}": np.median(values[chosen]) for k, values in each.items()}
        low, high = np.quantile(each["response"][chosen], [0.16, 0.84])
        found[f"{kind}: spread of the response"] = (high - low) / 2
    in_hcal = cells["subdetector"] == HCAL
    found["hadrons: share in the HCAL"] = (
        summed(energy * in_hcal)[chosen].sum() / total[chosen].sum()
    )
    found["hadrons: share that reach the muon system"] = np.mean(
        summed(cells["subdetector"] == OTHER)[chosen] > 0
    )
    row = find_rows(hits.group, hits["particle_id"], particles.group, particles["particle_id"])
    born = np.stack([particles[f"v{k}"] for k in "xyz"])[:, row]
    primary = (row >= 0) & particles["primary"][row]
    back = (row < 0) | (depth_of(*born, CLD.calorimeter.ecal) > 0)
    for name, marks in (
        ("of primaries", primary),
        ("of secondaries", ~primary & ~back),
        ("of backscatter or no particle", back),
    ):
        found[f"tracker hits {name}"] = np.count_nonzero(marks) / len(raw)
    return found


def test_the_same_particles_leave_the_same_showers_and_hits(reference_data):
    batches = read_events(reference_data / "cld/qq-train-hits.parquet", CLD, events=EVENTS)
    full = Events.concatenate(list(batches))
    theirs, ours = figures(full), figures(again(full))
    for name, value in theirs.items():
        print(f"| {name} | {value:.3g} | {ours[name]:.3g} |")
    for name, value in theirs.items():
        assert ours[name] == pytest.approx(value, rel=TOLERANCES.get(name, 0.13)), name
