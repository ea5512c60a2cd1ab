"""Decorators that compile functions with Numba, and cache them."""

import logging
from collections.abc import Callable
from typing import Any, TypeAlias, TypeVar, cast

import numba
from numba.core import event

from hitweave.jit.cache import KernelCache

Function = TypeVar("Function", bound=Callable[..., Any])
Record: TypeAlias = Any  # one element of a structured array, which a kernel passes by pointer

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
    if cast(Any, numba.config).DISABLE_JIT:
        from hitweave.jit.interpreter import interpreted

        return cast(Function, interpreted(function))
    # Fused multiply-adds only: the rest of fastmath would make `isnan` false.
    options |= {"nogil": True, "error_model": "numpy", "fastmath": {"contract"}}
    if numba.version_info.short in _KNOWN_NUMBAS:
        from hitweave.jit.dispatch import Compiled

        return cast(Function, Compiled(function, options))
    dispatcher: Any = numba.njit(**options)(function)
    dispatcher._cache = KernelCache(function)
    return cast(Function, dispatcher)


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
