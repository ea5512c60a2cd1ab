"""Store compiled kernels on disk, in files that are checked before they are loaded.

Numba's own cache loads whatever it finds, and its writers race for one index. Here each version of
a function has one file, named by all that its code depends on. A file that fails its checksum
counts as missing, so the function is compiled again and the file replaced.
"""

import atexit
import hashlib
import os
import pickle
import re
import shutil
import stat
import sys
import tempfile
import warnings
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pathlib import Path
from secrets import token_hex
from typing import Any

import llvmlite
import numba
import numpy as np
from numba.core import serialize, types
from numba.core.caching import NullCache
from numba.core.compiler import CompileResult
from platformdirs import user_cache_dir

_IMPORT = re.compile(r"^from (hitweave[\w.]*) import", re.MULTILINE)
_CHECKSUM_BYTES = hashlib.sha256().digest_size
# Those of Numba's settings that change the machine code, other than the choice of CPU.
_CODE_SETTINGS = (
    "BOUNDSCHECK",
    "DEBUGINFO_DEFAULT",
    "LOOP_VECTORIZE",
    "OPT",
    "SLP_VECTORIZE",
    "USING_SVML",
)


class KernelCache(NullCache):
    """The stored versions of one function, in the form that a Numba dispatcher asks for."""

    def __init__(self, function: Callable[..., Any]) -> None:
        self._function = function
        # Numba checks only the function's own file, and serves old code after a callee changed.
        self._folder = _fingerprint(function.__module__)

    def load_overload(self, sig: Any, target_context: Any) -> Any:
        path = self._path(sig, target_context.codegen())
        if (payload := _read(path)) is None:
            return None
        self._prepare(target_context)
        return CompileResult._rebuild(target_context, *pickle.loads(payload))

    def save_overload(self, sig: Any, cres: Any) -> None:
        if cres.library.has_dynamic_globals:
            name = self._function.__qualname__
            warnings.warn(f"{name} uses a large global array, so it is not cached.", stacklevel=1)
            return
        _write(self._path(sig, cres.codegen), serialize.dumps(cres._reduce()))

    def _prepare(self, target_context: Any) -> None:
        """Load what stored code links against."""
        target_context.refresh()

    def _path(self, signature: Any, codegen: Any) -> Path:
        key = (
            self._folder,
            _fingerprint("hitweave.jit.dispatch"),  # which `kernel.py` imports only if it uses it
            self._function.__module__,
            self._function.__code__.co_firstlineno,
            _describe(signature),
            codegen.magic_tuple(),  # the system, and the CPU's name and features
            [str(getattr(numba.config, name, None)) for name in _CODE_SETTINGS],
            (numba.__version__, llvmlite.__version__, np.__version__),
            (sys.implementation.cache_tag, getattr(sys, "abiflags", ""), sys.flags.optimize),
        )
        digest = hashlib.sha256(repr(key).encode()).hexdigest()[:32]
        return _cache_root() / self._folder / f"{self._function.__name__}-{digest}.kernel"


def _describe(kind: Any) -> Any:
    """Numba's name for a named tuple leaves out its module and the names of its fields."""
    if isinstance(kind, types.NamedTuple | types.NamedUniTuple):
        named = kind.instance_class
        return named.__module__, named.__qualname__, kind.fields, _describe(kind.types)
    if isinstance(kind, tuple | types.Tuple | types.UniTuple):
        return [_describe(member) for member in kind]
    return str(kind)


def _checksum(path: Path, payload: bytes) -> bytes:
    """It covers the name too, so that a whole file in the wrong place fails."""
    return hashlib.sha256(path.name.encode() + payload).digest()


def _read(path: Path) -> bytes | None:
    try:
        stored = path.read_bytes()
    except OSError:
        return None
    checksum, payload = stored[:_CHECKSUM_BYTES], stored[_CHECKSUM_BYTES:]
    return payload if checksum == _checksum(path, payload) else None


def _write(path: Path, payload: bytes) -> None:
    """The kernel is compiled by now, so a full disk need not stop the run."""
    partial = path.with_suffix(f".{token_hex(8)}.partial")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        partial.write_bytes(_checksum(path, payload) + payload)
        partial.replace(path)
    except OSError:
        with suppress(OSError):
            partial.unlink()


@cache
def _cache_root() -> Path:
    """A batch node may have no home to write to. The cache holds code, so it must stay private."""
    with suppress(OSError):
        return _writable(Path(os.environ.get("NUMBA_CACHE_DIR") or user_cache_dir("hitweave")))
    with suppress(OSError, AttributeError):  # Windows has no `getuid`
        own = Path(tempfile.gettempdir(), f"hitweave-kernels-{os.getuid()}")
        own.mkdir(0o700, exist_ok=True)
        found = own.lstat()
        if stat.S_ISDIR(found.st_mode) and found.st_uid == os.getuid() and not found.st_mode & 0o22:
            return _writable(own)
    passing = tempfile.mkdtemp(prefix="hitweave-")
    atexit.register(shutil.rmtree, passing, ignore_errors=True)
    return Path(passing)


def _writable(folder: Path) -> Path:
    folder.mkdir(parents=True, exist_ok=True)
    tempfile.TemporaryFile(dir=folder).close()
    return folder


@cache
def _source(module: str) -> str:
    path = Path(__file__).parents[2].joinpath(*module.split("."))
    return (path / "__init__.py" if path.is_dir() else path.with_suffix(".py")).read_text("utf-8")


@cache
def _fingerprint(module: str) -> str:
    """Hash a module together with all that it imports from this package."""
    source = _source(module)
    imported = [_fingerprint(name) for name in _IMPORT.findall(source) if name != "hitweave"]
    return hashlib.sha256("".join([source, *imported]).encode()).hexdigest()[:16]
