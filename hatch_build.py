"""Give the package its dependencies, without replacing an installed GPU build of ONNX Runtime.

Every build of ONNX Runtime has its own name but writes the same files, and a requirement cannot say
"either". So requiring `onnxruntime` would make pip write the CPU build over `onnxruntime-gpu`.
"""

import site
import sys
from importlib.metadata import distributions
from typing import Any

from hatchling.metadata.plugin.interface import MetadataHookInterface

RUNTIME = "onnxruntime"


def installed_runtime() -> str:
    """The name of the build that the environment has. pip hides its folders from `sys.path`."""
    folders = site.getsitepackages()
    if sys.prefix == sys.base_prefix:
        folders.append(site.getusersitepackages())
    for found in distributions(path=folders):
        named_like_one = (found.name or "").startswith((f"{RUNTIME}-", f"{RUNTIME}_"))
        if named_like_one and any(file.parts[0] == RUNTIME for file in found.files or ()):
            return found.name
    return RUNTIME


class Dependencies(MetadataHookInterface):
    def update(self, metadata: dict[str, Any]) -> None:
        runtime = installed_runtime()
        metadata["dependencies"] = [
            requirement.replace(RUNTIME, runtime) for requirement in self.config["dependencies"]
        ]
