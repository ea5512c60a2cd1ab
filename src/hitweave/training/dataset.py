"""Simulated or stored events as a torch `Dataset`, for networks that users write themselves."""

import os
import shutil
import weakref
from collections.abc import Iterable, Mapping, Sequence
from contextlib import ExitStack
from pathlib import Path
from tempfile import mkdtemp
from typing import Any, TypeAlias

import numpy as np
import torch
from torch.utils.data import Dataset
from torch.utils.data._utils.collate import default_collate_fn_map

from hitweave.detectors.alignment import aligned
from hitweave.detectors.detector import Detector
from hitweave.errors import InputError
from hitweave.events.collection import Array, Collection, offsets_of
from hitweave.events.events import Events
from hitweave.events.order import measured_order
from hitweave.simulation.simulate import simulate_events

Columns: TypeAlias = Mapping[str, Array]
_HITS, _PARTICLES = "hits", "particles"


class Item(dict[str, Any]):
    """The tensors of one event, or of several. A `DataLoader` joins them by this type."""


def _collate(items: Sequence[Item], **_: Any) -> Item:
    """Events differ in size, so their rows are joined, and `batch` tells each row's event."""
    joined = Item()
    for name, first in items[0].items():
        parts = [item[name] for item in items]
        if name == "batch":
            joined[name] = torch.repeat_interleave(torch.tensor([*map(len, parts)]))
        else:
            joined[name] = _collate(parts) if isinstance(first, Item) else torch.cat(parts)
    return joined


default_collate_fn_map[Item] = _collate


class SimulatedRows:
    """An event depends on the seed and its number alone, so no two workers make the same."""

    def __init__(
        self,
        detector: Detector,
        numbers: range,
        options: Mapping[str, Any],
        columns: Sequence[str] | None,
        particles: bool,
    ) -> None:
        if not numbers:
            raise InputError("Simulation needs one event or more.")
        self.detector, self.numbers, self.options = detector, numbers, options
        self.columns, self.particles = columns, particles
        self[0]  # refuses bad options here, and loads the kernels before workers are forked

    def __len__(self) -> int:
        return len(self.numbers)

    def __getitem__(self, index: int) -> tuple[int, dict[str, Columns]]:
        number = self.numbers[index]
        made = simulate_events(self.detector, events=range(number, number + 1), **self.options)
        chosen = _collections(made, self.detector, self.columns, self.particles)
        return number, {name: rows.columns for name, rows in chosen.items()}


class StoredRows:
    """Inputs are read and checked once. Their rows then wait in temporary files, not in memory."""

    def __init__(
        self,
        batches: Iterable[Events],
        detector: Detector,
        columns: Sequence[str] | None,
        particles: bool,
    ) -> None:
        self.folder = Path(mkdtemp(prefix="hitweave-"))
        weakref.finalize(self, _remove, self.folder, os.getpid())
        self.dtypes: dict[str, np.dtype[Any]] = {}
        event_id, names = [], (_HITS, _PARTICLES) if particles else (_HITS,)
        counts: dict[str, list[Array]] = {name: [] for name in names}
        with ExitStack() as stack:
            files = {name: stack.enter_context((self.folder / name).open("wb")) for name in names}
            for batch in batches:
                event_id.append(batch.event_id)
                for name, rows in _collections(batch, detector, columns, particles).items():
                    dtype = np.dtype([(k, values.dtype) for k, values in rows.columns.items()])
                    if dtype != self.dtypes.setdefault(name, dtype):
                        raise InputError(
                            f"{batch.source} has other columns than the events before it, so name"
                            " those that all have as `columns`."
                        )
                    files[name].write(np.rec.fromarrays([*rows.columns.values()], dtype).data)
                    counts[name].append(rows.counts)
        if not event_id:
            raise InputError("There is no event for the data set.")
        self.event_id = np.concatenate(event_id)
        self.offsets = {name: offsets_of(np.concatenate(parts)) for name, parts in counts.items()}

    def __len__(self) -> int:
        return len(self.event_id)

    def __getitem__(self, index: int) -> tuple[int, dict[str, Columns]]:
        index, found = range(len(self))[index], dict[str, Columns]()
        for name, dtype in self.dtypes.items():
            start, stop = self.offsets[name][index : index + 2].tolist()
            rows = np.fromfile(
                self.folder / name, dtype, stop - start, offset=start * dtype.itemsize
            )
            found[name] = {column: rows[column].copy() for column in dtype.names or ()}
        return int(self.event_id[index]), found


def _remove(folder: Path, owner: int) -> None:
    if os.getpid() == owner:  # a forked worker has a copy of the object
        shutil.rmtree(folder, ignore_errors=True)


class EventDataset(Dataset[Item]):
    def __init__(self, rows: SimulatedRows | StoredRows, detector: Detector) -> None:
        self._rows, self.detector = rows, detector

    def __len__(self) -> int:
        return len(self._rows)

    def __getitem__(self, index: int) -> Item:
        event_id, collections = self._rows[int(index)]
        item = _tensors(collections[_HITS])
        item["event_id"] = torch.tensor([event_id])
        if _PARTICLES in collections:
            item[_PARTICLES] = _tensors(collections[_PARTICLES])
        return item


def _tensors(columns: Columns) -> Item:
    item = Item({name: torch.from_numpy(values) for name, values in columns.items()})
    item["batch"] = torch.zeros(len(next(iter(item.values()))), dtype=torch.int64)
    return item


def _collections(
    events: Events, detector: Detector, columns: Sequence[str] | None, particles: bool
) -> dict[str, Collection]:
    hits = aligned(events.hits.take(measured_order(events.hits)), detector)
    wanted = [columns] if isinstance(columns, str) else columns or list(hits.columns)
    for missing in (name for name in wanted if name not in hits):
        names = ", ".join(hits.columns)
        raise InputError(f"The hits of {events.source} have no '{missing}', but have: {names}.")
    chosen = {_HITS: hits.only(wanted)}
    if particles:
        if events.particles is None:
            raise InputError(f"{events.source} has no table of particles.")
        chosen[_PARTICLES] = events.particles
    return {name: _in_torch_types(rows) for name, rows in chosen.items()}


def _in_torch_types(rows: Collection) -> Collection:
    """float32 for a network's inputs, and int64 for indices."""
    types = {"f": np.float32, "i": np.int64, "u": np.int64, "b": np.bool_}
    return rows.with_columns(**{k: v.astype(types[v.dtype.kind]) for k, v in rows.columns.items()})
