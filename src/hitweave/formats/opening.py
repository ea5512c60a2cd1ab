"""Open an input of any kind."""

from collections.abc import Sequence
from functools import cache
from pathlib import Path
from typing import TypeAlias

import pyarrow as pa

from hitweave.errors import InputError
from hitweave.formats.dataset import COMMON_METADATA, dataset_table, is_dataset, parts_of
from hitweave.formats.edm4hep.read import ROOT_MAGIC, edm4hep_source
from hitweave.formats.folder import Folder, Listing, is_part_of_event
from hitweave.formats.mlpf.parquet import is_mlpf
from hitweave.formats.mlpf.read import parquet_source, tfds_source
from hitweave.formats.mlpf.tfds import INFO, description_in, is_tfds, open_dataset
from hitweave.formats.root_file import is_own_root, root_table
from hitweave.formats.table import PARQUET_MAGIC, Table, memory_table, parquet_table, reading
from hitweave.formats.text import column_names, text_table

Source: TypeAlias = str | Path | pa.Table | Folder

_EVENT_KEYS = ("event_id", "evt_id")
_GEOMETRY = ("detectors", "layer-volumes", "surface-grids")  # tables that lie among the events


def open_source(source: Source) -> Table | Folder:
    (source,) = gathered([source])
    return source if isinstance(source, Folder) else open_table(source)


def open_table(source: Source) -> Table:
    if isinstance(source, pa.Table):
        return memory_table(source)
    path = Path(str(source))
    if is_dataset(path):
        return dataset_table(path)
    if not path.is_file():
        raise InputError(f"{path} {'is not a file' if path.exists() else 'does not exist'}.")
    if is_tfds(path):
        return tfds_source(path)
    with reading(path), path.open("rb") as file:
        magic = file.read(4)
    if magic == ROOT_MAGIC:
        return root_table(path) if is_own_root(path) else edm4hep_source(path)
    if magic != PARQUET_MAGIC:
        return text_table(path, _EVENT_KEYS)
    table = parquet_table(path)
    return parquet_source(table) if is_mlpf(table) else table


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
    if not path.is_file():
        return path.parent.is_dir()
    if not is_part_of_event(path):
        return False
    return not {*_EVENT_KEYS} & {*column_names(path, [*_EVENT_KEYS, "hit_id", "particle_id"])}
