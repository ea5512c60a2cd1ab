"""Run kernels as plain Python, for a debugger or a coverage tool, under `NUMBA_DISABLE_JIT`.

Numba would return the bare function. But a kernel reads a record's fields as attributes, adds
booleans as numbers, and counts on NaN where `math` raises. So these three behave here as in Numba.
"""

import ast
import inspect
import math
from collections.abc import Callable
from functools import cache, wraps
from types import CodeType, FunctionType, SimpleNamespace
from typing import Any

import numpy as np

# The functions that raise outside their domain, and NumPy's, which do not.
_TOTAL = {name: getattr(np, name) for name in ("acos", "asin", "exp", "log", "log1p", "sqrt")}
_MATH = SimpleNamespace(**vars(math) | _TOTAL)
_WIDEN = "<widen>"  # a name that no kernel can have taken


class _Record(np.void):  # type: ignore[misc]
    """Unlike in `np.record`, a field such as `size` comes before NumPy's own attribute."""

    def __getattribute__(self, name: str) -> Any:
        own = super().__getattribute__
        return _adapt(self[name]) if name in own("dtype").fields else own(name)

    def __setattr__(self, name: str, value: Any) -> None:
        self[name] = value


def interpreted(function: Callable[..., Any]) -> Callable[..., Any]:
    @cache  # at the first call, when the function's module is complete
    def adapted() -> Callable[..., Any]:
        names = {name: _adapt(value) for name, value in function.__globals__.items()}
        names[_WIDEN] = _widen
        return FunctionType(_widening_code(function), names, argdefs=function.__defaults__)

    @wraps(function)
    def call(*arguments: Any, **named: Any) -> Any:
        with np.errstate(all="ignore"):
            return adapted()(*map(_adapt, arguments), **{k: _adapt(v) for k, v in named.items()})

    call.py_func = function  # type: ignore[attr-defined]
    return call


def _adapt(value: Any) -> Any:
    """The value as a kernel expects it. Records are views, so the caller sees what is written."""
    if value is math:
        return _MATH
    if isinstance(value, tuple):
        members = map(_adapt, value)
        return value._make(members) if hasattr(value, "_make") else tuple(members)
    if isinstance(value, np.dtype):
        return _record_dtype(value)
    if type(value) in (np.ndarray, np.void) and value.dtype.names:
        return value.view(_record_dtype(value.dtype))
    return value


def _record_dtype(dtype: np.dtype) -> np.dtype:
    return np.dtype((_Record, dtype)) if dtype.names and dtype.type is not _Record else dtype


def _widening_code(function: Callable[..., Any]) -> CodeType:
    """The function's code, on the same lines, with `_widen` round each operand of arithmetic."""
    lines, first = inspect.getsourcelines(function)
    tree = ast.increment_lineno(ast.parse("".join(lines)), first - 1)
    for node in list(ast.walk(tree)):
        if isinstance(node, ast.BinOp) and isinstance(node.op, ast.Add | ast.Sub | ast.Mult):
            widen = ast.Name(_WIDEN, ast.Load())
            node.left, node.right = (
                ast.copy_location(ast.Call(widen, [side], []), side)
                for side in (node.left, node.right)
            )
    module = compile(ast.fix_missing_locations(tree), function.__code__.co_filename, "exec")
    return next(code for code in module.co_consts if isinstance(code, CodeType))


def _widen(value: Any) -> Any:
    """Numba adds booleans and short integers in 64 bits. To NumPy, True + True is True."""
    is_short = isinstance(value, np.bool_ | np.integer) and value.itemsize < 8
    return np.int64(value) if is_short else value
