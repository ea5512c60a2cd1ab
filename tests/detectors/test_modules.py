import numpy as np
import pandas as pd
import pytest
from scipy.spatial.transform import Rotation

from hitweave.detectors.detector import load_detector
from hitweave.detectors.modules import Modules
from hitweave.errors import InputError
from hitweave.events.collection import Collection
from hitweave.models.description import carried
from hitweave.simulation.simulate import simulate_particles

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


def test_simulated_hits_lie_on_the_modules_that_tracks_cross(tmp_path):
    """Two turned modules overlap in the first layer, and the second layer has none."""
    rotations = Rotation.from_euler("zy", [(30, 5), (-10, -4)], degrees=True).as_matrix()
    centres = np.array([(0, 0, 94.0), (10, 0, 106)])
    trapezoids(rotations, centres).to_csv(tmp_path / "modules.csv", index=False)
    text = 'name = "a"\nfield = [0, 0, 0]\nmodules = "modules.csv"\n'
    for z in (100, 200):
        text += f"[[layers]]\ncentre = [0, 0, {z}]\nsize = [400, 400]\nresolution = [1, 1]\n"
        text += "depth = 24\nradiation_lengths = 0\nefficiency = 1\n"
    (tmp_path / "a.toml").write_text(text + "[source]\nnoise = 0\n")
    n = 3000
    p = np.c_[np.random.default_rng(0).uniform(-0.5, 0.5, (n, 2)), np.ones(n)]
    columns = dict(zip(("px", "py", "pz"), p.T, strict=True)) | {"pdg": np.full(n, 13)}
    columns |= dict.fromkeys(("vx", "vy", "vz"), np.zeros(n))
    detector, particles = load_detector(tmp_path / "a.toml"), Collection(np.array([0, n]), columns)
    hits = simulate_particles(detector, particles, seed=1, hard_processes=False).hits

    assert (hits["layer"] == 1).sum() == n
    points, particle = np.column_stack([hits[k] for k in "xyz"]), hits["particle_id"] - 1
    n_crossings = 0
    for rotation, centre in zip(rotations, centres, strict=True):
        normal = rotation[:, 2]
        true = (p * (centre @ normal / (p @ normal))[:, None] - centre) @ rotation
        crosses = (abs(true[:, 1]) <= 50) & (abs(true[:, 0]) <= 20 + 0.2 * true[:, 1])
        local = (points - centre) @ rotation
        own = abs(local[:, 2]) < 1e-3
        assert sorted(particle[own]) == np.flatnonzero(crosses).tolist()
        errors = (local[own] - true[particle[own]]).std(axis=0)[:2]
        assert errors == pytest.approx(np.array([0.05, 0.1]) / 12**0.5, rel=0.07)
        n_crossings += crosses.sum()
    assert (hits["layer"] == 0).sum() == n_crossings
