import json
import shutil

import numpy as np
import pytest

import hitweave
from hitweave.errors import InputError
from hitweave.models.folder import CARD, load_model


@pytest.fixture(scope="module")
def events():
    return hitweave.simulate(events=3, seed=4)


def with_settings(folder, table, model="weave"):
    shutil.copytree(load_model(model).folder, folder)
    card = json.loads((folder / CARD).read_text())
    (folder / CARD).write_text(json.dumps(card | {"ckf": table}))
    return folder


def test_the_card_changes_the_search_and_the_hash_of_the_model(events, tmp_path):
    def track_ids(name, table):
        result = hitweave.reconstruct(events, model=with_settings(tmp_path / name, table))
        return np.array(
            [hit["track_id"] for hits in result.to_arrow()["hits"].to_pylist() for hit in hits]
        )

    usual = track_ids("empty", {})
    assert usual.max() > 0
    defaults = {"max_branches": 12, "max_chi2": 14, "seed_sigmas": [[3, 550, 0.9], [12, 900, 2.5]]}
    assert (track_ids("defaults", defaults) == usual).all()
    assert (track_ids("strict", {"min_score": 1e6}) == -1).all()
    assert load_model(tmp_path / "empty").hash == load_model("weave").hash
    assert load_model(tmp_path / "strict").hash != load_model("weave").hash


@pytest.mark.parametrize(
    "table",
    [
        {"max_branches": 33},
        {"max_branches": 0},
        {"wire_density": 0},
        {"min_score": "nan"},
        {"x": 1},
    ],
)
def test_a_setting_that_is_unknown_or_out_of_range_is_refused(events, tmp_path, table):
    with pytest.raises(InputError, match=f"ckf.{next(iter(table))}"):
        hitweave.reconstruct(events, model=with_settings(tmp_path / "mine", table))


def test_a_model_that_would_ignore_the_settings_is_refused(tmp_path):
    with pytest.raises(InputError, match="only a weave model for wires"):
        load_model(with_settings(tmp_path / "mine", {"max_branches": 4}, "weave-cld"))
