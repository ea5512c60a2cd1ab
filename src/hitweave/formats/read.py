"""Read events from an input of any format that hitweave knows."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from hitweave.detectors.detector import Detector
from hitweave.errors import InputError
from hitweave.formats import acts, trackml
from hitweave.formats.event_file import read_metadata
from hitweave.formats.flow_source import FlowSource, check_stored
from hitweave.formats.folder import Folder
from hitweave.formats.mlpf.records import repeated_numbers
from hitweave.formats.opening import Source, open_source
from hitweave.formats.registry import format_of
from hitweave.formats.selection import Selection, selected
from hitweave.formats.stored import StoredEvents
from hitweave.formats.table import Table

BATCH_HITS = 32_768  # with half as many, the Python round the kernels costs a twentieth more


def read_events(
    path: Source,
    detector: Detector | None,
    *,
    events: Selection = None,
    batch_hits: int = BATCH_HITS,
    skipped: Sequence[int] = (),
) -> Iterator[StoredEvents]:
    """Checked batches of whole events, each of at most `batch_hits` hits unless one has more.

    `events` is a number (the first so many) or a range of event ids. Space points may be read
    with no detector; they are then all on layer -1. `skipped` are events to leave out of an
    EDM4hep file or of MLPF's data.
    """
    source = open_source(path)
    if isinstance(source, Folder):
        return _batched(_folder_events(source, detector, events), batch_hits)
    if isinstance(source, FlowSource):
        return replace(source, skipped=skipped).read(detector, events, batch_hits)
    return read_table(source, detector, events, batch_hits)


def read_table(
    table: Table, detector: Detector | None, events: Selection, batch_hits: int
) -> Iterator[StoredEvents]:
    batches = format_of(table).read(table, detector, events, batch_hits)
    return (_checked(table, batch, detector) for batch in batches)


def _checked(table: Table, events: StoredEvents, detector: Detector | None) -> StoredEvents:
    targets = events.flow.get("targets")
    for bad, problem in () if targets is None else repeated_numbers(targets):
        raise InputError(f"{table.path}, event {events.event_id[bad.min()]}: {problem}.")
    if events.flow and detector is not None:
        own = read_metadata(table).get("detector") == detector.name
        check_stored(table.path, events.flow, detector, own)
    return events


def _folder_events(
    folder: Folder, detector: Detector | None, events: Selection
) -> Iterator[StoredEvents]:
    ids, first = np.array(list(folder.events), np.int64), None
    for event_id in ids[selected(ids, events, 0)].tolist():
        files = folder.events[event_id]
        if "measurements" in files:
            hits, particles = acts.read_acts_event(files, event_id, detector)
            own = acts.own_columns(files["measurements"])
        elif "hits" in files and not acts.is_acts_truth(files["hits"]):
            hits, particles = trackml.read_trackml_event(files, event_id, detector)
            own = trackml.own_columns(files["hits"])
        else:
            needed = "measurements" if "hits" in files else "hits"
            raise InputError(f"{folder}, event {event_id}: its -{needed}.csv file is missing.")
        truth = {*hits.columns, *([] if particles is None else ["particles"])}
        first = first or (event_id, truth, {*own.column_names})
        if differing := (truth ^ first[1]) or ({*own.column_names} ^ first[2]):
            raise InputError(
                f"{folder}: only one of events {first[0]} and {event_id} has '{min(differing)}',"
                " so a column or a file of truth may be missing."
            )
        yield StoredEvents(
            folder.name, np.array([event_id]), np.zeros(1), hits, particles, unknown={"hits": own}
        )


def _batched(events: Iterator[StoredEvents], batch_hits: int) -> Iterator[StoredEvents]:
    waiting: list[StoredEvents] = []
    n_hits = 0
    for event in events:
        size = max(len(event.hits), 1)
        if waiting and n_hits + size > batch_hits:
            yield StoredEvents.concatenate(waiting)
            waiting, n_hits = [], 0
        if size >= batch_hits:
            yield event
        else:
            waiting, n_hits = [*waiting, event], n_hits + size
    if waiting:
        yield StoredEvents.concatenate(waiting)
