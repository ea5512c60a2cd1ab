"""The list of input formats. In each of its two parts, the first entry that fits is taken.

A file's type says how it is opened. Most open as a table, whose columns then tell its format.
Files of particle flow open as a `FlowSource`, which reads itself and knows its detector.
"""

from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Literal, NamedTuple

from hitweave.detectors.detector import Detector
from hitweave.formats import cat, redvid, trackml
from hitweave.formats.dataset import dataset_table, is_dataset
from hitweave.formats.edm4hep.read import ROOT_MAGIC, edm4hep_source
from hitweave.formats.event_file import is_event_file, read_event_file
from hitweave.formats.flat import read_flat
from hitweave.formats.flow_source import UNDESCRIBED
from hitweave.formats.measurement_table import describes_its_hits
from hitweave.formats.mlpf.parquet import is_mlpf
from hitweave.formats.mlpf.read import parquet_source, tfds_source
from hitweave.formats.mlpf.tfds import is_tfds
from hitweave.formats.root_file import is_own_root, root_table
from hitweave.formats.selection import Selection
from hitweave.formats.stored import StoredEvents
from hitweave.formats.table import PARQUET_MAGIC, Table, parquet_table, reading
from hitweave.formats.text import text_table


class FileType(NamedTuple):
    recognises: Callable[[Path], bool]
    open: Callable[[Path], Table]
    parts: Literal["entries", "row groups"] | None = None  # that workers can read apart


class TableFormat(NamedTuple):
    recognises: Callable[[Table], bool]
    read: Callable[[Table, Detector | None, Selection, int], Iterator[StoredEvents]]
    detector: str | None = None  # the shipped one that it implies
    calibration: str | None = None
    event_key: str = "event_id"  # the column of event ids, by which a text's header is found


def _starts_with(path: Path, magic: bytes) -> bool:
    with reading(path), path.open("rb") as file:
        return file.read(len(magic)) == magic


def _open_parquet(path: Path) -> Table:
    return parquet_source(table) if is_mlpf(table := parquet_table(path)) else table


FILE_TYPES = (
    FileType(is_dataset, dataset_table, "row groups"),
    FileType(is_tfds, tfds_source, "entries"),
    FileType(lambda path: _starts_with(path, PARQUET_MAGIC), _open_parquet, "row groups"),
    FileType(lambda path: _starts_with(path, ROOT_MAGIC) and is_own_root(path), root_table),
    FileType(lambda path: _starts_with(path, ROOT_MAGIC), edm4hep_source, "entries"),
    FileType(lambda path: True, lambda path: text_table(path, event_keys())),
)
EVENT_FILE = TableFormat(is_event_file, read_event_file)  # its metadata names its detector
TABLE_FORMATS = (
    EVENT_FILE,
    TableFormat(redvid.is_redvid, redvid.read_redvid, redvid.DETECTOR),
    TableFormat(trackml.is_reduced, trackml.read_reduced, trackml.DETECTOR),
    TableFormat(cat.is_cat, cat.read_cat, cat.DETECTOR, cat.CALIBRATION, "evt_id"),
    TableFormat(describes_its_hits, read_flat, UNDESCRIBED),
    TableFormat(lambda table: True, read_flat),
)


def file_type(path: Path) -> FileType:
    return next(entry for entry in FILE_TYPES if entry.recognises(path))


def format_of(table: Table) -> TableFormat:
    return next(entry for entry in TABLE_FORMATS if entry.recognises(table))


def event_keys() -> list[str]:
    return list(dict.fromkeys(entry.event_key for entry in TABLE_FORMATS))
