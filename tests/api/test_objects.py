"""Finders, detectors and calibrations as objects, and a user's finder on a user's detector."""

import json
import pickle
import shutil
import tomllib
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import tomli_w
from torch.utils.data import DataLoader

import hitweave
from hitweave import InputError, detectors
from hitweave.detectors.detector import load_detector

BARREL = {
    "name": "barrel",
    "field": [0.0, 0.0, 0.5],
    "source": {"particles": 4, "momentum": [2.0, 5.0], "species": "muon", "eta": [-0.5, 0.5]},
    "layers": [
        {"radius": r, "z": [-300, 300], "resolution": 0.02, "radiation_lengths": 0.002}
        for r in (30, 60, 90, 120, 150)
    ],
}


class Sectors:
    def __init__(self, count=12):
        self.count = count

    def find(self, events, detector):
        phi = np.arctan2(events.hits["y"], events.hits["x"])
        return ((phi + np.pi) * self.count / (2 * np.pi)).astype(int)


@pytest.fixture(scope="module")
def events():
    return hitweave.simulate(detector=BARREL, events=6)


@pytest.fixture(scope="module")
def telescope(reference_data):
    return reference_data.parent / "released" / "v1" / "telescope-model"


def tracks(result):
    return result.to_pandas("tracks").drop(columns="source").to_csv()


def test_a_detector_object_gives_what_its_file_gives_and_the_output_keeps_it(events, tmp_path):
    (file := tmp_path / "barrel.toml").write_text(tomli_w.dumps(BARREL))
    hits = events.to_pandas("hits")
    expected = hitweave.reconstruct(hits, detector=file, model=f"{__name__}:Sectors")
    loaded = hitweave.load_detector(BARREL)
    for detector, model in (
        (BARREL, Sectors()),
        (loaded, Sectors),
        (loaded.description, Sectors().find),
        (load_detector(file), lambda events, detector: Sectors().find(events, detector)),
    ):
        result = hitweave.reconstruct(hits, tmp_path / "o.parquet", detector=detector, model=model)
        assert tracks(result) == tracks(expected) and result.n_tracks > 10
        assert str(tmp_path) not in json.dumps(result.metadata)
        assert tracks(hitweave.reconstruct(result.path, model=Sectors())) == tracks(expected)
    assert pickle.loads(pickle.dumps(result.metadata)) == result.metadata


def test_a_loaded_detector_keeps_its_tables_field_and_calibration(simulated, tmp_path):
    def run(**options):
        return tracks(hitweave.reconstruct(simulated, events=2, groups="truth", **options))

    folder = shutil.copytree(Path(detectors.__file__).parent / "belle2", tmp_path / "own")
    assert run(detector=load_detector(folder / "detector.toml", field=1.4)) == run(field=1.4)
    basf2 = load_detector("belle2", "basf2")
    expected = run(calibration="basf2")
    assert run(detector=basf2) == run(calibration=basf2.calibration) == expected != run()
    with pytest.raises(InputError, match="other nominal_field than its description"):
        run(detector=replace(basf2, nominal_field=2 * basf2.nominal_field))


def test_an_unknown_key_lists_the_valid_ones(tmp_path):
    text = tomli_w.dumps(BARREL).replace("resolution", "resolutoin", 1)
    (file := tmp_path / "barrel.toml").write_text(text)
    message = r"layers.0.resolutoin: .*perhaps 'resolution'.*valid keys are .*radius.*efficiency"
    for detector in (file, tomllib.loads(text)):
        with pytest.raises(InputError, match=message):
            hitweave.simulate(detector=detector)
    with pytest.raises(InputError, match=r"magnet: .* valid keys are name, field, "):
        hitweave.load_detector(BARREL | {"magnet": 2})


@pytest.mark.parametrize("model", [3, {"a": 1}, lambda events: 0, b"weave"])
def test_what_is_no_finder_is_refused(events, model):
    with pytest.raises(InputError, match="is none of these"):
        hitweave.reconstruct(events, model=model)


def test_finders_are_compared_on_a_detector_that_has_no_model(events, tmp_path):
    compared = hitweave.compare(events, tmp_path / "page.html", models=[Sectors(), Sectors(1)])
    assert [row.finder for row in compared.rows] == ["Sectors", "Sectors 2"]
    alone = hitweave.evaluate(hitweave.reconstruct(events, model=Sectors())).score.value
    assert compared.rows[0].alone.score == pytest.approx(alone)
    assert alone > compared.rows[1].alone.score


def test_the_model_of_a_users_detector_refines_a_users_finder(telescope):
    def everything(events, detector):
        return np.zeros(len(events.hits), int)

    events = hitweave.simulate(detector=telescope.parent / "telescope.toml", events=2)
    hits = events.to_pandas("hits")
    weave = hitweave.reconstruct(hits, model=telescope)
    assert hitweave.evaluate(weave).score.value > 0.8
    for options in (
        {"refine": telescope},
        {"refine": True, "detector": telescope / "detector.toml"},
    ):
        assert tracks(hitweave.reconstruct(hits, model=everything, **options)) == tracks(weave)
    mine, own = hitweave.compare(hits, models={"mine": everything, "own": telescope}).rows
    assert (mine.finder, mine.alone.score) == ("mine", 0)
    assert mine.refined.score == own.alone.score > 0.8


def test_workers_load_the_events_that_simulate_makes(events):
    expected = events.to_pandas("hits").sort_values(["event_id", "hit_id"])
    options = {"columns": ["hit_id", "x"], "particles": True}
    for data in (
        hitweave.dataset(detector=BARREL, events=6, **options),
        hitweave.dataset(events, **options),
    ):
        copy = pickle.loads(pickle.dumps(data))  # as a spawned worker gets it
        batches = list(DataLoader(copy, batch_size=4, num_workers=2))
        assert [batch["event_id"].tolist() for batch in batches] == [[0, 1, 2, 3], [4, 5]]
        event, hit, x = (
            np.concatenate(columns)
            for columns in zip(
                *((b["event_id"][b["batch"]], b["hit_id"], b["x"]) for b in batches), strict=True
            )
        )
        assert np.array_equal(x[np.lexsort((hit, event))], expected["x"].astype("f4"))
        n_particles = sum(len(batch["particles"]["px"]) for batch in batches)
        assert n_particles == len(events.to_arrow("particles")) and len(data[-1]["x"])
    with pytest.raises(InputError, match="have no 'r', but have: "):
        hitweave.dataset(events, columns=["r"])
