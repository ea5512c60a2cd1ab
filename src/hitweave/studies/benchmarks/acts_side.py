"""Give ACTS the events that we read, with the module of each hit."""

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from hitweave.events.events import Events
from hitweave.execution.inputs import Inputs
from hitweave.extras import INSTALL_BENCH, has_acts
from hitweave.formats.folder import Folder
from hitweave.formats.parts import read_part
from hitweave.formats.selection import Selection
from hitweave.formats.trackml import DETECTOR

_MODULE = dict.fromkeys(("volume_id", "layer_id", "module_id"), np.int64)


class NotForActs(Exception):
    """Says why ACTS cannot run."""


class ActsSide:
    """Refuses at once what ACTS could not finish."""

    def __init__(self, inputs: Inputs, events: Selection, scratch: Path) -> None:
        (folder,) = inputs.sources
        if not isinstance(folder, Folder) or inputs.detector.name != DETECTOR:
            raise NotForActs("it needs TrackML's files and detector")
        if not has_acts():
            raise NotForActs(f"it needs {INSTALL_BENCH}")
        from hitweave.peers.acts_detector import GenericDetector

        self.inputs, self.events, self.folder = inputs, events, folder
        self.detector = GenericDetector(scratch)
        self.seconds = 0.0
        for event in self._events():
            self.measurements(event)

    def found(self) -> Iterator[Events]:
        """Each event with ACTS's `track_id`s. `seconds` is then the CPU time of this pass."""
        from hitweave.peers.acts_finder import find_tracks

        self.seconds = 0.0
        for event in self._events():
            track_id, seconds = find_tracks(self.detector, self.measurements(event))
            self.seconds += seconds
            yield replace(event, hits=event.hits.with_columns(track_id=track_id))

    def measurements(self, event: Events) -> Any:
        """The hits of one event, in the file's order, as ACTS takes them."""
        event_id = int(event.event_id[0])
        files = self.folder.events[event_id]
        if "measurements" not in files:
            rows = read_part(files["hits"], event_id, {"hit_id": np.int64, **_MODULE}, {})
            if all(name in rows for name in _MODULE):
                modules = {name: rows.numbers(name, np.int64) for name in _MODULE}
                found = self.detector.measurements({**event.hits.only("xyz").columns, **modules})
                if found is not None:
                    return found
        raise NotForActs(f"it needs the right {', '.join(_MODULE)} for each hit")

    def _events(self) -> Iterator[Events]:
        return self.inputs.batches(self.events, batch_hits=1)
