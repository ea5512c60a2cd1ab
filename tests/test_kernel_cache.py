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
SCRIPT = "import sys; from hitweave.caller import twice, value; print(twice())"


def run(folder, value, before="", after="", **environment):
    """The result of a tiny package in `folder`, and whether it had to compile."""
    package = folder / "hitweave"
    package.mkdir(parents=True, exist_ok=True)
    for name in ("kernel.py", "dispatch.py"):
        shutil.copy(Path(hitweave.__file__).with_name(name), package)
    (package / "__init__.py").touch()
    (package / "caller.py").write_text(CALLER)
    (package / "callee.py").write_text(CALLEE.format(value))
    done = subprocess.run(
        [sys.executable, "-B", "-c", f"{before}\n{SCRIPT}\n{after}"],
        cwd=folder,
        env=os.environ | environment,
        capture_output=True,
        text=True,
        check=True,
    )
    assert not (package / "__pycache__").exists()
    return int(done.stdout), "Compiling" in done.stderr


def test_the_cache_serves_another_installation_but_not_an_edited_callee(tmp_path):
    cache = {"NUMBA_CACHE_DIR": str(tmp_path / "cache")}
    runs = [run(tmp_path / name, n, **cache) for name, n in (("a", 1), ("b", 1), ("a", 20))]
    assert runs == [(2, True), (2, False), (40, True)]


def test_with_no_home_the_cache_is_a_temporary_folder_that_nobody_else_can_write(tmp_path):
    homeless = {"NUMBA_CACHE_DIR": "", "XDG_CACHE_HOME": "", "HOME": os.devnull}
    homeless["TMPDIR"] = str(tmp_path)
    assert [run(tmp_path, 1, **homeless) for _ in range(2)] == [(2, True), (2, False)]
    (own,) = tmp_path.glob("hitweave-*")
    assert own.stat().st_mode & 0o777 == 0o700
    own.chmod(0o777)
    assert run(tmp_path, 1, **homeless) == (2, True)
    assert list(tmp_path.glob("hitweave-*")) == [own]


def test_stored_code_loads_neither_the_compiler_nor_extensions_until_a_user_needs_them(tmp_path):
    (extension := tmp_path / "marker-1.dist-info").mkdir()
    (extension / "METADATA").write_text("Name: marker\n")
    (extension / "entry_points.txt").write_text("[numba_extensions]\ninit = marker:init\n")
    (tmp_path / "marker.py").write_text("def init(): pass\n")
    cache = {"NUMBA_CACHE_DIR": str(tmp_path / "cache")}
    first = "assert value() == 3 and 'marker' not in sys.modules"
    second = (
        "assert not {'marker', 'numba.np.linalg'} & {*sys.modules}\n"
        "import numba; assert numba.njit(lambda: value() + twice())() == 9\n"
        "assert 'marker' in sys.modules"
    )
    runs = [run(tmp_path, 3, after=code, **cache) for code in (first, second)]
    assert [value for value, _ in runs] == [6, 6]


def test_an_unknown_numba_gets_plain_compilation(tmp_path):
    before = "import numba; numba.version_info = numba.version_info._replace(short=(9, 9))"
    after = "assert twice.signatures and 'hitweave.dispatch' not in sys.modules"
    assert run(tmp_path, 4, before, after, NUMBA_CACHE_DIR=str(tmp_path / "cache")) == (8, True)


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
