"""Run kernels as plain Python, for a debugger or a coverage tool, under `NUMBA_DISABLE_JIT`."""

from collections.abc import Callable
from typing import Any


def interpreted(function: Callable[..., Any]) -> Callable[..., Any]:
    return function
