"""From what a user names to files on this machine."""

import glob
import os
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TypeAlias

from hitweave.errors import InputError
from hitweave.execution.result import Result
from hitweave.execution.urls import Downloads, is_url
from hitweave.formats.duplicates import file_id
from hitweave.formats.flat import particles_file
from hitweave.formats.opening import Source

Input: TypeAlias = Source | Result


@dataclass(frozen=True)
class Located:
    """Inputs on this machine. The copies of URLs last as long as this does."""

    sources: Sequence[Source]
    downloads: Downloads


def sources_of(inputs: Input | Sequence[Input]) -> list[Source]:
    """One input or several, with each earlier result as its file or its table."""
    listed = inputs if isinstance(inputs, list | tuple) else [inputs]
    return [item.path or item.table if isinstance(item, Result) else item for item in listed]


def locate(inputs: Input | Sequence[Input]) -> Located:
    """Expand patterns and fetch URLs. A table that is another's truth is no input of its own."""
    downloads, found = Downloads(), list[Source]()
    for item in sources_of(inputs):
        if is_url(item):
            found += downloads.fetch(str(item))
        else:
            found += _matches(Path(item)) if isinstance(item, str | Path) else [item]
    if not found:
        raise InputError("There is no input file.")
    truth = {file_id(own) for s in found if isinstance(s, Path) and (own := particles_file(s))}
    kept = [s for s in found if not (isinstance(s, Path) and file_id(s) in truth)]
    return Located(kept, downloads)


def _matches(path: Path) -> list[Path]:
    """A file that exists is never taken for a pattern."""
    if not glob.has_magic(str(path)) or os.path.lexists(path):
        return [path]
    if not (found := sorted(glob.glob(os.path.expanduser(path), recursive=True))):
        raise InputError(f"No file matches {path}.")
    return [*map(Path, found)]
