"""Open an input of any kind."""

from collections.abc import Sequence
from functools import cache
from pathlib import Path
from typing import TypeAlias

import pyarrow as pa

from hitweave.errors import InputError
from hitweave.formats.dataset import COMMON_METADATA, is_dataset, parts_of
from hitweave.formats.folder import Folder, Listing, is_part_of_event
from hitweave.formats.mlpf.tfds import INFO, description_in, open_dataset
from hitweave.formats.table import Table, memory_table
from hitweave.formats.text import column_names

Source: TypeAlias = str | Path | pa.Table | Table | Folder  # a `Table` is one in memory

_GEOMETRY = ("detectors", "layer-volumes", "surface-grids")  # tables that lie among the events


def is_in_memory(source: Source) -> bool:
    return isinstance(source, pa.Table | Table)


def open_source(source: Source) -> Table | Folder:
    (source,) = gathered([source])
    return source if isinstance(source, Folder) else open_table(source)


def open_table(source: Source) -> Table:
    from hitweave.formats.registry import file_type  # its readers import this module

    if isinstance(source, Table):
        return source
    if isinstance(source, pa.Table):
        return memory_table(source)
    path = Path(str(source))
    if not (path.is_file() or is_dataset(path)):
        raise InputError(f"{path} {'is not a file' if path.exists() else 'does not exist'}.")
    return file_type(path).open(path)


def files_of(path: Path) -> list[Path]:
    """The file itself, with the shards if it describes a TFDS data set, or a folder's parts."""
    if is_dataset(path):
        return [*parts_of(path), path / COMMON_METADATA]
    return (
        [path, *(shard for shard, _ in open_dataset(path).shards)] if path.name == INFO else [path]
    )


def gathered(sources: Sequence[Source]) -> list[Source]:
    """One source for all the events named in a folder, however often a shell's `*` names each."""
    listing, resolve = cache(Listing), cache(Path.resolve)
    named: dict[Path, list[str]] = {}
    spelled: dict[Path, Path] = {}  # each folder as it was first named

    def first_name(folder: Path) -> Path:
        return spelled.setdefault(resolve(folder), folder)

    kept: list[Source | Listing] = []
    for source in sources:
        path = Path(source) if isinstance(source, str | Path) else None
        if path is not None and path.is_dir() and not is_dataset(path):
            prefixes = list(listing(folder := first_name(path)).ids)
            if not prefixes and (description := description_in(path)):
                kept.append(description)
                continue
            if not prefixes:
                raise InputError(f"{path} is a folder with no file like event000000001-hits.csv.")
        elif (
            path
            and _may_name_event(path)
            and (prefix := listing(folder := first_name(path.parent)).choose(path.name))
        ):
            prefixes = [prefix]
        else:
            kept.append(source)
            continue
        if folder not in named:
            kept.append(listing(folder))
        named.setdefault(folder, []).extend(prefixes)
    names = [name + end for name in _GEOMETRY for end in (".csv", ".csv.gz")]
    geometry = {(resolve(folder), name) for folder in named for name in names}
    return [
        source.folder(named[source.path]) if isinstance(source, Listing) else source
        for source in kept
        if not (
            isinstance(source, str | Path)
            and (resolve(Path(source).parent), Path(source).name) in geometry
        )
    ]


def _may_name_event(path: Path) -> bool:
    """A table that numbers its own events stands alone, whatever its name."""
    from hitweave.formats.registry import event_keys

    if not path.is_file():
        return path.parent.is_dir()
    if not is_part_of_event(path):
        return False
    return not {*event_keys()} & {*column_names(path, [*event_keys(), "hit_id", "particle_id"])}
