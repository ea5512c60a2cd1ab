"""Leave out the events that would stop a run.

They are found before it starts, so its metadata lists them, wherever it runs and however often.
"""

import logging
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from hitweave.errors import InputError
from hitweave.execution.inputs import Inputs, load_setup
from hitweave.execution.scheduler import Scheduler, cluster_map
from hitweave.formats.defaults import Setup
from hitweave.formats.flow_source import FlowSource
from hitweave.formats.opening import is_in_memory, open_source
from hitweave.formats.selection import Selection


def without_bad_events(inputs: Inputs, events: Selection, scheduler: Scheduler = None) -> Inputs:
    """A number of `events` counts the sound ones."""
    paths = [source for source in inputs.sources if isinstance(source, Path)]
    with inputs.downloads.naming_urls():
        others = [s for s in inputs.sources if not isinstance(open_source(s), FlowSource)]
    if others:
        name = "a table" if is_in_memory(others[0]) else inputs.downloads.shown(str(others[0]))
        logging.getLogger("hitweave").warning(
            "--skip-bad-events does not apply to %s, where a bad event still stops the run: it is"
            " for EDM4hep files and MLPF's data.",
            name if len(others) == 1 else f"{name} and {len(others) - 1} more",
        )
    scan, skipped = partial(_scan, inputs.setup), {}
    with inputs.downloads.naming_urls():
        if scheduler is None or isinstance(events, int) or any(map(inputs.downloads.holds, paths)):
            found = []
            for path in paths:
                found.append(scan(path, events))
                events = events - found[-1][1] if isinstance(events, int) else events
        else:
            calls = (partial(scan, path.absolute(), events) for path in paths)
            found = list(cluster_map(calls, scheduler))
    for path, (faults, _) in zip(paths, found, strict=True):
        for event_id, problem in faults.items():
            logging.getLogger("hitweave").warning(
                "Skipping %s, event %d: %s.", inputs.downloads.shown(str(path)), event_id, problem
            )
        if faults:
            skipped[str(path)] = faults
    if len(skipped) == len(inputs.sources) and not any(n_sound for _, n_sound in found):
        raise InputError("Every event is bad, so none would be left.")
    return replace(inputs, skipped=skipped)


def skipped_events(inputs: Inputs) -> dict[str, Any]:
    """What a run's metadata and figures say of them."""
    listed = [
        {"source": label or Path(str(source)).name, "event_id": event_id, "problem": problem}
        for source, label in (inputs.labelled() if inputs.skipped else ())
        for event_id, problem in inputs.skipped_in(source).items()
    ]
    return {"skipped_events": listed} if listed else {}


def _scan(setup: Setup, path: Path, events: Selection) -> tuple[dict[int, str], int]:
    source = open_source(path)
    return (
        source.bad_events(load_setup(setup), events) if isinstance(source, FlowSource) else ({}, 0)
    )
