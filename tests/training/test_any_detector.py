"""Training on detectors that hitweave has never seen, made by another generator."""

import io
import json
import shutil
from hashlib import sha256

import numpy as np
import pyarrow as pa
import pyarrow.csv
import pytest
from layouts import LAYOUTS

import hitweave
from hitweave.detectors.description import Description, Layer
from hitweave.detectors.detector import build_detector
from hitweave.errors import InputError
from hitweave.events.collection import Collection
from hitweave.finding.weave.layer_led.plan import LINK
from hitweave.finding.weave.layer_led.rounds import tracker_of
from hitweave.models.folder import read_card
from hitweave.training.windows import learn_plan

TELESCOPE = """
name = "mine"
field = [0.0, 0.0, 0.0]
""" + "".join(
    f"[[layers]]\ncentre = [0, 0, {z}]\nsize = [40, 40]\nresolution = [0.01, 0.01]\n"
    "radiation_lengths = 0.001\n"
    for z in (100, 200, 300, 400, 500)
)


def train_on(layout, folder, **options):
    pyarrow.csv.write_csv(layout.table(7, seed=1), folder / "hits.csv")
    options = {"field": layout.tesla} | options
    return hitweave.train("weave", folder / "model", steps=500, data=folder / "hits.csv", **options)


def graded(result):
    """Efficiency and fakes, counted here without the package's metrics."""
    matched = particles = tracks = 0
    for event in result.to_arrow().to_pylist():
        ids = np.array([(hit["track_id"], hit["particle_id"]) for hit in event["hits"]])
        tracks += len(event["tracks"])
        for particle in set(ids[:, 1]) - {0}:
            own = ids[ids[:, 1] == particle, 0]
            particles += len(own) >= 3
            matched += len(own) >= 3 and any(
                2 * (own == track).sum() > max(len(own), (ids[:, 0] == track).sum())
                for track in set(own) - {-1}
            )
    return matched / particles, 1 - matched / tracks


@pytest.fixture(scope="module")
def barrel(tmp_path_factory):
    return train_on(LAYOUTS["barrel"], tmp_path_factory.mktemp("barrel"))


@pytest.mark.parametrize("name", ["solenoid", "telescope", "spectrometer"])
def test_seven_labelled_events_are_enough(name, tmp_path):
    model = train_on(LAYOUTS[name], tmp_path)
    efficiency, fakes = graded(hitweave.reconstruct(LAYOUTS[name].table(4, seed=50), model=model))
    assert efficiency > 0.93
    assert fakes < 0.03


def test_misaligned_planes_are_aligned_from_their_labels(tmp_path):
    moves = np.random.default_rng(3).normal(size=(6, 3)) * (0.2, 0.2, 0.005)
    layout = LAYOUTS["telescope"].misaligned(moves)
    result = hitweave.reconstruct(layout.table(3, seed=50), model=train_on(layout, tmp_path))
    assert graded(result)[0] > 0.93


def test_lines_have_a_direction_and_no_momentum(barrel, tmp_path):
    moved = shutil.copytree(barrel, tmp_path / "elsewhere")
    result = hitweave.reconstruct(
        LAYOUTS["barrel"].table(3, seed=50), tmp_path / "out.parquet", model=moved
    )
    efficiency, fakes = graded(result)
    assert efficiency > 0.93 and fakes < 0.03
    assert read_card(moved).networks["ranker"].figures["hits.csv: efficiency"] > 0.93
    for track in result.to_arrow()["tracks"][0].as_py():
        chord = np.array([track[f"last_{k}"] - track[k] for k in "xyz"])
        direction = np.array([track[f"direction_{k}"] for k in "xyz"])
        assert direction @ chord / np.linalg.norm(chord) == pytest.approx(1, abs=1e-3)
        assert np.isnan(track["px"]) and track["charge"] == 0


def test_a_model_for_lines_refuses_a_field(barrel):
    with pytest.raises(InputError, match="no field"):
        hitweave.reconstruct(LAYOUTS["barrel"].table(1), model=barrel, field=1.0)


@pytest.mark.parametrize(
    ("part", "name", "value"), [("windows", "other", 6), ("rounds", "quadruplets", 1)]
)
def test_a_plan_that_would_read_past_an_array_is_refused(barrel, tmp_path, part, name, value):
    folder, file = shutil.copytree(barrel, tmp_path / "model"), io.BytesIO()
    plan = dict(np.load(folder / "plan.npz"))
    plan[part][name][0] = value
    np.savez(file, **plan)
    (folder / "plan.npz").write_bytes(file.getvalue())
    with pytest.raises(InputError, match="not the file"):
        hitweave.reconstruct(LAYOUTS["barrel"].table(1), model=folder)
    card = json.loads((folder / "card.json").read_text())
    card["files"]["plan.npz"] = sha256(file.getvalue()).hexdigest()
    (folder / "card.json").write_text(json.dumps(card))
    with pytest.raises(InputError, match="not a plan"):
        hitweave.reconstruct(LAYOUTS["barrel"].table(1), model=folder)


def test_a_plan_links_each_of_many_planes_to_the_next():
    n_planes, random = 200, np.random.default_rng(0)
    planes = [
        Layer(centre=(0, 0, 10.0 * k), size=(40, 40), resolution=(0.01, 0.01), radiation_lengths=0)
        for k in range(1, n_planes + 1)
    ]
    detector = build_detector(Description(name="stack", field=(0, 0, 0), layers=planes))
    layer, particle = (
        np.tile(np.arange(n_planes, dtype=np.int32), 50),
        np.arange(50).repeat(n_planes),
    )
    x, y = random.uniform(-9, 9, (2, 50))[:, particle] + random.normal(0, 0.01, (2, len(layer)))
    columns = {"x": x, "y": y, "z": 10.0 * (layer + 1), "layer": layer, "particle_id": particle + 1}
    # Half of the tracks start late, so that seeds use the last planes too.
    hits = Collection(np.array([0, len(x)]), columns).take(
        np.flatnonzero(layer >= 190 * (particle % 2))
    )
    plan = learn_plan(hits, tracker_of(detector, np.zeros(0, LINK)))
    assert plan.links.tolist() == [(k, k + 1) for k in range(n_planes - 1)]
    assert set(plan.windows["other"] - plan.windows["layer"]) == {-2, -1, 1, 2}
    assert plan.windows["layer"].max() > 190


def test_a_description_alone_is_enough(tmp_path):
    (tmp_path / "mine.toml").write_text(TELESCOPE)
    model = hitweave.train("weave", tmp_path / "model", steps=500, detector=tmp_path / "mine.toml")
    events = hitweave.simulate(detector=tmp_path / "mine.toml", events=10, seed=999)
    efficiency, fakes = graded(hitweave.reconstruct(events, model=model))
    assert efficiency > 0.93 and fakes < 0.03


def test_one_event_and_no_time_give_a_checked_model(tmp_path):
    layout = LAYOUTS["barrel"]
    pyarrow.csv.write_csv(layout.table(1, seed=1), data := tmp_path / "hits.csv")
    model = hitweave.train("weave", tmp_path / "model", minutes=1e-6, data=data, field=0)
    ranker = read_card(model).networks["ranker"]
    assert ranker.training[-1].steps == 300
    efficiency, _ = graded(hitweave.reconstruct(layout.table(3, seed=50), model=model))
    assert efficiency > 0.9
    assert ranker.figures["hits.csv: efficiency"] == pytest.approx(efficiency, abs=0.1)
    assert not any(str(tmp_path).encode() in path.read_bytes() for path in model.iterdir())


@pytest.mark.parametrize(
    ("given", "cause"),
    [("detector.toml", "detector.toml is an input"), ("mine.toml", "calibration.toml is not part")],
)
def test_training_into_the_working_folder_loses_no_file(tmp_path, monkeypatch, given, cause):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("hitweave.training.point_samples._ENOUGH_HITS", 20_000)
    monkeypatch.setattr("hitweave.training.point_samples._HELD_OUT_HITS", 1000)
    files = {given: TELESCOPE, "calibration.toml": 'name = "run 7"'}
    for name, text in files.items():
        (tmp_path / name).write_text(text)
    with pytest.raises(InputError, match=cause):
        hitweave.train("weave", ".", detector=given)
    assert {path.name: path.read_text() for path in tmp_path.iterdir()} == files


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (lambda table: table.drop_columns("particle_id"), "no column 'particle_id'"),
        (lambda table: table.set_column(5, "particle_id", pa.repeat(0, len(table))), "no labels"),
        # A column that only shares a name with Belle II's does not make these its hits.
        (
            lambda table: table.set_column(5, "sensor", pa.repeat(1, len(table))),
            "no column 'particle_id'",
        ),
        (lambda table: table.filter(table["particle_id"].to_numpy() < 3), "too few tracks"),
    ],
)
def test_data_that_cannot_teach_says_why(tmp_path, change, cause):
    pyarrow.csv.write_csv(change(LAYOUTS["barrel"].table(3)), tmp_path / "hits.csv")
    with pytest.raises(InputError, match=cause):
        hitweave.train("weave", tmp_path / "model", minutes=1, data=tmp_path / "hits.csv", field=0)
    assert not (tmp_path / "model").exists()
