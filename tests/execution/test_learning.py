"""The plumbing, with a stand-in for the survey that gives a known detector."""

import numpy as np
import pyarrow as pa
import pytest

import hitweave
from hitweave.detectors.detector import load_detector
from hitweave.errors import InputError
from hitweave.execution import learning as plumbing
from hitweave.execution.inputs import open_inputs
from hitweave.pipeline import learning


@pytest.fixture(scope="module")
def hits():
    events = hitweave.simulate(detector="trackml", events=3, pileup=1).table
    flat = pa.Table.from_struct_array(events["hits"].combine_chunks().flatten())
    ids = np.repeat(np.arange(3), pa.compute.list_value_length(events["hits"]))
    return flat.select(["hit_id", "x", "y", "z", "particle_id"]).append_column("event_id", [ids])


@pytest.fixture
def seen(monkeypatch):
    samples = []

    def learn(events, detector):
        samples.append(events)
        return load_detector("trackml", field=2.0)

    monkeypatch.setattr(learning, "learn", learn)
    return samples


def test_the_sample_has_no_labels_and_ignores_the_order_of_rows(hits, monkeypatch):
    monkeypatch.setattr(
        plumbing, "SAMPLE_HITS", len(hits) - 1 - sum(hits["event_id"].to_numpy() == 2)
    )
    orders = np.arange(len(hits)), np.random.default_rng(0).permutation(len(hits))
    first, *others = (
        plumbing.sample(open_inputs(hits.take(rows), None, None, None, 2.0))
        for rows in (*orders, orders[0][::-1])
    )
    assert first.event_id.tolist() == [0, 1] and "particle_id" not in first.hits
    for other in others:
        assert np.array_equal(other.hits.offsets, first.hits.offsets)
        assert all(np.array_equal(other.hits[k], v) for k, v in first.hits.columns.items())


def test_a_run_learns_once_and_its_output_keeps_the_detector(hits, seen):
    result = hitweave.reconstruct(hits, field=2.0, events=range(1, 2))
    described = hitweave.reconstruct(hits, detector="trackml", field=2.0, events=range(1, 2))
    assert result.table["hits"] == described.table["hits"] and result.n_tracks
    assert hitweave.reconstruct(result).table["hits"] == result.table["hits"]
    assert [len(events) for events in seen] == [3]


def test_a_survey_serves_as_a_model_and_keeps_corrections(hits, seen, tmp_path):
    for _ in range(2):
        hitweave.survey(hits, tmp_path / "kept", field=2.0)
    file = tmp_path / "kept" / "detector.toml"
    file.write_text(file.read_text().replace('name = "trackml"', 'name = "corrected"'))
    result = hitweave.reconstruct(hits, model=tmp_path / "kept")
    assert result.metadata["detector"] == "corrected" and result.n_tracks and len(seen) == 2
    with pytest.raises(InputError, match="not as a survey wrote it"):
        hitweave.survey(hits, tmp_path / "kept", field=2.0)
    file.write_text(file.read_text().replace('"calibration.toml"', '"../calibration.toml"'))
    with pytest.raises(InputError, match="not a file of that folder"):
        hitweave.reconstruct(hits, model=tmp_path / "kept")
