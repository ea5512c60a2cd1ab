import numpy as np
import pytest
from field_maps import ACROSS, ALONG, mapped, planes, solenoid, toroid, write_map

from hitweave.detectors.detector import load_detector
from hitweave.errors import InputError
from hitweave.fitting.medium import medium_of
from hitweave.propagation.frames import fields_at

LAYERS = planes(-2000, 0, 2000, size=2000)
POINTS = np.random.default_rng(1).uniform(-1, 1, (40, 3)) * (1600, 1600, 3400)
RZ = (ACROSS[15:], ALONG)


def field_of(detector):
    return fields_at(POINTS, medium_of(detector, 0.1))


@pytest.mark.parametrize("axes", [RZ, (ACROSS, ACROSS[::2], ALONG[::4])])
def test_a_map_is_interpolated_as_scipy_does_and_mirrors_as_a_solenoid(tmp_path, axes):
    path = tmp_path / "map.txt"
    between = write_map(path, solenoid, axes)
    expected = np.array([between(*point) for point in POINTS])
    assert 0 < (~expected.any(axis=1)).sum() < 25  # some lie outside
    detector = mapped(path, LAYERS)
    assert field_of(detector) == pytest.approx(expected, abs=1e-8)
    assert detector.field.tolist() == [0, 0, 2] and detector.field_has_axis

    write_map(path, solenoid, [nodes[nodes >= 0] for nodes in axes])
    assert field_of(mapped(path, LAYERS, {"mirror": True})) == pytest.approx(expected, abs=1e-8)
    with pytest.raises(InputError, match="mirror = true"):
        mapped(path, LAYERS)


def test_headings_commas_units_and_the_order_of_rows_do_not_matter(tmp_path):
    path = tmp_path / "map.txt"
    write_map(path, solenoid, RZ)
    expected, rows = field_of(mapped(path, LAYERS)), np.loadtxt(path)
    rows = np.random.default_rng(2).permutation(rows) * (0.1, 0.1, 1e4, 1e4)
    heading = "\ufeff% cm and gauss\r\n\r\nr,z,Br,Bz"
    np.savetxt(path, rows, delimiter=",", newline="\r\n", header=heading, comments="")
    units = {"length_unit": 10, "field_unit": 1e-4}
    assert field_of(mapped(path, LAYERS, units)) == pytest.approx(expected)
    for key in units:
        with pytest.raises(InputError, match=key):
            mapped(path, planes(-2000, 2000, size=6000), units | {key: 1})


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda rows: rows[1:], "one for each node"),
        (lambda rows: np.r_[rows[1:], rows[-1:]], "one for each node"),
        (lambda rows: rows[rows[:, 0] != 300], "evenly spaced"),
        (lambda rows: rows[rows[:, 0] == 0], "two nodes"),
        (lambda rows: rows[:, :3], "every row needs"),
        (lambda rows: rows[:0], "every row needs"),
        (lambda rows: np.where(rows == 2, np.nan, rows), "every row needs"),
        (lambda rows: rows * (1, 1, 0, 0), "no field in the tracker"),
    ],
)
def test_a_broken_map_is_refused(tmp_path, spoil, message):
    path = tmp_path / "map.txt"
    write_map(path, solenoid, RZ)
    np.savetxt(path, spoil(np.loadtxt(path)))
    with pytest.raises(InputError, match=message):
        mapped(path, LAYERS)


def test_a_toroid_has_no_axis_and_a_dipole_has(tmp_path):
    path = tmp_path / "map.txt"
    write_map(path, toroid)
    with pytest.raises(InputError, match="Finding needs a field that points nearly one way"):
        mapped(path, LAYERS).require_field_axis("Finding")
    write_map(path, lambda x, y, z: np.exp(-((z[..., None] / 500) ** 2)) * (0, -1.5, 0))
    assert mapped(path, LAYERS).field.tolist() == [0, -1.5, 0]


def test_a_calibration_scales_a_map_and_a_given_field_replaces_it(tmp_path):
    path = tmp_path / "map.txt"
    write_map(path, solenoid, RZ)
    plain = mapped(path, LAYERS)
    assert plain.description.files == ["map.txt"]
    (tmp_path / "d.toml").write_text(plain.description.to_toml())
    (tmp_path / "c.toml").write_text('name = "c"\nfield_scale = 1.02\n')
    scaled = load_detector(tmp_path / "d.toml", tmp_path / "c.toml")
    assert field_of(scaled) == pytest.approx(1.02 * field_of(plain))
    assert (field_of(load_detector(tmp_path / "d.toml", field=3.0)) == (0, 0, 3)).all()


def test_a_description_with_no_layers_takes_its_whole_map(tmp_path):
    write_map(tmp_path / "map.txt", toroid)
    assert not mapped(tmp_path / "map.txt", []).field_has_axis
    write_map(tmp_path / "map.txt", solenoid, RZ)
    assert mapped(tmp_path / "map.txt", []).field.tolist() == [0, 0, 2]
