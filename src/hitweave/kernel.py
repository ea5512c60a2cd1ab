"""Compile functions with Numba, with a cache that notices edits to the files they import."""

import atexit
import hashlib
import logging
import os
import re
import shutil
import stat
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import cache, partial
from pathlib import Path
from typing import Any, TypeAlias, TypeVar, cast

import numba
import numpy as np
from numba.core import caching, event
from platformdirs import user_cache_dir

Function = TypeVar("Function", bound=Callable[..., Any])
Record: TypeAlias = Any  # one element of a structured array, which a kernel passes by pointer

_IMPORT = re.compile(r"^from (hitweave[\w.]*) import", re.MULTILINE)
_KNOWN_NUMBAS = ((0, 68),)  # those whose insides `dispatch.py` has been tested with


def kernel(function: Function) -> Function:
    """Compile a function that may allocate arrays."""
    return _compile(function, _nrt=True)


def inner(function: Function) -> Function:
    """Compile a function that allocates nothing.

    It counts no references. Those counts are atomic, so threads that share a table fight over them.
    """
    return _compile(function, _nrt=False)


def inline(function: Function) -> Function:
    """Like `inner`, for a few lines that the compiler should always paste into their caller."""
    return _compile(function, _nrt=False, forceinline=True)


def _compile(function: Function, **options: Any) -> Function:
    # Fused multiply-adds only: the rest of fastmath would make `isnan` false.
    options |= {"nogil": True, "error_model": "numpy", "fastmath": {"contract"}}
    # Numba checks only the function's own file, and would serve old code after a callee changed.
    in_folder = partial(_caching_in, _fingerprint(function.__module__))
    if numba.version_info.short in _KNOWN_NUMBAS:
        from hitweave.dispatch import Compiled

        return cast(Function, Compiled(function, options, in_folder))
    with in_folder():
        return cast(Function, numba.njit(cache=True, **options)(function))


@contextmanager
def _caching_in(folder: str) -> Iterator[None]:
    config: Any = numba.config
    previous = config.CACHE_DIR, config.CACHE_LOCATOR_CLASSES
    config.CACHE_DIR = str(_cache_root() / folder)
    config.CACHE_LOCATOR_CLASSES = f"{__name__}._Locator"
    try:
        yield
    finally:
        config.CACHE_DIR, config.CACHE_LOCATOR_CLASSES = previous


class _Locator(caching.UserProvidedCacheLocator):
    """Leaves the source's path out of the cache's, so that like installations share it."""

    @classmethod
    def get_suitable_cache_subpath(cls, py_file: str) -> str:
        return f"numba-{numba.__version__}-numpy-{np.__version__}"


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
    path = Path(__file__).parents[1].joinpath(*module.split("."))
    return (path / "__init__.py" if path.is_dir() else path.with_suffix(".py")).read_text("utf-8")


@cache
def _fingerprint(module: str) -> str:
    """Hash a module together with all that it imports from this package."""
    source = _source(module)
    imported = [_fingerprint(name) for name in _IMPORT.findall(source) if name != "hitweave"]
    return hashlib.sha256("".join([source, *imported]).encode()).hexdigest()[:16]


class _Announcer(event.Listener):
    """Explain the wait, once a process, when one of our kernels is not in the cache."""

    announced = False

    def on_start(self, compilation: event.Event) -> None:
        module = compilation.data["dispatcher"].py_func.__module__ or ""
        if not self.announced and module.startswith("hitweave"):
            self.announced = True
            logging.getLogger("hitweave").warning(
                "Compiling hitweave's kernels for this machine. It takes a minute or so, once."
            )

    def on_end(self, compilation: event.Event) -> None:
        """Numba requires this method; the end of a compilation needs no message."""


event.register("numba:compile", _Announcer())
