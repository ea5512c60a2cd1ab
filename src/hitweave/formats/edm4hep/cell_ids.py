"""The fields of a cellID, by DD4hep's encodings such as "system:5,side:-2,layer:7:6"."""

import re
from pathlib import Path

import numpy as np

from hitweave.errors import InputError
from hitweave.events.collection import Array

# For a file that states none: the start of those of CLD and CLIC.
TRACKER = "system:5,side:-2,layer:6"
CALORIMETER = "system:5,side:2,module:8,stave:4,layer:9"
LUMICAL = "system:8,barrel:3,layer:8"
CLD_MUON_BARREL = "system:5,side:2,layer:9"

_FIELD = re.compile(r"(\w+)(?::(\d+))?:(-?[1-9]\d*)")
_NAMES = {"system": ("system",), "side": ("side", "barrel"), "readout_layer": ("layer",)}


def decoded(path: Path, ids: Array, encoding: str) -> dict[str, Array]:
    """`system`, `side` and `readout_layer`. One that the encoding lacks is -1."""
    fields, columns = _fields(path, encoding), {}
    for column, names in _NAMES.items():
        bits = next((fields[name] for name in names if name in fields), None)
        columns[column] = np.full(len(ids), -1) if bits is None else _bit_field(ids, *bits)
    return columns


def _fields(path: Path, encoding: str) -> dict[str, tuple[int, int]]:
    """Each field's first bit and width. With no first bit, a field follows the one before."""
    fields, end = {}, 0
    for text in encoding.replace(" ", "").strip(",").split(","):
        if (match := _FIELD.fullmatch(text)) is None:
            raise InputError(f"{path}: '{encoding}' is no encoding of cell ids.")
        first, width = int(match[2] or end), int(match[3])
        fields[match[1]], end = (first, width), first + abs(width)
    return fields


def _bit_field(ids: Array, first: int, width: int) -> Array:
    """A negative width is signed."""
    values = (ids >> first) & ((1 << abs(width)) - 1)
    return values if width > 0 else values - ((values >> (-width - 1)) << -width)
