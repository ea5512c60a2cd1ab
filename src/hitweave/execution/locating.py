"""From what a user names or holds to files on this machine, and tables in memory."""

import glob
import os
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import groupby
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, TypeAlias, cast

import pyarrow as pa
import pyarrow.parquet as pq

from hitweave.errors import InputError
from hitweave.events.collection import Collection
from hitweave.events.events import Events
from hitweave.execution.identity import content, digest
from hitweave.execution.result import Result
from hitweave.execution.urls import Downloads, is_url
from hitweave.formats.arrow import to_arrow
from hitweave.formats.duplicates import file_id
from hitweave.formats.flat import files_beside
from hitweave.formats.folder import Folder
from hitweave.formats.in_memory import in_memory, is_particles, with_particles
from hitweave.formats.opening import Source, is_in_memory, open_table
from hitweave.formats.stored import StoredEvents
from hitweave.formats.table import Table

# `Any` is a frame or an array of a library that hitweave does not require.
Input: TypeAlias = Source | Result | Events | Mapping[str, Any] | Any


@dataclass(frozen=True)
class Located:
    """Inputs on this machine. The copies of URLs last as long as this does."""

    sources: Sequence[Source]
    downloads: Downloads

    def as_files(self) -> list[Path]:
        """Tables are written out, each under a name that tells its contents from any other's."""
        return [
            _written(open_table(source), Path(self._scratch.name))
            if is_in_memory(source)
            else Path(str(source))
            for source in self.sources
        ]

    @cached_property
    def _scratch(self) -> TemporaryDirectory[str]:
        return TemporaryDirectory(prefix="hitweave-")


def _written(table: Table, folder: Path) -> Path:
    parts = {"hits": table} | ({"particles": table.particles} if table.particles else {})
    for name, part in parts.items():
        pq.write_table(part.held, folder / name)
    stem = f"table-{digest([content(folder / name) for name in parts])[:12]}"
    for name in parts:
        (folder / name).replace(folder / f"{stem}-{name}.parquet")
    return folder / f"{stem}-hits.parquet"


def listed(inputs: Any) -> list[Any]:
    is_several = isinstance(inputs, list | tuple | Iterator)
    return list(inputs) if is_several and not hasattr(inputs, "__arrow_c_stream__") else [inputs]


def sources_of(inputs: Input | Sequence[Input]) -> list[Source]:
    """One input or several. A table of particles is the truth of the hits before it."""
    sources: list[Source] = []
    for are_batches, items in groupby(listed(inputs), lambda item: isinstance(item, Events)):
        for source in _joined(items) if are_batches else map(_source, items):
            if not (isinstance(source, Table) and is_particles(source) and sources):
                sources.append(source)
            elif isinstance(hits := sources.pop(), Table):
                sources.append(with_particles(hits, source))
            else:
                raise InputError("A table of particles in memory needs its hits in memory too.")
    return sources


def _source(item: Input) -> Source:
    if isinstance(item, Result):
        return item.path or item.table
    if isinstance(item, str | Path | Folder | Table):
        return item
    return Path(item) if isinstance(item, os.PathLike) else in_memory(item)


def _joined(batches: Iterator[Events]) -> list[Source]:
    """One table, for as long as the batches have the same columns."""
    stored = (with_true_targets(_as_stored(batch)) for batch in batches)
    tables = groupby((to_arrow(batch, batch) for batch in stored), lambda table: table.schema)
    return [pa.concat_tables(alike) for _, alike in tables]


def _as_stored(batch: Events) -> StoredEvents:
    """A user's own columns cannot follow rows that the user has since filtered."""
    if not isinstance(batch, StoredEvents):
        return StoredEvents(**vars(batch))
    sizes = {
        name: len(rows)
        for name, rows in (vars(batch) | {**batch.flow}).items()
        if isinstance(rows, Collection)
    }
    unknown = {k: t for k, t in batch.unknown.items() if len(t) == sizes.get(k, len(batch))}
    return replace(batch, unknown=unknown)


def with_true_targets(batch: StoredEvents) -> StoredEvents:
    if "generated" not in batch.flow:
        return batch
    from hitweave.flow.targets import with_targets  # tracking starts sooner without it

    return cast(StoredEvents, with_targets(batch))


def locate(inputs: Input | Sequence[Input]) -> Located:
    """Expand patterns and fetch URLs. A table that belongs to another is no input of its own."""
    downloads, found = Downloads(), list[Source]()
    for item in sources_of(inputs):
        if is_url(item):
            found += downloads.fetch(str(item))
        else:
            found += _matches(Path(item)) if isinstance(item, str | Path) else [item]
    if not found:
        raise InputError("There is no input file.")
    paths = [source for source in found if isinstance(source, Path)]
    truth = {file_id(own) for path in paths for own in files_beside(path).values()}
    kept = [s for s in found if not (isinstance(s, Path) and file_id(s) in truth)]
    return Located(kept, downloads)


def _matches(path: Path) -> list[Path]:
    """A file that exists is never taken for a pattern."""
    if not glob.has_magic(str(path)) or os.path.lexists(path):
        return [path]
    if not (found := sorted(glob.glob(os.path.expanduser(path), recursive=True))):
        raise InputError(f"No file matches {path}.")
    return [*map(Path, found)]
