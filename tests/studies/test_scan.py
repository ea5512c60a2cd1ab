"""The formulae are Gluckstern's for N + 1 equally spaced layers, in Drasal and Riegler's form."""

import json

import numpy as np
import pytest
import tomli_w
from typer.testing import CliRunner

import hitweave
from hitweave.cli.main import app
from hitweave.errors import InputError

TESLA, INNER, LEVER, N, SIGMA, SIGMA_Z = 2.0, 100.0, 500.0, 5, 0.02, 0.05
RADII, BENDING = INNER + LEVER * np.arange(N + 1) / N, 0.299792458e-3 * TESLA


def barrels(name="barrels", sigma=SIGMA, thickness=0.0, **more):
    layer = {"z": [-2000, 2000], "resolution": [sigma, SIGMA_Z], "radiation_lengths": thickness}
    layers = [
        layer | {"radius": r, "efficiency": 1.0, "grams_per_cm2": 0.0} for r in RADII.tolist()
    ]
    return {"name": name, "field": [0, 0, TESLA], "layers": layers, **more}


def rows_of(detector, **options):
    return hitweave.scan(detector, **{"model": "none"} | options).to_arrow().to_pylist()


def assert_resolution(row, name, expected, fit_within=0.01):
    """With 2,000 particles, a quantile is known to 2.2%."""
    assert row[f"fit_sigma_{name}"] == pytest.approx(expected, rel=fit_within)
    assert row[f"sigma_{name}"] == pytest.approx(expected, rel=0.06 + fit_within)


def test_without_material_the_resolutions_are_glucksterns():
    (row,) = rows_of(barrels(), pt=50, theta=60, particles=2000)
    norm, r = (N - 1) * (N + 1) * (N + 2) * (N + 3), INNER / LEVER
    assert_resolution(row, "pt", SIGMA * 50 / (BENDING * LEVER**2) * np.sqrt(720 * N**3 / norm))
    terms = (
        N**3 - N / 3 - 2 / 3,
        4 * (2 * N**3 - N**2 - N),
        4 * (7 * N**3 - N**2 - N),
        40 * N**3,
        20 * N**3,
    )
    assert_resolution(row, "d0", 3 * SIGMA * np.sqrt(np.polyval(terms[::-1], r) / norm))
    line = (N + 0.5) + 3 * N * r + 3 * N * r**2
    assert_resolution(row, "z0", 2 * SIGMA_Z * np.sqrt(line / ((N + 1) * (N + 2))))
    assert (row["fitted"], row["efficiency"], row["hits"]) == (1, None, pytest.approx(N + 1, 0.01))


def test_with_perfect_hits_scattering_sets_the_pt_resolution():
    rows = rows_of(barrels(sigma=1e-4, thickness=0.02), pt=5, theta=[40, 90], particles=2000)
    for row in rows:
        crossed = 0.02 / np.sin(np.radians(row["theta"]))
        angle_times_p = 0.0136 * np.sqrt(crossed) * (1 + 0.038 * np.log(crossed))
        # Each of the N - 1 inner layers gives a kink; the optimal sum of N - 1 sagittas.
        cell = LEVER / N
        expected = angle_times_p / (BENDING * cell * np.sqrt(N - 1))
        assert_resolution(row, "pt", expected, fit_within=0.03)


def test_the_material_is_that_of_sheets_and_gas_along_a_line():
    gas = {"r_inner": 650, "r_outer": 1650, "z_low": -1e3, "z_high": 1e3, "radiation_length": 1e5}
    gas |= {"density": 0.001, "z_over_a": 0.5, "excitation_ev": 50}
    rows = rows_of(barrels(thickness=0.01, gas=gas), pt=5, theta=[10, 45, 90], particles=1)
    # At 10 degrees the line leaves after three layers, and at 45 through the end of the gas.
    expected = [0.03 / np.sin(np.radians(10)), (0.06 + 350 / 1e5) * np.sqrt(2), 0.07]
    assert [row["radiation_lengths"] for row in rows] == pytest.approx(expected, rel=1e-3)


def test_a_curler_is_measured_on_its_way_out_and_the_finder_needs_no_training():
    options = {"pt": [0.14, 2], "theta": [3, 90], "particles": 40, "model": "weave"}
    *missed, curler, stiff = rows_of(barrels(thickness=0.005), **options)
    assert [(row["fitted"], row["efficiency"], row["sigma_pt"]) for row in missed] == [
        (0, 0, None)
    ] * 2
    assert curler["hits"] == pytest.approx(4, abs=0.3) and curler["sigma_pt"] < 0.02
    assert stiff["efficiency"] > 0.9


def test_a_point_does_not_depend_on_the_others():
    few = rows_of(barrels(thickness=0.01), pt=2, theta=45, particles=20, species="pion")
    many = rows_of(
        barrels(thickness=0.01), pt=[1, 2], theta=45, particles=20, species=["kaon", "pion"]
    )
    assert many[-1] == few[0]


def test_a_telescope_is_scanned_along_its_beam():
    plane = {"size": [40, 40], "resolution": [0.01, 0.01], "radiation_lengths": 0.0}
    layers = [plane | {"centre": [0, 0, z], "efficiency": 1.0} for z in (100, 200, 300)]
    source = {"centre": [0, 0, 0], "direction": [0, 0, 1], "divergence": 0.001}
    rows = rows_of(
        {"name": "t", "field": [0, 0, 0], "layers": layers, "source": source}, particles=5
    )
    assert all(row["theta"] < 1 and row["fitted"] == 1 and row["sigma_p"] is None for row in rows)
    assert rows[0]["fit_sigma_d0"] == pytest.approx(0.01 * np.sqrt(1 / 3 + 2), rel=0.01)


def test_the_command_puts_several_descriptions_on_one_page(tmp_path):

    files = [tmp_path / "thin.toml", tmp_path / "thick.toml"]
    for file, thickness in zip(files, (0.001, 0.05), strict=True):
        file.write_text(tomli_w.dumps(barrels("same", thickness=thickness)))
    words = [*("scan", "-d", files[0], "-d", files[1], "--pt", "1,2", "--theta", "90")]
    words += ["--particles", "20", "--model", "none", "-o", tmp_path / "scan.json"]
    for more in (["-o", tmp_path / "scan.html"], []):  # the second replaces the first's figures
        assert CliRunner().invoke(app, [*map(str, words + more)]).exit_code == 0
    points = json.loads((tmp_path / "scan.json").read_text())["points"]
    assert [point["detector"] for point in points] == ["thin.toml"] * 2 + ["thick.toml"] * 2
    assert points[2]["resolution"]["pt"]["value"] > 3 * points[0]["resolution"]["pt"]["value"]
    assert "A scan of thin.toml, thick.toml" in (tmp_path / "scan.html").read_text()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"pt": 1, "p": 1}, "either"),
        ({"pt": [0, 1]}, "above 0"),
        ({"pt": "fast"}, "one number or several"),
        ({"theta": 0}, "give --p"),
        ({"species": "photon"}, "one of electron"),
        ({"particles": 0}, "one particle or more"),
        ({"model": "flow"}, "finds particles"),
        ({"detectors": "redvid"}, "reduced detector"),
        ({"detectors": "undescribed"}, "no layers or wires"),
    ],
)
def test_bad_options_are_refused(options, message):
    with pytest.raises(InputError, match=message):
        hitweave.scan(**{"detectors": "cld"} | options)
