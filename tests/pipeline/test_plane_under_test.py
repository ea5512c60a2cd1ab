"""From raw pixels to the report of a plane under test."""

import json
from dataclasses import replace

import numpy as np
import pytest
from beams import Beam, Plane, efficiency_and_fakes, flat, raw_pixels, with_hot_pixels

import hitweave
from hitweave import InputError
from hitweave.evaluation.widths import WidthTally

TESTED, PITCH = 3, [0.05, 0.05]
PLANES = [Plane(z) for z in (0, 100, 200, 400, 500, 600)]
BEAM = Beam((*PLANES[:3], Plane(300, half=(4, 3), efficiency=1), *PLANES[3:]), events=2500)
MOVED = BEAM.misaligned(0.4, 0.008, 0.5, 0.02)
HOT = [(0, 200, 100), (3, 80, 60), (5, 3, 3)]


@pytest.fixture(scope="module")
def pixels():
    """The plane under test is blind in a patch, and in the first fifth of each pixel along u."""
    hits = MOVED.table()
    u, v, plane = (hits[name].to_numpy() for name in ("true_u", "true_v", "sensor_number"))
    blind = ((u + 4) / PITCH[0] % 1 < 0.2) | ((u > 1) & (u < 2) & (v > 0) & (v < 1))
    hits = hits.filter(~(blind & (plane == TESTED)))
    return with_hot_pixels(raw_pixels(MOVED, hits, PITCH, cloud=0.02), HOT, rate=0.05)


@pytest.fixture(scope="module")
def surveyed(pixels):
    return hitweave.survey(pixels, detector=BEAM.description([TESTED], PITCH))


@pytest.fixture(scope="module")
def result(pixels, surveyed):
    return hitweave.reconstruct(pixels, detector=surveyed)


def test_a_run_masks_names_and_aligns_by_itself(pixels, caplog):
    found = hitweave.reconstruct(pixels, detector=BEAM.description([TESTED], PITCH))
    assert "row: (0, 200, 100), (3, 80, 60), (5, 3, 3)." in caplog.text
    efficiency, fakes = efficiency_and_fakes(found, least_hits=5)
    assert efficiency > 0.99 and fakes < 0.005
    planes = hitweave.report(found).planes
    assert [(p.plane, *pixel) for p in planes for pixel in p.hot_pixels] == HOT
    assert max(abs(axis.median) for p in planes for axis in p.residuals.values()) < 0.0015


def test_intercepts_have_the_right_place_and_error(result):
    hits, intercepts = flat(result, "hits"), flat(result, "intercepts")
    assert len(intercepts["u"]) == result.n_tracks
    rows = dict(zip(zip(hits["event"], hits["hit_id"], strict=True), range(10**6), strict=False))
    matched = intercepts["hit_id"] >= 0
    keys = zip(intercepts["event"][matched], intercepts["hit_id"][matched], strict=True)
    row = [rows[key] for key in keys]
    for axis in "uv":
        miss = intercepts[axis][matched] - hits[f"true_{axis}"][row]
        low, middle, high = np.nanquantile(
            miss / intercepts[f"sigma_{axis}"][matched], (0.16, 0.5, 0.84)
        )
        assert (high - low) / 2 == pytest.approx(1, abs=0.12)
        # The blind fifth leaves the other hits 3 um off centre in their pixels.
        assert abs(middle) < (0.6 if axis == "u" else 0.1)


def test_its_hits_change_no_track(pixels, surveyed, result):
    without = pixels.filter(pixels["plane"].to_numpy() != TESTED)
    tracks = flat(hitweave.reconstruct(without, detector=surveyed), "tracks")
    for name in ("x", "direction_x", "chi2"):
        assert np.array_equal(tracks[name], flat(result, "tracks")[name], equal_nan=True)


def test_the_maps_show_where_it_is_blind(result):
    efficiency = hitweave.report(result).planes[TESTED].efficiency
    # The patch holds 2.9% of this beam's tracks through the sensor.
    assert efficiency.overall.value == pytest.approx(0.8 * 0.971, abs=0.025)
    found, total = (np.array(c) for c in (efficiency.on_sensor.counts, efficiency.on_sensor.out_of))
    assert found[15:18, 12:16].sum() < 0.05 * total[15:18, 12:16].sum()
    found, total = (np.sum(c, 1) for c in (efficiency.in_pixel.counts, efficiency.in_pixel.out_of))
    assert (found / total)[:2].mean() < 0.55 and (found / total)[5:7].mean() > 0.92


def test_the_report_agrees_with_numpy_and_keeps_names_as_text(pixels, surveyed, tmp_path):
    layers = [layer.model_copy(update={"name": "<b>$"}) for layer in surveyed.description.layers]
    description = surveyed.description.model_copy(update={"layers": tuple(layers[:4])})
    few = pixels.filter(pixels["plane"].to_numpy() < 4)
    calibration = surveyed.calibration.model_copy(
        update={"alignment": surveyed.calibration.alignment[:4], "hot_pixels": tuple(HOT[:2])}
    )
    result = hitweave.reconstruct(few, detector=description, calibration=calibration, events=300)
    figures = hitweave.report(result, [tmp_path / "a.html", tmp_path / "a.json"])
    assert json.loads((tmp_path / "a.json").read_text()) == figures.to_dict()
    assert "<b>" not in (page := (tmp_path / "a.html").read_text()) and "&lt;b&gt;$" in page
    hits = flat(result, "hits")
    first, second = (np.flatnonzero(hits["layer"] == k) for k in range(2))
    a, b = np.nonzero(hits["event"][first, None] == hits["event"][second])
    pairs = np.histogram2d(hits["y"][first[a]], hits["y"][second[b]], 80, [(-5, 5)] * 2)[0]
    # A centre of gravity may lie on the edge of a bin.
    assert abs(pairs - figures.planes[1].correlations["v"].counts).sum() < 0.01 * pairs.sum()


@pytest.mark.parametrize("sigma", [0.002, 3.0])
def test_widths_are_those_of_a_gaussian(sigma):
    values = np.random.default_rng(0).normal(sigma, sigma, 100_000)
    found = WidthTally(np.r_[values[:10], np.nan]).merge(WidthTally(values[10:])).figure()
    assert [found.median, found.width, found.rms] == pytest.approx([sigma] * 3, rel=0.015)
    assert found.total == sum(found.histogram.counts) == len(values)


def test_a_thick_plane_under_test_scatters_in_the_fit():
    beam = Beam((*PLANES[:3], Plane(230, material=0.03), *PLANES[3:]), events=600)
    result = hitweave.reconstruct(beam.table(), detector=beam.description([TESTED]))
    widths = [plane.pulls["u"].width for plane in hitweave.report(result).planes]
    assert widths == pytest.approx([1] * 7, abs=0.1)


def test_raw_pixels_have_no_labels(result):
    with pytest.raises(InputError, match="only their clusters"):
        result.labels()


def test_a_dead_plane_has_no_efficiency_and_stays_in_place():
    planes = list(MOVED.planes)
    planes[TESTED] = replace(planes[TESTED], efficiency=0)
    table = replace(MOVED, planes=tuple(planes), events=300).table()
    result = hitweave.reconstruct(table, detector=BEAM.description([TESTED]))
    overall = hitweave.report(result).planes[TESTED].efficiency.overall
    assert overall.value < 0.01 and overall.total > 300


def test_calibrate_takes_a_run_of_nearly_empty_events():
    beam = Beam(tracks=0.002, noise=0.25, events=80_000)
    table = beam.misaligned(0.5, 0.01).table()
    calibration = hitweave.calibrate(table, detector=beam.description())
    signal = table.filter(table["particle_id"].to_numpy() > 0)
    result = hitweave.reconstruct(signal, detector=beam.description(), calibration=calibration)
    assert result.quality.hits_on_tracks > 0.98 and result.quality.median_chi2_ndf < 1.1


def test_a_report_needs_tracks_on_planes(pixels, surveyed):
    with pytest.raises(InputError, match="no tracks yet"):
        hitweave.report(hitweave.convert(pixels, detector=surveyed, events=3))
    with pytest.raises(InputError, match="for a stack of planes"):
        hitweave.report(pixels)
