"""The staged chain: each stage against a closed form or the truth, then the whole."""

from dataclasses import replace

import numpy as np
import pyarrow.parquet as pq
import pytest

import hitweave
from hitweave.detectors.detector import load_detector
from hitweave.errors import InputError
from hitweave.evaluation.evaluate import evaluate_events
from hitweave.events.order import measured_order
from hitweave.events.schema import CDC, SVD
from hitweave.finding.published.baseline.cuts import good_points, good_wires
from hitweave.finding.published.baseline.finder import MOST_WIRES
from hitweave.finding.published.baseline.legendre import legendre_search
from hitweave.finding.published.baseline.segments import CIRCLE, find_segments
from hitweave.finding.published.baseline.strips import MOST_POINTS, add_strips
from hitweave.fitting.measurements import measurements_of
from hitweave.formats.read import read_events
from hitweave.pipeline.reconstruct import Reconstruction
from hitweave.simulation.simulate import simulate_events


@pytest.fixture(scope="module")
def baseline(belle2):
    return Reconstruction(belle2, "baseline")


@pytest.fixture(scope="module")
def prompt(belle2):
    events = simulate_events(belle2, "prompt", events=range(40), seed=5100)
    return with_rows(events, measured_order(events.hits))


def with_rows(events, rows):
    return replace(events, hits=events.hits.take(rows))


def efficiency_and_purity(results, detector):
    overall = evaluate_events(results, detector).to_dict()["overall"]
    return overall["efficiency"]["value"], overall["purity"]["value"]


def touching(start, phi, bend, arcs):
    """Drift circles on either side of a track that leaves `start` in the direction `phi`."""
    heading = np.exp(1j * (phi + bend * arcs))
    circles = np.zeros(len(arcs), CIRCLE)
    circles["side"], circles["drift"] = (-1) ** np.arange(len(arcs)), np.linspace(1, 8, len(arcs))
    wires = start + (heading - np.exp(1j * phi)) / (1j * bend)
    wires -= 1j * heading * circles["side"] * circles["drift"]
    circles["x"], circles["y"] = wires.real, wires.imag
    return circles


@pytest.mark.parametrize(("phi", "bend"), [(0.3, 1e-5), (-2.0, -1 / 600), (6.28, 1 / 400)])
def test_the_legendre_search_finds_circles_through_the_origin(phi, bend):
    arcs = np.linspace(170, 1000, 30)
    parts = [
        touching(0, phi, bend, arcs),
        touching(0, phi + np.pi, -bend, arcs[::2]),  # the same circle, back to back
        touching(600 * np.exp(1j * (phi + 1.5)), phi + 2.9, 1e-5, arcs[::3] - 600),  # passes by
    ]
    votes = legendre_search(np.concatenate(parts), np.array([0, 55]))
    # The first leaf that is full enough takes its hits, so a track may leave a few behind.
    for part, length in ((votes[:30], 30), (votes[30:45], 15)):
        assert 0.85 * length <= (part == part.max()).sum() <= part.max() <= length
    assert (votes[45:] > 0).sum() <= 1  # where it crosses another


def test_segments_join_the_hits_of_one_particle_on_their_true_sides(belle2, baseline, prompt):
    events = with_rows(prompt, np.flatnonzero(good_wires(prompt, belle2)))
    hits, wires = events.hits, measurements_of(events, belle2)
    circles = find_segments(wires, hits.offsets, baseline.medium)
    particle, linked = hits["particle_id"], circles["previous"] >= 0
    stiff = np.hypot(hits["true_px"], hits["true_py"]) > 0.5
    assert (circles["side"][stiff] != 0).mean() > 0.8
    assert (circles["side"][particle == 0] != 0).mean() < 0.1
    assert (particle[circles["previous"]] == particle)[linked & stiff].mean() > 0.97

    dx, dy = (
        hits[f"true_{axis}"] - wires["origin"][:, k] - wires["u"][:, k] * hits["true_z"]
        for k, axis in enumerate("xy")
    )
    left = np.sign(dy * hits["true_px"] - dx * hits["true_py"])
    assert (circles["side"] == left)[linked & stiff & (circles["drift"] > 1)].mean() > 0.9


@pytest.mark.parametrize("from_layer", [0, 20, 56])
def test_strip_stages_complete_the_wire_tracks_that_they_are_given(belle2, prompt, from_layer):
    """Whole tracks, outer stubs that the strips must reach and join, and no tracks at all."""
    hits = prompt.hits
    given = np.where(hits["layer"] >= from_layer, hits["particle_id"] - 1, -1)
    labels = add_strips(given, prompt, belle2)
    result = replace(prompt, hits=hits.with_columns(track_id=labels))
    efficiency, purity = efficiency_and_purity([result], belle2)
    assert efficiency > 0.85 and purity > 0.9
    on_track, signal = labels >= 0, hits["particle_id"] > 0
    for subdetector in (SVD, CDC):
        own = (hits["subdetector"] == subdetector) & (
            np.hypot(hits["true_px"], hits["true_py"]) > 0.3
        )
        assert on_track[own].mean() > 0.85
    assert signal[on_track & (hits["subdetector"] == SVD)].mean() > 0.95


@pytest.mark.parametrize(
    ("sample", "least"), [("displaced_low", (0.736, 0.976)), ("bbbar_low", (0.926, 0.925))]
)
def test_geant4_events(belle2, baseline, reference_data, sample, least):
    """The bounds are three standard errors below the manual's figures."""
    path = reference_data / f"belle2/geant4/{sample}-hits.parquet"
    results = map(baseline, read_events(path, belle2, events=range(400, 700)))
    efficiency, purity = efficiency_and_purity(results, belle2)
    assert efficiency >= least[0] and purity >= least[1]


@pytest.mark.parametrize(
    ("part", "least"), [("wires", 0.75), ("strips", 0.75), ("no tot", 0.93), ("crowded", 0.9)]
)
def test_partial_and_crowded_input(belle2, baseline, prompt, part, least):
    hits = prompt.hits
    if part == "no tot":
        events = replace(prompt, hits=hits.with_columns(tot=np.full_like(hits["tot"], -1)))
    elif part == "crowded":
        events = simulate_events(belle2, "prompt", events=range(30), seed=5101, background=4.0)
    else:
        wanted = CDC if part == "wires" else SVD
        events = with_rows(prompt, np.flatnonzero(hits["subdetector"] == wanted))
    efficiency, purity = efficiency_and_purity([baseline(events)], belle2)
    assert efficiency > least and purity > 0.85


def test_tracks_depend_on_neither_row_order_nor_the_other_events(baseline, prompt):
    hits, whole = prompt.hits, baseline(prompt)
    rows = np.lexsort((np.random.default_rng(0).random(len(hits)), hits.group))
    some = baseline(with_rows(prompt, rows[hits.group % 3 == 1]))  # the others are now empty
    assert some.tracks.counts.tolist() == (whole.tracks.counts * (np.arange(40) % 3 == 1)).tolist()
    for name in ("track_id", "px", "z"):
        np.testing.assert_equal(some.tracks[name], whole.tracks[name][whole.tracks.group % 3 == 1])


@pytest.mark.parametrize("kept", [0, 1])
def test_a_batch_with_almost_no_hits_has_no_tracks(baseline, prompt, kept):
    rows = np.flatnonzero(good_points(prompt))[:kept]
    assert len(baseline(with_rows(prompt, rows)).tracks) == 0


def test_limits_and_other_detectors_are_refused(belle2, baseline, prompt):
    for good, most in (
        (good_wires(prompt, belle2), MOST_WIRES),
        (good_points(prompt), MOST_POINTS),
    ):
        with pytest.raises(InputError, match=f"up to {most:,}"):
            baseline(with_rows(prompt, np.full(most + 1, good.argmax())))
    for name in ("trackml", "redvid"):
        with pytest.raises(InputError, match="needs wires"):
            Reconstruction(load_detector(name), "baseline")


def test_the_output_names_the_baseline(tmp_path):
    hitweave.simulate(tmp_path / "hits.parquet", events=2)
    hitweave.reconstruct(tmp_path / "hits.parquet", tmp_path / "out.parquet", model="baseline")
    metadata = b"".join(pq.read_metadata(tmp_path / "out.parquet").metadata.values())
    assert b'"model_hash": "baseline"' in metadata
