from dataclasses import replace

import numpy as np
import pytest

from hitweave.calibration.energy_scale import energy_scales
from hitweave.detectors.detector import load_detector
from hitweave.pipeline.flow import FlowReconstruction
from hitweave.pipeline.simulated import completed
from hitweave.simulation.simulate import simulate_events

CLD = load_detector("cld")


def test_energy_scales_undo_a_miscalibration():
    events = completed(simulate_events(CLD, "jets", events=range(60), seed=5), CLD, 5, False)
    cells, nominal = events.flow["cells"], energy_scales([events])
    assert nominal["ecal_scale"] == pytest.approx(CLD.calibration.ecal_scale, rel=0.02)
    assert nominal["hcal_scale"] == pytest.approx(CLD.calibration.hcal_scale, rel=0.05)
    wrong = cells["energy"] * np.array([1.25, 0.8, 1])[cells["subdetector"]]
    wrong = events.with_flow(cells=cells.with_columns(energy=wrong))
    scales = energy_scales([wrong])
    assert scales["ecal_scale"] == pytest.approx(nominal["ecal_scale"] / 1.25, rel=0.005)
    assert scales["hcal_scale"] == pytest.approx(nominal["hcal_scale"] / 0.8, rel=0.03)
    assert energy_scales([events.slice(0, 1)]) == {}


def test_a_calibration_gives_miscalibrated_cells_the_same_particles():
    events = completed(simulate_events(CLD, "jets", events=range(2), seed=5), CLD, 5, False)
    cells, known = events.flow["cells"], CLD.calibration
    wrong = cells.with_columns(energy=cells["energy"] * np.array([2, 0.5, 1])[cells["subdetector"]])
    scales = {"ecal_scale": known.ecal_scale / 2, "hcal_scale": known.hcal_scale * 2}
    mended = replace(CLD, calibration=known.model_copy(update=scales))
    expected, found = (
        FlowReconstruction(detector, inputs="hits")(given).flow["candidates"]["energy"]
        for detector, given in ((CLD, events), (mended, events.with_flow(cells=wrong)))
    )
    assert found == pytest.approx(expected, rel=1e-4)
