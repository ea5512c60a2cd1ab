"""Read a file once, by however many paths, links and patterns it is named."""

import logging
from collections.abc import Hashable, Iterator, Sequence
from dataclasses import replace
from itertools import compress
from pathlib import Path

from hitweave.formats.flat import files_beside
from hitweave.formats.folder import Folder
from hitweave.formats.opening import Source, files_of, is_in_memory
from hitweave.formats.table import Table


def file_id(path: Path) -> Hashable:
    """The same for every path to a file, and for its hard links."""
    if not path.is_file():
        return path
    status = path.stat()
    return status.st_dev, status.st_ino or path.resolve()  # some file systems number nothing


def without_duplicates(sources: Sequence[Source]) -> list[Source]:
    """In their order. Of two paths to a table, one with its truth beside it is kept."""
    if len(sources) < 2:
        return list(sources)
    reader: dict[Hashable, int] = {}
    for number in sorted(range(len(sources)), key=lambda n: -_n_files(sources[n])):
        for key in _keys(sources[number]):
            reader.setdefault(key, number)
    kept = []
    for number, source in enumerate(sources):
        is_own = [reader[key] == number for key in _keys(source)]
        if not all(is_own):
            name = "A table" if is_in_memory(source) else source
            logging.getLogger("hitweave").info("%s repeats another input, which counts once.", name)
        if isinstance(source, Folder):
            source = replace(source, events=dict(compress(source.events.items(), is_own)))
        if any(is_own):
            kept.append(source)
    return kept


def _n_files(source: Source) -> int:
    if isinstance(source, Folder):
        return max(map(len, source.events.values()))
    if isinstance(source, Path):
        return len(files_of(source)) + len(files_beside(source))
    return 1


def _keys(source: Source) -> Iterator[Hashable]:
    """One for each event of a folder, and for each file of anything else."""
    if isinstance(source, Folder):
        for event_id, files in source.events.items():
            hits = files.get("measurements") or files.get("hits") or min(files.values())
            yield event_id, file_id(hits)
    elif isinstance(source, Path):
        yield from map(file_id, files_of(source))
    else:
        held = (source.frame, source.held) if isinstance(source, Table) else (source,)
        yield id(next(one for one in held if one is not None))
