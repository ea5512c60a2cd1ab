"""One file under several names, and several files under one."""

import shutil
from pathlib import Path

import pandas as pd
import pytest

import hitweave
from hitweave import InputError


@pytest.mark.parametrize("name", ["flat-hits.csv.gz", "events.parquet"])
def test_a_file_counts_once_by_any_path(here, text, name):
    Path("soft").symlink_to(name)
    Path("hard").hardlink_to(name)
    names = [Path(name).absolute(), name, "soft", "hard", f"{name[:4]}*"]
    expected = text(hitweave.convert(name))
    assert text(hitweave.convert(names)) == expected


def test_the_path_with_the_truth_is_kept(here):
    Path("link.csv.gz").symlink_to("flat-hits.csv.gz")
    result = hitweave.convert(["link.csv.gz", "flat-hits.csv.gz"])
    assert result.n_events == 12 and "particles" in result.to_arrow().column_names


def test_results_of_files_with_one_name(here):
    """Both folders number their events from 0."""
    for part in ("hits", "particles"):
        table = pd.read_csv(f"flat-{part}.csv.gz")
        for folder, first in (("a", 0), ("b", 6)):
            Path(folder).mkdir(exist_ok=True)
            own = table[table.event_id.between(first, first + 5)]
            own.assign(event_id=own.event_id - first).to_csv(f"{folder}/h-{part}.csv", index=False)
    results = [
        hitweave.reconstruct(f"{k}/h-hits.csv", f"{k}/out.parquet", groups="truth").path.absolute()
        for k in "ab"
    ]
    whole = hitweave.reconstruct("flat-hits.csv.gz", groups="truth")
    together, expected = (hitweave.evaluate(own).to_dict() for own in (results, whole))
    assert together["events"] == 12
    assert together["overall"]["efficiency"] == expected["overall"]["efficiency"]
    assert hitweave.evaluate([*results, "b/out.parquet"]).to_dict() == together
    merged = hitweave.convert(results, "merged.parquet").to_arrow()
    assert {*merged["source"].to_pylist()} == {f"{k}/out.parquet/h-hits.csv" for k in "ab"}

    shutil.copy(results[1], "copy.parquet")
    hitweave.convert("b/h-hits.csv", "raw.parquet", events=range(2, 4))
    hitweave.reconstruct("raw.parquet", "part.parquet", groups="truth", mass="muon")
    for again in ("copy.parquet", "part.parquet"):
        with pytest.raises(InputError, match="repeat those of an earlier input"):
            hitweave.evaluate([*results, again])
