from dataclasses import replace
from functools import cache

import numpy as np
import pyarrow.csv
import pytest
from layouts import LAYOUTS, Z, beam, events_of, planes

import hitweave
from hitweave.calibration.survey.survey import survey
from hitweave.detectors.alignment import aligned, alignment_of, moves_of
from hitweave.detectors.calibration import Calibration
from hitweave.detectors.detector import build_detector, load_detector
from hitweave.detectors.layers import nearest_layer
from hitweave.errors import InputError
from hitweave.events.schema import POINT
from hitweave.pipeline import align
from hitweave.pipeline.align import align_layers
from hitweave.pipeline.reconstruct import Reconstruction
from hitweave.simulation.simulate import simulate_events

TELESCOPE = LAYOUTS["telescope"]
STACKS = {
    "dense": TELESCOPE,
    "pencil": replace(
        TELESCOPE,
        sheets=planes((0, 100, 200, 300, 400), (10, 10), sigma=(0.005, 0.005)),
        directions=beam(Z, 5e-5),
        momenta=(120, 121),
        tracks=40,
    ),
    "dipole": replace(LAYOUTS["dipole"], tracks=100),
}


@cache
def nominal(name):
    layout = STACKS[name]
    return build_detector(survey(events_of(layout.table()), layout.tesla, name).description)


def errors(layout, size=1):
    return np.random.default_rng(3).normal(size=(layout.n_layers, 3)) * (0.2, 0.2, 0.005) * size


def placed(table, detector):
    events = events_of(table)
    layer = nearest_layer(detector.layers, *(events.hits[k] for k in "xyz"))
    return replace(events, hits=events.hits.with_columns(layer=layer))


def displacements(layout, detector, size=1):
    """The planes' z, and at their hits the aligned less the true position, as x + iy."""
    true = placed(layout.table(2, seed=9), detector).hits
    hits = aligned(
        placed(layout.misaligned(errors(layout, size)).table(2, seed=9), detector).hits, detector
    )
    on = true["particle_id"] > 0
    place, found = ((h["x"] + 1j * h["y"])[on] for h in (true, hits))
    return true["z"][on], place, found - place


def beyond_weak_modes(layout, detector, size=1):
    """The rms error of aligned hits that no shift, shear, turn, twist or curvature explains."""
    z, place, error = displacements(layout, detector, size)
    modes = [z**0, 1j * z**0, z, 1j * z, 1j * place, 1j * place * z] + [z**2] * bool(layout.tesla)
    design, target = (np.r_[a.real, a.imag] for a in (np.column_stack(modes), error))
    return np.std(target - design @ np.linalg.lstsq(design, target)[0])


@cache
def calibrated(name):
    layout, detector = STACKS[name], nominal(name)
    table = layout.misaligned(errors(layout)).table(seed=1).drop_columns("particle_id")
    return replace(detector, calibration=align_layers([placed(table, detector)], detector, "run"))


@pytest.mark.parametrize(("name", "limit"), [("dense", 0.002), ("pencil", 0.002), ("dipole", 0.01)])
def test_shifts_and_turns_are_recovered_from_unlabelled_hits(name, limit):
    before, after = (beyond_weak_modes(STACKS[name], f(name)) for f in (nominal, calibrated))
    print(f"{name}: {1e3 * before:.0f} um before, {1e3 * after:.1f} um after")
    assert before > 0.1 and after < limit


@pytest.mark.parametrize(("name", "size"), [("pencil", 10), ("dipole", 5)])
def test_planes_that_are_millimetres_out_of_place_are_recovered(name, size):
    layout, size, description = STACKS[name], (size, size, 4), nominal(name).description
    wide = [layer.model_copy(update={"size": (700, 500)}) for layer in description.layers]
    detector = build_detector(description.model_copy(update={"layers": tuple(wide)}))
    events = placed(layout.misaligned(errors(layout, size)).table(seed=1), detector)
    detector = replace(detector, calibration=align_layers([events], detector, "run"))
    assert beyond_weak_modes(layout, detector, size) < 0.01


@pytest.mark.parametrize("name", ["pencil", "dipole"])
def test_aligned_planes_stay(name, caplog, tmp_path):
    pyarrow.csv.write_csv(STACKS[name].table(seed=1), tmp_path / "hits.csv")
    (tmp_path / "detector.toml").write_text(nominal(name).description.to_toml())
    hitweave.calibrate(
        tmp_path / "hits.csv", tmp_path / "run.toml", detector=tmp_path / "detector.toml"
    )
    assert Calibration.read(tmp_path / "run.toml") == Calibration(name="run")
    assert "old ones are kept" in caplog.text


def test_constants_that_are_right_already_stay():
    layout, detector = STACKS["pencil"], calibrated("pencil")
    events = placed(layout.misaligned(errors(layout)).table(seed=2), detector)
    assert align_layers([events], detector, "run") == detector.calibration


def test_constants_that_fit_other_events_no_better_are_not_written(monkeypatch):
    layout, detector = STACKS["pencil"], nominal("pencil")
    moved, still = (
        placed(some.table(seed=seed), detector)
        for seed, some in enumerate((layout.misaligned(errors(layout)), layout))
    )
    monkeypatch.setattr(align, "hold_out", lambda events: (events, still))
    assert align_layers([moved], detector, "run").alignment == ()


def test_a_strip_sensor_is_moved_only_across_its_strips():
    layout, description = replace(STACKS["pencil"], tracks=10), nominal("pencil").description
    layers = list(description.layers)
    layers[2] = layers[2].model_copy(update={"resolution": (0.005, 5.8), "size": (30, 30)})
    detector = build_detector(description.model_copy(update={"layers": tuple(layers)}))
    events = placed(layout.table(100, seed=1), detector)
    hits, strip = events.hits, events.hits["layer"] == 2
    hits = hits.with_columns(x=hits["x"] + 0.25 * strip, y=np.where(strip, 1.5, hits["y"]))
    calibration = align_layers([replace(events, hits=hits)], detector, "run")
    moves = moves_of(replace(detector, calibration=calibration))
    assert moves[2, 0] == pytest.approx(-0.25, abs=0.002) and np.count_nonzero(moves) == 1


def test_a_beam_keeps_its_direction():
    z, _, error = displacements(STACKS["pencil"], calibrated("pencil"))
    assert abs(np.polyfit(z, error, 1)[0]) < 2e-5


def test_with_no_stated_beam_the_move_is_the_least():
    layout, detector = STACKS["pencil"], nominal("pencil")
    source = detector.description.source.model_copy(update={"direction": None})
    detector = replace(
        detector, description=detector.description.model_copy(update={"source": source})
    )
    events = placed(layout.misaligned(errors(layout)).table(seed=1), detector)
    moves = moves_of(replace(detector, calibration=align_layers([events], detector, "run")))
    line = np.vander(detector.layers["centre"][:, 2], 2)
    expected = errors(layout) - line @ np.linalg.lstsq(line, errors(layout))[0]
    assert moves[:, :2] == pytest.approx(expected[:, :2], abs=0.01)
    assert moves[:, 2] == pytest.approx(expected[:, 2], abs=3e-4)


@pytest.mark.parametrize("name", ["dense", "dipole"])
def test_a_survey_aligns_labelled_hits_only_if_they_need_it(name):
    layout = STACKS[name]
    assert survey(events_of(layout.table()), layout.tesla, name).calibration.alignment == ()
    events = events_of(layout.misaligned(errors(layout)).table())
    description, calibration = survey(events, layout.tesla or None, name)
    detector = replace(build_detector(description), calibration=calibration)
    assert beyond_weak_modes(layout, detector) < 0.2 * max(layout.sheets[0].sigma)
    assert np.median(detector.layers["sigma_u"]) == pytest.approx(
        layout.sheets[0].sigma[0], rel=0.2
    )


def test_the_true_alignment_undoes_the_toy_s_errors():
    layout, detector = STACKS["dense"], nominal("dense")
    layers = detector.layers.copy()
    layers["centre"] = [sheet.centre for sheet in layout.sheets]
    calibration = Calibration(name="true", alignment=alignment_of(errors(layout)))
    detector = replace(detector, layers=layers, calibration=calibration)
    assert abs(displacements(layout, detector)[2]).max() < 3e-4


def test_calibrate_writes_an_alignment_that_loads(tmp_path):
    layout = STACKS["pencil"]
    table = layout.misaligned(errors(layout)).table(seed=1).drop_columns("particle_id")
    pyarrow.csv.write_csv(table, tmp_path / "hits.csv")
    (tmp_path / "detector.toml").write_text(nominal("pencil").description.to_toml())
    hitweave.calibrate(
        tmp_path / "hits.csv", tmp_path / "run.toml", detector=tmp_path / "detector.toml"
    )
    loaded = load_detector(tmp_path / "detector.toml", tmp_path / "run.toml")
    assert loaded.calibration == calibrated("pencil").calibration


def test_reconstruction_fits_aligned_hits_and_keeps_the_measured_ones():
    layout = STACKS["pencil"]
    events = placed(layout.misaligned(errors(layout)).table(2, seed=2), nominal("pencil"))
    hits = events.hits.with_columns(subdetector=np.full(len(events.hits), POINT, np.int8))
    events, groups = replace(events, hits=hits), hits["particle_id"] - 1
    result = Reconstruction(calibrated("pencil"), None)(events, groups)
    assert np.nanmedian(result.tracks["chi2"] / result.tracks["ndf"]) == pytest.approx(0.9, abs=0.3)
    assert np.mean(result.track_hits["weight"] > 0.5) > 0.97
    assert np.array_equal(np.sort(result.hits["x"]), np.sort(hits["x"]))


def test_a_barrel_is_aligned_with_the_tracks_of_a_model():
    detector = load_detector("trackml")
    events = simulate_events(detector, events=range(2), seed=1, pileup=10)
    hits, layer = events.hits, int(np.abs(detector.layers["radius"] - 116).argmin())
    measured = np.where(hits["layer"] == layer, np.exp(-0.002j), 1) * (hits["x"] + 1j * hits["y"])
    measured -= 0.2 * (hits["layer"] == layer)
    hits = hits.with_columns(x=measured.real.copy(), y=measured.imag.copy())
    calibration = align_layers([replace(events, hits=hits)], detector, "run")
    moves = moves_of(replace(detector, calibration=calibration))
    barrels = np.flatnonzero(detector.layers["radius"])[:4]
    assert np.abs(moves[detector.layers["t_high"] > 1000, 2]).max() < 0.002  # none runs away
    assert np.flatnonzero(moves.any(axis=1)).tolist() == [layer]
    moves -= moves[barrels[barrels != layer]].mean(axis=0)
    assert moves[layer, :2] == pytest.approx((0.2, 0), abs=0.03)
    assert moves[layer, 2] == pytest.approx(0.002, abs=3e-4)


def test_an_aligned_tracker_stays():
    detector = load_detector("trackml")
    events = simulate_events(detector, events=range(2), seed=2, pileup=10)
    assert align_layers([events], detector, "run").alignment == ()


def test_planes_whose_hits_are_from_different_events_are_refused():
    detector = nominal("pencil")
    events = placed(STACKS["pencil"].table(), detector)
    hits, rng = events.hits, np.random.default_rng(0)
    hits = hits.with_columns(x=rng.permutation(hits["x"]), y=rng.permutation(hits["y"]))
    with pytest.raises(InputError, match="too few tracks"):
        align_layers([replace(events, hits=hits)], detector, "run")
    with pytest.raises(InputError, match="50 hits on each"):
        align_layers([events.slice(0, 1)], detector, "run")


def test_a_plane_that_is_out_of_reach_is_named():
    detector, moves = nominal("pencil"), np.zeros((5, 3))
    moves[3, 2] = 1.0
    with pytest.raises(InputError, match="through layer 3"):
        align_layers(
            [placed(STACKS["pencil"].misaligned(moves).table(), detector)], detector, "run"
        )


def test_an_alignment_of_another_detector_is_refused():
    calibration = Calibration(name="other", alignment=alignment_of(np.zeros((9, 3))))
    with pytest.raises(InputError, match=r"aligns layer 5, .* has 5 layers"):
        moves_of(replace(nominal("pencil"), calibration=calibration))
