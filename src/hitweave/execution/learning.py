"""Learn the detector once, before a run, from a first part of the input that no option changes."""

from collections.abc import Generator, Iterator
from contextlib import closing
from dataclasses import replace

import numpy as np
from threadpoolctl import threadpool_limits

from hitweave.detectors.detector import Detector
from hitweave.events.collection import Collection, offsets_of
from hitweave.events.events import Events
from hitweave.events.order import measured_order
from hitweave.events.sample import first_events
from hitweave.events.schema import OBSERVED
from hitweave.execution.inputs import Inputs, load_setup
from hitweave.execution.stored_setup import setup_of
from hitweave.formats.flat import read_flat
from hitweave.formats.folder import Folder
from hitweave.formats.opening import Source, open_source
from hitweave.formats.registry import UNDESCRIBED, format_of
from hitweave.formats.rows import event_ids
from hitweave.formats.table import Table

SAMPLE_HITS = 200_000  # an empty event counts as one hit, so this bounds the events too
BEAM_ROWS = 1_000_000  # for hot pixels and described planes: most events may hold only noise


def with_learned_detector(inputs: Inputs) -> Inputs:
    """Inputs that come with nothing but a field get the detector that their hits show."""
    if inputs.setup.detector != UNDESCRIBED or inputs.setup.detector_copy:
        return inputs
    if not inputs.detector.description.field_known:  # the reconstruction will ask for it
        return inputs
    if (detector := learned(inputs)) is inputs.detector:
        return inputs
    setup = setup_of(detector)
    return replace(inputs, setup=setup, detector=load_setup(setup))


def learned(inputs: Inputs) -> Detector:
    """The inputs' own detector, if their hits teach nothing."""
    from hitweave.pipeline.learning import learn  # a described detector starts sooner without it

    if (events := sample(inputs)) is None:
        return inputs.detector
    with threadpool_limits(1):  # sums keep one order
        return learn(events, inputs.detector)


def sample(inputs: Inputs, n_hits: int | None = None) -> Events | None:
    """The measurements of the first events, in measured order. None if they have no hits."""
    with closing(in_order(inputs, n_hits)) as stream:
        parts = first_events(stream, n_hits or SAMPLE_HITS)
    if not any(len(part.hits) for part in parts):
        return None
    names = [name for name in OBSERVED if all(name in part.hits for part in parts)]
    events = Events.concatenate(
        [Events(part.source, part.event_id, part.t0, part.hits.only(names)) for part in parts]
    )
    hits = events.hits.take(measured_order(events.hits))
    return replace(events, hits=hits.with_columns(hit_id=np.arange(len(hits))))


def in_order(inputs: Inputs, n_rows: int | None = None) -> Generator[Events, None, None]:
    """The events of a flat table come by rising id, whatever the order of its rows.

    Of each such table, they are only those of the first `n_rows`, or else `SAMPLE_HITS`.
    """
    for source in inputs.sources:
        with inputs.downloads.naming_urls():
            lowest = lowest_ids(source, n_rows or SAMPLE_HITS)
        batches = replace(inputs, sources=[source]).batches(lowest)
        if lowest is None:
            yield from batches
        else:
            yield from _by_id([Events(b.source, b.event_id, b.t0, b.hits) for b in batches])


def _by_id(batches: list[Events]) -> Iterator[Events]:
    if not batches:
        return
    events = Events.concatenate(batches)
    order, hits = np.argsort(events.event_id), events.hits
    rows = np.argsort(events.event_id[hits.group], kind="stable")
    hits = Collection(offsets_of(hits.counts[order]), {k: v[rows] for k, v in hits.columns.items()})
    yield Events(events.source, events.event_id[order], events.t0[order], hits)


def lowest_ids(source: Source, most: int) -> range | None:
    """Those of a flat table's first `most` rows, if it were sorted."""
    table = source if isinstance(source, Folder) else open_source(source)
    if not isinstance(table, Table) or format_of(table).read is not read_flat:
        return None
    table.require("event_id")
    lowest, n_rows = np.zeros(0, np.int64), 0
    for chunk in table.chunks(["event_id"]):
        ids, n_rows = event_ids(table.path, chunk, "event_id", n_rows), n_rows + len(chunk)
        if len(lowest) == most:
            ids = ids[ids < lowest[-1]]
        if len(ids):
            lowest = np.sort(np.concatenate([lowest, ids]), kind="stable")[:most]
    return range(int(lowest[0]), int(lowest[-1]) + 1) if len(lowest) else None
