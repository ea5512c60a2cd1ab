import numpy as np
import pandas as pd
import pytest
from scipy.spatial.transform import Rotation

from hitweave.detectors.detector import load_detector
from hitweave.detectors.modules import Modules
from hitweave.errors import InputError
from hitweave.models.description import carried

SIZES = {"module_t": 0.1, "module_minhu": 10, "module_maxhu": 30, "module_hv": 50}


def trapezoids(rotations, centres):
    table = pd.DataFrame(
        rotations.reshape(-1, 9), columns=[f"rot_{a}{b}" for a in "xyz" for b in "uvw"]
    )
    table[["cx", "cy", "cz"]] = centres
    return table.assign(**SIZES, pitch_u=0.05, pitch_v=0.1)


def test_a_point_is_in_its_own_rotated_trapezoid_and_in_no_other(tmp_path):
    rng = np.random.default_rng(0)
    rotations, centres = Rotation.random(200, rng).as_matrix(), rng.uniform(-300, 300, (200, 3))
    trapezoids(rotations, centres).to_csv(path := tmp_path / "modules.csv.gz", index=False)
    modules = Modules(path)
    for local, inside in (((25, 45, 0), 1), ((-9, -49, 0.1), 1), ((25, -45, 0), 0), ((0, 0, 1), 0)):
        found = modules.holding(centres + rotations @ local)
        assert ((found == np.arange(200)) == inside).all()


def test_a_bad_table_is_refused(tmp_path):
    table, path = trapezoids(np.eye(3), np.zeros((1, 3))), tmp_path / "modules.csv"
    for bad, words in ((table.assign(rot_xu=2), "unit axes"), (table.drop(columns="cx"), "cx")):
        bad.to_csv(path, index=False)
        with pytest.raises(InputError, match=words):
            Modules(path)


def test_a_model_folder_carries_the_table(tmp_path):
    trapezoids(np.eye(3), np.zeros((1, 3))).to_csv(tmp_path / "mine.csv.gz", index=False)
    (tmp_path / "mine.toml").write_text('name = "a"\nfield = [0, 0, 1]\nmodules = "mine.csv.gz"\n')
    (folder := tmp_path / "model").mkdir()
    for name, content in carried(load_detector(tmp_path / "mine.toml")).items():
        (folder / name).write_bytes(content)
    modules = load_detector(folder / "detector.toml").modules
    assert modules.holding(np.zeros((1, 3))).tolist() == [0]
