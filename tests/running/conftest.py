import pytest

import hitweave


@pytest.fixture(scope="package")
def simulated(tmp_path_factory):
    return hitweave.simulate(tmp_path_factory.mktemp("run") / "sim.parquet", events=12, seed=5).path


@pytest.fixture(scope="package")
def reconstructed(simulated):
    return hitweave.reconstruct(simulated, simulated.with_name("tracks.parquet"))
