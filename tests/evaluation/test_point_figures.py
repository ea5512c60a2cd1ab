"""The figures for space points: by hand, against pandas, and for lines in a telescope."""

import io
import json
from dataclasses import replace

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from rich.console import Console

import hitweave
from hitweave.detectors.detector import load_detector
from hitweave.evaluation.points import evaluate_points
from hitweave.evaluation.score import grade
from hitweave.evaluation.weights import COMPUTED, EQUAL, GIVEN, trackml_weights
from hitweave.events.collection import Collection
from hitweave.events.events import Events
from hitweave.events.schema import FITTED
from hitweave.formats.read import read_events
from hitweave.pipeline.reconstruct import Reconstruction
from hitweave.reporting.terminal import print_report

PLANES = (0.0, 100.0, 200.0, 300.0, 400.0)


def table(**columns):
    columns = {name: np.array(values) for name, values in columns.items()}
    return Collection(np.array([0, len(next(iter(columns.values())))]), columns)


def printed(evaluation):
    output = io.StringIO()
    print_report(evaluation, console=Console(file=output, width=80))
    return " ".join(output.getvalue().split())


@pytest.fixture(scope="module")
def trackml():
    return load_detector("trackml")


def test_particles_are_cut_on_true_pt_and_tracks_on_fitted_pt(trackml):
    # Particle 1 is perfect, 2 is in two pieces, 3 is lost, 4 is unlisted, and track 3 is noise.
    hits = table(
        particle_id=[1] * 4 + [2] * 5 + [3] * 3 + [4] * 3 + [0] * 3,
        track_id=[0] * 4 + [1, 1, 1, 2, 2] + [-1] * 3 + [4] * 3 + [3] * 3,
    )
    zeros = dict.fromkeys(("py", "pz", "vx", "vy", "vz"), [0.0] * 3)
    particles = table(particle_id=[3, 2, 1], px=[0.1, 0.5, 2], charge=[1, 1, -1], **zeros)
    tracks = table(
        track_id=[0, 1, 3], px=[2.1, 0.15, 5], py=[0] * 3, charge=[1] * 3, status=[FITTED] * 3
    )
    found = evaluate_points(
        [Events("", np.zeros(1), np.zeros(1), hits, particles, tracks)], trackml
    )

    def counts(name):
        figures = [found.overall, *(cut.figures for cut in found.pt_cuts)]
        return [(getattr(f, name).count, getattr(f, name).total) for f in figures]

    assert [cut.low for cut in found.pt_cuts] == [0.2, 0.9]
    assert counts("double_majority") == counts("lhc") == [(3, 4), (2, 2), (1, 1)]
    assert counts("perfect") == [(2, 4), (1, 2), (1, 1)]
    assert counts("fakes") == [(2, 5), (2, 3), (1, 2)]
    assert counts("duplicates") == [(1, 5), (1, 3), (0, 2)]
    assert found.overall.fakes.error == pytest.approx((0.4 * 0.6 / 5) ** 0.5)
    assert (found.score.value, found.weights) == (pytest.approx(10 / 15), [EQUAL])
    assert (found.fit.charge_efficiency.count, found.fit.charge_efficiency.total) == (1, 2)
    assert [b.figures.perfect.count for b in found.binned["hits"][:3]] == [1, 1, 0]
    assert "Fakes 0.4000 ± 0.2191 0.6667 ± 0.2722 0.5000 ± 0.3536" in printed(found)
    assert found.to_arrow()["axis"].to_pylist()[:4] == ["overall", "pt_cut", "pt_cut", "hits"]


def spoiled(event):
    """The true tracks, with a third of the hits moved to the track of a near id."""
    rng = np.random.default_rng(0)
    true = np.unique(event.hits["particle_id"], return_inverse=True)[1]
    moved = rng.random(len(true)) < 0.35
    track_id = np.maximum(true + moved * rng.integers(-2, 3, len(true)), 0) - 1
    return replace(event, hits=event.hits.with_columns(track_id=track_id))


def test_a_full_event_agrees_with_pandas(reference_data, trackml):
    prefix = reference_data / "trackml/pileup20/event000000000"
    event = spoiled(next(read_events(prefix, trackml)))
    truth, particles = (pd.read_csv(f"{prefix}-{part}.csv.gz") for part in ("truth", "particles"))
    used = truth.assign(track=event.hits["track_id"]).query("track >= 0")
    size = used.track.value_counts()
    pairs = used.groupby(["track", "particle_id"]).weight.agg(["size", "sum"]).reset_index()
    pairs = pairs.merge(particles, on="particle_id")
    matches = pairs[2 * pairs["size"] > np.maximum(pairs.track.map(size), pairs.nhits)]
    stiff = particles[(np.hypot(particles.px, particles.py) > 0.9) & (particles.nhits >= 3)]

    found = evaluate_points([event], trackml)
    assert 0.3 < found.score.value < 0.9 and found.weights == [GIVEN]
    assert found.score.value == pytest.approx(matches["sum"].sum() / truth.weight.sum())
    efficiency, fakes = found.pt_cuts[1].figures.double_majority, found.overall.fakes
    assert efficiency.total == len(stiff)
    assert efficiency.count == stiff.particle_id.isin(matches.particle_id).sum()
    assert (fakes.count, fakes.total) == (len(size) - len(matches), len(size))

    bare = event.hits.only([name for name in event.hits.columns if name != "weight"])
    computed = grade(replace(event, hits=bare))
    assert computed.weights == COMPUTED
    assert computed.score == pytest.approx(found.score.value, abs=3e-4)


def test_weights_are_those_of_the_challenge(reference_data):
    prefix = reference_data / "trackml/small/event000000001"
    truth, particles = (pd.read_csv(f"{prefix}-{part}.csv.gz") for part in ("truth", "particles"))
    rows = truth[truth.weight > 0].merge(particles, on="particle_id")
    rows = rows[rows.groupby("particle_id").nhits.transform("size") == rows.nhits]
    columns = (rows.particle_id, (rows.tz - rows.vz).abs(), np.hypot(rows.px, rows.py))
    ratio = trackml_weights(*map(np.asarray, columns)) / rows.weight
    assert len(rows) > 1000 and ratio.max() / ratio.min() < 1.0001


def test_partial_truth_is_said_to_be_partial(reference_data, trackml):
    event = next(read_events(reference_data / "trackml/codalab", trackml))
    labels = pd.read_csv(reference_data / "trackml/codalab/event000021000-labels.csv.gz")
    sizes = labels.query("particle_id != 0").particle_id.value_counts()
    found = evaluate_points([spoiled(event)], trackml)
    assert found.overall.double_majority.total == (sizes >= 3).sum()
    assert f"{len(event.hits) - len(labels)} of {len(event.hits)} hits have no" in printed(found)


@pytest.fixture(scope="module")
def telescope(tmp_path_factory):
    """Planes with no field and no matter; 400 lines through them, and their true states."""
    path = tmp_path_factory.mktemp("telescope") / "telescope.toml"
    layer = "[[layers]]\ncentre = [0, 0, {}]\nsize = [60, 60]\nresolution = [0.01, 0.03]\n"
    layers = "".join(layer.format(z) + "radiation_lengths = 0\n" for z in PLANES)
    path.write_text(f'name = "telescope"\nfield = [0, 0, 0]\n{layers}')
    rng, n = np.random.default_rng(1), 400
    slope = np.repeat(np.c_[rng.normal(0, 0.01, (n, 2)), np.ones(n)], len(PLANES), axis=0)
    start = np.repeat(np.c_[rng.normal(0, 3, (n, 2)), np.zeros(n)], len(PLANES), axis=0)
    true = start + slope * np.tile(PLANES, n)[:, None]
    hits = pd.DataFrame(true + rng.normal(0, (0.01, 0.03, 0), true.shape), columns=[*"xyz"])
    hits = hits.assign(event_id=0, hit_id=hits.index, particle_id=hits.index // len(PLANES) + 1)
    states = {f"true_{k}": v for k, v in zip("xyz", true.T, strict=True)}
    states |= {f"true_p{k}": 5 * v for k, v in zip("xyz", slope.T, strict=True)}
    return path, pa.Table.from_pandas(hits), states


def test_a_table_with_only_particle_ids_and_no_field_is_graded(telescope, tmp_path):
    path, hits, _ = telescope
    tracks = hitweave.reconstruct(hits, detector=path, groups="truth")
    found = hitweave.evaluate(tracks, plot=tmp_path / "efficiency.pdf")
    assert (found.score.value, found.overall.perfect.count, found.overall.fakes.count) == (
        1,
        400,
        0,
    )
    assert [axis.name for axis in found.known_axes] == ["hits"]
    assert json.loads(json.dumps(found.to_dict(), allow_nan=False))["weights"] == [EQUAL]
    assert "GeV" not in printed(found) and "charge" not in printed(found)
    assert (tmp_path / "efficiency.pdf").read_bytes().startswith(b"%PDF")


def test_a_submission_is_refused_with_the_way_to_grade_it(tmp_path):
    (tmp_path / "answer.csv").write_text("event_id,hit_id,track_id\n0,1,1\n")
    with pytest.raises(hitweave.InputError, match=r"holds no truth.*--groups"):
        hitweave.evaluate(tmp_path / "answer.csv")


@pytest.fixture(scope="module")
def lines(telescope):
    path, hits, states = telescope
    detector = load_detector(path)
    event = next(read_events(hits, detector))
    truth = dict.fromkeys(("px", "py", "vx", "vy", "vz"), np.zeros(400))
    truth |= dict.fromkeys(("pz", "charge", "primary"), np.ones(400))
    particles = table(particle_id=np.arange(400) + 1, **truth)
    event = replace(event, hits=event.hits.with_columns(**states), particles=particles)
    return Reconstruction(detector, None)(event, event.hits["particle_id"]), detector


def test_lines_have_the_errors_of_least_squares(lines):
    found = evaluate_points([lines[0]], lines[1])
    assert found.score.value == 1  # though a beam has no pT to be weighed by
    assert found.fit.compared.count == 400
    assert list(found.fit.pulls) == ["u", "z", "phi", "tan_lambda"]
    for pull in found.fit.pulls.values():
        assert pull.width == pytest.approx(1, abs=0.12) and abs(pull.mean) < 0.16
    # At the first of five even planes, a line's error is sqrt(0.6) of a point's.
    errors = sorted(found.fit.resolutions[name].value for name in ("u", "z"))
    assert errors == pytest.approx(0.6**0.5 * np.array([0.01, 0.03]), rel=0.15)
