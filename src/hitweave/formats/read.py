"""Read events from a file of any format that hitweave knows."""

from collections.abc import Iterator

from hitweave.detectors.detector import Detector
from hitweave.formats.cat import is_cat, read_cat
from hitweave.formats.event_file import is_event_file, read_event_file
from hitweave.formats.flat import read_flat
from hitweave.formats.opening import Source, open_table
from hitweave.formats.selection import Selection
from hitweave.formats.stored import StoredEvents

BATCH_HITS = 16_384


def read_events(
    path: Source, detector: Detector, *, events: Selection = None, batch_hits: int = BATCH_HITS
) -> Iterator[StoredEvents]:
    """Checked batches of whole events, each of at most `batch_hits` hits unless one has more.

    `events` is a number (the first so many) or a range of event ids.
    """
    table = open_table(path)
    read = read_event_file if is_event_file(table) else read_cat if is_cat(table) else read_flat
    return read(table, detector, events, batch_hits)
