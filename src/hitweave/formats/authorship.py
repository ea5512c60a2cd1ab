"""Tell from a file's contents whether hitweave wrote it, and which command did."""

import errno
import json
import os
import re
import tomllib
from collections.abc import Iterator, Mapping
from contextlib import suppress
from io import SEEK_END
from pathlib import Path
from typing import Any

import pyarrow.compute as pc
import tomli_w

from hitweave.detectors.calibration import Calibration
from hitweave.errors import InputError
from hitweave.formats.event_file import read_metadata
from hitweave.formats.root_file import is_own_root, root_table
from hitweave.formats.table import Table, parquet_table, reading
from hitweave.formats.text import open_bytes

# The commands that write events. What any other command writes is `OTHER`.
SIMULATE, RECONSTRUCT, CONVERT, OTHER = "simulate", "reconstruct", "convert", "other"
PICTURE_METADATA = {"Creator": "hitweave"}  # for matplotlib's `savefig`
MLPF_ATTRS = {"generator": "hitweave"}  # for awkward's `to_parquet`

_END_BYTES = 1 << 16  # what is searched for a mark, at the start of a file or at its end
_MAX_PARSED_BYTES = 64 << 20
_MARKS = {
    ".html": rb'(?s)\A<!doctype html>.{,400}<link rel="icon" href="data:,">\s+<title>'
    rb"(hitweave</title>|[^<]*</title>\s+<style>\s+\.hitweave )",
    ".png": rb"tEXtCreator\0hitweave",
    ".svg": rb"<dc:title>hitweave</dc:title>",
    ".pdf": rb"/Creator \(hitweave\)",
}
_SUBMISSION = re.compile(rb"event_id,hit_id,track_id\n(-?\d+,-?\d+,\d+\n)*")
_SUBMISSION_MARK = "user.hitweave.bytes"
_EVENT_KEYS = ["source", "event_id", "hits"]
_REDVID = re.compile(rb"event_id;sub_detector_id;sub_detector_type;track_id;track_type;.*;hit_z\n")
# REDVID itself pads its numbers with zeros to six decimals, and `write_redvid` does not.
_OTHERS_NUMBER = re.compile(rb"\.\d*0\b|\.\d{7}")
_REPORT_KEYS = (
    {"detector", "events", "matching", "overall", "binned"},
    {"events", "matching", "candidates", "reference"},
    {"detector", "matching", "rows"},
    {"detector", "events", "tracks", "planes"},
    {"variable", "particles", "points", "material"},
    {"levels", "entrants", "best", "ranking_events"},
)


def is_submission(path: Path) -> bool:
    return path.name.lower().endswith((".csv", ".csv.gz"))


def command_of(metadata: Mapping[str, Any]) -> str:
    """The command that an event file's metadata describes."""
    options = metadata.get("options", {})
    return RECONSTRUCT if "model" in options else SIMULATE if "generator" in options else CONVERT


def written_by(path: Path) -> str | None:
    """None if another program wrote the file, or if it is too damaged to tell."""
    try:
        with reading(path):
            if (table := _columnar(path)) is not None:
                return _command_of_table(table)
            if is_submission(path):
                return _command_of_text(path)
            return OTHER if _is_other_output(path) else None
    except (InputError, ValueError):
        return None


def is_made_from(path: Path, given: Path) -> bool:
    """Whether the first event of one event file, if it has any, is in the other."""
    first = next(_events_of(path), None)
    return first is None or first in _events_of(given)


def _events_of(path: Path) -> Iterator[tuple[str, int, int]]:
    """The source, id and number of hits of each. Simulated files differ only in the last."""
    if (table := _columnar(path)) is not None and all(name in table for name in _EVENT_KEYS):
        for chunk in table.chunks(_EVENT_KEYS):
            columns = chunk["source"], chunk["event_id"], pc.list_value_length(chunk["hits"])
            yield from zip(*(column.to_pylist() for column in columns), strict=True)


def mark_submission(path: Path) -> None:
    """Its text is like any other program's, so the mark is an extended attribute."""
    with suppress(AttributeError, OSError):  # not every system has those
        os.setxattr(path, _SUBMISSION_MARK, b"%d" % path.stat().st_size)


def _is_marked(path: Path) -> bool:
    """Where a file can have no mark, its text alone has to tell."""
    try:
        return os.getxattr(path, _SUBMISSION_MARK) == b"%d" % path.stat().st_size
    except AttributeError:
        return True
    except OSError as error:
        return error.errno == errno.ENOTSUP


def _columnar(path: Path) -> Table | None:
    if path.suffix.lower() == ".root":
        return root_table(path) if is_own_root(path) else None
    return parquet_table(path) if path.suffix.lower() == ".parquet" else None


def _command_of_table(table: Table) -> str | None:
    if metadata := read_metadata(table):
        return command_of(metadata)
    attrs = json.loads((table.schema.metadata or {}).get(b"AWKWARD_ATTRS", "{}"))
    return OTHER if attrs == MLPF_ATTRS else None


def _command_of_text(path: Path) -> str | None:
    with open_bytes(path) as stream:
        head = stream.read(_END_BYTES)
    lines = head[: head.rfind(b"\n") + 1]
    if _SUBMISSION.fullmatch(lines):
        return RECONSTRUCT if _is_marked(path) else None
    return SIMULATE if _REDVID.match(lines) and not _OTHERS_NUMBER.search(lines) else None


def _is_other_output(path: Path) -> bool:
    suffix, size = path.suffix.lower(), path.stat().st_size
    if suffix in _MARKS:
        with path.open("rb") as file:
            if suffix == ".pdf":
                file.seek(-min(size, _END_BYTES), SEEK_END)
            return re.search(_MARKS[suffix], file.read(_END_BYTES)) is not None
    if size > _MAX_PARSED_BYTES:
        return False
    if suffix == ".json":
        figures = json.loads(path.read_bytes())
        return isinstance(figures, dict) and any(keys <= figures.keys() for keys in _REPORT_KEYS)
    return suffix == ".toml" and _is_derived_calibration(path)


def _is_derived_calibration(path: Path) -> bool:
    """It is laid out exactly as tomli_w does it, which a few typed lines can be by chance."""
    calibration, text = Calibration.read(path), path.read_text("utf-8")
    is_empty = calibration == Calibration(name=calibration.name)
    has_tables = bool(calibration.drift or calibration.alignment or calibration.dedx)
    return (has_tables or is_empty) and tomli_w.dumps(tomllib.loads(text)) == text
