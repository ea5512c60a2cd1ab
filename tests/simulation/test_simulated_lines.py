"""Layers of strips and wires, and slow drift. `pytest -s` prints the figures."""

from dataclasses import replace

import numpy as np
import pytest
import tomli_w

import hitweave
from hitweave.detectors.detector import load_detector
from hitweave.errors import InputError
from hitweave.events.schema import CDC, STRIP, WIRE
from hitweave.formats.groups import true_groups
from hitweave.pipeline.reconstruct import Reconstruction
from hitweave.simulation.simulate import simulate_events

SILICON = {"resolution": 0.02, "radiation_lengths": 0.005}
STRIPS = {**SILICON, "kind": "strip", "length": 80.0}
WIRES = {"kind": "wire", "resolution": 0.12, "radiation_lengths": 1e-4, "pitch": 14.0}
SOURCE = {"species": "muon", "particles": 4, "momentum": [1.0, 5.0]}
BARREL = {
    "field": [0, 0, 2.0],
    "source": SOURCE | {"eta": [-1.0, 1.0]},
    "layers": [
        *({**SILICON, "radius": r, "z": [-200, 200]} for r in (30, 60)),
        *(
            {**STRIPS, "radius": r + 3 * k, "z": [-400, 400], "stereo": 0.1 * k}
            for r in (120, 200)
            for k in (0, 1)
        ),
        *(
            {**WIRES, "radius": 300 + 14 * k, "z": [-900, 900], "stereo": 0.05 * (-1) ** k}
            for k in range(24)
        ),
    ],
}
FORWARD = {
    "field": [0, 0, 2.0],
    "source": SOURCE | {"eta": [1.5, 2.0]},
    "layers": [
        {**STRIPS, "radius": [40, 900], "z": z + 4 * k, "stereo": 0.1 * k - 0.05}
        for z in (300, 600, 900, 1200, 1500)
        for k in (0, 1)
    ],
}
DIPOLE = {
    "field": [0, 1.0, 0],
    "field_profile": {"z": [1200, 1500, 2500, 2800], "scale": [0, 1, 1, 0]},
    "source": SOURCE | {"direction": [0, 0, 1], "divergence": 0.05, "momentum": [3.0, 10.0]},
    "layers": [
        {
            **WIRES,
            "centre": [0, 0, z + 13 * k],
            "size": [3000, 2000],
            "stereo": (0, 0.2, -0.2)[k // 2],
            "offset": k % 2 / 2,
        }
        for z in (500, 1000, 3000, 3500)
        for k in range(6)
    ],
}
CASES = {"barrel": BARREL, "forward": FORWARD, "dipole": DIPOLE}


def described(folder, description):
    (path := folder / "detector.toml").write_text(tomli_w.dumps({"name": "test", **description}))
    return path


def vectors(hits, prefix):
    return np.column_stack([hits[prefix + axis] for axis in "xyz"])


@pytest.mark.parametrize("case", CASES)
def test_each_line_lies_at_its_measured_distance_from_the_particle(tmp_path, case):
    hits = simulate_events(load_detector(described(tmp_path, CASES[case])), events=range(60)).hits
    hits = hits.take(
        np.flatnonzero((hits["particle_id"] > 0) & np.isin(hits["kind"], (STRIP, WIRE)))
    )
    offset, v = vectors(hits, "true_") - vectors(hits, ""), vectors(hits, "v")
    across = np.cross(vectors(hits, "true_p"), v)
    distance = np.abs(np.vecdot(offset, across)) / np.linalg.norm(across, axis=1)
    on_wire = hits["kind"] == WIRE
    miss = np.where(
        on_wire, distance - hits["drift_distance"], np.vecdot(offset, vectors(hits, "u"))
    )
    assert np.std(miss / hits["sigma_u"]) == pytest.approx(1, abs=0.06)
    assert (np.abs(np.vecdot(offset, v)) <= hits["half_length"] + 1e-6).all()
    assert np.quantile(np.where(on_wire, distance, 0), 0.95) < 7.5  # the nearest wire fired


@pytest.mark.parametrize("case", CASES)
def test_the_fit_agrees_with_the_simulation(tmp_path, case):
    path = described(tmp_path, CASES[case])
    made = hitweave.simulate(tmp_path / "made.parquet", detector=path, events=120, seed=1)
    fit = hitweave.evaluate(hitweave.reconstruct(made.path, groups="truth")).fit
    print(
        case,
        fit.unfitted,
        fit.charge_efficiency,
        {k: round(p.width, 2) for k, p in fit.pulls.items()},
    )
    assert fit.compared.total > 350 and fit.charge_efficiency.value > 0.97
    for pull in fit.pulls.values():
        assert pull.width == pytest.approx(1, abs=0.2)


@pytest.mark.parametrize(
    ("layer", "words"),
    [
        ({**SILICON, "kind": "strip"}, "strips need a length"),
        ({**SILICON, "stereo": 0.1}, "for the kinds strip and wire"),
        ({**WIRES, "pitch": 0}, "wires need a pitch"),
        ({**WIRES, "stereo": 3.0}, "in radians"),
    ],
)
def test_an_incomplete_layer_is_refused(tmp_path, layer, words):
    layers = [{"radius": 100, "z": [-100, 100], **layer}]
    with pytest.raises(InputError, match=words):
        load_detector(described(tmp_path, {"field": [0, 0, 2], "layers": layers}))


def test_a_slow_gas_loses_no_hit_and_fits_as_well(belle2):
    (relation,) = belle2.calibration.drift
    slow = relation.model_copy(update={"time": tuple(4 * time for time in relation.time)})
    calibration = belle2.calibration.model_copy(update={"drift": (slow,)})
    figures = []
    for detector in (belle2, replace(belle2, calibration=calibration)):
        events = simulate_events(detector, "prompt", events=range(20), background=0.0)
        on_wires = (events.hits["subdetector"] == CDC) & (events.hits["particle_id"] > 0)
        fitted = Reconstruction(detector, None)(events, true_groups(events)).track_hits
        longest = detector.calibration.drift_table()["distance"].max()
        figures.append((on_wires.sum(), fitted["weight"].sum(), longest))
    print(figures)
    assert figures[1] == pytest.approx(figures[0], rel=0.02)
