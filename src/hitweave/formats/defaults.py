"""The detector and calibration that an input implies."""

from typing import Any, NamedTuple

from hitweave.errors import InputError
from hitweave.formats import trackml
from hitweave.formats.event_file import read_metadata
from hitweave.formats.flow_source import FlowSource
from hitweave.formats.folder import Folder
from hitweave.formats.mlpf.layouts import READ_ONLY
from hitweave.formats.registry import EVENT_FILE, format_of
from hitweave.formats.table import Table


class Setup(NamedTuple):
    """Shipped names or paths, as `load_detector` takes them. None is the default."""

    detector: str | None = None
    calibration: str | None = None
    field: float | None = None
    # An event file holds a user's own files as text. The names above are then only shown.
    detector_copy: tuple[tuple[str, str], ...] = ()  # the description and its tables, by key
    calibration_copy: str | None = None

    def options(self) -> dict[str, Any]:
        return {"detector": self.detector, "calibration": self.calibration, "field": self.field}

    def copies(self) -> dict[str, Any]:
        copies = {"detector": dict(self.detector_copy), "calibration": self.calibration_copy}
        return {name: copy for name, copy in copies.items() if copy}


def implied_setup(source: Table | Folder) -> Setup:
    if isinstance(source, FlowSource):
        if source.detector in READ_ONLY:
            raise InputError(
                f"{source.path} holds data of {source.detector}, which no command takes, though"
                " Python's read_events reads it."
            )
        return Setup(source.detector, field=source.tesla)
    if isinstance(source, Folder):
        return Setup(trackml.DETECTOR)
    found = format_of(source)
    return (
        _stored_setup(source) if found is EVENT_FILE else Setup(found.detector, found.calibration)
    )


def _stored_setup(table: Table) -> Setup:
    metadata = read_metadata(table)
    options, copies = metadata.get("options", {}), metadata.get("copies", {})
    return Setup(
        options.get("detector"),
        options.get("calibration"),
        options.get("field"),
        tuple(sorted(copies.get("detector", {}).items())),
        copies.get("calibration"),
    )
