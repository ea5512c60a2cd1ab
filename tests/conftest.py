import gc
import os
from pathlib import Path

import pytest
from hypothesis import settings

import hitweave
from hitweave.detectors.detector import load_detector

# As in the command. Compilers and torch hold millions of objects, which take long to search.
gc.set_threshold(100_000)
settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=40, database=None)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def reference_data():
    """The folder of events that hitweave did not make."""
    folder = os.environ.get("HITWEAVE_TEST_DATA")
    if not folder or not Path(folder).is_dir():
        pytest.skip("HITWEAVE_TEST_DATA is not set")
    return Path(folder)


@pytest.fixture(scope="session")
def belle2():
    return load_detector("belle2")


@pytest.fixture(scope="session")
def simulated(tmp_path_factory):
    return hitweave.simulate(tmp_path_factory.mktemp("run") / "sim.parquet", events=12, seed=5).path


def _fail_if_skipped_in_ci(report):
    if os.environ.get("CI") and report.skipped and not hasattr(report, "wasxfail"):
        report.outcome, report.longrepr = "failed", f"Nothing may skip in CI. {report.longrepr[2]}"
    return report


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    return _fail_if_skipped_in_ci((yield))


@pytest.hookimpl(wrapper=True)
def pytest_make_collect_report():
    """A whole file may skip, as it is imported."""
    return _fail_if_skipped_in_ci((yield))
