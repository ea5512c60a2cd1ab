import ast
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import hitweave

CALLEE = "from hitweave.jit.kernel import inner\n@inner\ndef value():\n    return {}\n"
CALLER = (
    "from hitweave.callee import value\nfrom hitweave.jit.kernel import kernel\n"
    "@kernel\ndef twice():\n    return 2 * value()\n"
)
SCRIPT = "import sys; from hitweave.caller import twice, value; print(twice())"
READER = "from hitweave.jit.kernel import inner\n@inner\ndef at(row, i):\n    return row[i]\n"
UNKNOWN_NUMBA = "import numba; numba.version_info = numba.version_info._replace(short=(9, 9))"
either_numba = pytest.mark.parametrize("before", ["", UNKNOWN_NUMBA], ids=["known", "unknown"])


def install(folder, value):
    """A tiny package, with the real decorators."""
    package = folder / "hitweave"
    (package / "jit").mkdir(parents=True, exist_ok=True)
    for name in ("__init__.py", "kernel.py", "cache.py", "dispatch.py", "interpreter.py"):
        if not (package / "jit" / name).exists():
            shutil.copy(Path(hitweave.__file__).parent / "jit" / name, package / "jit")
    (package / "__init__.py").touch()
    (package / "caller.py").write_text(CALLER)
    (package / "callee.py").write_text(CALLEE.format(value))
    (package / "reader.py").write_text(READER)


def start(folder, before="", after="", **environment):
    return subprocess.Popen(
        [sys.executable, "-B", "-c", f"{before}\n{SCRIPT}\n{after}"],
        cwd=folder,
        env=os.environ | {"NUMBA_CACHE_DIR": str(folder / "cache")} | environment,
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
    )


def finish(process):
    output, errors = process.communicate()
    assert process.returncode == 0, errors
    return int(output), "Compiling" in errors


def run(folder, value, before="", after="", **environment):
    """The result of the tiny package in `folder`, and whether it had to compile."""
    install(folder, value)
    result = finish(start(folder, before, after, **environment))
    assert not (folder / "hitweave" / "__pycache__").exists()
    return result


def stored(folder):
    return sorted(path for path in (folder / "cache").rglob("*") if path.is_file())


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
    after = "assert twice.signatures and 'hitweave.jit.dispatch' not in sys.modules"
    assert run(tmp_path, 4, UNKNOWN_NUMBA, after) == (8, True)


def flipped(data, at):
    return data[:at] + bytes([data[at] ^ 1]) + data[at + 1 :]


DAMAGES = (
    lambda data, other: b"",
    lambda data, other: data[: len(data) // 2],
    lambda data, other: bytes(len(data)),
    lambda data, other: data[:500] + bytes(1000) + data[1500:],
    lambda data, other: flipped(data, 0),
    lambda data, other: flipped(data, data.index(b"ELF")),
    lambda data, other: flipped(data, len(data) - 1),
    lambda data, other: other,
)
# One version of a kernel for each damage. Another type's code would misread the row.
EVERY_TYPE = (
    "import numpy as np; from hitweave.reader import at\n"
    "for kind in 'i1 i2 i4 i8 u2 u4 f4 f8'.split(): assert at(np.arange(9, dtype=kind), 1) == 1"
)


@either_numba
def test_a_damaged_cache_heals_itself(tmp_path, before):
    assert run(tmp_path, 5, before, EVERY_TYPE) == (10, True)
    files = [path for path in stored(tmp_path) if path.name.startswith("at-")]
    sound = [path.read_bytes() for path in files]
    damaged = [damage(data, sound[0]) for damage, data in zip(DAMAGES, sound, strict=True)]
    for path, data in zip(files, damaged, strict=True):
        path.write_bytes(data)
    assert run(tmp_path, 5, before, EVERY_TYPE) == (10, True)
    assert all(path.read_bytes() != data for path, data in zip(files, damaged, strict=True))
    assert run(tmp_path, 5, before, EVERY_TYPE) == (10, False)


@either_numba
def test_writers_at_the_same_time_lose_nothing(tmp_path, before):
    install(tmp_path, 6)
    orders = (EVERY_TYPE, EVERY_TYPE.replace(".split()", ".split()[::-1]"))
    writers = [start(tmp_path, before, order) for order in orders]
    assert [finish(writer)[0] for writer in writers] == [12, 12]
    assert run(tmp_path, 6, before, EVERY_TYPE) == (12, False)


def test_a_full_disk_costs_only_the_cache(tmp_path):
    before = "import resource; resource.setrlimit(resource.RLIMIT_FSIZE, (100, 100))"
    assert run(tmp_path, 7, before) == (14, True)
    assert not stored(tmp_path)


def test_each_kind_of_cpu_keeps_its_own_code(tmp_path):
    others = ({"NUMBA_CPU_NAME": "generic"}, {"NUMBA_CPU_FEATURES": ""})
    compiled = [run(tmp_path, 1, **cpu)[1] for cpu in ({}, *others, {})]
    assert compiled == [True, True, True, False]
    assert len([path for path in stored(tmp_path) if path.name.startswith("twice-")]) == 3


def test_an_edit_to_dispatch_compiles_again(tmp_path):
    run(tmp_path, 1)
    with (tmp_path / "hitweave" / "jit" / "dispatch.py").open("a") as file:
        file.write("# edited\n")
    assert run(tmp_path, 1) == (2, True)


def test_a_named_tuple_with_other_fields_gets_other_code(tmp_path):
    install(tmp_path, 1)
    (tmp_path / "hitweave" / "field.py").write_text(READER.replace("row[i]", "row.a"))
    code = (
        "from collections import namedtuple; from hitweave.field import at\n"
        "Pair = namedtuple('Pair', {!r}); assert at(Pair(a=1, b=2), 0) == 1"
    )
    for fields in ("a b", "b a"):
        assert run(tmp_path, 1, after=code.format(fields)) == (2, True)


@either_numba
def test_bounds_are_checked_on_request_with_a_warm_cache_and_only_then(tmp_path, before):
    read = "import numpy as np; from hitweave.reader import at\nrow = np.arange(9)[:3]\n"
    unchecked = read + "assert at(row, 5) == 5"
    checked = read + "import unittest; unittest.TestCase().assertRaises(IndexError, at, row, 5)"
    assert run(tmp_path, 1, before, unchecked) == (2, True)
    assert run(tmp_path, 1, before, checked, NUMBA_BOUNDSCHECK="1") == (2, True)
    assert run(tmp_path, 1, before, unchecked) == (2, False)


def test_a_debugger_reaches_kernels_on_request_with_a_warm_cache(tmp_path):
    assert run(tmp_path, 1, after="assert twice.py_func() == 2") == (2, True)
    traced = (
        "seen = set(); sys.settrace(lambda frame, *_: seen.add(frame.f_code.co_name))\n"
        "twice(); assert {'twice', 'value'} <= seen"
    )
    assert run(tmp_path, 1, after=traced, NUMBA_DISABLE_JIT="1") == (2, False)


def test_the_package_imports_only_in_the_form_that_the_cache_follows():
    root = Path(hitweave.__file__).parent
    for path in root.rglob("*.py"):
        source = path.read_text("utf-8")
        if "from hitweave.jit.kernel import" not in source:
            continue
        for node in ast.walk(ast.parse(source)):
            if isinstance(node, ast.Import):
                assert not any(alias.name.startswith("hitweave") for alias in node.names), path
            elif isinstance(node, ast.ImportFrom) and (node.level or "hitweave" in node.module):
                module = root.parent.joinpath(*node.module.split(".")).with_suffix(".py")
                assert node.col_offset == 0 and module.is_file(), path
