"""Whole runs: what a map allows, what it refuses, and any mass and charge."""

import numpy as np
import pytest
from field_maps import ACROSS, ALONG, solenoid, toroid, write_map

import hitweave
from hitweave.detectors.detector import load_detector
from hitweave.models.description import carried
from hitweave.physics.hypothesis import mass_and_charge


def described(folder, field, axes):
    write_map(folder / "map.txt", field, axes)
    text = 'name = "stack"\nfield_map = "map.txt"\n'
    for z in (200, 500, 800, 2200, 2500, 2800):
        text += f"[[layers]]\ncentre = [0, 0, {z}]\nsize = [2000, 2000]\n"
        text += "resolution = [0.01, 0.01]\nradiation_lengths = 0.002\n"
    text += "[source]\ndirection = [0, 0, 1]\ndivergence = 0.1\nmomentum = [2, 9]\nparticles = 20\n"
    (folder / "stack.toml").write_text(text)
    return folder / "stack.toml"


def test_a_toroid_fits_groups_and_refuses_to_find_or_align(tmp_path):
    path = described(tmp_path, toroid, (ACROSS[::2], ACROSS[::2], ALONG[32:]))
    events = hitweave.simulate(detector=path, events=3, seed=1)
    result = hitweave.reconstruct(events, groups="truth")
    assert result.metadata["field"].startswith("from its map")
    assert result.quality.median_chi2_ndf == pytest.approx(0.9, abs=0.25)
    for run in (hitweave.reconstruct, hitweave.calibrate):
        with pytest.raises(hitweave.InputError, match="points nearly one way"):
            run(events, tmp_path / ("c.toml" if run is hitweave.calibrate else "out.parquet"))


def test_a_model_folder_carries_the_map(tmp_path):
    detector = load_detector(described(tmp_path, solenoid, (ACROSS[15:], ALONG)))
    (folder := tmp_path / "model").mkdir()
    for name, content in carried(detector).items():
        (folder / name).write_bytes(content)
    copy = load_detector(folder / "detector.toml")
    assert np.array_equal(copy.field_map.values, detector.field_map.values)


def test_a_hypothesis_is_a_name_or_numbers():
    assert mass_and_charge("alpha") == (pytest.approx(3.7274, abs=1e-4), 2)
    assert mass_and_charge("0.5") == (0.5, 1) and mass_and_charge("11.175,6") == (11.175, 6)
    for wrong in ("pione", "0", "nan", "1,0", "1,1.5", "1,"):
        with pytest.raises(hitweave.InputError, match="mass hypothesis"):
            mass_and_charge(wrong)
