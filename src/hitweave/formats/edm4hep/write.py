"""Write an EDM4hep file. It also holds the event file's tree, which hitweave reads back."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any, NamedTuple

import pyarrow as pa

from hitweave.formats.edm4hep.datatypes import AUTHOR, ENCODING, FIELD
from hitweave.formats.edm4hep.rntuple import Objects, PodioWriter
from hitweave.formats.edm4hep.tracker_hits import CELL_ID
from hitweave.formats.event_file import METADATA_KEY, file_metadata
from hitweave.formats.root_file import TREE_BESIDE_PODIO, created_root, write_tree


class Export(NamedTuple):
    """What EDM4hep needs beyond the event file's columns, and only a detector can give."""

    collections_of: Callable[[pa.Table], Mapping[str, Objects]]
    field: float  # tesla, along z


def is_edm4hep_output(path: Path) -> bool:
    return path.name.lower().endswith("edm4hep.root")


def write_edm4hep(
    path: Path, tables: Iterable[pa.Table], metadata: Mapping[str, Any], export: Export
) -> None:
    """Each table becomes a cluster. There is at least one."""
    with created_root(path) as file:
        podio = PodioWriter(file)

        def passing() -> Iterator[pa.Table]:
            for table in tables:
                podio.extend(export.collections_of(table), table["source"].to_pylist())
                yield table

        write_tree(file, TREE_BESIDE_PODIO, passing(), metadata)
        texts = {name + ENCODING: CELL_ID for name in ("TrackerHits", "WireHits")}
        podio.finish({FIELD: export.field}, texts | {AUTHOR: file_metadata(metadata)[METADATA_KEY]})
