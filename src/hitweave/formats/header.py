"""Find the header of delimited text, and with it the separator."""

import csv
import re
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from hitweave.errors import InputError
from hitweave.formats.table import plain_name

LINE = re.compile(rb"[^\r\n]+")
_NUMBER = re.compile(r"\s*[+-]?\d[\d.,eE+-]*\s*")
_WITH_UNIT = re.compile(r"(\w+?)_?[\[(](\w+)[\])]")
_UNITS = {
    **dict.fromkeys(("x", "y", "z", "sigma_u", "sigma_v", "half_length", "drift_distance"), "mm"),
    **dict.fromkeys(("time", "sigma_t", "drift_time", "t0"), "ns"),
}


class Header(NamedTuple):
    end: int  # the byte at which the rows start
    separator: str
    names: list[str]


def find_header(head: bytes, keys: Sequence[str]) -> Header | None:
    """The last line before the rows that names a key, for a title above it may name one too."""
    header = None
    for line in LINE.finditer(head):
        text = line[0].decode("utf-8-sig", "replace").lstrip("#")
        separator = (re.findall("[,;\t|]", text) or [" "])[0]
        names = [plain_name(cell) for cell in _cells(text, separator)]
        if len(names) > (2 if separator == " " else 1) and any(key in names for key in keys):
            header = Header(line.end(), separator, names)
        elif header and _is_row(_cells(text, header.separator), header):
            break
    return header


def without_units(names: list[str], path: Path) -> list[str]:
    """'x [mm]' is 'x'. Another unit is refused, since nothing later could tell."""
    plain = []
    for name in names:
        if (parts := _WITH_UNIT.fullmatch(name)) and parts[1] in _UNITS and parts[1] not in names:
            name, unit = parts.groups()
            if unit != _UNITS[name]:
                raise InputError(
                    f"{path}: column '{name}' is in {unit}, and must be in {_UNITS[name]}."
                )
        plain.append(name)
    return plain


def _cells(line: str, separator: str) -> list[str]:
    return next(csv.reader([line], delimiter=separator, skipinitialspace=True))


def _is_row(cells: list[str], header: Header) -> bool:
    numbers = sum(_NUMBER.fullmatch(cell) is not None for cell in cells)
    return numbers > (0 if len(cells) == len(header.names) else len(cells) / 2)
