import ast
import os
import shutil
import subprocess
import sys
from pathlib import Path

import hitweave

CALLEE = "from hitweave.kernel import inner\n@inner\ndef value():\n    return {}\n"
CALLER = (
    "from hitweave.callee import value\nfrom hitweave.kernel import kernel\n"
    "@kernel\ndef twice():\n    return 2 * value()\n"
)


def test_the_cache_serves_a_second_process_but_not_an_edited_callee(tmp_path):
    package = tmp_path / "hitweave"
    package.mkdir()
    shutil.copy(Path(hitweave.__file__).with_name("kernel.py"), package)
    (package / "__init__.py").touch()
    (package / "caller.py").write_text(CALLER)

    def run(value):
        (package / "callee.py").write_text(CALLEE.format(value))
        done = subprocess.run(
            [sys.executable, "-B", "-c", "from hitweave.caller import twice; print(twice())"],
            cwd=tmp_path,
            env=os.environ | {"NUMBA_CACHE_DIR": str(tmp_path / "cache")},
            capture_output=True,
            text=True,
            check=True,
        )
        return int(done.stdout), "Compiling" in done.stderr

    assert [run(1), run(1), run(20)] == [(2, True), (2, False), (40, True)]


def test_the_package_imports_only_in_the_form_that_the_cache_follows():
    root = Path(hitweave.__file__).parent
    for path in root.rglob("*.py"):
        source = path.read_text("utf-8")
        if "from hitweave.kernel import" not in source:
            continue
        for node in ast.walk(ast.parse(source)):
            if isinstance(node, ast.Import):
                assert not any(alias.name.startswith("hitweave") for alias in node.names), path
            elif isinstance(node, ast.ImportFrom) and (node.level or "hitweave" in node.module):
                module = root.parent.joinpath(*node.module.split(".")).with_suffix(".py")
                assert node.col_offset == 0 and module.is_file(), path
