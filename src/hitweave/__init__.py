"""Turn particle-detector hits into tracks. Each command is a function here too."""

import os
from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from hitweave.errors import InputError
    from hitweave.running.bench import bench
    from hitweave.running.calibrate import calibrate
    from hitweave.running.compare import compare
    from hitweave.running.convert import convert
    from hitweave.running.demo import demo
    from hitweave.running.evaluate import evaluate
    from hitweave.running.pileup import pileup
    from hitweave.running.reconstruct import reconstruct
    from hitweave.running.regress import regress
    from hitweave.running.search import search
    from hitweave.running.show import show
    from hitweave.running.simulate import simulate
    from hitweave.running.train import train
    from hitweave.running.validate import validate

# ONNX Runtime would otherwise report to its maker, from the moment that it is imported.
os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")

__version__ = "0.1.0"
__all__ = [
    "InputError",
    "bench",
    "calibrate",
    "compare",
    "convert",
    "demo",
    "evaluate",
    "pileup",
    "reconstruct",
    "regress",
    "search",
    "show",
    "simulate",
    "train",
    "validate",
]


def __getattr__(name: str) -> Any:
    """Load each name on first use: importing Numba alone takes 0.4 s."""
    if name not in __all__:
        raise AttributeError(f"module 'hitweave' has no attribute '{name}'")
    module = "errors" if name == "InputError" else f"running.{name}"
    return getattr(import_module(f"hitweave.{module}"), name)


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
