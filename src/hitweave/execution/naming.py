"""Tell apart the events of inputs that share a name."""

import os
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TypeAlias

import numpy as np

from hitweave.detectors.detector import Detector
from hitweave.events.collection import Array, Collection
from hitweave.events.events import Events
from hitweave.formats.event_file import event_ids_by_source, read_event_file
from hitweave.formats.ids import IdSet
from hitweave.formats.read import BATCH_HITS
from hitweave.formats.table import Table

# The `source` of an input's events or, for an event file, the new names of some of its sources.
Label: TypeAlias = str | Mapping[str, str] | None

_MEASURED = ("x", "y", "z", "wire", "tdc")
_ODD = np.uint64(0x9E3779B97F4A7C15)  # multiplying by it spreads a number over all 64 bits


def relabelled(source: str, label: Label) -> str:
    return label if isinstance(label, str) else (label or {}).get(source, source)


def short_paths(paths: Sequence[str]) -> list[str]:
    """A relative path as it is, and of an absolute one only the end that no other has."""
    parts = [Path(os.path.abspath(path)).parts for path in paths]
    ends = Counter(own[start:] for own in parts for start in range(len(own)))
    short = []
    for path, own in zip(paths, parts, strict=True):
        unique = (own[start:] for start in reversed(range(len(own))) if ends[own[start:]] == 1)
        short.append(str(Path(*next(unique, own[-1:]))) if os.path.isabs(path) else path)
    return short


def renamed_sources(
    tables: Sequence[Table], names: Sequence[str], detector: Detector
) -> list[dict[str, str]]:
    """For each event file, new names for those sources that stand for other events elsewhere.

    Files that hold the same event keep one name for it, so that `Repeats` refuses them.
    """
    renamed: list[dict[str, str]] = [{} for _ in tables]
    clashes = _clashing_sources(tables) if len(tables) > 1 else {}
    hashes: defaultdict[tuple[str, int], list[Array]] = defaultdict(list)
    for number in sorted(set().union(*clashes.values())):
        for batch in read_event_file(tables[number], detector, None, BATCH_HITS):
            hashes[batch.source, number].append(_hashes(batch))
    for source, numbers in clashes.items():
        origins = _first_holders([np.concatenate(hashes[source, number]) for number in numbers])
        for number, origin in zip(numbers, origins, strict=True) if any(origins) else ():
            renamed[number][source] = f"{names[numbers[origin]]}/{source}"
    return renamed


def _clashing_sources(tables: Sequence[Table]) -> dict[str, list[int]]:
    """Each source of which two files have the same event id, with all the files that have it."""
    seen: defaultdict[str, IdSet] = defaultdict(IdSet)
    holders: defaultdict[str, set[int]] = defaultdict(set)
    clashing = set()
    for number, table in enumerate(tables):
        for source, ids in event_ids_by_source(table):
            holders[source].add(number)
            if seen[source].add(ids) is not None:
                clashing.add(source)
    return {source: sorted(holders[source]) for source in clashing}


def _first_holders(hashes: Sequence[Array]) -> list[int]:
    """For each file's events, the first file that is joined to it by events in common."""
    counts = [len(own) for own in hashes]
    owner = np.repeat(np.arange(len(hashes)), counts)
    _, first, same = np.unique(np.concatenate(hashes), return_index=True, return_inverse=True)
    origins: list[int] = []
    for number, earlier in enumerate(np.split(owner[first[same]], np.cumsum(counts)[:-1])):
        # A file of empty events alone cannot be told from the first.
        holder = int(earlier.min()) if len(earlier) else 0
        origins.append(number if holder == number else origins[holder])
    return origins


def _hashes(events: Events) -> Array:
    """Of each event's id and measurements, whatever their order and their reconstruction."""
    deposits = events.flow.get("cells", events.flow.get("clusters"))
    hashes, is_empty = events.event_id.astype(np.uint64), np.ones(len(events), bool)
    for rows in (events.hits, deposits or Collection.empty(len(events), {})):
        words = np.zeros(len(rows), np.uint64)
        for values in rows.only(_MEASURED).columns.values():
            words = (words ^ words >> np.uint64(32) ^ values.astype(float).view(np.uint64)) * _ODD
        np.add.at(hashes, rows.group, words)
        is_empty &= rows.counts == 0
    return hashes[~is_empty]  # any two empty events are alike
