import os
import shutil
from pathlib import Path

import numpy as np
import pytest

import hitweave.detectors
from hitweave.detectors.detector import load_detector
from hitweave.errors import InputError
from hitweave.pipeline.detector_cache import cached_detector


@pytest.fixture
def folder(tmp_path):
    return shutil.copytree(Path(hitweave.detectors.__file__).parent / "belle2", tmp_path / "mine")


def contents(detector):
    arrays = detector.wire_layers, detector.sensors, detector.field
    return [array.tobytes() for array in arrays], detector.calibration


def test_a_detector_is_built_once():
    assert cached_detector("belle2") is cached_detector("belle2")
    assert cached_detector("belle2", "basf2").calibration.name == "basf2"
    np.testing.assert_array_equal(cached_detector("belle2", None, 2.0).nominal_field, [0, 0, 2])


@pytest.mark.parametrize(
    ("file", "calibration", "old", "new"),
    [
        ("detector.toml", None, "1.5]", "1.4]"),
        ("wire_layers.csv", None, "168", "169"),
        ("sensors.csv", None, "135", "136"),
        ("nominal.toml", None, '"nominal"', '"changed"'),
        ("basf2.toml", "basf2", '"basf2"', '"other"'),
        ("basf2.toml", "{}/basf2.toml", '"basf2"', '"other"'),
    ],
)
def test_an_edit_is_seen_even_with_the_same_size_and_time(folder, file, calibration, old, new):
    path, arguments = folder / file, (folder / "detector.toml", calibration)
    if calibration:
        arguments = arguments[0], calibration.format(folder)
    before, stamp = contents(cached_detector(*arguments)), path.stat()
    path.write_text(path.read_text().replace(old, new))
    os.utime(path, ns=(stamp.st_atime_ns, stamp.st_mtime_ns))
    assert contents(cached_detector(*arguments)) == contents(load_detector(*arguments)) != before


@pytest.mark.parametrize("file", ["detector.toml", "sensors.csv", "nominal.toml"])
def test_a_deleted_file_is_missed(folder, file):
    cached_detector(folder / "detector.toml")
    (folder / file).unlink()
    with pytest.raises(InputError):
        cached_detector(folder / "detector.toml")
