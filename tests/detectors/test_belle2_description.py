import shutil
from importlib.resources import files

import numpy as np
import pyarrow.csv
import pytest

from hitweave.detectors.detector import load_detector
from hitweave.errors import InputError
from hitweave.events.schema import SVD
from hitweave.formats.read import read_events
from hitweave.physics.drift import drift_distance


def test_counts_of_wires_and_sensors(belle2):
    assert (len(belle2.wire_layers), len(belle2.wires)) == (56, 14_336)
    assert (belle2.sensors["subdetector"] == SVD).sum() == 172


def test_wires_pass_through_the_midpoints_that_basf2_gives(belle2, reference_data):
    table = pyarrow.csv.read_csv(reference_data / "belle2/basf2_cdchits.csv")
    layers = belle2.wire_layers[table["cdchit_clayer"].to_numpy()]
    wires = belle2.wires[layers["first_wire"] + table["cdchit_wire"].to_numpy()]
    z = (layers["z_backward"] + layers["z_forward"]) / 2
    for axis in "xy":
        expected = 10 * table[f"cdchit_middle_{axis}"].to_numpy()
        assert wires[axis] + wires[f"slope_{axis}"] * z == pytest.approx(expected, abs=0.3)


def test_geant4_strip_points_lie_on_their_sensors(belle2, reference_data):
    hits = next(read_events(reference_data / "belle2/geant4/bbbar_low-hits.parquet", belle2)).hits
    hits = hits.take(np.flatnonzero(hits["subdetector"] == SVD))
    sensors = belle2.sensors[belle2.sensor_index(hits)]
    offset = np.stack([hits[axis] for axis in "xyz"], 1) - sensors["centre"]
    assert np.abs((offset * sensors["normal"]).sum(1)).max() < 0.01
    assert (np.abs((offset * sensors["u"]).sum(1)) < sensors["width"] / 2 + 0.1).all()


@pytest.mark.parametrize(("time", "distance"), [(-11, -0.5), (54, 2.5), (107, 4.0), (900, 13)])
def test_the_drift_table_interpolates_the_calibration(belle2, time, distance):
    found = drift_distance(belle2.calibration.drift_table(), 0, float(time))[0]
    assert found == pytest.approx(distance, abs=1e-9)


def test_a_written_calibration_loads_unchanged(belle2, tmp_path):
    changed = belle2.calibration.model_copy(update={"name": 'a "run"', "dead_wires": ((3, 7),)})
    (tmp_path / "run.toml").write_text(changed.to_toml())
    assert load_detector("belle2", tmp_path / "run.toml").calibration == changed


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ("time_offset = 0.0", "time_offset = nan", "time_offset"),
        ("time_offset", "time_ofset", "time_ofset"),
        ("28.0", "2.0", "must rise"),
        ("dead_wires = []", "dead_wires = [[0, 160]]", "wire 160"),
        ("name =", "name", "TOML"),
    ],
)
def test_a_bad_calibration_is_refused_with_its_cause(tmp_path, old, new, cause):
    good = files("hitweave.detectors").joinpath("belle2/nominal.toml").read_text()
    (tmp_path / "bad.toml").write_text(good.replace(old, new))
    with pytest.raises(InputError, match=cause):
        load_detector("belle2", tmp_path / "bad.toml")


def test_an_unknown_detector_is_refused_with_the_known_ones():
    with pytest.raises(InputError, match="belle2"):
        load_detector("bell")


@pytest.mark.parametrize(
    ("file", "old", "new", "cause"),
    [
        ("wire_layers.csv", ",168.0,", ",,", "radius_mm"),
        ("wire_layers.csv", "-312.1", "600", "forward ends"),
        ("wire_layers.csv", "n_wires", "wires", "no column 'n_wires'"),
        ("sensors.csv", "0.009", "0", "sigma_u_mm"),
        ("detector.toml", "[0.0, 0.0, 1.5]", "[1.5, 0.0, 0.0]", "45 degrees"),
    ],
)
def test_a_bad_description_is_refused_with_its_cause(tmp_path, file, old, new, cause):
    folder = shutil.copytree(files("hitweave.detectors") / "belle2", tmp_path / "mine")
    (folder / file).write_text((folder / file).read_text().replace(old, new))
    with pytest.raises(InputError, match=cause):
        load_detector(folder / "detector.toml")
