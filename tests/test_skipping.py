import shutil
import subprocess
import sys
from pathlib import Path

import pytest

SKIPPING = {
    "test_file.py": "import pytest\npytest.importorskip('no_such_module')\n",
    "test_call.py": "import pytest\ndef test(): pytest.importorskip('no_such_module')\n",
    "test_mark.py": "import pytest\n@pytest.mark.skip\ndef test(): pass\n",
}


@pytest.mark.parametrize(("ci", "summary"), [("", "3 skipped"), ("true", "1 failed, 2 errors")])
def test_nothing_skips_in_ci(tmp_path, monkeypatch, ci, summary):
    shutil.copy(Path(__file__).with_name("conftest.py"), tmp_path)
    for name, source in SKIPPING.items():
        (tmp_path / name).write_text(source)
    monkeypatch.setenv("CI", ci)
    command = [sys.executable, "-m", "pytest", "--quiet", "--continue-on-collection-errors"]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert done.stdout.splitlines()[-1].startswith(summary)
