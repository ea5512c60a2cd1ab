"""The real kernels give the same under NUMBA_DISABLE_JIT as when they are compiled."""

import os
import subprocess
import sys

import numpy as np
import pyarrow.parquet as pq
import pytest

import hitweave

# Plain Python is slow, so the seeds are those of events with only five to seven tracks.
SAMPLES = {
    "belle2": {"background": 0, "seed": 3},
    "trackml": {"generator": "prompt", "seed": 1},
    "redvid": {"generator": "6", "seed": 1},
    "cld": {"generator": "guns", "seed": 6},
}


@pytest.mark.parametrize("detector", SAMPLES)
def test_plain_python_finds_the_compiled_kernels_tracks(tmp_path, detector):
    events, out = tmp_path / "events.parquet", tmp_path / "tracks.parquet"
    hitweave.simulate(events, detector=detector, events=1, **SAMPLES[detector])
    # A calibration that is named is not checked first, which would double the work.
    options = {"cld": {"flow_inputs": "chain"}, "belle2": {"calibration": "nominal"}}.get(
        detector, {}
    )
    code = f"import hitweave; hitweave.reconstruct({str(events)!r}, {str(out)!r}, **{options})"
    command = [sys.executable, "-c", code]
    done = subprocess.run(
        command, env=os.environ | {"NUMBA_DISABLE_JIT": "1"}, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr
    assert "Compiling" not in done.stderr
    (plain,) = pq.read_table(out)["tracks"].to_pylist()
    (compiled,) = hitweave.reconstruct(events, **options).to_arrow()["tracks"].to_pylist()
    assert compiled
    assert [track["hit_id"] for track in plain] == [track["hit_id"] for track in compiled]
    np.testing.assert_allclose(*([t["chi2"] for t in tracks] for tracks in (plain, compiled)), 1e-3)
