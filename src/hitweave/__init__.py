"""Turn particle-detector hits into tracks. Each command is a function here too."""

import os
from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from hitweave.api.bench import bench
    from hitweave.api.calibrate import calibrate
    from hitweave.api.compare import compare
    from hitweave.api.convert import convert
    from hitweave.api.dataset import dataset
    from hitweave.api.demo import demo
    from hitweave.api.evaluate import evaluate
    from hitweave.api.extrapolate import extrapolate
    from hitweave.api.fit_vertex import fit_vertex
    from hitweave.api.jets import jets
    from hitweave.api.load_detector import load_detector
    from hitweave.api.pileup import pileup
    from hitweave.api.reconstruct import reconstruct
    from hitweave.api.regress import regress
    from hitweave.api.report import report
    from hitweave.api.scan import scan
    from hitweave.api.search import search
    from hitweave.api.show import show
    from hitweave.api.simulate import simulate
    from hitweave.api.survey import survey
    from hitweave.api.train import train
    from hitweave.api.validate import validate
    from hitweave.errors import InputError
    from hitweave.propagation.targets import Cylinder, Line, Plane, Point

# ONNX Runtime would otherwise report to its maker, from the moment that it is imported.
os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")

__version__ = "0.1.0"
__all__ = [
    "Cylinder",
    "InputError",
    "Line",
    "Plane",
    "Point",
    "bench",
    "calibrate",
    "compare",
    "convert",
    "dataset",
    "demo",
    "evaluate",
    "extrapolate",
    "fit_vertex",
    "jets",
    "load_detector",
    "pileup",
    "reconstruct",
    "regress",
    "report",
    "scan",
    "search",
    "show",
    "simulate",
    "survey",
    "train",
    "validate",
]


def __getattr__(name: str) -> Any:
    """Load each name on first use: importing Numba alone takes 0.4 s."""
    if name not in __all__:
        raise AttributeError(f"module 'hitweave' has no attribute '{name}'")
    classes = "errors" if name == "InputError" else "propagation.targets"
    module = classes if name[0].isupper() else f"api.{name}"
    return getattr(import_module(f"hitweave.{module}"), name)


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
