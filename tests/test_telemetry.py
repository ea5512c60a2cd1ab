import os
import subprocess
import sys

PROGRAM = """
import os, sys, hitweave
assert os.environ["ORT_DISABLE_TELEMETRY"] == "1" and "onnxruntime" not in sys.modules
import onnxruntime
"""


def test_onnx_runtime_is_told_to_report_nothing_before_it_starts():
    environment = {k: v for k, v in os.environ.items() if not k.startswith(("ORT_", "XDG_"))}
    environment["HOME"] = os.devnull  # with telemetry, it complains that it cannot store an id
    done = subprocess.run(
        [sys.executable, "-c", PROGRAM], env=environment, capture_output=True, check=True
    )
    assert b"telemetry" not in done.stderr
