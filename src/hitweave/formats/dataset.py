"""An event file cut into parts: a folder that pyarrow and DuckDB read as one data set."""

import shutil
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from hitweave.errors import InputError
from hitweave.formats.atomic import check_target, check_writable, set_permissions, sync
from hitweave.formats.event_file import file_metadata, read_metadata
from hitweave.formats.table import Table, parquet_table

# Parquet's name for a file with a data set's schema and no rows. It is written last.
COMMON_METADATA = "_common_metadata"
_PARTS = "part-*.parquet"


def names_folder(out: str | Path) -> bool:
    """A `Path` has lost its last slash, so only text can ask for a folder."""
    return str(out).endswith("/")


def is_dataset(path: Path) -> bool:
    return (path / COMMON_METADATA).is_file() and bool(parts_of(path))


def parts_of(folder: Path) -> list[Path]:
    return sorted(folder.glob(_PARTS))


def dataset_table(folder: Path) -> Table:
    """All the parts in their order, with the metadata of the whole run."""
    common, parts = parquet_table(folder / COMMON_METADATA), parts_of(folder)
    if (n_parts := read_metadata(common).get("parts", len(parts))) != len(parts):
        raise InputError(
            f"{folder} has {len(parts)} parts where {n_parts} were written;"
            f" to read those that it has, name them as {folder / _PARTS}."
        )

    def chunks(names: Sequence[str]) -> Iterator[pa.Table]:
        for part in map(parquet_table, parts):
            part.require(*names)
            yield from part.chunks(names)

    return Table(folder, common.schema, chunks)


def check_folder(folder: Path, inputs: Iterable[Path], command: str) -> None:
    """Refuse a folder that holds anything but an earlier output of `command`."""
    if not folder.exists():
        return
    if not folder.is_dir():
        raise InputError(f"{folder} cannot be written: it is not a folder.")
    check_writable(folder)
    inside = [file for file in inputs if file.resolve().parent == folder.resolve()]
    for file in sorted(folder.iterdir()):
        if file.match(_PARTS):
            check_target(file, inside, command)
        elif file.name == COMMON_METADATA:
            check_writable(file)
        elif not file.name.startswith("."):
            raise InputError(f"{folder} holds {file.name}, so the parts need another folder.")


def write_dataset(
    folder: Path, parts: Sequence[Path], metadata: Mapping[str, Any], command: str
) -> None:
    """Move finished event files into the folder, in place of its parts. There is at least one."""
    check_folder(folder, (), command)  # again, as a file may have appeared during the work
    schema = pq.read_schema(parts[0])
    common = parts[0].with_name(COMMON_METADATA)
    pq.write_metadata(
        schema.with_metadata(file_metadata({**metadata, "parts": len(parts)})), common
    )
    earlier = parts_of(folder)
    for file in [*parts, common]:
        sync(file)
        if earlier:
            set_permissions(file, earlier[0].stat())
    folder.resolve().mkdir(exist_ok=True)
    for file in [folder / COMMON_METADATA, *earlier]:
        file.unlink(missing_ok=True)
    for number, part in enumerate(parts):
        shutil.move(part, folder / _PARTS.replace("*", f"{number:08d}"))
    shutil.move(common, folder / COMMON_METADATA)
