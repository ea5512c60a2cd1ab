"""An output names a user's files without their folders, and needs none of them again."""

import json
import shutil
from pathlib import Path

import numpy as np
import pyarrow.parquet as pq
import pytest

import hitweave
from hitweave import detectors


@pytest.fixture
def private(tmp_path):
    """A user's own Belle II with a weaker field, and a calibration that halves it again."""
    folder = shutil.copytree(Path(detectors.__file__).parent / "belle2", tmp_path / "alice")
    text = (folder / "detector.toml").read_text()
    assert text.count("1.5]") == 1
    text = text.replace("1.5]", "1.2]").replace('"sensors.csv"', f'"{folder}/sensors.csv"')
    (folder / "mine.toml").write_text(f"# by alice\n{text}")
    (folder / "run.toml").write_text("field_scale = 0.5\n" + _nominal(folder))
    return folder


def _nominal(folder):
    lines = (folder / "nominal.toml").read_text().splitlines(keepends=True)
    return "".join(line for line in lines if not line.startswith("field_scale"))


def pt_of(result):
    tracks = result.to_arrow()["tracks"].combine_chunks().flatten()
    return np.hypot(tracks.field("px"), tracks.field("py"))


@pytest.mark.parametrize("suffix", [".parquet", ".root"])
def test_an_output_holds_no_path_and_outlives_the_files(private, tmp_path, suffix):
    named = {"detector": private / "mine.toml", "calibration": private / "run.toml"}
    events = hitweave.simulate(tmp_path / f"events{suffix}", generator="prompt", events=2, **named)
    hitweave.reconstruct(events, private / "groups.csv")
    first = hitweave.reconstruct(events, tmp_path / "a.parquet", groups=private / "groups.csv")
    stored = pq.read_schema(first.path).metadata[b"hitweave"].decode()
    assert "alice" not in stored + json.dumps(events.metadata)
    options = json.loads(stored)["options"]
    assert [options[k] for k in ("detector", "calibration", "groups")] == [
        *("mine.toml", "run.toml", "groups.csv")
    ]
    expected = pt_of(hitweave.reconstruct(events, **named))

    shutil.rmtree(private)
    again = hitweave.reconstruct(events.path)
    assert again.metadata["field"] == "uniform, 0.6 T"
    np.testing.assert_array_equal(pt_of(again), expected)
    assert hitweave.evaluate(first).overall.efficiency.value > 0.8


def test_what_is_named_anew_replaces_only_its_own_copy(private):
    named = {"detector": private / "mine.toml", "calibration": private / "run.toml"}
    events = hitweave.simulate(generator="prompt", events=1, **named)

    def field(**options):
        return hitweave.reconstruct(events, groups="truth", **options).metadata["field"]

    assert field(calibration=private / "nominal.toml") == "uniform, 1.2 T"
    named["detector"].write_text(named["detector"].read_text().replace("1.2]", "1.0]"))
    assert field() == "uniform, 0.6 T"
    assert field(detector=named["detector"]) == "uniform, 0.5 T"
    assert field(detector="belle2") == "uniform, 1.5 T"
