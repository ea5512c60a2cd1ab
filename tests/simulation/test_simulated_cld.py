"""Our simulation beside full simulation, on the same particles. `pytest -s` prints the figures."""

from dataclasses import replace

import numpy as np
import pytest

from hitweave.detectors.calibration import Calibration
from hitweave.detectors.detector import load_detector
from hitweave.events.events import Events
from hitweave.events.flow import ECAL, HCAL
from hitweave.flow.kinematics import visible
from hitweave.flow.targets import with_targets
from hitweave.formats.read import read_events
from hitweave.pipeline.simulated import completed
from hitweave.simulation.flow.event import FlowSimulator, flow_events
from hitweave.simulation.hadrons import TRACED

uproot = pytest.importorskip("uproot")
_COLUMNS = {"pdg": "PDG", "charge": "charge", "mass": "mass"}
_COLUMNS |= {f"p{k}": f"momentum.{k}" for k in "xyz"} | {f"v{k}": f"vertex.{k}" for k in "xyz"}


def again(path, entry, detector, times):
    """Simulate the generator's particles of one event of a file."""
    with uproot.open(path) as file:

        def column(name):
            return file["events"][f"MCParticles.{name}"].array(library="np")[entry]

        final = column("generatorStatus") == 1
        rows = np.zeros(final.sum(), TRACED)
        for ours, theirs in _COLUMNS.items():
            rows[ours] = column(theirs)[final]
    rows["mass"] = abs(rows["mass"])
    simulator, rng = FlowSimulator(detector), np.random.default_rng(0)
    made = [simulator.event(rng, rows, 1.0, False) for _ in range(times)]
    return flow_events("again", range(times), made)


def showers(event, chosen, part):
    """Each cell's energy, layer and distance from the axis of its shower, for chosen targets."""
    cells, found = event.flow["cells"], [np.zeros((0, 3))]
    for number in event.flow["targets"]["particle_number"][chosen]:
        own = (cells["particle_number"] == number) & (cells["subdetector"] == part)
        if own.sum() > 2:
            points = np.column_stack([cells[axis][own] for axis in "xyz"])
            axis = np.median(points, axis=0)
            distance = np.linalg.norm(np.cross(points, axis / np.linalg.norm(axis)), axis=1)
            found.append(np.c_[cells["energy"][own], cells["readout_layer"][own], distance])
    return np.concatenate(found).T


def figures(event):
    cells, helices, targets = (event.flow[key] for key in ("cells", "helices", "targets"))
    found = {
        "tracker hits": len(event.hits),
        "tracker hit, median keV": 1e6 * np.median(event.hits["energy"]),
        "helices": len(helices),
        "helices of 5 hits or fewer": np.sum(helices["ndf"] <= 5),
        "clusters": len(event.flow["clusters"]),
        "clusters' GeV": event.flow["clusters"]["energy"].sum(),
        "targets": len(targets),
        "charged targets": np.count_nonzero(targets["charge"]),
        "targets' GeV": visible(targets)[0, 3],
    }
    hadrons = np.isin(targets["pdg"], (211, 130)) & (targets["energy"] > 2)
    for name, part in (("ECAL", ECAL), ("HCAL", HCAL)):
        own = cells["subdetector"] == part
        found |= {f"{name} cells": own.sum(), f"{name} GeV": cells["energy"][own].sum()}
        found |= {
            f"{name} MeV, {q}%": 1e3 * np.percentile(cells["energy"][own], q) for q in (50, 90)
        }
        found[f"{name} cells later than 1 ns"] = np.sum(cells["time"][own] > 1)
        distance = showers(event, hadrons, part)[2]
        found |= {f"hadrons' {name} mm, {q}%": np.percentile(distance, q) for q in (50, 90)}
    energy, layer, distance = showers(event, targets["pdg"] == 22, ECAL)
    found["photons' cells per GeV"] = len(energy) / energy.sum()
    found["photons' mean layer"] = np.average(layer, weights=energy)
    return found | {f"photons' mm, {q}%": np.percentile(distance, q) for q in (50, 90)}


def test_the_real_event_could_be_one_of_ours(reference_data):
    path, cld = reference_data / "flow/cld_nunuHbb_240_REC.edm4hep.root", load_detector("cld")
    cld = replace(cld, calibration=Calibration(name="this event's own scale"))
    real = figures(with_targets(next(read_events(path, cld))))
    events = completed(again(path, 0, cld, 100), cld, 0, False)
    ours, pulls = [figures(events.slice(k, k + 1)) for k in range(len(events))], {}
    for name, value in real.items():
        mean, spread = np.mean([k[name] for k in ours]), np.std([k[name] for k in ours])
        print(f"| {name} | {value:.1f} | {mean:.1f} +- {spread:.1f} |")
        pulls[name] = abs(value - mean) / spread
    assert np.median(list(pulls.values())) < 1.2
    assert max(pulls.values()) < 4, pulls


def test_clic_photons_fire_as_many_cells(reference_data):
    path, clic = reference_data / "flow/clic_gamma_10GeV_REC.edm4hep.root", load_detector("clic")
    real = Events.concatenate(list(read_events(path, clic))).flow["cells"]
    assert len(real.counts) == 3
    for entry, count in enumerate(real.counts):
        ours = again(path, entry, clic, 100).flow["cells"].counts
        print(f"photon {entry}: {count} cells, ours {ours.mean():.0f} +- {ours.std():.0f}")
        assert count == pytest.approx(ours.mean(), abs=3 * ours.std())
