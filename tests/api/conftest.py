import pytest

import hitweave


@pytest.fixture(scope="package")
def reconstructed(simulated):
    return hitweave.reconstruct(simulated, simulated.with_name("tracks.parquet"))
