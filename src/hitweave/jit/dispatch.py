"""Spare Numba the work that kernels do not need, at every start and in compiling.

This leans on Numba's insides, so `kernel.py` uses it only with versions that it was tested with.
"""

from functools import cache, cached_property, update_wrapper
from types import SimpleNamespace
from typing import Any

from llvmlite.binding import Linkage
from numba.core import entrypoints, types
from numba.core.codegen import JITCodeLibrary
from numba.core.compiler import Compiler
from numba.core.compiler_lock import global_compiler_lock
from numba.core.registry import CPUDispatcher
from numba.core.runtime import rtsys

from hitweave.jit.cache import KernelCache


class Compiled:
    """A function with one version for calls from Python, and one for calls from kernels."""

    def __init__(self, function: Any, options: dict[str, Any]) -> None:
        update_wrapper(self, function)
        self.py_func, self._cache = function, _Cache(function)
        # Unless it is set, a function takes `forceinline` from whichever caller comes first.
        self._options = {"nopython": True, "no_cfunc_wrapper": True, "forceinline": False} | options
        bare = self._options | {"no_cpython_wrapper": True}
        self._callee = _Callee(function, targetoptions=bare, pipeline_class=_compiler(_Unbuilt))

    def __call__(self, *arguments: Any, **named: Any) -> Any:
        return self._entry(*arguments, **named)

    def __reduce__(self) -> str:
        return str(self.py_func.__qualname__)

    @property
    def _numba_type_(self) -> Any:
        return types.Dispatcher(self._callee)

    @cached_property
    def _entry(self) -> Any:
        entry: Any = _Entry(
            self.py_func, targetoptions=self._options, pipeline_class=_compiler(_Whole)
        )
        entry._cache = self._cache
        return entry


class _Entry(CPUDispatcher):
    def _compile_for_args(self, *args: Any, **kws: Any) -> Any:
        """Other packages' extensions take a second and 100 MB, so they wait for a user's code."""
        with global_compiler_lock:
            loaded, entrypoints._already_initialized = entrypoints._already_initialized, True
            try:
                return super()._compile_for_args(*args, **kws)  # type: ignore[misc]
            finally:
                entrypoints._already_initialized = loaded


class _Cache(KernelCache):
    def _prepare(self, target_context: Any) -> None:
        """Stored code needs Numba's runtime, but not its compiler, which is slow to import."""
        rtsys.initialize(target_context)


class _Callee(CPUDispatcher):
    def get_call_template(self, args: Any, kws: Any) -> Any:
        """One version for each set of types, and not another for each constant argument."""
        return super().get_call_template([types.unliteral(kind) for kind in args], kws)


class _Whole(JITCodeLibrary):
    """A kernel with all that it calls."""

    def _optimize_final_module(self) -> None:
        # A private function sheds the arguments that it does not use, such as most of a medium.
        for function in self._final_module.functions:
            if function.linkage == Linkage.linkonce_odr and "hitweave" in function.name:
                function.linkage = Linkage.internal
        super()._optimize_final_module()


class _Unbuilt(JITCodeLibrary):
    """Code that is optimised and built as part of its kernel, and not at every level of calls."""

    def finalize(self) -> None:
        for library in dict.fromkeys(self._linking_libraries):
            self._final_module.link_in(library._get_module_for_linking(), preserve=True)
        self._finalized = True
        self._final_module = self._get_module_for_linking()  # a copy, so let the first one go

    @property
    def codegen(self) -> Any:
        return SimpleNamespace(set_env=lambda name, env: None)  # there is no machine code to tell


@cache
def _compiler(kind: type[JITCodeLibrary]) -> type[Compiler]:
    class WithLibrary(Compiler):
        def __init__(self, typing: Any, target: Any, library: Any, *others: Any) -> None:
            library = kind(target.codegen(), kind.__name__)
            library.enable_object_caching()
            super().__init__(typing, target, library, *others)

    return WithLibrary
