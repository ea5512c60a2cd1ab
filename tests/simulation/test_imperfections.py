"""Cracks, dead and noisy cells, miscalibration and the beam's background."""

import numpy as np
import pytest

from hitweave.detectors.detector import load_detector
from hitweave.events.flow import ECAL
from hitweave.flow.targets import with_targets
from hitweave.simulation.flow import event
from hitweave.simulation.flow.imperfections import Imperfections, in_crack, read_out
from hitweave.simulation.flow.readout import CELL, CELL_LINK
from hitweave.simulation.hadrons import TRACED

CLD = load_detector("cld")


def barrel_cells(n):
    """Even in azimuth and along z, on a cylinder of radius 2200 mm."""
    rng, cells = np.random.default_rng(0), np.zeros(n, CELL)
    phi, length = rng.uniform(-np.pi, np.pi, n), CLD.calorimeter.ecal.half_length
    cells["x"], cells["y"] = 2200 * np.cos(phi), 2200 * np.sin(phi)
    cells["z"], cells["energy"] = rng.uniform(-length, length, n), 1.0
    cells["cell_id"], cells["subdetector"] = np.arange(n), ECAL
    return cells


def test_cracks_lie_at_the_corners_and_take_their_share_of_the_barrel():
    cells = barrel_cells(100_000)
    lost = in_crack(cells, CLD.calorimeter, 10.0)
    across, along = 12 * 10 / (2 * np.pi * 2200), 5 * 10 / (2 * CLD.calorimeter.ecal.half_length)
    assert lost.mean() == pytest.approx(across + along, rel=0.1)
    degrees = np.degrees(np.arctan2(cells["y"], cells["x"]))[lost & (np.abs(cells["z"]) < 400)]
    assert degrees % 30 == pytest.approx(15, abs=0.14)


def test_dead_cells_lose_their_links_and_the_others_get_their_gains():
    cells, links = barrel_cells(20_000), np.zeros(20_000, CELL_LINK)
    links["cell_id"] = cells["cell_id"]
    faults = Imperfections(dead=0.05, miscalibration=0.1)
    cells, links = read_out(np.random.default_rng(1), cells, links, faults, CLD.calorimeter)
    assert len(cells) == pytest.approx(19_000, abs=150)
    np.testing.assert_array_equal(links["cell_id"], cells["cell_id"])
    assert np.log(cells["energy"]).std() == pytest.approx(0.1, rel=0.03)


@pytest.mark.parametrize("faults", [Imperfections(noise=300), Imperfections(beam_background=300)])
def test_noise_and_background_fire_cells_and_give_no_target(monkeypatch, faults):
    monkeypatch.setattr(event, "varied_imperfections", lambda rng: faults)
    made = event.FlowSimulator(CLD).event(np.random.default_rng(2), np.zeros(0, TRACED), 1.0, True)
    events = with_targets(event.flow_events("empty", range(1), [made]))
    cells = events.flow["cells"]
    assert not len(events.flow["targets"]) and not cells["particle_number"].any()
    if faults.noise:
        assert len(cells) == pytest.approx(300, abs=50) and cells["energy"].max() < 0.05
    else:
        assert len(cells) > 100 and len(events.hits) > 300
